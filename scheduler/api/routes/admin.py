"""The routes by which an admin looks after tokens, and the service's owner after projects.

No token hands out more than it has: a new one expires no later than its maker, is never the
owner's, and gets no folder or host that the service's own settings do not allow.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from skerry._internal.validation import Strict, quote
from skerry.access.policy import AccessPolicy, host_rule, resolve
from skerry.access.projects import TokenRole, across_projects, current_actor
from skerry.errors import ForbiddenError, NotFoundError, PolicyError, UsageError
from skerry.scheduler.api.access import Authorized, Caller, needs
from skerry.scheduler.api.resources import Resources
from skerry.schema.projects import Project
from skerry.storage import tokens
from skerry.storage.db.database import now
from skerry.storage.projects import projects

_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$"
Named = Annotated[str, Path(pattern=_NAME)]
Place = Annotated[str, Field(pattern=r"^(/|[a-z0-9]+://)[^\x00]*$", max_length=4096)]


class TokenRequest(Strict):
    name: str = Field(
        pattern=_NAME,
        description="Unless the owner makes it, it has no dot, and gets `PROJECT.` in front.",
    )
    role: TokenRole = TokenRole.SUBMIT
    project: str | None = Field(None, pattern=_NAME, description="By default, the caller's.")
    expires_at: AwareDatetime | None = None


class NewToken(BaseModel):
    name: str
    secret: str = Field(description="Only its hash is stored, so it cannot be had again.")


class ProjectLimits(Strict):
    """Those that are left out stay as they are, and null leaves one to the service."""

    roots: list[Place] | None = None
    hosts: list[Annotated[str, AfterValidator(host_rule)]] | None = None
    export_roots: list[Place] | None = None
    max_priority: int | None = Field(None, ge=-1000, le=1000)
    upload_room_mb: float | None = Field(None, ge=0, le=1e12)


def routes(resources: Resources) -> APIRouter:
    database, for_admins = resources.database, needs(TokenRole.ADMIN)
    router = APIRouter(tags=["projects"])

    def visible(caller: Caller) -> list[tokens.Token]:
        with _as_far_as_it_reaches(caller):
            return [each for each in tokens.listed(database) if caller.is_owner or not each.owner]

    @router.get("/tokens", openapi_extra=for_admins)
    def list_tokens(caller: Authorized) -> list[tokens.Token]:
        """The project's tokens, oldest first. The service's owner sees every project's."""
        return visible(caller)

    @router.post("/tokens", status_code=201, openapi_extra=for_admins)
    def create_token(asked: TokenRequest, caller: Authorized) -> NewToken:
        """Make a token of the project. The service's owner may name another, which is made too."""
        project = asked.project or caller.project
        if project != caller.project:
            _require_owner(caller, "make a token of another project")
        if asked.expires_at and asked.expires_at <= now():
            raise UsageError("expires_at: it is not in the future")
        # Names are unique in the service, so a clash would tell of another project's token.
        if "." in asked.name and not caller.is_owner:  # Or `a` could probe the project `a.b`.
            raise UsageError("name: it cannot have a dot, which parts it from its project's")
        name = asked.name if caller.is_owner else f"{project}.{asked.name}"
        ends = [end for end in (asked.expires_at, caller.expires_at) if end]
        end = min(ends, default=None)
        with _as_far_as_it_reaches(caller):
            secret = tokens.create(database, name, project=project, role=asked.role, expires_at=end)
        return NewToken(name=name, secret=secret)

    @router.delete("/tokens/{name}", status_code=204, openapi_extra=for_admins)
    def revoke_token(name: Named, caller: Authorized) -> None:
        """Refuse a token from the next request on."""
        if all(each.name != name for each in visible(caller)):
            raise NotFoundError("there is no token of that name")  # It may be a secret.
        with _as_far_as_it_reaches(caller):
            tokens.revoke(database, name)

    @router.get("/projects", openapi_extra=for_admins)
    def list_projects(caller: Authorized) -> list[Project]:
        """The caller's project or, for the service's owner, all of them."""
        with _as_far_as_it_reaches(caller):
            found = projects.listed(database)
        return [each for each in found if caller.is_owner or each.name == caller.project]

    @router.patch("/projects/{name}", openapi_extra=for_admins)
    def set_project(name: Named, asked: ProjectLimits, caller: Authorized) -> Project:
        """Set a project's limits, within the service's own, and make it if it is new."""
        _require_owner(caller, "set a project's limits")
        limits = asked.model_dump(exclude_unset=True)
        for key in ("roots", "export_roots"):
            if limits.get(key):
                limits[key] = [_real(place) for place in limits[key]]
        _require_within(resources.policy, ProjectLimits.model_validate(limits))
        with _as_far_as_it_reaches(caller):
            projects.change(database, name, limits)
            return projects.get(database, name)

    return router


@contextmanager
def _as_far_as_it_reaches(caller: Caller) -> Iterator[None]:
    own = current_actor()
    with across_projects() if caller.is_owner else nullcontext():
        yield
        if own and (inner := current_actor()) and inner is not own:
            own.noted.extend(inner.noted)  # Or the request would be audited a second time.


def _require_owner(caller: Caller, action: str) -> None:
    if not caller.is_owner:
        raise ForbiddenError(f"only the service's own token may {action}")


def _real(place: str) -> str:
    return place.rstrip("/") if "://" in place else resolve(place)


def _require_within(service: AccessPolicy, asked: ProjectLimits) -> None:
    def allows(rule: str) -> bool:
        return rule in service.within(service.model_copy(update={"hosts": (rule,)})).hosts

    reasons: dict[str, dict[str, str | None]] = {
        "roots": {each: service.real_refusal(each) for each in asked.roots or ()},
        "export_roots": {each: service.export_refusal(each) for each in asked.export_roots or ()},
        "hosts": {
            each: "it is not in SKERRY_ALLOWED_HOSTS"
            for each in asked.hosts or ()
            if not allows(each)
        },
    }
    for key, refused in reasons.items():
        for place, reason in refused.items():
            if reason:
                raise PolicyError(
                    f"{key}: cannot allow {quote(place)}: {reason}. To allow more than the service "
                    "does, run `skerry project set` where it runs"
                )
