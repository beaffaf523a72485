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
from skerry.errors import ConflictError, DiskFullError, SkerryError, UnavailableError
from skerry.scheduler.api import problems
from skerry.scheduler.api.access import Authorized, needs
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import Kind, browser_token, kind_of
from skerry.scheduler.monitoring.flower import login_hint
from skerry.scheduler.monitoring.metrics import Metrics
from skerry.schema.records import Queue, Worker
from skerry.storage import tokens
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
    owner: bool = Field(description="Whether the token is the service's own.")
    token_kind: Kind = Field(description="`link` is that of the link that `skerry up` printed.")
    notice: str | None = Field(description="What keeps the whole service from advancing.")
    flower_url: str | None
    flower_on_every_address: bool = Field(description="Whether any name of its machine will do.")
    flower_login: str | None = Field(description="Its user, and where the password is.")


class Session(BaseModel):
    token: str = Field(description="`skerry token list` shows it as `browser-...`.")


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["operations"])

    @router.get("/service")
    def get_service(caller: Authorized) -> ServiceInfo:
        """The service's version, and what the caller can do with it."""
        settings = resources.settings
        address = settings.flower_address() if caller.project == DEFAULT else None
        flower = redacted(address) if address and is_web(address) else None
        own = settings.running_service() if flower and not settings.flower_url else None
        return ServiceInfo(
            version=__version__,
            project=caller.project,
            role=caller.role,
            read_only=caller.read_only,
            local=resources.local,
            owner=caller.is_owner,
            token_kind=kind_of(caller.name, caller.is_owner),
            notice=None if resources.local else workers.beat_trouble(resources.database),
            flower_url=flower,
            flower_on_every_address=own is not None and own.on_every_address,
            flower_login=flower and login_hint(settings),
        )

    @router.post("/session", openapi_extra=needs(TokenRole.ADMIN))
    def open_session(caller: Authorized) -> Session:
        """Exchange the token of the sign-in link for one that outlasts a restart."""
        if kind_of(caller.name, caller.is_owner) != "link":
            raise ConflictError("only the token in the link of `skerry up` is exchanged")
        return Session(token=browser_token(resources.database))

    @router.delete("/session", status_code=204, openapi_extra=needs(TokenRole.ADMIN))
    def close_session(caller: Authorized) -> None:
        """Revoke the request's token, which a sign-in link was exchanged for."""
        if kind_of(caller.name, caller.is_owner) != "browser":
            raise ConflictError("this token is no browser's. To end it: skerry token revoke NAME")
        tokens.revoke(resources.database, caller.name)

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
