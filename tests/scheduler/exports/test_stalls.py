"""Readers that stop, come in crowds, or are let down midway."""

import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import skerry
from skerry.errors import NotFoundError
from skerry.scheduler.api import downloads
from skerry.scheduler.api.app import create_app, create_server, listen
from skerry.scheduler.exports import formats
from skerry.storage.export import json_lines
from skerry.storage.results.result_rows import NewResult
from tests.support.api import AUTHORIZED, TOKEN

ROW = NewResult("/a.jpg", 0, outputs={"n": 1})


@contextmanager
def serving(api):
    server, listener = create_server(create_app(api.resources)), listen("127.0.0.1", 0)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def stalled_reader(port, job):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as reader:
        request = f"GET /v1/jobs/{job}/export HTTP/1.1\r\nHost: a\r\n"
        reader.sendall(f"{request}Authorization: Bearer {TOKEN}\r\n\r\n".encode())
        assert reader.recv(12) == b"HTTP/1.1 200"
        yield


@pytest.fixture
def ended(monkeypatch):
    """Makes exports endless. It is released for each one that is given up."""
    ends = threading.Semaphore(0)

    def endless(_):
        try:
            while True:
                yield bytes(1 << 20)
        finally:
            ends.release()

    monkeypatch.setattr(json_lines, "pieces", endless)
    return ends


def test_readers_that_stop_lose_their_places(api, job_of, ended, monkeypatch):
    monkeypatch.setattr(downloads, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(downloads, "AT_ONCE", 1)
    job = job_of([ROW])
    with serving(api) as port, stalled_reader(port, job):
        url = f"http://127.0.0.1:{port}/v1/jobs/{job}/export?format=csv"

        assert httpx.get(url, headers=AUTHORIZED, timeout=60, trust_env=False).status_code == 200
        assert ended.acquire(timeout=60)


def test_a_crowd_of_exports_is_turned_away_and_the_rest_goes_on(api, job_of, ended, monkeypatch):
    monkeypatch.setattr(downloads, "AT_ONCE", 2)
    job = job_of([ROW])
    with serving(api) as port, ExitStack() as readers:
        for _ in range(2):
            readers.enter_context(stalled_reader(port, job))
        monkeypatch.setattr(downloads, "WAIT_SECONDS", 0)
        http = readers.enter_context(httpx.Client(headers=AUTHORIZED, trust_env=False, timeout=60))

        refused = http.get(f"http://127.0.0.1:{port}/v1/jobs/{job}/export")

        assert refused.status_code == 503
        assert "2 exports are under way" in refused.json()["detail"]
        assert http.get(f"http://127.0.0.1:{port}/readyz").status_code == 200


def test_a_refused_export_gives_its_place_back(api):
    for _ in range(downloads.AT_ONCE + 1):
        assert api.http.get("/v1/jobs/nothing/export").status_code == 404


@pytest.mark.parametrize("quiet_seconds", [0, 60], ids=["midway", "at once"])
def test_an_export_whose_artifacts_are_gone_says_so(
    api, job_of, tmp_path, monkeypatch, quiet_seconds
):
    monkeypatch.setattr(formats, "_QUIET_SECONDS", quiet_seconds)
    gone = {"artifact": f"/store/{'a' * 64}.npy", "shape": [5000], "dtype": "float32"}
    job = job_of([NewResult("/a.jpg", 0, outputs={"v": gone})], {"v": "embedding"})

    with (
        serving(api) as port,
        skerry.Client(f"http://127.0.0.1:{port}", TOKEN) as client,
        pytest.raises(NotFoundError, match=r"output .v. .* a{64}\.npy, which is gone.*--force"),
    ):
        client.export(job, tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()
