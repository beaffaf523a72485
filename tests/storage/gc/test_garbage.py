"""Deleting jobs, and collecting what they leave."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import func, select

from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.storage.blobs.store_marks import MarkedStore
from skerry.storage.db.database import now
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from skerry.storage.results import result_rows
from skerry.storage.tables import Base
from tests.support.queue import claim, commit, names, new_job

LONG_AGO = (1e9, 1e9)


@pytest.fixture
def store(tmp_path, database):
    return MarkedStore(str(tmp_path / "artifacts"), database)


def finished(database, count=1, *, days_ago=0, **outputs):
    job_id = new_job(database, names(count))
    while lease := claim(database):
        commit(database, lease, **outputs)
    with database.write() as connection:
        jobs.change(connection, job_id, finished_at=now() - timedelta(days=days_ago))
    return job_id


def old_artifact(store, data):
    path = store.put(data, ".png")
    os.utime(path, LONG_AGO)
    return path


def test_deleting_a_job_spares_other_jobs_and_refuses_an_active_one(database, monkeypatch):
    monkeypatch.setattr(deletion, "ROWS_AT_ONCE", 3)
    doomed, other, active = finished(database, 9), finished(database, 9), new_job(database, ["/a"])

    deletion.delete_job(database, doomed)

    with pytest.raises(ConflictError, match="skerry cancel"):
        deletion.delete_job(database, active)
    with pytest.raises(NotFoundError):
        deletion.delete_job(database, doomed)
    assert [row["source"] for row in result_rows.stream(database, other)] == names(9)


def test_an_interrupted_deletion_hides_the_job_and_gc_finishes_it(database, store, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    job_id = finished(database, 9)
    with monkeypatch.context() as patch:
        patch.setattr(deletion, "ROWS_AT_ONCE", 3)
        patch.setattr(deletion.time, "sleep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            deletion.delete_job(database, job_id)

    assert jobs.latest(database, 10) == []
    with pytest.raises(NotFoundError):
        control.retry(database, job_id)
    foreseen = collection.collect(database, store, None, dry_run=True)
    assert (foreseen.jobs, foreseen.provenance, foreseen.graphs) == (1, 1, 1)
    collection.collect(database, store, None, dry_run=False)
    with database.read() as connection:
        left = [
            table.name
            for table in Base.metadata.sorted_tables
            if connection.scalar(select(func.count()).select_from(table))
        ]
    assert left == ["audit", "tallies"]  # The trail and the metrics' counters outlast jobs.


def test_gc_removes_only_old_unused_files_of_ours_and_a_dry_run_foretells_it(database, store):
    shared, lone, revived = (old_artifact(store, data) for data in (b"shared", b"lone", b"again"))
    store.put(b"again", ".png")
    young = store.put(b"young", ".png")
    foreign, draft = (Path(lone).with_name(name) for name in ("cat.png", f".{'0' * 16}.part"))
    for path in (foreign, draft):
        path.write_bytes(b"x")
        os.utime(path, LONG_AGO)
    finished(database, days_ago=31, a={"artifact": shared}, b={"artifact": lone})
    recent = finished(database, days_ago=29, masks=[{"artifact": shared}])

    reports = [collection.collect(database, store, "30d", dry_run=dry) for dry in (True, False)]

    assert [(r.jobs, r.artifacts, r.bytes, r.graphs) for r in reports] == [(1, 2, 5, 0)] * 2
    left = {str(path) for path in Path(store.root).glob("*/*")}
    assert left == {shared, revived, young, str(foreign)}
    assert [job.id for job in jobs.latest(database, 10)] == [recent]


def test_gc_spares_what_a_running_job_may_yet_commit(database, store):
    job_id = new_job(database, names(1))
    claim(database)
    with database.write() as connection:
        jobs.change(connection, job_id, started_at=now() - timedelta(days=3))
    path = store.put(b"uncommitted", ".png")
    os.utime(path, ((now() - timedelta(days=2)).timestamp(),) * 2)

    assert collection.collect(database, store, "0s", dry_run=False).artifacts == 0
    control.cancel(database, job_id)
    assert collection.collect(database, store, None, dry_run=False).artifacts == 1


def test_gc_cleans_a_store_behind_a_url(database, tmp_path, monkeypatch):
    store = MarkedStore(f"memory://{tmp_path.name}", database)
    used, _ = store.put(b"used", ".npy"), store.put(b"unused", ".npy")
    finished(database, tensor={"artifact": used})

    assert collection.collect(database, store, None, dry_run=False).artifacts == 0
    monkeypatch.setattr(collection, "MARGIN", timedelta(minutes=-1))
    assert [collection.collect(database, store, None, dry_run=False).bytes for _ in "12"] == [6, 0]


@pytest.mark.parametrize("age", ["", "30", "-1d", "1y", "99999999999d"])
def test_an_age_needs_a_number_and_a_unit(database, store, age):
    with pytest.raises(UsageError, match="such as 30d"):
        collection.collect(database, store, age, dry_run=False)
