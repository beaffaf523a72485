"""The routes that cancel, retry and delete jobs, and collect garbage."""

from fastapi import APIRouter

from skerry.access.policy import AccessPolicy
from skerry.scheduler.api.access import Authorized, Caller
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.jobs import submission
from skerry.schema.records import Collected, Job
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import control


def routes(resources: Resources) -> APIRouter:
    database, artifacts = resources.database, resources.artifacts
    router = APIRouter(tags=["control"])

    @router.post("/jobs/{job_id}/cancel")
    def cancel_job(job_id: str) -> Job:
        """Stop a job, and keep its finished rows."""
        return control.cancel(database, job_id)

    @router.post("/jobs/{job_id}/retry")
    def retry_job(job_id: str, caller: Authorized) -> Job:
        """Queue the items of an ended job that failed or never ran."""
        return submission.retry(database, job_id, _policy_for_retry(resources, caller, job_id))

    @router.delete("/jobs/{job_id}", status_code=204)
    def delete_job(job_id: str) -> None:
        """Delete an ended job and its rows."""
        deletion.delete_job(database, job_id)

    @router.post("/gc")
    def collect_garbage(older_than: str | None = None, dry_run: bool = False) -> Collected:
        """Delete the jobs that ended longer ago than an age such as 30d, then all unused data."""
        return collection.collect(database, artifacts, older_than, dry_run=dry_run)

    return router


def _policy_for_retry(resources: Resources, caller: Caller, job_id: str) -> AccessPolicy:
    """The service's present limits, for the lesser of who sent the job and who retries it."""
    job = jobs.get(resources.database, job_id)
    own = jobs.policy_of(resources.database, job.id)
    if own and own.guest:
        return resources.guest_policy
    if caller.policy.roots != resources.policy.roots and not job.local:
        # Going on with fewer roots would only fail the owner's items, and hide its pictures.
        submission.check_access(jobs.spec_of(resources.database, job.id), caller.policy)
    return caller.policy
