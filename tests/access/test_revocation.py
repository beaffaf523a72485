"""A request that is under way ends with its token. The token goes as a piece passes through."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from skerry.scheduler.api import access
from skerry.scheduler.exports import formats
from skerry.schema.records import JobState
from skerry.storage import tokens
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.jobs import jobs
from tests.support.queue import job_with_artifact, new_job

PIECES = 6


@pytest.fixture
def service(start, monkeypatch):
    monkeypatch.setattr(access, "RECHECK_SECONDS", 0, raising=False)
    return start()


def call(service, method, path, *, passed, body=()):
    """The messages of the answer to the guest. `passed` is called after each piece of a body."""
    token, answer, waiting = service.guest.headers["authorization"], [], list(body)
    scope = {"type": "http", "method": method, "path": path, "query_string": b""}
    scope |= {"headers": [(b"authorization", token.encode())]}

    async def receive():
        if not waiting:
            await asyncio.Event().wait()
        piece = waiting.pop(0)
        passed()
        return {"type": "http.request", "body": piece, "more_body": bool(waiting)}

    async def send(message):
        answer.append(message)
        if message.get("body"):
            passed()

    with suppress(RuntimeError):  # How an application has its server cut the connection.
        asyncio.run(service.app(scope, receive, send))
    return answer


def revoker(service, then=lambda: None):
    calls = count()
    return lambda: then() if next(calls) else tokens.revoke(service.database, "guest-1")


def text_of(answer):
    return b"".join(message.get("body", b"") for message in answer)


def test_an_event_stream_ends_with_its_token(service):
    job_id, revoke = new_job(service.database, ["/a.jpg"]), revoker(service)

    def passed():
        revoke()
        jobs.end(service.database, job_id, JobState.CANCELLED)

    text = text_of(call(service, "GET", f"/v1/jobs/{job_id}/events", passed=passed))

    assert (text.count(b"event: progress"), text.count(b"event: end")) == (1, 0)


@pytest.mark.parametrize("by_link", [False, True])
def test_an_export_is_cut_and_spoiled(service, monkeypatch, by_link):
    job_id, _ = service.run(service.owner, "photos")
    monkeypatch.setattr(formats, "stream", lambda *_: (b"row\n" for _ in range(PIECES)))
    path = f"/v1/jobs/{job_id}/export"
    if by_link:
        path = service.guest.get(f"{path}-link").json()["url"]

    answer = call(service, "GET", path, passed=revoker(service))

    assert text_of(answer).count(b"row\n") == 1
    assert b"incomplete. unauthorized: " in text_of(answer).splitlines()[-1]
    assert answer[-1]["more_body"]


def test_an_artifact_is_cut(service, monkeypatch, tmp_path):
    size = PIECES * 2**20
    (tmp_path / "big").write_bytes(bytes(size))
    monkeypatch.setattr(ArtifactStore, "open", lambda *_: ((tmp_path / "big").open("rb"), size))

    name = job_with_artifact(service.database, f"{'0' * 64}.npy")

    answer = call(service, "GET", f"/v1/artifacts/{name}", passed=revoker(service))

    assert len(text_of(answer)) == 2**20


def test_an_upload_is_not_kept(service):
    answer = call(service, "PUT", "/v1/media/a.png", passed=revoker(service), body=[b"a"] * PIECES)

    assert answer[0]["status"] == 401
