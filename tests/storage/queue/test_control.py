"""Cancelling, retrying, and idempotency keys."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from skerry.errors import ConflictError
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.storage.jobs import jobs
from skerry.storage.jobs.jobs import Key
from skerry.storage.queue import commits, control
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import DIGEST, PROVENANCE, add_sources, claim, commit, names, new_job

SEGMENTS = [{"first": first, "frames": 3} for first in (0, 3, 6)]


def work(database, lease, fails):
    """Commit as a worker would. A video has three segments of three frames."""
    rows, splits = [], {}
    for number, source in zip(lease.numbers, lease.sources, strict=True):
        if source.endswith(".mp4") and lease.segment is None:
            splits[number] = SEGMENTS
            continue
        part = lease.segment or {"first": 0, "frames": 1}
        for frame in range(part["first"], part["first"] + part["frames"]):
            if fails():
                rows.append(NewResult(source, -1, error="unreadable"))
                break
            if frame not in lease.kept.get(source, ()):
                rows.append(NewResult(source, frame, error="an op failed" if fails() else None))
    outcome = commits.Outcome(rows, PROVENANCE, len(lease.sources), 0.001, splits=splits)
    return commits.commit(database, lease, outcome)


def rows_of(database, job_id):
    return {(row["source"], row["frame"]): row for row in result_rows.stream(database, job_id)}


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_cancels_retries_and_commits_ends_with_one_row_for_each_item(database, seed):
    dice = random.Random(seed)
    job_id = new_job(database, [*names(5), "/a.mp4", "/b.mp4"], last=False)
    held, ok, era = [], set(), 0
    for _ in range(70):
        job, step = jobs.get(database, job_id), dice.random()
        if job.state.ended:
            control.retry(database, job_id)
        elif step < 0.1:
            control.cancel(database, job_id)
            era += 1
        elif step < 0.15:
            add_sources(database, job_id, ["/z.jpg"], last=True)
        elif step < 0.6 and (lease := claim(database)):
            held.append((era, lease))
        elif held:
            claimed_in, lease = held.pop(dice.randrange(len(held)))
            assert work(database, lease, lambda: dice.random() < 0.1) == (claimed_in == era)
        job, rows = jobs.get(database, job_id), rows_of(database, job_id)
        now_ok = {item for item, row in rows.items() if row["status"] == "ok"}
        assert ok <= now_ok
        assert (job.counts.ok, job.counts.failed) == (len(now_ok), len(rows) - len(now_ok))
        assert 0 <= job.counts.sources_done <= job.progress * job.counts.sources + 1e-6
        ok = now_ok

    jobs.end(database, job_id, JobState.CANCELLED)
    control.retry(database, job_id)
    add_sources(database, job_id, ["/z.jpg"], last=True)
    while lease := claim(database):
        assert jobs.get(database, job_id).progress < 1
        assert work(database, lease, lambda: False)

    job = jobs.get(database, job_id)
    photos = {(name, 0) for name in [*names(5), "/z.jpg"]}
    frames = {(name, frame) for name in ("/a.mp4", "/b.mp4") for frame in range(9)}
    assert set(rows_of(database, job_id)) == photos | frames
    assert (job.state, job.progress, job.counts.sources_done) == ("succeeded", 1, 8)
    assert (job.counts.ok, job.counts.failed) == (24, 0)


def test_an_active_job_is_not_retried_and_a_succeeded_one_not_cancelled(database):
    job_id = new_job(database, names(1))
    with pytest.raises(ConflictError, match="still queued"):
        control.retry(database, job_id)
    commit(database, claim(database))
    done = jobs.get(database, job_id)

    with pytest.raises(ConflictError, match="has succeeded"):
        control.cancel(database, job_id)
    assert control.retry(database, job_id) == done


@pytest.mark.parametrize(("rows", "expected"), [(0, None), (1, {})])
def test_only_a_job_without_rows_resolves_its_networks_anew(database, rows, expected):
    job_id = new_job(database, names(3))
    jobs.fix_networks(database, job_id, {})
    for _ in range(rows):
        commit(database, claim(database))
    jobs.end(database, job_id, JobState.FAILED, "the model is broken")

    assert control.retry(database, job_id).error is None
    assert claim(database).job.networks == expected


def test_racing_submissions_with_one_key_make_one_job(database):
    def create(name):
        spec = JobSpec(graph=DIGEST, name=name)
        return jobs.create(database, spec, "{}", queue="cpu", key=Key.of("k", spec)).id

    with ThreadPoolExecutor(6) as pool:
        (first,) = set(pool.map(create, ["same"] * 6))
    with pytest.raises(ConflictError, match=first):
        create("other")
    assert [job.id for job in jobs.latest(database, 10)] == [first]
