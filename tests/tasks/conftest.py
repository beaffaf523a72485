import pytest

from tests.support.callers import Callers
from tests.support.tasks import color_detector, write_colors


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with `photos/` and `best.onnx`. A service reaches only this."""
    folder = tmp_path / "shared" / "work"
    folder.mkdir(parents=True)
    write_colors(folder / "photos")
    color_detector(folder / "best.onnx")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(folder))
    return folder


@pytest.fixture
def callers(folder):
    made = Callers()
    yield made
    made.database.close()
