"""Workers that share a job on PostgreSQL hardly wait for each other, and races end well."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from benchmarks.fleet import crowd
from skerry.errors import UnavailableError
from skerry.storage.db import postgresql
from skerry.storage.db.database import Database, unanswered
from skerry.storage.jobs import counters, jobs
from skerry.storage.queue import commits, control, leases, progress
from skerry.storage.results import result_rows
from skerry.storage.results.result_rows import NewResult
from tests.support.pgbouncer import pooled
from tests.support.queue import PROVENANCE, add_sources, claim, commit, names, new_job


@pytest.fixture
def url(postgres):
    # A wait for a lock then fails, rather than hang the test.
    return f"{postgres.new_database()}?options=-c%20lock_timeout%3D3s"


@pytest.fixture
def shared(url):
    with closing(Database(url)) as database:
        yield database


def stored(database, job_id):
    return [row["source"] for row in result_rows.stream(database, job_id)]


def once_before_the_lock(monkeypatch, interruption):
    """Something happens while a commit has written its rows, and has yet to lock the job."""
    additions = progress._additions

    def interrupted(*arguments):
        monkeypatch.setattr(progress, "_additions", additions)
        interruption()
        return additions(*arguments)

    monkeypatch.setattr(progress, "_additions", interrupted)


def test_claims_and_renewals_do_not_wait_for_the_jobs_lock(shared):
    job_id = new_job(shared, names(9))
    claim(shared)

    with shared.write() as other:
        jobs.lock_active(other, job_id)

        assert leases.renew(shared, claim(shared), 60)


def test_a_claim_passes_over_a_chunk_or_a_job_that_another_is_claiming(shared):
    first, second = new_job(shared, names(1), last=False), new_job(shared, names(1))
    add_sources(shared, first, ["/later.jpg"], last=True)

    with shared.write() as other:
        locking = "SELECT 1 FROM chunks WHERE job_id = :job AND start = 0 FOR UPDATE"
        other.execute(text(locking), {"job": first})
        assert leases.claim(shared, "w", 60, queue="cpu", prefer=first).sources == ["/later.jpg"]
        assert leases.claim(shared, "w", 60, queue="cpu", prefer=first).job_id == second


def test_a_commit_that_others_overtake_still_ends_the_job(shared, monkeypatch):
    job_id = new_job(shared, names(2))
    slow = claim(shared)
    once_before_the_lock(monkeypatch, lambda: commit(shared, claim(shared)))

    assert commit(shared, slow)

    assert (jobs.get(shared, job_id).state, stored(shared, job_id)) == ("succeeded", names(2))
    assert counters.totals(shared)[counters.ITEMS, "cpu", "ok"] == 2


@pytest.mark.parametrize("sources", [1, 9], ids=["the last chunk", "an earlier one"])
def test_a_cancel_in_the_middle_of_a_commit_leaves_none_of_it(shared, monkeypatch, sources):
    job_id = new_job(shared, names(sources))
    once_before_the_lock(monkeypatch, lambda: control.cancel(shared, job_id))

    assert not commit(shared, claim(shared))

    assert (jobs.get(shared, job_id).counts.ok, stored(shared, job_id)) == (0, [])
    control.retry(shared, job_id)
    while lease := claim(shared):
        commit(shared, lease)
    assert stored(shared, job_id) == names(sources)


def test_a_chunk_takes_four_round_trips_and_its_lock_spans_none(shared, monkeypatch):
    new_job(shared, names(2000))
    for _ in range(4):
        commit(shared, claim(shared), seconds_each=0.1)
    sent, execute = [], psycopg.Cursor.execute
    monkeypatch.setattr(
        psycopg.Cursor, "execute", lambda *given: sent.append(given[1]) or execute(*given)
    )

    commit(shared, claim(shared), seconds_each=0.1)

    commands = [[each.split()[0] for each in trip.split(b";")] for trip in sent]
    assert [(trip[0], trip[-1]) for trip in commands] == [
        (b"BEGIN", b"EXECUTE"),
        (b"EXECUTE", b"COMMIT"),
    ] * 2
    assert {command for trip in commands for command in trip[1:-1]} == {b"EXECUTE"}


def test_timings_are_summed_in_the_order_of_their_first_coming(database):
    job_id = new_job(database, names(9))
    for parts in (
        [("decode", None, 0.5), ("b", "cpu", 0.25)],
        [("a", "cpu", 1), ("decode", None, 0.125)],
    ):
        lease = claim(database)
        timings = [dict(zip(("name", "backend", "seconds"), part, strict=True)) for part in parts]
        rows = [NewResult(source, 0) for source in lease.sources]
        commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, len(rows), 9, timings))

    summed = [(t.name, t.backend, t.seconds) for t in jobs.get(database, job_id).timings]
    assert summed == [("decode", None, 0.625), ("b", "cpu", 0.25), ("a", "cpu", 1)]


def test_scattered_failures_are_retried_in_chunks_of_the_usual_size(database):
    job_id = new_job(database, names(3000))
    failing = names(3000)[::10]
    while lease := claim(database):
        rows = [NewResult(s, 0, error="bad" if s in failing else None) for s in lease.sources]
        commits.commit(
            database, lease, commits.Outcome(rows, PROVENANCE, len(rows), len(rows) / 100)
        )

    control.retry(database, job_id)
    first = claim(database)
    rows = [NewResult(source, 0) for source in first.sources[:7]]  # It runs out of time.
    commits.commit(database, first, commits.Outcome(rows, PROVENANCE, 7, 0.07))
    later = []
    while lease := claim(database):
        later.append(lease.sources)
        commit(database, lease, seconds_each=0.01)

    assert list(first.numbers[:3]) == [0, 10, 20]
    assert len(later) < 15
    assert [source for sources in later for source in sources] == failing[7:]
    job = jobs.get(database, job_id)
    assert (job.state, job.counts.ok, job.counts.sources_done) == ("succeeded", 3000, 3000)


def test_the_last_chunks_of_a_fleet_are_not_tiny(database):
    new_job(database, names(50))
    held = [claim(database) for _ in range(41)]
    commit(database, held[0], seconds_each=0.1)

    assert len(claim(database).sources) == 4  # 40 others: 0.4 s.


def test_text_is_stored_as_it_is_whatever_it_holds(database):
    awkward = ["NULL", "{a,b}", 'q"q', "back\\slash\\", "it's; --", "100%s %(x)s $1 :a", " é\n"]
    job_id = new_job(database, awkward)
    while lease := claim(database):
        commit(database, lease, words=awkward)

    rows = list(result_rows.stream(database, job_id))
    assert [row["source"] for row in rows] == sorted(awkward)
    assert all(row["outputs"] == {"words": awkward} for row in rows)


def test_a_pooler_may_share_and_swap_its_sessions(postgres):
    with (
        pooled(postgres.new_database(), server_reset_query_always=0) as url,
        closing(Database(url)) as database,
    ):
        job_id = new_job(database, names(200))

        def work(worker):
            while lease := claim(database, worker):
                assert commit(database, lease, seconds_each=0.2)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, "abcd"))

        assert stored(database, job_id) == names(200)
        with database.read() as connection:
            assert connection.scalar(text("SHOW enable_seqscan")) == "on"


def test_routine_settings_reach_no_other_transaction(shared):
    for _ in range(3):  # The pool may hand out its connections in turn.
        with shared.write(routine=True) as connection:
            assert connection.scalar(text("SHOW idle_in_transaction_session_timeout")) == "5s"
    for _ in range(3):
        with shared.read() as connection:
            assert connection.scalar(text("SHOW enable_seqscan")) == "on"


def test_a_routine_transaction_replaces_a_connection_that_was_closed(shared, url):
    new_job(shared, names(3))
    claim(shared)
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")

    assert claim(shared).start == 1


def test_statements_that_vanish_are_an_outage_and_are_prepared_again(shared):
    new_job(shared, names(3))
    claim(shared)
    with shared.write(routine=True) as connection, unanswered(connection):
        connection.execute(text("DEALLOCATE ALL"))

    with pytest.raises(UnavailableError, match="prepared statement"):
        claim(shared)

    assert claim(shared).start == 1


def test_a_session_keeps_only_so_many_statements(shared, monkeypatch):
    monkeypatch.setattr(postgresql, "MOST_STATEMENTS", 3)

    with shared.read(routine=True) as connection:
        sums = [connection.scalar(text(f"SELECT {n} + :half"), {"half": 0.5}) for n in range(5)]
        assert connection.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 3

    assert sums == [0.5, 1.5, 2.5, 3.5, 4.5]


@pytest.mark.big
def test_250_workers_finish_one_job_with_exact_rows(postgres):
    run = crowd.run(workers=250, chunks_each=4)

    assert (run.exact, run.rows, run.workers) == (True, 32_000, 250)
