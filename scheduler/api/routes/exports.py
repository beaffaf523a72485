"""The routes that export a job's results."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Path, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from skerry.scheduler.api import problems
from skerry.scheduler.api.access import Authorized, Bearer, Permit
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import operator_token
from skerry.scheduler.exports import formats, links
from skerry.schema.export_formats import FORMATS, Format
from skerry.schema.records import Job, ResultFilter
from skerry.storage.jobs import jobs

_FILE: dict[str, Any] = {
    "description": "The export. If it fails or its token is revoked, the connection is cut.",
    "content": {format.media_type: {} for format in FORMATS.values()},
}
_PROBLEM = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_REFUSALS = {
    401: "The link is wrong or has expired, or its token was revoked.",
    404: "The job has been deleted.",
    422: "The job cannot be exported in this format.",
    503: "The database, a store or a library is missing.",
}
# A proxy that speaks HTTP/1.0 cannot tell a cut from an end. No reader of JSON or CSV takes this.
_BROKEN = b'\n"The export failed here, and this file is incomplete.'


class ExportQuery(ResultFilter):
    format: Literal[*FORMATS] = "jsonl"  # type: ignore[valid-type]
    limit: int | None = Field(None, ge=1, le=2**31, description="At most so many rows.")


class ExportLink(BaseModel):
    url: str = Field(description="A path on this service, which needs no token for a minute.")


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["exports"])

    @router.get("/{job_id}/export", response_class=StreamingResponse, responses={200: _FILE})
    def export_results(
        job_id: str, query: Annotated[ExportQuery, Query()], caller: Authorized
    ) -> StreamingResponse:
        """The rows that match, as one file. `yolo`, `images` and `videos` are zipped."""
        return _download(resources, job_id, query, caller.permit)

    @router.get("/{job_id}/export-link")
    def get_export_link(
        job_id: str, query: Annotated[ExportQuery, Query()], bearer: Bearer
    ) -> ExportLink:
        """A link to this export alone, for a browser. It dies with the token that asked for it."""
        assert bearer is not None, "the request has been authorized"
        job = jobs.get(resources.database, job_id)
        formats.check(FORMATS[query.format], job.roles)
        query.check(job)
        grant = {"job": job.id, "query": query.model_dump(mode="json", exclude_defaults=True)}
        link = links.sign(resources.database, bearer.credentials, grant)
        return ExportLink(url=f"/v1/downloads/{link}")

    return router


def download_routes(resources: Resources) -> APIRouter:
    """They take no bearer token."""
    router = APIRouter(prefix="/v1/downloads", tags=["exports"])
    responses: dict[int | str, dict[str, Any]] = {200: _FILE}
    for status, meaning in _REFUSALS.items():
        responses[status] = {"description": meaning, "content": _PROBLEM}

    @router.get("/{link}", response_class=StreamingResponse, responses=responses)
    def download_export(
        link: Annotated[str, Path(description="The last part of an export link's `url`.")],
    ) -> StreamingResponse:
        """The export that a link was made for."""
        unstored = operator_token(resources.settings), resources.viewer_token
        grant = links.redeem(resources.database, link, unstored)
        permit = Permit(partial(links.verify, resources.database, link, unstored))
        query = ExportQuery.model_validate(grant["query"])
        return _download(resources, grant["job"], query, permit)

    return router


def _download(
    resources: Resources, job_id: str, query: ExportQuery, permit: Permit
) -> StreamingResponse:
    job, format = jobs.get(resources.database, job_id), FORMATS[query.format]
    only = ResultFilter.model_validate(query.model_dump(exclude={"format", "limit"}))
    selection = formats.select(resources.database, resources.artifacts, job, only, query.limit)
    selection = replace(selection, policy=resources.policy)
    headers = {
        "Content-Disposition": _attachment(job, format),
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "X-Accel-Buffering": "no",
    }
    return _Download(formats.stream(selection, format), permit, headers, format.media_type)


def _attachment(job: Job, format: Format) -> str:
    words = re.sub(r"[^\w-]+", "_", job.name).strip("_-")[:50]
    name = "-".join(filter(None, (words, job.id, format.name if format.zipped else "")))
    name += format.suffixes[0]
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"


class _Download(StreamingResponse):
    def __init__(
        self,
        pieces: Generator[bytes, None, None],
        permit: Permit,
        headers: dict[str, str],
        media_type: str,
    ) -> None:
        self._pieces, self._permit = pieces, permit
        super().__init__(self._spoiled_on_failure(), 200, headers, media_type)

    def _spoiled_on_failure(self) -> Iterator[bytes]:
        try:
            yield from self._permit.guard(self._pieces)
        except Exception:
            yield _BROKEN
            raise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._pieces):  # A reader who leaves must free the temporary files at once.
            await super().__call__(scope, receive, send)
