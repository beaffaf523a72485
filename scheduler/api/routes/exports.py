"""The routes that export a job's results."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from skerry.access.projects import Actor, TokenRole, act_as
from skerry.errors import NotFoundError
from skerry.scheduler.api import evaluating, problems
from skerry.scheduler.api.access import Authorized, Bearer, Caller, Permit, caller_with
from skerry.scheduler.api.downloads import EXPORT_THREADS, Download
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import operator_token
from skerry.scheduler.evaluation.requests import Export
from skerry.scheduler.exports import formats, links
from skerry.scheduler.schedules.managing import Schedules
from skerry.schema.evaluations import Scoring
from skerry.schema.export_formats import FORMATS, Format
from skerry.schema.records import Job, ResultFilter
from skerry.schema.schedules import Day
from skerry.storage.jobs import jobs

_FILE: dict[str, Any] = {
    "description": "The export. If it fails or its token is revoked, the connection is cut.",
    "content": {format.media_type: {} for format in FORMATS.values()},
}
_PROBLEM = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_REFUSALS = {
    401: "The link is wrong or has expired, or its token was revoked.",
    403: "The truth is outside what the token may read.",
    404: "The job has been deleted.",
    422: "The job cannot be exported in this format.",
    503: "The database, a store or a library is missing, or too many exports are under way.",
}


class ExportQuery(ResultFilter):
    format: Literal[*FORMATS] = "jsonl"  # type: ignore[valid-type]
    limit: int | None = Field(None, ge=1, le=2**31, description="At most so many rows.")
    truth: str | None = Field(None, description="For `coco`: a COCO file whose ids to write.")
    rename: list[str] = Field([], max_length=2000, description="LABEL=CLASS, for that file.")


class DaysQuery(ExportQuery):
    first: Day | None = None
    last: Day | None = Field(None, description="Included.")


class ExportLink(BaseModel):
    url: str = Field(description="A path on this service, which needs no token for a minute.")


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(prefix="/jobs", tags=["exports"])

    @router.get("/{job_id}/export", response_class=StreamingResponse, responses={200: _FILE})
    async def export_results(
        request: Request, job_id: str, query: Annotated[ExportQuery, Query()], caller: Authorized
    ) -> StreamingResponse:
        """The rows that match, as one file. The formats of many files are zipped."""
        return await _download(request, resources, job_id, query, caller)

    @router.get("/{job_id}/export-link")
    def get_export_link(
        job_id: str, query: Annotated[ExportQuery, Query()], bearer: Bearer
    ) -> ExportLink:
        """A link to this export alone, for a browser. It dies with the token that asked for it."""
        assert bearer is not None, "the request has been authorized"
        job = jobs.get(resources.database, job_id)
        FORMATS[query.format].check(job.roles)
        query.check(job)
        Scoring.for_export(query.truth, query.rename, query.format, None)
        grant = {"job": job.id, "query": query.model_dump(mode="json", exclude_defaults=True)}
        link = links.sign(resources.database, bearer.credentials, grant)
        return ExportLink(url=f"/v1/downloads/{link}")

    return router


def schedule_routes(resources: Resources) -> APIRouter:
    router = APIRouter(prefix="/schedules", tags=["exports"])

    @router.get("/{name}/export", response_class=StreamingResponse, responses={200: _FILE})
    async def export_days(
        request: Request, name: str, query: Annotated[DaysQuery, Query()], caller: Authorized
    ) -> StreamingResponse:
        """The current rows of the schedule's days, oldest day first, as one file."""
        schedules = Schedules(resources.database)
        days = await to_thread.run_sync(schedules.days, name, query.first, query.last)
        if not (answers := [each.job for each in days if each.job]):
            raise NotFoundError(f"the schedule {name} has no answer for those days")
        return await _download(request, resources, answers[-1], query, caller, answers[:-1])

    return router


def download_routes(resources: Resources) -> APIRouter:
    """They take no bearer token."""
    router = APIRouter(prefix="/v1/downloads", tags=["exports"])
    responses: dict[int | str, dict[str, Any]] = {200: _FILE}
    for status, meaning in _REFUSALS.items():
        responses[status] = {"description": meaning, "content": _PROBLEM}

    @router.get("/{link}", response_class=StreamingResponse, responses=responses)
    async def download_export(
        request: Request,
        link: Annotated[str, Path(description="The last part of an export link's `url`.")],
    ) -> StreamingResponse:
        """The export that a link was made for."""
        unstored = operator_token(resources.settings), resources.viewer_token
        verify = partial(links.verify, resources.database, link, unstored)
        if token := await to_thread.run_sync(verify):
            caller = caller_with(token, resources, Permit(verify))
        else:
            caller = Caller("service:link", TokenRole.READ, resources.policy, permit=Permit(verify))
        act_as(Actor(caller.project, caller.name))
        grant = await to_thread.run_sync(links.grant_of, resources.database, link)
        query = ExportQuery.model_validate(grant["query"])
        return await _download(request, resources, grant["job"], query, caller)

    return router


async def _download(
    request: Request,
    resources: Resources,
    job_id: str,
    query: ExportQuery,
    caller: Caller,
    earlier: Sequence[str] = (),
) -> StreamingResponse:
    format = FORMATS[query.format]
    only = ResultFilter.model_validate(query.model_dump(include=set(ResultFilter.model_fields)))

    answer = None
    if scoring := Scoring.for_export(query.truth, query.rename, format.name, None):
        question = Export((*earlier, job_id), only, scoring, query.limit)
        answer = await evaluating.ask(request, caller, question)

    def start() -> tuple[Job, Generator[bytes, None, None]]:
        job = jobs.get(resources.database, job_id)
        if answer:
            return job, answer.pieces()
        several = [*(jobs.get(resources.database, each) for each in earlier), job]
        selection = formats.select_several(
            resources.database, resources.artifacts, several, only, query.limit
        )
        return job, formats.stream(
            replace(selection, policy=caller.limited(resources.policy)), format
        )

    return await send_export(request, caller, format, start, of_all=only == ResultFilter())


async def send_export(
    request: Request,
    caller: Caller,
    format: Format,
    start: Callable[[], tuple[Job, Generator[bytes, None, None]]],
    *,
    of_all: bool = False,
) -> StreamingResponse:
    """`start` gives the job that names the file, and its content. It waits for its turn."""
    # One that draws mostly waits for its process, and must not keep the others from a thread.
    draws = format.writer.startswith("scheduler.")
    threads = CapacityLimiter(1) if draws else EXPORT_THREADS.limiter()
    with ExitStack() as undo:
        undo.callback(ended := await request.app.state.export_places.take())
        job, pieces = await to_thread.run_sync(start, limiter=threads)
        undo.pop_all()
    lacks = of_all and format.must_be_whole and (job.counts.failed > 0 or not job.is_complete)
    headers = {
        "Content-Disposition": _attachment(job, format, "-incomplete" if lacks else ""),
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "X-Accel-Buffering": "no",
    }
    return Download(pieces, caller.permit, threads, ended, headers, format.media_type)


def _attachment(job: Job, format: Format, mark: str) -> str:
    words = re.sub(r"[^\w-]+", "_", job.name).strip("_-")[:50]
    name = "-".join(filter(None, (words, job.id, format.name if format.zipped else "")))
    name += mark + format.suffixes[0]
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
