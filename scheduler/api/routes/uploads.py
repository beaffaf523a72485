"""The routes that take graphs, models and media, and tell what need not be sent.

An upload's file is the body itself, or the one file of a form.
"""

import hashlib
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from skerry._internal.files import is_gapi_blob
from skerry._internal.validation import quote
from skerry.errors import DiskFullError, UnavailableError, UsageError, cause, full_disk
from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.bodies import check_counts
from skerry.scheduler.api.resources import Resources
from skerry.schema.uploads import (
    DIGEST,
    Digests,
    PathStamp,
    PathStamps,
    RegisteredGraph,
    RegisteredModel,
    Seen,
    Upload,
    stamp_of,
    upload_source,
)
from skerry.storage.blobs import graphs, uploads
from skerry.storage.blobs.upload_store import UploadStore
from skerry.storage.db.database import Database
from skerry.worker.interface import uploaded_models
from skerry.worker.interface.graphs import JobGraph
from skerry.worker.interface.models import policy_for

if TYPE_CHECKING:
    from python_multipart.multipart import MultipartCallbacks

FORM = "multipart/form-data"
_MAX_HEADER_BYTES = 16_384
_ONE_FILE = "Send one file in each request, as with curl -F file=@photo.jpg"

_FILE = {"type": "string", "format": "binary"}
_BYTES = {
    "application/octet-stream": {"schema": _FILE},
    FORM: {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
}
_JSON = {"application/json": {"schema": {"type": "object"}}}
_NAME: dict[str, Any] = {
    "pattern": r"^[^\x00]*[^\x00/]$",
    "max_length": 4096,
    "description": "What rows call the file. Its extension tells an archive or a manifest.",
}

Expected = Annotated[
    str | None, Query(pattern=DIGEST, description="If given, nothing else is accepted.")
]


def _raw_body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def routes(resources: Resources) -> APIRouter:
    database, store = resources.database, UploadStore(resources.artifacts)
    router = APIRouter(tags=["uploads"])

    @router.post("/graphs", status_code=201, openapi_extra=_raw_body(_JSON | _BYTES))
    async def register_graph(request: Request, response: Response) -> RegisteredGraph:
        """Check and keep a graph: Skerry's JSON, or a blob from `cv::gapi::serialize`."""

        def register(body: Path) -> str:
            if not is_gapi_blob((text := body.read_bytes())[:64]):
                check_counts(text)
            graph = JobGraph.uploaded(body)
            graphs.register(database, graph.digest, graph.document)
            return graph.digest

        async with received(request, store.drafts, database) as body:
            digest = await run_in_threadpool(register, body.path)
        response.headers["Location"] = f"/v1/graphs/{digest}"
        return RegisteredGraph(digest=digest)

    @router.get("/graphs/{digest}", response_model=dict[str, Any])
    def get_graph(digest: Annotated[str, InPath(pattern=DIGEST)]) -> Response:
        """A graph that was registered or that a job has run, as JSON."""
        return Response(graphs.document(database, digest), media_type="application/json")

    @router.post("/models", status_code=201, openapi_extra=_raw_body(_BYTES))
    async def register_model(request: Request, digest: Expected = None) -> RegisteredModel:
        """Keep an ONNX or OpenVINO IR model. One with weights in other files comes as a tar."""
        async with received(request, store.drafts, database) as body:
            found = await run_in_threadpool(uploaded_models.register, database, body.path, digest)
        return RegisteredModel(digest=found)

    @router.post("/media", status_code=201, openapi_extra=_raw_body(_BYTES))
    async def upload_media(
        request: Request,
        name: Annotated[str | None, Query(**_NAME)] = None,
        digest: Expected = None,
    ) -> Upload:
        """Keep a photo, a video, an archive or a manifest. A form's file brings its own name."""
        async with received(request, store.drafts, database) as body:
            name, found = name or body.name or "media", body.digest
            if len(name) > _NAME["max_length"] or not re.fullmatch(_NAME["pattern"], name):
                raise UsageError("name: the form's file has none that a row could have. Give one")
            if digest not in (None, found):
                raise UsageError(f"digest: the file that arrived is {found}. Send it again")
            size = body.path.stat().st_size
            await run_in_threadpool(uploads.add_media, database, store, body.path, found)
        return Upload(digest=found, size=size, source=upload_source(found, name))

    @router.put("/media/{name:path}", status_code=201, openapi_extra=_raw_body(_BYTES))
    async def put_media(
        request: Request, name: Annotated[str, InPath(**_NAME)], digest: Expected = None
    ) -> Upload:
        """The same as `POST /v1/media`, in the form that `curl -T` sends."""
        return await upload_media(request, name, digest)

    @router.post("/uploads/missing")
    def find_missing(asked: Digests) -> Digests:
        """Those of the digests that have to be sent. The others are kept for another day."""
        stored = uploads.keep_media(database, store, asked.media)
        return Digests(
            media=[digest for digest in asked.media if digest not in stored],
            models=[digest for digest in asked.models if not uploads.keep_model(database, digest)],
        )

    @router.post("/uploads/seen")
    def find_seen(asked: PathStamps, caller: Authorized) -> Seen:
        """Whether the service sees what the client does. It sees only allowed paths."""

        def sees(stamped: PathStamp) -> bool:
            path = stamped.path
            allowed = path.startswith("/") and "://" not in path
            policy = policy_for(path, caller.policy)
            allowed = allowed and policy.refusal(path) is None
            return allowed and stamp_of(path) == stamped.stamp

        return Seen(seen=[sees(stamped) for stamped in asked.paths])

    return router


@dataclass(frozen=True)
class Received:
    path: Path
    digest: str
    name: str | None  # As a form gave it.


@asynccontextmanager
async def received(request: Request, folder: Path, database: Database) -> AsyncIterator[Received]:
    """The file lasts for the block."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    media_type = media_type.lower()
    if media_type.startswith(b"multipart/") and media_type != FORM.encode():
        raise HTTPException(415, f"the body must be the file itself, or {FORM}")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "the service does not undo a Content-Encoding. Send none")
    draft, whole = folder / f"{secrets.token_hex(8)}.part", hashlib.sha256()
    checked = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:

            def write(piece: bytes) -> None:
                nonlocal checked
                if file.tell() >= checked:
                    database.require_room(folder)
                    checked += _CHECKED_BYTES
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
        kind = DiskFullError if full_disk(error) else UnavailableError
        raise kind(f"cannot keep an upload in {folder}: {cause(error)}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


_CHECKED_BYTES = 4 << 20  # After so many, an upload looks again whether the disk has room.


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
