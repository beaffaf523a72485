"""Skerry's own files are closed to other users, and a file that it replaces stays as closed."""

import os
from contextlib import closing

import pytest

from skerry._internal.files import replacing, replacing_folder
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from tests.support.queue import names, new_job


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize(
    ("before", "after", "inside"),
    [(0o755, 0o700, 0o700), (0o2775, 0o2770, 0o2750), (0o1777, 0o1777, 0o700)],
    ids=["open", "shared with a group", "like /tmp"],
)
def test_a_state_folder_that_exists_is_closed(home, before, after, inside):
    home.mkdir(exist_ok=True)
    home.chmod(before)

    cache = Settings.load().folder("cache")

    assert (mode(home), mode(cache)) == (after, inside)


@pytest.mark.parametrize("exists", [False, True])
def test_a_chosen_sqlite_file_and_its_journals_are_closed(tmp_path, exists):
    if exists:
        (tmp_path / "chosen.db").touch(0o644)

    with closing(Database(f"sqlite:///{tmp_path}/chosen.db")) as database:
        new_job(database, names(1))
        modes = {path.name: mode(path) for path in tmp_path.glob("chosen.db*")}

    assert modes == {f"chosen.db{end}": 0o600 for end in ("", "-wal", "-shm", "-queue")}


def test_artifacts_in_an_open_folder_are_closed(tmp_path):
    (root := tmp_path / "data").mkdir(0o755)

    ArtifactStore(str(root)).put(b"mask", ".png")

    assert [mode(folder) for folder in root.iterdir()] == [0o700]


@pytest.mark.parametrize("before", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_mode_even_as_a_draft(tmp_path, before):
    (path := tmp_path / "rows.jsonl").touch()
    path.chmod(before)

    with replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == before

    assert mode(path) == before


def test_a_replaced_folder_keeps_its_mode(tmp_path):
    (path := tmp_path / "drawn").mkdir(0o700)

    with replacing_folder(path) as draft:
        (draft / "a.png").touch()

    assert mode(path) == 0o700
