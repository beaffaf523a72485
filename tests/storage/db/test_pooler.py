"""PostgreSQL behind PgBouncer, and the threads that write to it in the background."""

import threading
from contextlib import closing

import pytest

from skerry.errors import UsageError
from skerry.schema.records import ResultFilter, Worker
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database, now
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue import leases
from skerry.storage.results import result_rows
from skerry.worker.jobs.crash_records import renewing_childrens_leases
from skerry.worker.process.celery_app import registered
from tests.support.pgbouncer import pooled
from tests.support.queue import claim, commit, names, new_job

WORKER = Worker(
    name="w", device="cpu", hardware="", cores="0", processes=1, version="0", started_at=now()
)


def test_jobs_run_and_are_read_and_collected_through_pgbouncer(postgres, tmp_path):
    with pooled(postgres.new_database()) as url, closing(Database(url)) as database:
        for _ in range(8):  # The driver would prepare a statement at its sixth use.
            workers.report(database, WORKER, "cpu")
            job = new_job(database, names(5), roles={"name": "labels"})
            while lease := claim(database):
                assert leases.renew(database, lease, 60)
                commit(database, lease, name="cat")
            found = result_rows.stream(database, job, ResultFilter(label=["cat"]))
            assert [row["source"] for row in found] == names(5)
        deletion.delete_job(database, job)
        collection.collect(database, ArtifactStore(str(tmp_path)), "0s", dry_run=False)

        assert [worker.name for worker in workers.alive(database)] == ["w"]
        assert jobs.latest(database, 10) == []


@pytest.mark.parametrize("thread", ["registration", "heartbeat", "lease renewal"])
def test_a_background_thread_outlives_any_error(thread, tmp_path, monkeypatch):
    database, calls, again = Database(f"sqlite:///{tmp_path / 'db'}"), [], threading.Event()
    new_job(database, names(1))

    def fail_in_the_thread(*_):
        if threading.current_thread().name == thread:
            calls.append(thread)
            if len(calls) == 1:
                raise RuntimeError('prepared statement "_pg3_0" does not exist')
            again.set()
        return True

    monkeypatch.setattr(workers, "REPORT_SECONDS", 0.01)
    monkeypatch.setattr(workers, "report", fail_in_the_thread)
    monkeypatch.setattr(leases, "renew", fail_in_the_thread)
    monkeypatch.setattr(
        "skerry.worker.jobs.crash_records.renew_childrens_leases", fail_in_the_thread
    )
    running = {
        "registration": registered(database, WORKER, "cpu"),
        "heartbeat": leases.heartbeat(database, claim(database), 0.04),
        "lease renewal": renewing_childrens_leases(tmp_path, database, 0.04),
    }

    with closing(database), running[thread]:
        assert again.wait(10)


@pytest.mark.parametrize("password", ["one@hush", "one@127.0.0.1:1/hush"])
def test_the_rest_of_a_password_is_not_taken_for_the_host(password):
    with pytest.raises(UsageError, match="%40") as refusal:
        Database(f"postgresql://skerry:{password}@127.0.0.1:1/skerry")

    assert "hush" not in str(refusal.value)
