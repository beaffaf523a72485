"""The route that tells a page what it is talking to."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

import skerry
from skerry.access.urls import is_web, redacted
from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources


class ServiceInfo(BaseModel):
    version: str
    read_only: bool = Field(description="Whether the request's token may only read.")
    local: bool = Field(description="Whether this is `skerry view`, with no queue behind it.")
    flower_url: str | None


def routes(resources: Resources) -> APIRouter:
    router = APIRouter(tags=["operations"])

    @router.get("/service")
    def get_service(caller: Authorized) -> ServiceInfo:
        """The service's version, and what the caller can do with it."""
        flower = resources.settings.flower_address()
        return ServiceInfo(
            version=skerry.__version__,
            read_only=caller.read_only,
            local=resources.local,
            flower_url=redacted(flower) if flower and is_web(flower) else None,
        )

    return router
