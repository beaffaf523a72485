"""The route that follows a job live, as server-sent events."""

import asyncio
from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from skerry.errors import AccessError, NotFoundError, UnavailableError
from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.schema.records import Job
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs

PAUSE_SECONDS = 0.25


class _Readings:
    """All followers of a job share one reading of it, and hold nothing between readings."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._due: dict[str, asyncio.Task[Job | None]] = {}

    async def after(self, job: Job) -> Job | None:
        """The job a moment later; None if it has been deleted."""
        if job.id not in self._due:
            self._due[job.id] = asyncio.create_task(self._read(job))
        return await asyncio.shield(self._due[job.id])  # One who leaves must not cancel it.

    async def _read(self, job: Job) -> Job | None:
        try:
            await asyncio.sleep(PAUSE_SECONDS)
            return await run_in_threadpool(jobs.get, self._database, job.id)
        except NotFoundError:
            return None
        except UnavailableError:  # The job outlasts an outage, and so does the stream.
            return job
        finally:
            del self._due[job.id]


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["jobs"])
    readings = _Readings(resources.database)

    def find(job_id: str) -> Job:
        return jobs.get(resources.database, job_id)

    @router.get("/jobs/{job_id}/events", response_class=EventSourceResponse)
    async def follow_job(
        job: Annotated[Job, Depends(find)], request: Request, caller: Authorized
    ) -> AsyncIterable[ServerSentEvent]:
        """A `progress` event now and at each change, then `end`. The data of each is the job.

        A job that is deleted between two readings ends with `deleted`, whose data is its last
        known state. A stream that closes with neither was cut off, as when its token is
        revoked: ask again.
        """
        sent = None
        while not job.state.ended:
            if (news := job.model_dump(exclude={"seconds"})) != sent:
                yield ServerSentEvent(event="progress", data=job)
                sent = news
            if request.app.state.stopping():
                return
            later = await readings.after(job)
            if caller.permit.is_due:
                try:
                    await run_in_threadpool(caller.permit.renew)
                except AccessError:
                    return
            if later is None:
                yield ServerSentEvent(event="deleted", data=job)
                return
            job = later
        yield ServerSentEvent(event="end", data=job)

    return router
