import hashlib
import json
import sqlite3
import stat
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.scheduler.api.app import create_app
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import local_token
from skerry.schema.settings import Settings
from skerry.storage import tokens
from skerry.storage.db.database import Database


def token(*arguments):
    return CliRunner().invoke(app, ["token", *arguments], catch_exceptions=False).stdout.strip()


def api():
    return TestClient(create_app(Resources.open(Settings.load())))


def status(client, secret, method="GET", route="/v1/jobs"):
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return client.request(method, route, headers=headers).status_code


def operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [(m.upper(), path) for path in paths for m in paths[path] if path.startswith("/v1")]


def test_a_token_works_until_it_is_revoked(database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    client, first, second = api(), token("create", "ci"), token("create", "dashboard")
    assert status(client, first) == 200

    token("revoke", "ci")

    assert (status(client, first), status(client, second)) == (401, 200)
    assert [each["name"] for each in json.loads(token("list", "--json"))] == ["dashboard"]


def test_every_route_refuses_a_missing_or_wrong_token():
    client, near_miss = api(), token("create", "ci")[:-1]
    routes = operations(client)

    assert ("POST", "/v1/jobs") in routes
    assert {status(client, secret, *r) for r in routes for secret in (None, near_miss)} == {401}


def test_a_read_only_token_reads_and_changes_nothing():
    client, secret = api(), token("create", "dashboard", "--read-only")
    changes = [route for route in operations(client) if route[0] != "GET"]
    changes = [route for route in changes if not route[1].endswith("/search")]  # By an image.

    assert status(client, secret) == 200
    assert {status(client, secret, *route) for route in changes} == {403}


def test_only_the_hash_is_stored(home):
    secret = token("create", "ci")

    with closing(sqlite3.connect(home / "skerry.db")) as database:
        dump = "\n".join(database.iterdump())
    assert hashlib.sha256(secret.encode()).hexdigest() in dump
    assert secret[-20:] not in dump + token("list") + token("list", "--json")


def test_the_operators_own_token_has_full_access(monkeypatch):
    monkeypatch.setenv("SKERRY_TOKEN", "chosen-by-the-operator")

    assert status(api(), "chosen-by-the-operator", "POST", "/v1/gc") == 200
    assert status(api(), "chosen-by-the-operato", "POST", "/v1/gc") == 401


def test_a_made_token_gains_nothing_from_being_in_the_services_environment(monkeypatch):
    secret = token("create", "dashboard", "--read-only")
    monkeypatch.setenv("SKERRY_TOKEN", secret)

    assert status(api(), secret, "POST", "/v1/gc") == 403
    token("revoke", "dashboard")
    assert status(api(), secret) == 401


def test_the_first_token_is_kept_across_starts_and_replaced_once_revoked(home):
    settings = Settings.load()
    database = Database(settings.database())
    first = local_token(settings, database)
    assert local_token(settings, database) == first == (home / "token").read_text()
    assert stat.S_IMODE((home / "token").stat().st_mode) == 0o600

    tokens.revoke(database, "local")
    second = local_token(settings, database)

    assert (status(api(), first), status(api(), second)) == (401, 200)


def test_mistakes_are_named_without_repeating_a_secret():
    secret = token("create", "dashboard")

    with pytest.raises(ConflictError, match='"dashboard" already'):
        token("create", "dashboard")
    with pytest.raises(UsageError, match="1 to 64 letters"):
        token("create", "two words")
    with pytest.raises(NotFoundError, match='did you mean "dashboard"'):
        token("revoke", "dashbord")
    with pytest.raises(NotFoundError, match="give the token's name") as refusal:
        token("revoke", secret)
    assert secret[-20:] not in str(refusal.value)
