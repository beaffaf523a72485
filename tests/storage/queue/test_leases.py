from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy.exc import IntegrityError

from skerry.schema.records import JobState
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, recovery
from skerry.storage.queue import leases as chunks
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import PROVENANCE, add_sources, claim, commit, names, new_job


def stored(database, job_id):
    return [row["source"] for row in result_rows.stream(database, job_id)]


def test_a_job_runs_from_its_first_claim_and_succeeds_with_its_last_commit(database):
    job_id = new_job(database, names(2))
    states = [jobs.get(database, job_id).state]
    first, second = claim(database), claim(database)
    for lease in (first, second):
        states.append(jobs.get(database, job_id).state)
        commit(database, lease)

    assert [*states, jobs.get(database, job_id).state] == [
        "queued",
        "running",
        "running",
        "succeeded",
    ]


def test_a_job_does_not_end_while_its_listing_goes_on(database):
    job_id = new_job(database, names(1), last=False)
    commit(database, claim(database))
    assert jobs.get(database, job_id).state == "running"

    add_sources(database, job_id, [], last=True)

    assert jobs.get(database, job_id).state == "succeeded"


def test_a_source_listed_twice_is_planned_once(database):
    job_id = new_job(database, ["/a", "/b", "/a"], last=False)

    add_sources(database, job_id, ["/b", "/c"], last=True)

    assert jobs.get(database, job_id).counts.sources == 3
    assert [claim(database).sources for _ in range(3)] == [["/a"], ["/b"], ["/c"]]


def test_a_worker_whose_lease_passed_to_another_cannot_commit_or_renew(database):
    job_id = new_job(database, names(1))
    stale = claim(database, "frozen", seconds=-1)
    assert chunks.release_expired(database) == 1
    fresh = claim(database, "healthy")

    assert not chunks.renew(database, stale, 60)
    assert not commit(database, stale, by="frozen")
    assert commit(database, fresh, by="healthy")
    assert [row["outputs"] for row in result_rows.stream(database, job_id)] == [{"by": "healthy"}]


def test_a_renewed_lease_does_not_expire(database):
    new_job(database, names(1))
    lease = claim(database, seconds=-1)

    assert chunks.renew(database, lease, 60)

    assert chunks.release_expired(database) == 0


def test_rows_and_state_commit_together_or_not_at_all(database):
    job_id = new_job(database, names(1))
    lease = claim(database)
    twice = [NewResult(lease.sources[0], 0)] * 2

    with pytest.raises(IntegrityError):
        commits.commit(database, lease, commits.Outcome(twice, PROVENANCE, 1, 1.0))

    assert stored(database, job_id) == []
    assert jobs.get(database, job_id).counts.sources_done == 0
    assert commit(database, lease)


def test_a_worker_claims_only_from_its_own_queue(database):
    new_job(database, names(1), queue="other")
    new_job(database, names(1), queue=None)

    assert claim(database, queue="cpu") is None
    assert [waiting.queue for waiting in chunks.backlog(database)] == ["other"]


def test_an_ended_job_keeps_its_first_error_and_takes_no_more_work(database):
    job_id = new_job(database, names(3))
    lease = claim(database)

    assert jobs.end(database, job_id, JobState.FAILED, "first")
    assert not jobs.end(database, job_id, JobState.FAILED, "second")

    assert jobs.get(database, job_id).error == "first"
    assert claim(database) is None
    assert not commit(database, lease)


def test_the_first_worker_fixes_the_networks_for_all(database):
    job_id = new_job(database, names(1))

    jobs.fix_networks(database, job_id, {"net": "bf16"})

    assert jobs.fix_networks(database, job_id, {"net": "f32"}) == {"net": "bf16"}


def test_racing_workers_give_each_source_one_row(database):
    job_id = new_job(database, names(300))

    def work(worker):
        while lease := claim(database, worker):
            assert commit(database, lease, seconds_each=0.2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))

    assert stored(database, job_id) == names(300)


@given(
    count=st.integers(1, 30),
    steps=st.lists(
        st.tuples(st.sampled_from(["claim", "commit", "expire", "die"]), st.integers(0, 9))
    ),
)
def test_any_order_of_claims_losses_and_commits_gives_each_source_one_row(database, count, steps):
    job_id = new_job(database, names(count))
    leases = []
    for step, number in steps:
        if step == "claim" and (lease := claim(database, str(number % 3), seconds=-1)):
            leases.append(lease)
        elif step == "commit" and leases:
            commit(database, leases[number % len(leases)], seconds_each=0.3)
        elif step == "expire":
            chunks.release_expired(database)
        elif step == "die" and leases:
            dead = leases[number % len(leases)]
            recovery.report_death(database, job_id, dead.chunk_id, dead.token, "0:0", "crashed")
    chunks.release_expired(database)
    while lease := claim(database):
        commit(database, lease)

    job = jobs.get(database, job_id)
    assert stored(database, job_id) == names(count)
    assert (job.state, job.counts.ok, job.counts.sources_done) == ("succeeded", count, count)


def test_a_fenced_worker_cannot_fail_the_job(database):
    job_id = new_job(database, names(1))
    stale = claim(database, "frozen", seconds=-1)
    chunks.release_expired(database)
    fresh = claim(database, "healthy")

    recovery.fail_job(database, stale, "stale")
    recovery.fail_job(database, fresh, "fresh")

    assert jobs.get(database, job_id).error == "fresh"
