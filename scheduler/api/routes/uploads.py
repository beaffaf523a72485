"""The routes that take graphs, models and media, and tell what need not be sent."""

import re
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool

from skerry.errors import UsageError
from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.upload_bodies import FORM, received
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
from skerry.worker.interface import uploaded_models
from skerry.worker.interface.graphs import JobGraph
from skerry.worker.interface.models import policy_for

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
            graph = JobGraph.uploaded(body)
            graphs.register(database, graph.digest, graph.document)
            return graph.digest

        async with received(request, store.drafts) as body:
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
        async with received(request, store.drafts) as body:
            found = await run_in_threadpool(uploaded_models.register, database, body.path, digest)
        return RegisteredModel(digest=found)

    @router.post("/media", status_code=201, openapi_extra=_raw_body(_BYTES))
    async def upload_media(
        request: Request,
        name: Annotated[str | None, Query(**_NAME)] = None,
        digest: Expected = None,
    ) -> Upload:
        """Keep a photo, a video, an archive or a manifest. A form's file brings its own name."""
        async with received(request, store.drafts) as body:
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
