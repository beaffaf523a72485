"""The routes that probes and Prometheus call."""

import logging
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from skerry.errors import UnavailableError
from skerry.scheduler.api import problems
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.monitoring.metrics import Metrics
from skerry.storage.monitoring import health

log = logging.getLogger(__name__)


def routes(resources: Resources, authorize: Callable[..., Any]) -> APIRouter:
    router = APIRouter(tags=["operations"])

    problem = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    not_ready = {"description": "The database does not answer.", "content": problem}

    @router.get("/readyz", responses={503: not_ready})
    def check_readiness() -> dict[str, str]:
        """Whether the database answers. Jobs are accepted without Redis, so it is not asked."""
        try:
            health.beat_seen(resources.database)
        except UnavailableError as error:
            log.warning("not ready: %s", error)
            # Anyone may ask, so the database's address stays in the log.
            raise UnavailableError("the database does not answer; see the API's log") from None
        return {"status": "ready"}

    @router.get("/metrics", dependencies=[Depends(authorize)], response_class=PlainTextResponse)
    def get_metrics() -> PlainTextResponse:
        """The whole service's metrics, in Prometheus's text format."""
        text = generate_latest(Metrics(resources.database))
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    return router
