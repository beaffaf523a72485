"""Assembles the HTTP API, and serves it."""

import socket
from dataclasses import replace

import uvicorn
from fastapi import APIRouter, Depends, FastAPI

from skerry._internal.gc_freeze import frozen_objects
from skerry._internal.version import __version__
from skerry.errors import UsageError, cause
from skerry.scheduler.api import document, problems
from skerry.scheduler.api.access import admission, authorizer
from skerry.scheduler.api.bodies import BodyGuard
from skerry.scheduler.api.downloads import ImpatientProtocol, Places
from skerry.scheduler.api.operations import refuse_unknown_parameters
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.routes import (
    admin,
    clips,
    drafts,
    evaluations,
    events,
    exports,
    jobs,
    page,
    pictures,
    projects,
    results,
    schedules,
    search,
    service,
    submissions,
    tasks,
    totals,
    uploads,
)
from skerry.scheduler.api.tokens import ensure_a_token
from skerry.scheduler.evaluation.processes import Evaluator
from skerry.schema.settings import Settings
from skerry.storage.schedules.schedules import adopt_unclaimed


def create_app(resources: Resources) -> FastAPI:
    resources = replace(resources, database=resources.database.for_requests())
    authorize = authorizer(resources)
    admitted = admission(resources, authorize)
    app = FastAPI(
        title="Skerry",
        version=__version__,
        description=document.DESCRIPTION,
        docs_url=None,  # FastAPI's documentation pages would load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,  # Behind a proxy, the redirect would lead to the wrong scheme.
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.stopping = lambda: False
    app.state.export_places = Places()
    app.state.evaluator = Evaluator(resources.settings.database(), resources.artifacts.root)
    app.add_middleware(BodyGuard, settings=resources.settings, authorize=authorize)
    problems.install(app)
    document.install(app)
    checks = [admitted, Depends(refuse_unknown_parameters)]
    v1 = APIRouter(prefix="/v1", dependencies=checks)
    for routes in (
        submissions.routes,
        jobs.routes,
        results.routes,
        jobs.control_routes,
        jobs.delivery_routes,
        events.routes,
        exports.routes,
        evaluations.routes,
        results.artifact_routes,
        pictures.routes,
        service.fleet_routes,
        uploads.routes,
        schedules.dataset_routes,
        schedules.routes,
        exports.schedule_routes,
        search.routes,
        results.plan_routes,
        totals.routes,
        clips.routes,
        service.routes,
        tasks.routes,
        projects.routes,
        admin.routes,
        drafts.routes,
    ):
        v1.include_router(routes(resources))
    app.include_router(v1)
    app.include_router(exports.download_routes(resources))
    app.include_router(service.probe_routes(resources, admitted))
    app.include_router(page.routes())

    @app.get("/healthz", tags=["operations"])
    async def check_health() -> dict[str, str]:
        """Answers while the API is up."""
        return {"status": "ok"}

    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        problem = cause(error).partition(" (")[0]
        raise UsageError(
            f"cannot listen on {host}:{port}: {problem}. Choose with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(settings: Settings, host: str, port: int) -> None:
    resources = Resources.open(settings)
    ensure_a_token(settings, resources.database)
    adopt_unclaimed(resources.database, resources.policy)
    with frozen_objects():  # No request is answered while the collector searches the routes.
        server = create_server(create_app(resources))
    server.run([listen(host, port)])


def create_server(app: FastAPI) -> uvicorn.Server:
    app.openapi()  # The first request with a query would otherwise wait for it.
    config = uvicorn.Config(
        app, http=ImpatientProtocol, access_log=False, log_config=None, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    app.state.stopping = lambda: server.should_exit  # The server waits for open event streams.
    return server
