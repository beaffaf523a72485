"""A stand-in for Hugging Face on loopback: the two routes that Skerry uses, and their refusals."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

_LISTING = re.compile(r"/api/(?:models/)?(.+?)/revision/([^/]+)")
_FILE = re.compile(r"/(.+?)/resolve/([^/]+)/(.+)")


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}  # (repo, revision) -> (commit, files)
        self.requests = []  # (method, path, the Range header)
        self.gated = {}  # repo -> the token that opens it
        self.redirects = {}  # file name -> URL
        self.cut_after = None  # Bytes after which each download breaks off.
        self.damaged = False
        self.down = False
        self.answering = threading.Event()  # Clear it, and requests hang.
        self.answering.set()

    def publish(self, repo, files, revision="main", commit=None):
        """`files` is a folder, or maps names to bytes, text, a path or JSON. Returns the commit."""
        if isinstance(files, Path):
            files = {str(p.relative_to(files)): p for p in files.rglob("*") if p.is_file()}
        files = {name: _as_bytes(content) for name, content in files.items()}
        commit = commit or hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.revisions[repo, revision] = self.revisions[repo, commit] = commit, files
        return commit

    def downloads(self):
        """The name of each file that was asked for, in order."""
        gets = (_FILE.fullmatch(path) for method, path, _ in self.requests if method == "GET")
        return [unquote(match[3]) for match in gets if match]

    def handle_error(self, request, client_address):
        """A client may hang up."""


def _as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["Range"]))
        hub.answering.wait()
        if hub.down:
            return self._send(503)
        match = _LISTING.fullmatch(self.path) or _FILE.fullmatch(self.path)
        repo, revision = match[1], unquote(match[2])
        if not any(repo == known for known, _ in hub.revisions):
            return self._send(401, {"X-Error-Code": "RepoNotFound"})
        if (repo, revision) not in hub.revisions:
            return self._send(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.revisions[repo, revision]
        if match.re is _LISTING:
            siblings = [{"rfilename": name} for name in files]
            said = {"sha": commit, "siblings": siblings, "cardData": {"license": "apache-2.0"}}
            return self._send(200, body=_as_bytes(said))
        if repo in hub.gated and self.headers["Authorization"] != f"Bearer {hub.gated[repo]}":
            return self._send(401, {"X-Error-Code": "GatedRepo"})
        if (name := unquote(match[3])) in hub.redirects:
            return self._send(302, {"Location": hub.redirects[name]})
        if name not in files:
            return self._send(404, {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(files[name]).hexdigest()}"'}
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start and start >= len(files[name]):
            return self._send(416)
        body = files[name][start:]
        body = body[::-1] if hub.damaged else body
        return self._send(206 if start else 200, headers, body, hub.cut_after)

    do_HEAD = do_GET

    def _send(self, status, headers={}, body=b"", cut_after=None):  # noqa: B006
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """This process and its children take it for the hub."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cache = str(tmp_path / "hf" / "hub")
        for name, value in {"ENDPOINT": server.url, "HF_HUB_CACHE": cache}.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf" / "token"))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.answering.set()
        server.shutdown()
