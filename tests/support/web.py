"""A web server on loopback. Import the fixture `web` into a test module to use it."""

import re
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest


@dataclass
class Web:
    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    faults: list = field(default_factory=list)  # For the next answers: a status, "cut" or None.
    ranges: bool = True
    redirects: dict[str, str] = field(default_factory=dict)  # From a path to a URL.
    redirect_headers: dict = field(default_factory=dict)

    def put(self, name: str, data: bytes) -> str:
        self.files[f"/{name}"] = data
        return f"{self.url}/{quote(name)}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        site.requests.append(self.path)
        path = unquote(self.path.partition("?")[0])
        fault = site.faults.pop(0) if site.faults else None
        data, status, headers = site.files.get(path), 200, {}
        if path.endswith("/"):
            below = [name.removeprefix(path) for name in site.files if name.startswith(path)]
            links = {"../", "?C=N", *(quote(re.sub("/.*", "/", name)) for name in below)}
            data = "".join(f'<a href="{link}">link</a>' for link in links).encode()
            headers["Content-Type"] = "text/html"
        if path in site.redirects:
            data, status = b"", 302
            headers = {"Location": site.redirects[path], **site.redirect_headers}
        if isinstance(fault, int) or data is None:
            self.send_error(fault or 404)
            return
        headers["ETag"] = f'"{zlib.crc32(data)}"'
        ranged = site.ranges and status == 200
        if ranged and (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            start, end = int(asked[1]), min(int(asked[2]), len(data) - 1)
            if start > end:
                self.send_error(416)
                return
            headers["Content-Range"] = f"bytes {start}-{end}/{len(data)}"
            data, status = data[start : end + 1], 206
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web(monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    with serving() as site:
        yield site


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = Web(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.site
        server.shutdown()
