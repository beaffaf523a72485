import pytest

from skerry.storage.db.database import Database
from tests.support.nights import Nights


@pytest.fixture
def database(database_url):
    opened = Database(database_url)
    yield opened
    opened.close()


@pytest.fixture
def nights(tmp_path):
    made = Nights(tmp_path)
    yield made
    made.database.close()
