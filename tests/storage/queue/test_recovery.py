from dataclasses import replace

import pytest

from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases, recovery
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import PROVENANCE, claim, commit, names, new_job


def die(database, lease, what="0:0", cause="crashed"):
    recovery.report_death(database, lease.job_id, lease.chunk_id, lease.token, what, cause)


@pytest.mark.parametrize(("cause", "deaths"), [("crashed", 2), (recovery.KILLED, 3)])
def test_an_item_is_blamed_only_after_repeated_deaths(database, cause, deaths):
    new_job(database, names(1))
    verdicts = []
    for _ in range(deaths + 1):
        lease = claim(database)
        verdicts.append(recovery.crash_reason(lease, 0, 0) is not None)
        die(database, lease, cause=cause)
        die(database, lease, cause=cause)  # Reported twice, it counts once.

    assert verdicts == [False] * deaths + [True]


def test_an_expired_lease_blames_nobody(database):
    new_job(database, names(1))
    for _ in range(5):
        claim(database, seconds=-1)
        assert (leases.release_expired(database), leases.release_expired(database)) == (1, 0)

    assert claim(database).suspects == {}


def test_a_chunk_that_keeps_expiring_goes_source_by_source(database):
    new_job(database, names(9))
    commit(database, claim(database))
    sizes = []
    for _ in range(leases.EXPIRIES_TO_SPLIT + 1):
        sizes.append(len(claim(database, seconds=-1).sources))
        leases.release_expired(database)

    assert sizes == [8] * leases.EXPIRIES_TO_SPLIT + [1]


@pytest.mark.parametrize(("ok_before", "state"), [(False, "failed"), (True, "running")])
def test_a_job_that_only_ever_crashes_is_stopped(database, ok_before, state):
    job_id = new_job(database, names(5))
    if ok_before:
        commit(database, claim(database))

    for number in range(recovery.CRASHES_TO_STOP):
        die(database, claim(database), what=f"{number}:0")

    assert jobs.get(database, job_id).state == state


def test_a_chunk_that_is_put_off_waits_and_the_job_says_why_until_it_advances(database):
    job_id = new_job(database, names(3), queue=None)
    first, second = (leases.claim(database, "w", 60, job_id=job_id) for _ in range(2))

    recovery.put_off(database, replace(first, attempts=9), "the disk is full")

    assert jobs.get(database, job_id).notice == "waiting to try again: the disk is full"
    assert leases.claim(database, "w", 60, job_id=job_id).start == 2
    commit(database, second)
    assert jobs.get(database, job_id).notice is None


@pytest.mark.parametrize(("limit", "state"), [(0.9, "failed"), (1, "running")])
def test_max_failure_rate_stops_a_job_once_enough_items_have_failed(database, limit, state):
    job_id = new_job(database, names(3), max_failure_rate=limit)
    states = []
    for count in (199, 1):
        lease = claim(database)
        rows = [NewResult(lease.sources[0], frame, error="bad") for frame in range(count)]
        commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, 1, 9.0))
        states.append(jobs.get(database, job_id).state)

    assert states == ["running", state]


def test_higher_priority_goes_first_and_equal_jobs_take_turns(database):
    nightly, small = new_job(database, names(50)), new_job(database, names(50))
    urgent = new_job(database, names(2), priority=5)

    served = [claim(database).job_id for _ in range(4)]

    assert served == [urgent, urgent, nightly, small]


def test_a_worker_may_stay_with_its_job_but_not_against_a_higher_priority(database):
    new_job(database, names(50))
    mine = new_job(database, names(50))
    assert leases.claim(database, "w", 60, queue="cpu", prefer=mine).job_id == mine

    urgent = new_job(database, names(1), priority=1)

    assert leases.claim(database, "w", 60, queue="cpu", prefer=mine).job_id == urgent
