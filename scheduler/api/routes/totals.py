"""The routes that count a job's or a schedule's events or detections."""

from collections.abc import Callable
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Response
from pydantic import Field
from pydantic_core import to_json

from skerry.scheduler.api.downloads import EXPORT_THREADS
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.schedules.managing import Schedules
from skerry.schema.schedules import Day
from skerry.schema.totals import Total, TotalsQuery
from skerry.storage.jobs import jobs
from skerry.storage.results import totals


class DayTotalsQuery(TotalsQuery):
    first: Day | None = None
    last: Day | None = Field(None, description="Included.")


async def _answer(count: Callable[[], list[Total]]) -> Response:
    """It may read every row, as an export does, so it leaves the other routes their threads."""
    body = await to_thread.run_sync(lambda: to_json(count()), limiter=EXPORT_THREADS.limiter())
    return Response(body, media_type="application/json")


def routes(resources: Resources) -> APIRouter:
    database, router = resources.database, APIRouter()

    @router.get("/jobs/{job_id}/totals", response_model=list[Total], tags=["jobs"])
    async def get_totals(job_id: str, query: Annotated[TotalsQuery, Query()]) -> Response:
        """The events so far by name, kind and label. With no line or zone, the detections."""
        return await _answer(lambda: totals.count(database, [jobs.get(database, job_id)], query))

    @router.get("/schedules/{name}/totals", response_model=list[Total], tags=["schedules"])
    async def get_day_totals(name: str, query: Annotated[DayTotalsQuery, Query()]) -> Response:
        """The totals of the days' current answers: by `day`, unless `by` says otherwise."""

        def count() -> list[Total]:
            days = Schedules(database).days(name, query.first, query.last)
            answers = [jobs.get(database, each.job) for each in days if each.job]
            return totals.of_days(database, answers, query)

        return await _answer(count)

    return router
