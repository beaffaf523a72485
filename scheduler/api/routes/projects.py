"""The routes about the caller's own project: its limits, its audit trail and its uploads."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request

from skerry.access.projects import TokenRole
from skerry.scheduler.api.access import Authorized, needs
from skerry.scheduler.api.resources import Resources
from skerry.schema.projects import AuditEntry, AuditFilter, Erased, Project, StoredUpload
from skerry.storage.blobs import uploads
from skerry.storage.gc import erasure
from skerry.storage.projects import audit, projects

Digest = Annotated[str, Path(pattern="^(sha256:)?[0-9a-f]{64}$")]


def routes(resources: Resources) -> APIRouter:
    database = resources.database
    router = APIRouter(tags=["projects"])

    @router.get("/project")
    def get_project(caller: Authorized) -> Project:
        """The token's project, its limits, and how much it has uploaded."""
        return projects.get(database, caller.project)

    @router.get("/audit", openapi_extra=needs(TokenRole.ADMIN))
    def list_audit(query: Annotated[AuditFilter, Query()]) -> list[AuditEntry]:
        """Who changed what in the project, newest first. A short page is the last."""
        return audit.entries(database, query)

    @router.get("/media", tags=["uploads"])
    def list_uploads(
        after: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100
    ) -> list[StoredUpload]:
        """The project's media and models, by digest. For more, give the last as `after`."""
        return uploads.listed(database, after, limit)

    @router.delete("/media/{digest}", tags=["uploads"])
    def erase_upload(digest: Digest, request: Request) -> Erased:
        """Remove an upload at once, with its thumbnails, its rows in every job and their artifacts.

        An uploaded model only leaves the project. The jobs that ran it keep their rows.
        """
        erased = erasure.erase(database, resources.artifacts, digest)
        request.app.state.forget_pictures()
        request.app.state.evaluator.forget()
        return erased

    return router
