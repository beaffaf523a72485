"""Serves the web page. Its files hold no data, so they need no token."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

FOLDER = Path(__file__).parents[2] / "web"

# The system's table of types is not used: a browser refuses a module with a wrong one.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob: data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # No string can become markup, even by our mistake.
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # An upgrade must not leave old modules beside new ones.
}


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {path.name: path for path in FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}

    @router.get("/")
    def get_page(request: Request) -> Response:
        return _send(files["index.html"], request)

    @router.get("/web/{name}")
    def get_page_file(name: str, request: Request) -> Response:
        if name not in files:
            raise HTTPException(404)
        return _send(files[name], request)

    return router


def _send(path: Path, request: Request) -> Response:
    content = path.read_bytes()
    headers = {**_HEADERS, "ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _MEDIA_TYPES[path.suffix])
