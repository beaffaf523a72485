import json

import pytest
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import NotFoundError
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from tests.support.queue import claim, commit, new_job


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database = Database(Settings.load().database())
    job = new_job(database, [str(tmp_path / name) for name in ("gate.jpg", "yard.jpg")])
    while lease := claim(database):
        commit(database, lease, count=1)
    database.close()
    return job


def results(*arguments):
    return CliRunner().invoke(app, ["results", *arguments], catch_exceptions=False).output


@pytest.mark.parametrize("typed", ["{}/gate.jpg", "gate.jpg", "./gate.jpg"])
def test_source_keeps_the_rows_of_one_file(job, tmp_path, typed):
    shown = results(job, "--source", typed.format(tmp_path))
    results(job, "--source", typed.format(tmp_path), "--out", "rows.jsonl")

    assert ("gate.jpg" in shown, "yard.jpg" in shown) == (True, False)
    assert json.loads((tmp_path / "rows.jsonl").read_text())["source"] == str(tmp_path / "gate.jpg")


def test_a_source_that_the_job_lacks_is_refused_and_nothing_is_written(job, tmp_path):
    with pytest.raises(NotFoundError, match=r'no row for "door.jpg".*such as ".*/gate.jpg"'):
        results(job, "--source", "door.jpg", "--out", "rows.jsonl")

    assert not (tmp_path / "rows.jsonl").exists()
