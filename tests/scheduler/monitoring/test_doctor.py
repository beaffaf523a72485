import json
import socket
import sqlite3
from contextlib import closing

import pytest

from skerry.scheduler.service import doctor
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from tests.support import queue
from tests.support.processes import skerry


@pytest.fixture
def failures(monkeypatch):
    """Each failed check with its words. Listing devices costs a process, so one test does it."""
    monkeypatch.setattr(doctor, "_devices", lambda _: [])

    def examine(seconds=doctor.PATIENCE_SECONDS, **settings):
        found = doctor.examine(Settings(**settings), seconds)
        return {f.check: f"{f.detail} {f.fix}" for f in found if f.status == "failed"}

    return examine


def test_doctor_names_a_missing_mount_and_makes_nothing(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(tmp_path / "unmounted"))

    findings = json.loads(skerry("doctor", "--json", status=1).stdout)

    assert [f["check"] for f in findings if f["status"] == "failed"] == ["media"]
    assert any(f["check"] == "devices" and f["detail"].startswith("cpu: ") for f in findings)
    assert all(f["fix"] for f in findings if f["status"] != "ok")
    assert not home.exists()


def test_doctor_leaves_an_old_database_as_it_is(failures, tmp_path):
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path)) as old:
        old.executescript("CREATE TABLE skerry_version AS SELECT '0001' AS version_num")
    before = path.read_bytes()

    assert "skerry db upgrade" in failures(database_url=f"sqlite:///{path}")["database"]
    assert path.read_bytes() == before


def test_doctor_finds_a_job_that_nobody_will_run(failures, database_url):
    with closing(Database(database_url)) as database:
        queue.new_job(database, queue.names(1), queue="skerry.cuda")

    found = failures(database_url=database_url)

    assert found.keys() == {"workers", "beat"}
    assert "skerry worker --device cuda" in found["workers"]


def test_doctor_gives_up_on_silent_servers_and_shows_no_password(failures, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        where = f"me:c0ffee@127.0.0.1:{silent.getsockname()[1]}"
        found = failures(
            0.5,
            database_url=f"postgresql://{where}/skerry",
            broker_url=f"redis://{where}/0",
            url=f"http://{where}",
            artifacts=str(tmp_path / "file" / "artifacts"),
        )

    assert found.keys() >= {"database", "broker", "service", "artifacts"}
    assert "c0ffee" not in str(found)
