"""The route that shows a job's graph, its islands and where the time went."""

from functools import lru_cache

from fastapi import APIRouter
from pydantic import BaseModel, Field

from skerry.scheduler.api.resources import Resources
from skerry.storage.blobs import graphs
from skerry.storage.jobs import jobs
from skerry.storage.results import plans
from skerry.worker.graph.serde import json_format
from skerry.worker.graph.viz.overview import notice, overview

_MAX_READ_BYTES = 4 * 2**20  # Parsing holds the interpreter's lock, and so every other request.


class PlanIsland(BaseModel):
    name: str = Field(description="An island, or `decode`.")
    backend: str | None
    nodes: list[str] = Field(description="The names of its nodes.")
    seconds: float = Field(description="Spent in it by all the job's workers together.")


class Plan(BaseModel):
    svg: str = Field(description="One `<svg>` element, with no ids, scripts or style sheet.")
    islands: list[PlanIsland]


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(tags=["jobs"])

    @lru_cache(maxsize=32)
    def as_written(digest: str) -> str:
        document = graphs.document(database, digest)
        if len(document) > _MAX_READ_BYTES:
            return notice("A large graph", "It is drawn once a worker has run it.")
        return overview(json_format.loads(document))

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
