"""The routes that show the service itself: its version, workers, queues, health and metrics."""

import logging
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel, Field

from skerry._internal.version import __version__
from skerry.access.projects import DEFAULT, TokenRole, across_projects
from skerry.access.urls import is_web, redacted
from skerry.errors import DiskFullError, SkerryError, UnavailableError
from skerry.scheduler.api import problems
from skerry.scheduler.api.access import Authorized, needs
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.monitoring.metrics import Metrics
from skerry.schema.records import Queue, Worker
from skerry.storage.jobs import workers
from skerry.storage.monitoring import health, queues
from skerry.worker.interface import broker

log = logging.getLogger(__name__)


class ServiceInfo(BaseModel):
    version: str
    project: str = Field(description="That of the request's token.")
    role: TokenRole
    read_only: bool = Field(description="Whether the request's token may only read.")
    local: bool = Field(description="Whether this is `skerry view`, with no queue behind it.")
    flower_url: str | None


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["operations"])

    @router.get("/service")
    def get_service(caller: Authorized) -> ServiceInfo:
        """The service's version, and what the caller can do with it."""
        flower = resources.settings.flower_address() if caller.project == DEFAULT else None
        return ServiceInfo(
            version=__version__,
            project=caller.project,
            role=caller.role,
            read_only=caller.read_only,
            local=resources.local,
            flower_url=redacted(flower) if flower and is_web(flower) else None,
        )

    return router


def fleet_routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["fleet"])
    connect = cache(broker.Broker)

    @router.get("/workers")
    def list_workers(caller: Authorized) -> list[Worker]:
        """The workers that are alive, by name. Only the operator sees other projects' jobs."""
        with across_projects() if caller.is_operator else nullcontext():
            return workers.alive(resources.database)

    for_operators = needs(TokenRole.ADMIN, operator=True)

    @router.post("/workers/{name}/drain", openapi_extra=for_operators)
    def drain_workers(name: str) -> list[Worker]:
        """Have a worker, or all on the host of that name, hand work back and take no more."""
        with across_projects():
            return workers.set_drained(resources.database, name, True)

    @router.post("/workers/{name}/resume", openapi_extra=for_operators)
    def resume_workers(name: str) -> list[Worker]:
        """Have them take work again."""
        with across_projects():
            return workers.set_drained(resources.database, name, False)

    @router.get("/queues")
    def list_queues(caller: Authorized) -> list[Queue]:
        """Each queue that has a live worker, or an unfinished job of the project."""
        found = queues.overview(resources.database)
        if caller.project != DEFAULT:  # The messages are for every project's work.
            return found
        with suppress(SkerryError):  # The rest is most wanted just when Redis is away.
            connected = connect(resources.settings.broker())
            for queue in found:
                queue.messages = connected.queue_length(queue.name)
        return found

    return router


def probe_routes(resources: Resources, admitted: Any) -> APIRouter:
    router = APIRouter(tags=["operations"])

    problem = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    not_ready = {
        "description": "The database does not answer, or its disk is full.",
        "content": problem,
    }

    @router.get("/readyz", responses={503: not_ready})
    @across_projects()
    def check_readiness() -> dict[str, str]:
        """Whether the database answers and has room. Jobs need no Redis to be accepted."""
        try:
            health.beat_seen(resources.database)
            if shortage := resources.database.shortage():
                raise DiskFullError(shortage)
        except UnavailableError as error:
            log.warning("not ready: %s", error)
            # Anyone may ask, so the database's address stays in the log.
            problem = "has a full disk" if isinstance(error, DiskFullError) else "does not answer"
            raise UnavailableError(f"the database {problem}; see the API's log") from None
        return {"status": "ready"}

    @router.get(
        "/metrics",
        dependencies=[admitted],
        response_class=PlainTextResponse,
        openapi_extra=needs(TokenRole.METRICS),
    )
    def get_metrics(caller: Authorized) -> PlainTextResponse:
        """The project's metrics, in Prometheus's text format.

        The roles `metrics` and `admin` of the project `default` get the whole service's.
        """
        watches = caller.project == DEFAULT and caller.role == TokenRole.METRICS
        with across_projects() if watches or caller.is_operator else nullcontext():
            text = generate_latest(Metrics(resources.database))
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    return router
