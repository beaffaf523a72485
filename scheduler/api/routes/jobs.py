"""The routes under /v1/jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query, Response
from fastapi.openapi.models import Example
from pydantic import Field

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.jobs.submission import submit
from skerry.scheduler.jobs.wakeup import WakeUp
from skerry.scheduler.schedules.managing import Datasets
from skerry.schema.records import Job, JobFilter, SkippedFile
from skerry.schema.schedules import JobRequest
from skerry.storage.jobs import jobs
from skerry.storage.queue import planning
from skerry.worker.inspection.read_files import paths_only
from skerry.worker.process.broker import queue_of

Limit = Annotated[int, Query(ge=1, le=1000)]
Fingerprint = Annotated[
    str | None,
    Header(
        pattern="^[0-9a-f]{64}$",
        description="If given, it and not the body tells whether a key came with the same job.",
    ),
]

_MEAN = {
    "format": "skerry-graph",
    "version": 1,
    "inputs": [{"name": "image", "kind": "image"}],
    "nodes": [{"name": "mean", "op": "mean", "version": 1, "inputs": ["image"], "outputs": ["m"]}],
    "outputs": [{"name": "color", "value": "m"}],
}
_EXAMPLES: dict[str, Example] = {
    "inline": {"summary": "A graph in the request", "value": {"graph": _MEAN, "inputs": "photos"}},
    "dataset": {
        "summary": "One day of a named dataset",
        "value": {"graph": _MEAN, "dataset": "cams", "day": "2026-03-29"},
    },
    "network": {
        "summary": "A saved graph and its model, on two frames a second",
        "value": {
            "graph": "classify.json",
            "inputs": ["cams/**/*.mp4"],
            "networks": {"net": {"model": "resnet18.onnx", "color": "rgb", "scale": "1/255"}},
            "video": {"fps": 2},
        },
    },
}
Submitted = Annotated[JobRequest, Body(openapi_examples=_EXAMPLES)]
IdempotencyKey = Annotated[
    str | None, Header(description="The same key and job give the first job again.")
]


class JobQuery(JobFilter):
    limit: int = Field(100, ge=1, le=1000)


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])

    @router.post("", status_code=201)
    def submit_job(
        request: Submitted,
        caller: Authorized,
        response: Response,
        idempotency_key: IdempotencyKey = None,
        idempotency_fingerprint: Fingerprint = None,
    ) -> Job:
        """Check a job and queue it. Relative paths start from the service's working folder."""
        spec, policy = Datasets(database).resolve(request, caller.policy)
        job = submit(
            database,
            spec,
            queue=queue_of(spec.device),
            idempotency_key=idempotency_key,
            fingerprint=idempotency_fingerprint,
            policy=policy,
        )
        WakeUp(resources.settings).notify()
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @router.get("")
    def list_jobs(query: Annotated[JobQuery, Query()]) -> list[Job]:
        """Jobs, newest first. A time with no zone is in UTC. A short page is the last."""
        return jobs.latest(database, query.limit, query)

    @router.get("/{job_id}")
    def get_job(job_id: str) -> Job:
        """A job's state, counts and timings."""
        return jobs.get(database, job_id)

    @router.get("/{job_id}/paths")
    def get_paths(job_id: str) -> dict[str, Any]:
        """The keys of the job that name files, so that a client does not export over one."""
        spec = jobs.spec_of(database, jobs.get(database, job_id).id)
        return paths_only(spec).model_dump(mode="json", exclude_defaults=True)

    @router.get("/{job_id}/skipped")
    def list_skipped(job_id: str, after: str = "", limit: Limit = 100) -> list[SkippedFile]:
        """The files that were passed over, by name. For the next page, give the last as `after`."""
        return planning.skipped_page(database, job_id, after, limit)

    return router
