"""The routes under /v1/jobs."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from skerry.records import Job, ResultPage, SkippedFile
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.submission import submit
from skerry.spec import JobSpec
from skerry.storage import jobs, planning, results
from skerry.worker.broker import queue_of

Limit = Annotated[int, Query(ge=1, le=1000)]


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])

    @router.post("", status_code=201)
    def submit_job(
        spec: JobSpec, response: Response, idempotency_key: Annotated[str | None, Header()] = None
    ) -> Job:
        """Check a job and queue it. Relative paths start from the service's working folder."""
        spec = spec.anchored(Path.cwd())
        job = submit(
            database,
            spec,
            queue=queue_of(spec.device),
            idempotency_key=idempotency_key,
            reach=resources.reach,
        )
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @router.get("")
    def list_jobs(limit: Limit = 100) -> list[Job]:
        """The latest jobs, newest first."""
        return jobs.latest(database, limit)

    @router.get("/{job_id}")
    def get_job(job_id: str) -> Job:
        return jobs.get(database, job_id)

    @router.get("/{job_id}/results")
    def list_results(job_id: str, cursor: str | None = None, limit: Limit = 100) -> ResultPage:
        """A page of rows: by source and frame if the job has ended, else in commit order."""
        return ResultPage.model_validate(results.page(database, job_id, cursor, limit))

    @router.get("/{job_id}/skipped")
    def list_skipped(job_id: str, after: str = "", limit: Limit = 100) -> list[SkippedFile]:
        """The files that were passed over, by name. For the next page, give the last as `after`."""
        return planning.skipped_page(database, job_id, after, limit)

    return router
