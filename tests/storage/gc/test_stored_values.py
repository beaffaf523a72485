"""The values of a job's stages, through erasure, collection and backups."""

import json

import pytest
from sqlalchemy import func, select

from skerry.schema.settings import Settings
from skerry.storage.backup.restoring import restore
from skerry.storage.backup.taking import take
from skerry.storage.gc import collection
from skerry.storage.tables import ValueLinkRow, ValuePageRow, ValueSetRow
from skerry.worker.jobs import runner
from tests.support.in_process import LocalJobs
from tests.support.staged import Calls, counted, counting_graph
from tests.support.teams import Teams
from tests.support.videos import write_video


@pytest.fixture
def clip(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    monkeypatch.setattr(Calls, "seen", [])
    return write_video(tmp_path / "clip.mp4", 6)


def stored(database):
    tables = (ValueSetRow, ValueLinkRow, ValuePageRow)
    with database.read() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in tables]


def test_projects_share_no_values_and_an_erasure_takes_only_its_own(clip):
    teams = Teams()
    teams.graph = json.loads(counting_graph().to_json())
    with teams.owner:
        retail, farms = teams.member("retail"), teams.member("farms")
        for member in (retail, farms):
            upload = member.put("/v1/media/clip.mp4", content=clip.read_bytes()).json()
            teams.run(member, upload["source"])
        assert (len(Calls.of("read")), stored(teams.database)) == (12, [2, 2, 2])

        assert retail.delete(f"/v1/media/{upload['digest']}").json()["rows"] == 6

        assert stored(teams.database) == [1, 1, 1]
        _, rows = teams.run(farms, upload["source"], graph=json.loads(counting_graph(1).to_json()))
        assert [row["outputs"] for row in rows] == counted(list(range(6)), 1)
        assert len(Calls.of("read")) == 12
    teams.database.close()


def test_a_backup_between_two_stages_goes_on_and_gc_leaves_nothing(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)
    old = LocalJobs(tmp_path)
    job_id = old.listed(counting_graph(), inputs=clip)
    for _ in ("split", "pure"):
        old.runner.run_next(job_id=job_id)
    take(Settings.load(), tmp_path / "backup")
    old.database.close()
    monkeypatch.delenv("SKERRY_DATABASE_URL")
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "new"))

    restore(Settings.load(), tmp_path / "backup")

    new = LocalJobs(tmp_path / "new")
    assert [row["outputs"] for row in new.rows(new.finish(job_id))] == counted(list(range(6)))
    assert len(Calls.of("read")) == 6
    collection.collect(new.database, new.runner.artifacts, "0s", dry_run=False)
    assert stored(new.database) == [0, 0, 0]
    new.database.close()
