"""The routes that read a job's rows."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from skerry.scheduler.api.resources import Resources
from skerry.schema.records import ItemPlace, ResultFilter, ResultPage, Summary
from skerry.storage.results import result_index, result_rows


class ResultQuery(ResultFilter):
    cursor: str | None = None
    limit: int = Field(100, ge=1, le=1000)


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(prefix="/jobs", tags=["jobs"])

    @router.get("/{job_id}/results")
    def list_results(job_id: str, query: Annotated[ResultQuery, Query()]) -> ResultPage:
        """A page of rows: by source and frame if the job has ended, else in commit order."""
        found = result_rows.page(database, job_id, query.cursor, query.limit, query)
        return ResultPage.model_validate(found)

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

    return router
