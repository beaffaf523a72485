from urllib.parse import parse_qs, urlsplit

import pytest

from skerry.scheduler.search import encoder
from skerry.scheduler.search.child import Models
from skerry.scheduler.service.viewer import serving
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database


@pytest.fixture
def database():
    opened = Database(Settings.load().database())
    yield opened
    opened.close()


@pytest.fixture
def models_here(monkeypatch):
    """Queries are embedded in this process, which has its runtimes loaded already."""
    models = Models()

    def embed(self, request):
        if isinstance(answer := models.answer(request), Exception):
            raise answer
        return answer

    monkeypatch.setattr(encoder.Encoder, "embed", embed)


@pytest.fixture(params=["database", "service"])
def either_way(request, monkeypatch):
    """Commands go straight to the database, or through a service with a token that only reads."""
    if request.param == "database":
        yield
        return
    with serving(Settings.load(), None, 0) as link:
        parts = urlsplit(link)
        monkeypatch.setenv("SKERRY_URL", f"http://{parts.netloc}")
        monkeypatch.setenv("SKERRY_TOKEN", parse_qs(parts.fragment)["token"][0])
        yield
