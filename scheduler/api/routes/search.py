"""The routes that search a job's embeddings, and find its duplicates."""

from collections.abc import AsyncIterator, Callable, Generator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Query, Request, Response
from pydantic import Field
from pydantic_core import to_json

from skerry.access.projects import TokenRole
from skerry.scheduler.api.access import Authorized, Caller, needs
from skerry.scheduler.api.downloads import Threads
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.routes.exports import send_export
from skerry.scheduler.search import duplicates
from skerry.scheduler.search.encoder import Encoder
from skerry.scheduler.search.searching import Searcher
from skerry.schema.export_formats import FORMATS
from skerry.schema.records import Job
from skerry.schema.schedules import Day
from skerry.schema.search import DuplicatesQuery, GroupList, HitList, Search, SearchQuery
from skerry.storage.db.background import repeating
from skerry.storage.jobs import jobs
from skerry.storage.search import cache_files

SWEEP_SECONDS = 60
THREADS = 4  # For the searches that need a model, and as many for those that do not.

_HITS: dict[str, Any] = {
    "response_model": HitList,
    "responses": {
        200: {
            "description": "The hits or, with `format`, an export of their rows.",
            "content": {format.media_type: {} for format in FORMATS.values()},
        }
    },
}
_IMAGE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_BY_IMAGE = needs(TokenRole.READ) | {"requestBody": {"required": True, "content": _IMAGE}}


class JobSearch(SearchQuery):
    format: Literal[*FORMATS] | None = Field(  # type: ignore[valid-type]
        None, description="Export the hits' rows, in place of listing the hits."
    )
    read: int | None = Field(
        None,
        ge=1,
        description="Add only about so many items to the cache, and list the best hits so far. "
        "Ask again until `unread` is 0. An export always searches all.",
    )


class DaysSearch(JobSearch):
    first: Day | None = None
    last: Day | None = Field(None, description="Included.")


class GroupsQuery(DuplicatesQuery):
    offset: int = Field(0, ge=0, description="Leave out so many groups.")
    limit: int | None = Field(None, ge=1, description="At most so many. By default all.")


def routes(resources: Resources) -> APIRouter:
    database, encoder = resources.database, Encoder()
    searcher = Searcher(database, resources.settings.database(), resources.artifacts, encoder)
    # Not the threads of the other routes, which a model that loads or a first search would use up.
    with_model, plain = Threads("searches with a model", THREADS), Threads("searches", THREADS)
    comparing = Threads("duplicates", 1)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with repeating("search cache", SWEEP_SECONDS, partial(cache_files.sweep, database)):
            yield
        encoder.close()

    async def answer(
        request: Request, caller: Caller, query: JobSearch, among: Callable[[], Sequence[Job]]
    ) -> Response:
        search = Search(query, await request.body() if request.method == "POST" else None)
        if query.format is None:
            threads = with_model if query.like is None else plain
            return await _json(lambda: searcher.hits(among(), search, query.read), threads)
        format, policy = FORMATS[query.format], caller.limited(resources.policy)

        def start() -> tuple[Job, Generator[bytes, None, None]]:
            return (found := among())[-1], searcher.export(found, search, format, policy)

        return await send_export(request, caller, format, start)

    def of_job(job_id: str) -> Callable[[], Sequence[Job]]:
        return lambda: [jobs.get(database, job_id)]

    router = APIRouter(tags=["search"], lifespan=lifespan)

    @router.get("/jobs/{job_id}/search", **_HITS)
    async def search_job(
        request: Request, caller: Authorized, job_id: str, query: Annotated[JobSearch, Query()]
    ) -> Response:
        """The items that are most like some words, or like one of the job's own."""
        return await answer(request, caller, query, of_job(job_id))

    @router.post("/jobs/{job_id}/search", openapi_extra=_BY_IMAGE, **_HITS)
    async def search_job_by_image(
        request: Request, caller: Authorized, job_id: str, query: Annotated[JobSearch, Query()]
    ) -> Response:
        """The items that are most like the image in the body, which is not kept."""
        return await answer(request, caller, query, of_job(job_id))

    @router.get("/schedules/{name}/search", **_HITS)
    async def search_days(
        request: Request, caller: Authorized, name: str, query: Annotated[DaysSearch, Query()]
    ) -> Response:
        """The same as for a job, among the current rows of the schedule's days."""
        among = partial(searcher.answers, name, query.first, query.last)
        return await answer(request, caller, query, among)

    @router.post("/schedules/{name}/search", openapi_extra=_BY_IMAGE, **_HITS)
    async def search_days_by_image(
        request: Request, caller: Authorized, name: str, query: Annotated[DaysSearch, Query()]
    ) -> Response:
        """The same, by the image in the body."""
        return await search_days(request, caller, name, query)

    @router.get("/jobs/{job_id}/duplicates", response_model=GroupList)
    async def list_duplicates(job_id: str, query: Annotated[GroupsQuery, Query()]) -> Response:
        """Groups of copies. The first answer for a large job takes minutes, and is then kept."""

        def page() -> dict[str, Any]:
            found = duplicates.find(database, resources.artifacts, job_id, query)
            return found | {"groups": found["groups"][query.offset :][: query.limit]}

        return await _json(page, comparing)

    return router


async def _json(find: Callable[[], Any], threads: Threads) -> Response:
    body = await to_thread.run_sync(lambda: to_json(find()), limiter=threads.limiter())
    return Response(body, media_type="application/json")
