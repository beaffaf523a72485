"""Checks the token before a body is read, then the body's size, then that its JSON is sound."""

import json
import re
from collections.abc import Callable
from typing import Any

from fastapi import Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry.errors import TooLargeError, UsageError
from skerry.scheduler.api.access import Caller, Permit
from skerry.schema.settings import Settings

MAX_DEPTH = 64  # What walks a document recurses, and no job comes near this.
# Parsed, a value takes up to a hundred times its bytes. Parts are lists, objects and texts.
MAX_VALUES, MAX_PARTS = 2_000_000, 200_000
_TEXT = re.compile(rb'"[^"]*"')
_UPLOADS = re.compile(r"/v1/(media|models)(/|$)")
_JSON = re.compile(r"\s*application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE)
_BEARER = HTTPBearer(auto_error=False)

Authorize = Callable[[Request, HTTPAuthorizationCredentials | None], Caller]


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


class BodyGuard:
    """FastAPI reads a whole body before it runs any dependency, so the checks sit in the read."""

    def __init__(self, app: ASGIApp, settings: Settings, authorize: Authorize) -> None:
        self._app, self._settings, self._authorize = app, settings, authorize

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD"):
            receive = _Body(Request(scope), receive, self._settings, self._authorize).read
        await self._app(scope, receive, send)


class _Body:
    def __init__(
        self, request: Request, source: Receive, settings: Settings, authorize: Authorize
    ) -> None:
        self._request, self._source, self._authorize = request, source, authorize
        path = request.scope["path"]
        upload = _UPLOADS.match(path) or (path == "/v1/jobs" and is_form(request))
        self._setting = "SKERRY_MAX_UPLOAD_MB" if upload else "SKERRY_MAX_BODY_MB"
        self._megabytes = settings.max_upload_mb if upload else settings.max_body_mb
        self._is_json = not upload and _JSON.match(request.headers.get("content-type", ""))
        self._permit: Permit | None = None
        self._size = 0
        self._text = bytearray()

    async def read(self) -> Message:
        if self._permit is None:
            self._permit = (await self._caller()).permit
            announced = self._request.headers.get("content-length", "")
            if announced.isdecimal():
                self._check_size(float(announced))
        message = await self._source()
        if message["type"] == "http.request":
            if self._permit.is_due:
                await run_in_threadpool(self._permit.renew)
            self._size += len(message.get("body", b""))
            self._check_size(self._size)
            if self._is_json:
                self._text += message.get("body", b"")
                if self._text and not message.get("more_body"):
                    self._request.state.body_keys = await run_in_threadpool(_keys_of, self._text)
        return message

    async def _caller(self) -> Caller:
        """A route that reads its own body has admitted the request already."""
        admitted: Caller | None = getattr(self._request.state, "caller", None)
        bearer = await _BEARER(self._request)
        return admitted or await run_in_threadpool(self._authorize, self._request, bearer)

    def _check_size(self, size: float) -> None:
        if size > self._megabytes * 2**20:
            raise TooLargeError(
                f"the body is larger than the {self._megabytes:g} MB that the service's "
                f"{self._setting} allows"
            )


def check_counts(text: bytes | bytearray) -> None:
    """Refuse JSON that would cost too much to parse, without parsing it."""

    plain = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    texts = plain.count(b'"') // 2

    def fits(signs: bytes | bytearray) -> bool:
        parts = texts + signs.count(b"[") + signs.count(b"{")
        return parts <= MAX_PARTS and signs.count(b",") < MAX_VALUES

    # The signs may all be inside texts, which takes longer to find out.
    if texts > MAX_PARTS or not (fits(plain) or fits(_TEXT.sub(b"", plain))):
        raise TooLargeError(
            f"the body has over {MAX_PARTS:,} lists, objects and texts, or over {MAX_VALUES:,} "
            "values. Put many inputs in a manifest, and a large value in a file"
        )


def _keys_of(text: bytearray) -> list[str]:
    return list(document) if isinstance(document := parse_json(text), dict) else []


def parse_json(text: bytes | bytearray, what: str = "the body") -> Any:
    """It is refused unless it is sound."""
    check_counts(text)
    too_deep = UsageError(f"{what} is nested more than {MAX_DEPTH} levels deep")
    try:
        document = json.loads(text.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except UnicodeDecodeError as error:
        raise UsageError(f"{what} is not UTF-8, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{what} is not JSON: {error.msg.lower()} ({where})") from None
    except ValueError:
        raise UsageError(f"{what} has a number with thousands of digits") from None
    except RecursionError:
        raise too_deep from None
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    if level:
        raise too_deep
    return document


def _refuse_constant(word: str) -> None:
    raise UsageError(f"the body is not JSON: it has {word}, and every number must be finite")
