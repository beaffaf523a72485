"""Assembles the HTTP API, and serves it."""

import socket

import uvicorn
from fastapi import APIRouter, Depends, FastAPI

import skerry
from skerry.errors import UsageError, cause
from skerry.scheduler.api import control, jobs, problems
from skerry.scheduler.api.access import authorizer
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.tokens import ensure_a_token
from skerry.settings import Settings


def create_app(resources: Resources) -> FastAPI:
    authorize = authorizer(resources)
    # FastAPI's documentation pages would load their scripts from other hosts.
    app = FastAPI(title="Skerry", version=skerry.__version__, docs_url=None, redoc_url=None)
    problems.install(app)
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorize)])
    for module in (
        jobs,
        control,
    ):
        v1.include_router(module.routes(resources))
    app.include_router(v1)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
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
    app = create_app(resources)
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listen(host, port)])
