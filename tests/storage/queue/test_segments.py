"""Chunks that are parts of a video, and chunks that end early."""

import pytest

from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases
from skerry.storage.queue.commits import Outcome
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import PROVENANCE, claim, commit, names, new_job


def finish(database, lease, *rows, read=1, **more):
    return commits.commit(database, lease, Outcome(rows, PROVENANCE, read, 0.001, **more))


def frames_of(database, job_id):
    return [(row["frame"], row["error"]) for row in result_rows.stream(database, job_id)]


@pytest.fixture
def split(database):
    """A job of one video, in two segments."""
    job_id = new_job(database, ["/v.mp4"])
    finish(database, claim(database), splits={0: [{"part": 0}, {"part": 1}]})
    return job_id


def test_a_video_is_done_when_its_last_segment_is(database, split):
    first, second = claim(database), claim(database)
    assert [first.segment, second.segment] == [{"part": 0}, {"part": 1}]

    finish(database, second, NewResult("/v.mp4", 1))
    halfway = jobs.get(database, split)
    finish(database, first, NewResult("/v.mp4", 0))

    job = jobs.get(database, split)
    assert (halfway.state, halfway.progress, halfway.counts.sources_done) == ("running", 0.5, 0)
    assert (job.state, job.progress, job.counts.sources_done, job.counts.ok) == (
        "succeeded",
        1,
        1,
        2,
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_video_has_one_failed_row_that_of_the_earliest_failure(database, split, order):
    failures = [(claim(database), 1.0, "early"), (claim(database), 9.0, "late")]

    for lease, time, error in failures[::order]:
        finish(database, lease, NewResult("/v.mp4", -1, time, error=error))

    assert frames_of(database, split) == [(-1, "early")]
    assert jobs.get(database, split).counts.failed == 1


def test_a_segment_goes_on_after_its_checkpoint_and_the_old_worker_is_fenced(database, split):
    stale = claim(database, seconds=-1)
    assert commits.checkpoint(database, stale, [NewResult("/v.mp4", 6)], PROVENANCE)
    leases.release_expired(database)

    fresh = claim(database)

    assert (fresh.segment, fresh.next_frame) == ({"part": 0}, 7)
    assert not commits.checkpoint(database, stale, [NewResult("/v.mp4", 7)], PROVENANCE)
    assert frames_of(database, split) == [(6, None)]


def test_the_sources_that_a_slow_chunk_left_go_back_to_the_queue(database):
    job_id = new_job(database, names(6))
    commit(database, claim(database))
    lease = claim(database)
    assert len(lease.sources) == 5

    finish(database, lease, *(NewResult(source, 0) for source in lease.sources[:2]), read=2)

    assert claim(database).sources == names(6)[3:]
    assert jobs.get(database, job_id).counts.sources_done == 3
