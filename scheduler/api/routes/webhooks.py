"""The route that shows what became of a job's webhook."""

from fastapi import APIRouter

from skerry.scheduler.api.resources import Resources
from skerry.schema.records import Delivery
from skerry.storage.jobs import deliveries, jobs


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    @router.get("/jobs/{job_id}/deliveries")
    def list_deliveries(job_id: str) -> list[Delivery]:
        """The messages to the job's webhook: one for each time that the job ended."""
        return deliveries.of_job(resources.database, jobs.get(resources.database, job_id).id)

    return router
