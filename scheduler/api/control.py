"""The routes that cancel, retry and delete jobs, and collect garbage."""

from fastapi import APIRouter

from skerry.records import Collected, Job
from skerry.scheduler import submission
from skerry.scheduler.api.resources import Resources
from skerry.storage import control, deletion, garbage


def routes(resources: Resources) -> APIRouter:
    database, artifacts = resources.database, resources.artifacts
    router = APIRouter(tags=["control"])

    @router.post("/jobs/{job_id}/cancel")
    def cancel_job(job_id: str) -> Job:
        """Stop a job, and keep its finished rows."""
        return control.cancel(database, job_id)

    @router.post("/jobs/{job_id}/retry")
    def retry_job(job_id: str) -> Job:
        """Queue the items of an ended job that failed or never ran."""
        return submission.retry(database, job_id, resources.reach)

    @router.delete("/jobs/{job_id}", status_code=204)
    def delete_job(job_id: str) -> None:
        """Delete an ended job and its rows."""
        deletion.delete_job(database, job_id)

    @router.post("/gc")
    def collect_garbage(older_than: str | None = None, dry_run: bool = False) -> Collected:
        """Delete the jobs that ended longer ago than an age such as 30d, then all unused data."""
        return garbage.collect(database, artifacts, older_than, dry_run=dry_run)

    return router
