"""The route that takes a job, as JSON or as a form with its files, and may wait for its rows."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, Header, Query, Request, Response
from fastapi.openapi.models import Example
from fastapi.routing import APIRoute
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.routing import Match
from starlette.types import Scope

from skerry.scheduler.api import forms
from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.bodies import is_form
from skerry.scheduler.api.downloads import PAGE_THREADS
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.waiting import Waiting
from skerry.scheduler.jobs.drafts import trial_of
from skerry.scheduler.jobs.submission import submit
from skerry.scheduler.jobs.wakeup import WakeUp
from skerry.scheduler.schedules.managing import Datasets
from skerry.schema.records import LONGEST_WAIT, Answer, Job
from skerry.schema.schedules import JobRequest
from skerry.storage.results import result_rows
from skerry.worker.interface.broker import queue_of

_ROWS = 1000

Wait = Annotated[
    float,
    Query(ge=0, le=LONGEST_WAIT, description="The most seconds to wait for the job's rows."),
]
Trial = Annotated[
    int | None,
    Query(ge=1, le=32, description="Run only so many sources, and three seconds of each video."),
]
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
    "task": {
        "summary": "A ready task",
        "value": {"task": "detect", "options": {"only": ["person"]}, "inputs": "photos"},
    },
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


_FORM = {
    "type": "object",
    "description": "Any other field is a job's key, such as `task` or `options.only`.",
    "properties": {
        "file": {"type": "array", "items": {"type": "string", "format": "binary"}},
        "job": {"type": "string", "description": "The job, or some of its keys, as JSON."},
    },
}


class _FormRoute(APIRoute):
    """FastAPI reads a route's body in one way only, so forms have a route of their own."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        is_for_us = scope["type"] == "http" and is_form(Request(scope))
        return super().matches(scope) if is_for_us else (Match.NONE, {})


class _Terms:
    """What a submission has beside its job."""

    def __init__(
        self,
        request: Request,
        caller: Authorized,
        wait: Wait = 0,
        trial: Trial = None,
        idempotency_key: IdempotencyKey = None,
        idempotency_fingerprint: Fingerprint = None,
    ) -> None:
        self.request, self.caller, self.wait, self.trial = request, caller, wait, trial
        self.key, self.fingerprint = idempotency_key, idempotency_fingerprint


def routes(resources: Resources) -> APIRouter:
    database, waiting = resources.database, Waiting(resources)

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        with closing(waiting):
            yield

    def accept(asked: JobRequest, terms: _Terms) -> Job:
        database.require_room()
        spec, policy = Datasets(database).resolve(asked, terms.caller.policy)
        job = submit(
            database,
            trial_of(spec, policy, terms.trial) if terms.trial else spec,
            queue=queue_of(spec.device),
            idempotency_key=terms.key,
            fingerprint=terms.fingerprint,
            policy=policy,
        )
        if terms.wait and not job.state.ended:
            waiting.start(job, spec, terms.wait)
        else:
            WakeUp(resources.settings).notify()
        return job

    async def submit_job(asked: Submitted, terms: Annotated[_Terms, Depends()]) -> Response:
        """Check a job and queue it. With `wait`, one that ends in time comes with its rows."""
        deadline, stopping = time.monotonic() + terms.wait, terms.request.app.state.stopping
        job = await run_in_threadpool(accept, asked, terms)
        if terms.wait:
            job = await waiting.until_ended(job, deadline, terms.caller.permit, stopping)

        def with_rows() -> bytes:
            page = result_rows.page(database, job.id, None, _ROWS)
            return to_json(job.model_dump() | page, inf_nan_mode="null")

        if terms.wait and job.state.ended:
            body = await to_thread.run_sync(with_rows, limiter=PAGE_THREADS.limiter())
        else:
            body = to_json(job)
        return Response(body, 201, {"Location": f"/v1/jobs/{job.id}"}, "application/json")

    async def submit_form(terms: Annotated[_Terms, Depends()]) -> Response:
        return await submit_job(await forms.read_job(terms.request, resources), terms)

    router = APIRouter(prefix="/jobs", tags=["jobs"], lifespan=lifespan)
    router.add_api_route(
        "", submit_form, methods=["POST"], include_in_schema=False, route_class_override=_FormRoute
    )
    router.add_api_route(
        "",
        submit_job,
        methods=["POST"],
        status_code=201,
        response_model=Answer,
        openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
    )
    return router
