"""`gc` gives the database's space back, and reports what the disk shows."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from skerry.access.projects import Actor, acting
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.gc import collection, compaction, deletion
from skerry.storage.results import result_rows
from tests.support import queue

MB = 10**6


def job_of(database, megabytes):
    job = queue.new_job(database, queue.names(20 * megabytes))
    while lease := queue.claim(database):
        queue.commit(database, lease, text=random.Random(lease.sources[0]).randbytes(25_000).hex())
    return job


def on_disk(database):
    if database.file:
        files = database.file, Path(f"{database.file}-wal")
        return sum(file.stat().st_size for file in files if file.exists())
    with database.read() as connection:
        return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()


def gc(database, tmp_path, **options):
    store = ArtifactStore(str(tmp_path / "artifacts"))
    return collection.collect(database, store, None, **{"dry_run": False, **options})


def with_a_hole(database):
    """The deleted rows lie before those that stay, so cutting off the end frees nothing."""
    old, kept = job_of(database, 5), job_of(database, 1)
    deletion.delete_job(database, old)
    return kept, list(result_rows.stream(database, kept))


@pytest.fixture
def released(tmp_path):
    """As the first release made it, with no map of its pages."""
    with closing(sqlite3.connect(tmp_path / "old.db")) as plain:
        plain.execute("PRAGMA journal_mode = WAL")
    with closing(Database(f"sqlite:///{tmp_path}/old.db")) as database:
        yield database


def test_the_space_of_deleted_rows_comes_back_and_is_reported(database, tmp_path):
    kept, rows = with_a_hole(database)
    before = on_disk(database)
    assert gc(database, tmp_path, dry_run=True).database_bytes == 0

    report = gc(database, tmp_path)

    assert report.database_bytes > 4.5 * MB
    # PostgreSQL's own catalog grows by the statistics.
    assert report.database_bytes == pytest.approx(before - on_disk(database), abs=0.5 * MB)
    assert report.notice is None
    assert list(result_rows.stream(database, kept)) == rows
    assert gc(database, tmp_path).database_bytes < 0.1 * MB


def test_beside_a_job_sqlite_shrinks_and_postgresql_waits_to_be_asked(database, tmp_path):
    with_a_hole(database)
    queue.new_job(database, queue.names(1))

    report = gc(database, tmp_path)

    if not database.file:
        assert report.database_bytes < MB
        assert "gc --compact" in report.notice
        report = gc(database, tmp_path, compact=True)
    assert (report.database_bytes > 4.5 * MB, report.notice) == (True, None)


def test_a_released_file_is_written_anew_once_and_then_shrinks_beside_jobs(released, tmp_path):
    kept, rows = with_a_hole(released)
    gc(released, tmp_path)
    assert on_disk(released) < 2 * MB

    deletion.delete_job(released, job_of(released, 3))
    queue.new_job(released, queue.names(1))
    gc(released, tmp_path)

    assert on_disk(released) < 2 * MB
    assert list(result_rows.stream(released, kept)) == rows


def test_a_rewrite_waits_for_the_jobs_of_every_project(released):
    with_a_hole(released)
    queue.new_job(released, queue.names(1))

    with acting(Actor("retail")):
        assert "jobs are active" in compaction.shrink(released, rewrite=False)


def test_a_long_rewrite_waits_to_be_asked(released, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "SHORT_REWRITE", MB // 2)
    with_a_hole(released)

    assert "gc --compact" in gc(released, tmp_path).notice
    assert on_disk(released) > 6 * MB
    assert gc(released, tmp_path, compact=True).notice is None
    assert on_disk(released) < 2 * MB
