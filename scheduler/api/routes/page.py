"""Serves the web page. Its files hold no data, so they need no token."""

import hashlib
import json
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from skerry.schema import poses
from skerry.schema.colors import PALETTE, is_light
from skerry.schema.export_formats import FORMATS

FOLDER = Path(__file__).parents[2] / "web"
_COLORS = 10  # Any more of the palette would be hard to tell apart.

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
    "media-src 'self' blob:",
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
    found = (path for path in FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    files = {path.relative_to(FOLDER).as_posix(): path for path in found}
    tables = _tables()

    @router.get("/")
    def get_page(request: Request) -> Response:
        return _send(files["index.html"].read_bytes(), ".html", request)

    @router.get("/web/{name:path}")
    def get_page_file(name: str, request: Request) -> Response:
        if name == "tables.js":
            return _send(tables, ".js", request)
        if name not in files:
            raise HTTPException(404)
        return _send(files[name].read_bytes(), files[name].suffix, request)

    return router


def _tables() -> bytes:
    """The page's module of colours, each with that of text on it, of exports and of key points."""
    palette = {f"#{bytes(c).hex()}": "#000" if is_light(c) else "#fff" for c in PALETTE[:_COLORS]}
    menu = [
        {
            "format": each.name,
            "name": each.title,
            "use": each.use,
            "only": each.requires,
            "several": each.several,
        }
        for each in FORMATS.values()
        if each.title
    ]
    person = {"points": len(poses.NAMES), "limbs": poses.LIMBS, "seen": poses.SEEN}
    tables = {"PALETTE": palette, "FORMATS": menu, "PERSON": person}
    return "".join(f"export const {n} = {json.dumps(t)};\n" for n, t in tables.items()).encode()


def _send(content: bytes, suffix: str, request: Request) -> Response:
    headers = {**_HEADERS, "ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _MEDIA_TYPES[suffix])
