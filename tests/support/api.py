"""The HTTP API in the test's own process, with no worker, no broker and no allowed host."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI
from fastapi.testclient import TestClient

from skerry.scheduler.api.app import create_app
from skerry.scheduler.api.resources import Resources
from skerry.schema.settings import Settings

TOKEN = "a-token-for-tests-and-nothing-else"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


@dataclass
class Api:
    app: FastAPI
    http: TestClient
    resources: Resources
    media: Path

    @property
    def database(self):
        return self.resources.database


@contextmanager
def open_api(folder, **settings):
    media = folder / "media"
    media.mkdir(exist_ok=True)
    resources = Resources.open(
        Settings(home=folder / "home", token=TOKEN, media_roots=(str(media),), **settings)
    )
    app = create_app(resources)
    try:
        with TestClient(app, headers=AUTHORIZED, raise_server_exceptions=False) as http:
            yield Api(app, http, resources, media)
    finally:
        resources.database.close()
