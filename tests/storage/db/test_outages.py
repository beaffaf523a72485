"""A database that cannot be used says so in the one way that makes workers wait and try again."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

from skerry.errors import SkerryError, UnavailableError
from skerry.storage import migrations
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from tests.support.postgres import Postgres
from tests.support.processes import skerry
from tests.support.queue import new_job


def test_a_crash_of_postgresql_is_an_outage_and_loses_no_commit(postgres):
    with Postgres() as server, closing(Database(server.new_database())) as database:
        job_id = new_job(database, ["/a.jpg"])
        server.kill()

        with pytest.raises(UnavailableError):
            jobs.get(database, job_id)

        server.start()
        assert jobs.get(database, job_id).counts.sources == 1


def test_a_frozen_writer_loses_its_locks_and_its_transaction(postgres, monkeypatch):
    with closing(Database(postgres.new_database())) as database:
        job_id = new_job(database, ["/a.jpg"])

        def freeze_while_another_writes():
            with database.write() as frozen:
                jobs.change(frozen, job_id, name="frozen")
                with database.write() as other:
                    jobs.change(other, job_id, name="other")

        monkeypatch.setattr("skerry.storage.db.database.IDLE_SECONDS", 1.0)
        with pytest.raises(UnavailableError):
            freeze_while_another_writes()

        assert jobs.get(database, job_id).name == "other"


def test_a_full_disk_is_an_outage_on_sqlite(tmp_path):
    def overfill(database):
        with database.write() as connection:
            connection.execute(text("PRAGMA max_page_count = 1"))
            graphs.add(connection, "sha256:0", "x" * 100_000)

    with (
        closing(Database(f"sqlite:///{tmp_path / 'small.db'}")) as database,
        pytest.raises(UnavailableError, match=r"the disk of the database .* is full"),
    ):
        overfill(database)


def test_a_newer_sqlite_file_keeps_every_byte(tmp_path):
    path = tmp_path / "newer.db"
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript("CREATE TABLE skerry_version AS SELECT '9999' AS version_num")
    before = path.read_bytes()

    with pytest.raises(UnavailableError, match="newer Skerry"):
        Database(f"sqlite:///{path}")

    assert path.read_bytes() == before


def test_a_postgresql_that_cannot_serve_is_refused_with_the_reason(postgres):
    latin = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")

    for url, reason in {
        latin: "ENCODING 'UTF8'",
        f"{latin}?sslmod=disable": "sslmod",
        postgres.url("absent"): "does not exist",
    }.items():
        with pytest.raises(SkerryError, match=reason):
            Database(url)


def test_db_upgrade_makes_the_tables(database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)

    latest = max(Path(migrations.__file__).parent.glob("versions/v*.py")).name[1:5]
    assert f"is at revision {latest}" in " ".join(skerry("db", "upgrade").stderr.split())
