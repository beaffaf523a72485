"""The routes that read what a job has made: its rows, their artifacts, and its plan."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import IO, Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from pydantic_core import to_json

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.downloads import PAGE_THREADS
from skerry.scheduler.api.resources import Resources
from skerry.schema.records import (
    DetectionPage,
    FailureCount,
    ItemPlace,
    ResultFilter,
    ResultPage,
    Summary,
)
from skerry.storage.blobs.artifacts import MEDIA_TYPES, NAME, no_artifact
from skerry.storage.gc.references import has_artifact
from skerry.storage.jobs import jobs
from skerry.storage.results import detection_pages, plans, result_index, result_matches, result_rows
from skerry.storage.results.result_matches import Matches, Neighbors
from skerry.worker.interface.graphs import svg_of


class ResultQuery(ResultFilter):
    cursor: str | None = None
    limit: int = Field(100, ge=1, le=1000)


class IndexedQuery(ResultFilter):
    where: list[str] = Field([], max_length=0, description="The index has no columns.")


class MatchesQuery(IndexedQuery):
    cursor: int = Field(0, ge=0, lt=2**63)


class NeighborsQuery(IndexedQuery):
    item: str = Field("", description="The source of the item. Without one, the first row is next.")
    frame: int = Field(0, ge=-1, lt=2**31)


async def _page(read: Callable[[], Any]) -> Response:
    def encoded() -> bytes:  # As models, the rows would take thrice the memory and the time.
        return to_json(read(), inf_nan_mode="null")

    body = await to_thread.run_sync(encoded, limiter=PAGE_THREADS.limiter())
    return Response(body, media_type="application/json")


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])

    @router.get("/{job_id}/results", response_model=ResultPage)
    async def list_results(job_id: str, query: Annotated[ResultQuery, Query()]) -> Response:
        """A page of rows: by source and frame if the job has ended, else in commit order."""
        read = partial(result_rows.page, database, job_id, query.cursor, query.limit, query)
        return await _page(read)

    @router.get("/{job_id}/detections", response_model=DetectionPage)
    async def list_detections(
        job_id: str,
        label: Annotated[list[str], Query(max_length=100)] = [],  # noqa: B006 - FastAPI copies it
        min_score: Annotated[float | None, Query(allow_inf_nan=False)] = None,
        where: Annotated[list[str], Query(max_length=100)] = [],  # noqa: B006
        cursor: str | None = None,
    ) -> Response:
        """A page of the detections so far, column by column and in no set order."""
        only = ResultFilter.parse(label=label, min_score=min_score, where=where)
        return await _page(partial(detection_pages.page, database, job_id, cursor, only))

    @router.get("/{job_id}/item")
    def get_item(
        job_id: str, source: str, frame: Annotated[int, Query(ge=-1, lt=2**31)] = 0
    ) -> ItemPlace:
        """The row of a source at or just after a frame, and the frames around it."""
        return ItemPlace.model_validate(result_rows.item(database, job_id, source, frame))

    @router.get("/{job_id}/summary")
    def get_summary(job_id: str) -> Summary:
        """Counts of the labels, scores and causes of failure so far."""
        return result_index.summary(database, job_id)

    @router.get("/{job_id}/failures")
    def list_failures(
        job_id: str,
        offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> list[FailureCount]:
        """Every cause of failure, commonest first. A short page is the last."""
        return result_index.failures(database, jobs.get(database, job_id).id, limit, offset)

    @router.get("/{job_id}/matches")
    def count_matches(job_id: str, query: Annotated[MatchesQuery, Query()]) -> Matches:
        """How many rows pass a filter, and their labels, in stretches of about 100,000."""
        return result_matches.count(database, job_id, query, query.cursor)

    @router.get("/{job_id}/neighbors")
    def get_neighbors(job_id: str, query: Annotated[NeighborsQuery, Query()]) -> Neighbors:
        """The rows that pass a filter just before and just after an item."""
        return result_matches.neighbors(database, job_id, query, query.item, query.frame)

    return router


_CONTENT: dict[str, Any] = {kind: {} for kind in MEDIA_TYPES.values()}
Name = Annotated[str, Path(description="The last part of an output's `artifact`: SHA256.png.")]


def artifact_routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["artifacts"])

    @router.get(
        "/artifacts/{name}",
        response_class=StreamingResponse,
        responses={200: {"description": "A PNG, a NumPy file or a video.", "content": _CONTENT}},
    )
    def get_artifact(name: Name, caller: Authorized) -> StreamingResponse:
        """An output that was too large for its row. A name's content never changes."""
        if not (NAME.fullmatch(name) and has_artifact(resources.database, name)):
            raise no_artifact(name)
        file, size = resources.artifacts.open(name)
        headers = {
            "Content-Length": str(size),
            "Cache-Control": "private, max-age=31536000, immutable",
            "Vary": "Authorization",
            "X-Content-Type-Options": "nosniff",
        }
        pieces = caller.permit.guard(_pieces(file))
        return StreamingResponse(pieces, 200, headers, MEDIA_TYPES[name.partition(".")[2]])

    return router


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while piece := file.read(2**20):
            yield piece


class PlanIsland(BaseModel):
    name: str = Field(description="An island, or `decode`.")
    backend: str | None
    nodes: list[str] = Field(description="The names of its nodes.")
    seconds: float = Field(description="Spent in it by all the job's workers together.")


class Plan(BaseModel):
    svg: str = Field(description="One `<svg>` element, with no ids, scripts or style sheet.")
    islands: list[PlanIsland]


def plan_routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(tags=["jobs"])

    as_written = lru_cache(maxsize=32)(partial(svg_of, database))

    @router.get("/jobs/{job_id}/plan")
    def get_plan(job_id: str) -> Plan:
        """The graph as the workers compiled it or, until one has run it, as it was written."""
        job = jobs.get(database, job_id)
        svg, islands = plans.find(database, job.id) or (as_written(job.graph), [])
        seconds = {(timing.name, timing.backend): timing.seconds for timing in job.timings}
        nodes: dict[tuple[str, str | None], list[str]] = {("decode", None): []} if seconds else {}
        nodes |= {(island["name"], island["backend"]): island["nodes"] for island in islands}
        return Plan(
            svg=svg,
            islands=[
                PlanIsland(
                    name=key[0],
                    backend=key[1],
                    nodes=nodes.get(key, []),
                    seconds=seconds.get(key, 0),
                )
                for key in {**nodes, **seconds}
            ],
        )

    return router
