"""Receives the file in an upload's body: the body itself, or the one file of a form."""

import hashlib
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from skerry._internal.validation import quote
from skerry.errors import UnavailableError, UsageError, cause

if TYPE_CHECKING:
    from python_multipart.multipart import MultipartCallbacks

FORM = "multipart/form-data"
_MAX_HEADER_BYTES = 16_384
_ONE_FILE = "Send one file in each request, as with curl -F file=@photo.jpg"


@dataclass(frozen=True)
class Received:
    path: Path
    digest: str
    name: str | None  # As a form gave it.


@asynccontextmanager
async def received(request: Request, folder: Path) -> AsyncIterator[Received]:
    """The file lasts for the block."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    media_type = media_type.lower()
    if media_type.startswith(b"multipart/") and media_type != FORM.encode():
        raise HTTPException(415, f"the body must be the file itself, or {FORM}")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "the service does not undo a Content-Encoding. Send none")
    draft, whole = folder / f"{secrets.token_hex(8)}.part", hashlib.sha256()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:

            def write(piece: bytes) -> None:
                whole.update(piece)
                file.write(piece)

            form = _Form(options.get(b"boundary"), write) if media_type == FORM.encode() else None
            async for piece in request.stream():
                await run_in_threadpool(form.feed if form else write, piece)
        yield Received(draft, f"sha256:{whole.hexdigest()}", form.finish() if form else None)
    except ClientDisconnect:
        raise UsageError("the upload broke off. Send it again") from None
    except FormParserError as error:
        raise UsageError(f"the body is not the form that its Content-Type says: {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot keep an upload in {folder}: {cause(error)}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


class _Form:
    """Passes on the content of a form's only part, as it arrives."""

    def __init__(self, boundary: bytes | None, write: Callable[[bytes], None]) -> None:
        if not boundary:
            raise UsageError(f"the Content-Type {FORM} lacks its boundary. {_ONE_FILE}")
        self._header, self._value = bytearray(), bytearray()
        self._headers: dict[bytes, bytes] = {}
        self._header_bytes = 0
        self._name: str | None = None
        self._ended = False
        callbacks: MultipartCallbacks = {
            "on_part_begin": self._headers.clear,
            "on_header_field": lambda data, start, end: self._add(self._header, data[start:end]),
            "on_header_value": lambda data, start, end: self._add(self._value, data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_file,
            "on_part_data": lambda data, start, end: write(data[start:end]),
            "on_end": self._end,
        }
        self.feed: Callable[[bytes], object] = MultipartParser(boundary, callbacks).write

    def finish(self) -> str:
        """The file's name, which may be empty."""
        if not (self._ended or self._header_bytes):
            raise FormParserError("it has no part")
        if not self._ended:
            raise UsageError("the form is cut short. Send it again")
        if self._name is None:
            raise UsageError(f"the form has no file. {_ONE_FILE}")
        return self._name

    def _add(self, text: bytearray, piece: bytes) -> None:
        self._header_bytes += len(piece)
        if self._header_bytes > _MAX_HEADER_BYTES:
            raise UsageError(f"the form's headers are longer than {_MAX_HEADER_BYTES:,} bytes")
        text += piece

    def _end_header(self) -> None:
        self._headers[bytes(self._header).lower()] = bytes(self._value)
        self._header.clear()
        self._value.clear()

    def _begin_file(self) -> None:
        _, given = parse_options_header(self._headers.get(b"content-disposition"))
        if b"filename" not in given:
            field = quote(given.get(b"name", b"").decode(errors="replace"))
            raise UsageError(
                f"the form's field {field} is text, not a file. {_ONE_FILE}, and put `name` or "
                "`digest` in the query"
            )
        if self._name is not None:
            raise UsageError(f"the form has several files. {_ONE_FILE}")
        encoding = self._headers.get(b"content-transfer-encoding", b"binary").strip().lower()
        if encoding not in (b"binary", b"8bit", b"7bit"):
            raise UsageError("the form's file has a Content-Transfer-Encoding. Send its bytes")
        self._name = given[b"filename"].decode(errors="replace")

    def _end(self) -> None:
        self._ended = True
