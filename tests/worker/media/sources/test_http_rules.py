# ruff: noqa: F811 - the fixtures are imported
"""Servers that keep to HTTP's rarer rules: Retry-After, odd ranges, and a store's redirects."""

import gzip
import random
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skerry.access import urls
from skerry.access.policy import AccessPolicy, confined
from skerry.errors import MediaError, ModelError
from skerry.worker.media.sources import fetching
from skerry.worker.models.files import check_location, locate
from tests.support.inputs import read
from tests.support.s3 import s3  # noqa: F401
from tests.support.web import web  # noqa: F401

DATA = random.Random(0).randbytes(4500)


@pytest.fixture
def serve(monkeypatch):
    """Starts a server whose `answer(request)` gives a status, headers and a body."""
    monkeypatch.setattr(fetching, "BLOCK", 1000)
    monkeypatch.setattr(urls, "FIRST_PAUSE", 0)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = answer(self)
                self.send_response_only(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            def do_HEAD(self):
                self.do_GET()

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr("tenacity.nap.time", type("Time", (), {"sleep": slept.append}))
    return slept


def ranges_of(data, most=10**9, total=None, **headers):
    def answer(request):
        if not (asked := re.match(r"bytes=(\d+)-(\d+)", request.headers["Range"] or "")):
            return 200, headers, data
        start = int(asked[1])
        part = data[start : int(asked[2]) + 1][:most]
        extent = f"bytes {start}-{start + len(part) - 1}/{total or len(data)}"
        return 206, {"Content-Range": extent, **headers}, part

    return answer


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        (
            {
                "Retry-After": "Sun, 06 Nov 1994 08:49:49 GMT",
                "Date": "Sun, 06 Nov 1994 08:49:37 GMT",
            },
            12,
        ),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:49 GMT"}, 0),
        ({"Retry-After": "soon"}, 0),
        ({"Retry-After": "-5"}, 0),
    ],
)
def test_a_busy_server_gets_the_pause_that_it_asks_for(serve, pauses, headers, seconds):
    answers = [(429, headers, b""), (200, {}, DATA)]

    assert read(serve(lambda _: answers.pop(0)) + "/a.jpg") == DATA
    assert pauses == [seconds]


def test_a_long_pause_is_left_to_the_queue(serve, pauses):
    url = serve(lambda _: (503, {"Retry-After": "900"}, b""))

    with pytest.raises(MediaError, match="503 Service Unavailable, and asks to wait 900 s") as busy:
        read(f"{url}/a.jpg")

    assert pauses == []
    assert urls.retry_after(busy.value) == 900


@pytest.mark.parametrize("data", [DATA, bytes(4500), DATA[:300]], ids=["long", "dense", "short"])
def test_a_compressed_file_is_read_though_its_ranges_count_compressed_bytes(serve, data):
    url = serve(ranges_of(gzip.compress(data), **{"Content-Encoding": "gzip"}))

    assert read(f"{url}/a.bmp") == data


@pytest.mark.parametrize("how", [{"most": 333}, {"most": 999}, {"total": "*"}])
def test_ranges_that_are_short_or_name_no_size_give_the_whole_file(serve, how):
    url = serve(ranges_of(DATA, **how))

    assert read(f"{url}/a.jpg") == DATA


@pytest.mark.parametrize(
    ("extent", "message"),
    [("0-999/1000", "500 of 1000 bytes"), ("0-99/500", "more than"), ("1-500/900", "another")],
)
def test_a_range_that_is_not_what_it_says_fails(serve, extent, message):
    url = serve(lambda _: (206, {"Content-Range": f"bytes {extent}"}, DATA[:500]))

    with pytest.raises(MediaError, match=message):
        read(f"{url}/a.jpg")


def allowing(*hosts):
    return confined(AccessPolicy(roots=(), hidden=(), hosts=hosts))


def test_a_redirect_from_s3_is_followed_only_to_an_allowed_host(s3, web, serve, monkeypatch):
    target = web.put("a.jpg", b"elsewhere")
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(lambda _: (307, {"Location": target}, b"")))

    with allowing("s3://media"), pytest.raises(MediaError, match="not in SKERRY_ALLOWED_HOSTS"):
        read("s3://media/a.jpg")
    assert web.requests == []
    with allowing("s3://media", web.url.removeprefix("http://")):
        assert read("s3://media/a.jpg") == b"elsewhere"


def test_a_redirect_from_gcs_is_followed_only_to_an_allowed_host(web, serve, monkeypatch):
    gcsfs = pytest.importorskip("gcsfs")
    from fsspec.config import conf

    target = web.put("a.jpg", b"elsewhere")
    details = b'{"kind": "storage#object", "name": "a.jpg", "bucket": "media", "size": "9"}'

    def answer(request):
        return (
            (302, {"Location": target}, b"") if "alt=media" in request.path else (200, {}, details)
        )

    monkeypatch.setitem(conf, "gcs", {"token": "anon", "endpoint_url": serve(answer)})
    monkeypatch.setattr("fsspec.filesystem", lambda _, **how: gcsfs.core.GCSFileSystem(**how))

    with allowing("gs://media"), pytest.raises(MediaError, match="not in SKERRY_ALLOWED_HOSTS"):
        read("gs://media/a.jpg")
    assert web.requests == []
    with allowing("gs://media", web.url.removeprefix("http://")):
        assert read("gs://media/a.jpg") == b"elsewhere"


@pytest.mark.parametrize(
    ("model", "repo", "revision"),
    [
        ("hf://models/acme/net/x/a.onnx", "acme/net", "main"),
        ("hf://acme/net@refs%2Fpr%2F3/x/a.onnx", "acme/net", "refs/pr/3"),
        ("hf://models/acme/net@refs/pr/3/x/a.onnx", "acme/net", "refs/pr/3"),
        ("hf://spaces/acme/net@v1/x/a.onnx", "spaces/acme/net", "v1"),
    ],
)
def test_the_hubs_own_spellings_are_fetched(hub, model, repo, revision):
    hub.publish(repo, {"x/a.onnx": b"weights"}, revision)

    with allowing("hf://acme"):
        assert locate(model).path.read_bytes() == b"weights"
    with (
        allowing("hf://models", "hf://spaces"),
        pytest.raises(ModelError, match="hf://acme is not"),
    ):
        locate(model)


@pytest.mark.parametrize("revision", ["..%2F..%2Fx", "a%2F..%2F..", "%2Ftmp%2Fx"])
def test_a_revision_cannot_lead_out_of_the_cache(revision):
    with pytest.raises(ModelError, match="revision"):
        check_location(f"hf://acme/net@{revision}/a.onnx")


def test_a_query_is_hidden_even_without_a_name():
    text = "https://h/a.zip?SECRET!/a.jpg: s3://b/img?.jpg and s3://b/a?versionId=1."

    hidden = urls.redacted(text)

    assert hidden == "https://h/a.zip?...!/a.jpg: s3://b/img?.jpg and s3://b/a?...."
    assert urls.redacted(hidden) == hidden
