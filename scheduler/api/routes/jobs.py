"""The routes that show, cancel, retry and delete jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from skerry.access.policy import AccessPolicy
from skerry.access.projects import TokenRole
from skerry.scheduler.api.access import Authorized, Caller, needs
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.jobs import submission
from skerry.schema.records import Collected, Delivery, Job, JobFilter, SkippedFile
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import deliveries, jobs
from skerry.storage.queue import control, planning
from skerry.worker.interface.local_files import paths_only

Limit = Annotated[int, Query(ge=1, le=1000)]


class JobQuery(JobFilter):
    limit: int = Field(100, ge=1, le=1000)


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])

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


def control_routes(resources: Resources) -> APIRouter:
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
        database.make_room()
        deletion.delete_job(database, job_id)

    @router.post("/gc", openapi_extra=needs(TokenRole.ADMIN))
    def collect_garbage(
        older_than: str | None = None, dry_run: bool = False, compact: bool = False
    ) -> Collected:
        """Delete the jobs that ended longer ago than an age such as 30d, then all unused data.

        With `compact`, the database is written anew even if that holds up other work.
        """
        database.make_room()
        return collection.collect(database, artifacts, older_than, dry_run=dry_run, compact=compact)

    return router


def _policy_for_retry(resources: Resources, caller: Caller, job_id: str) -> AccessPolicy:
    """The service's present limits, for the lesser of who sent the job and who retries it."""
    job = jobs.get(resources.database, job_id)
    own = jobs.policy_of(resources.database, job.id)
    if own and own.guest:
        return caller.limited(resources.guest_policy)
    if caller.policy.roots != resources.policy.roots and not job.local:
        # Going on with fewer roots would only fail the owner's items, and hide its images.
        submission.check_access(jobs.spec_of(resources.database, job.id), caller.policy)
    return caller.policy


def delivery_routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    @router.get("/jobs/{job_id}/deliveries")
    def list_deliveries(job_id: str) -> list[Delivery]:
        """The messages to the job's webhook: one for each time that the job ended."""
        return deliveries.of_job(resources.database, jobs.get(resources.database, job_id).id)

    return router
