import pytest

from skerry.storage.db.database import Database
from skerry.worker.jobs import runner
from tests.support.in_process import LocalJobs


@pytest.fixture
def database(database_url):
    opened = Database(database_url)
    yield opened
    opened.close()


@pytest.fixture
def local_jobs(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()
