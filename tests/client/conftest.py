import threading

import httpx
import pytest
import uvicorn

import skerry
from skerry.scheduler.api.app import create_app, listen
from skerry.scheduler.api.resources import Resources
from skerry.schema.settings import Settings

TOKEN = "a-token-for-the-tests-of-uploads"


@pytest.fixture
def resources(tmp_path, monkeypatch):
    """Of a service with no worker, which reaches only the folder `shared`."""
    (tmp_path / "shared").mkdir()
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(tmp_path / "shared"))
    monkeypatch.setenv("SKERRY_TOKEN", TOKEN)
    opened = Resources.open(Settings.load())
    yield opened
    opened.database.close()


@pytest.fixture
def url(resources):
    """A real server in a thread, so that bodies are streamed."""
    server = uvicorn.Server(uvicorn.Config(create_app(resources), log_config=None, lifespan="off"))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def http(url):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as made:
        yield made


@pytest.fixture
def client(url):
    with skerry.Client(url) as made:
        yield made
