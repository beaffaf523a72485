"""Decides who may use the API, in which project, and for how long.

Reading needs the role `read` and all else `submit`, unless a route says otherwise with `needs`.
"""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from skerry._internal.validation import quote
from skerry.access.policy import AccessPolicy
from skerry.access.projects import DEFAULT, Actor, TokenRole, act_as
from skerry.errors import AccessError, ForbiddenError, UnavailableError
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import is_operator, matches
from skerry.storage import tokens
from skerry.storage.db.database import Database
from skerry.storage.projects import audit, projects

log = logging.getLogger(__name__)

RECHECK_SECONDS = 1.0  # How long a request that is under way may outlive its token.

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_READING = ("GET", "HEAD")
# Questions, content that does nothing until a job names it, and what may be a harmless repeat.
_UNAUDITED = ("find_", "search_", "upload_", "put_media", "register_", "submit_", "cancel_")


@dataclass
class Permit:
    """The right to go on with a request that lasts: a stream, a download or an upload."""

    verify: Callable[[], object] = lambda: None  # Raises AccessError once the right is gone.
    _checked: float = field(default_factory=monotonic)

    @property
    def is_due(self) -> bool:
        return monotonic() - self._checked >= RECHECK_SECONDS

    def renew(self) -> None:
        """Raises AccessError. Nothing can be revoked while the database is away."""
        self._checked = monotonic()
        with suppress(UnavailableError):
            self.verify()

    def guard(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if self.is_due:
                self.renew()
            yield piece


@dataclass(frozen=True)
class Caller:
    """Who sent a request."""

    name: str
    role: TokenRole
    policy: AccessPolicy  # What the jobs, datasets and schedules that they send may name.
    limits: projects.Limits = field(default_factory=dict)  # Their project's.
    is_owner: bool = False  # Whether the token is the service's own.
    permit: Permit = field(default_factory=Permit)
    expires_at: datetime | None = None

    @property
    def project(self) -> str:
        return self.policy.project

    @property
    def read_only(self) -> bool:
        return not self.role.includes(TokenRole.SUBMIT)

    @property
    def is_operator(self) -> bool:
        """The admins of `default` look after what all projects share, such as workers."""
        return self.project == DEFAULT and self.role == TokenRole.ADMIN

    def limited(self, policy: AccessPolicy) -> AccessPolicy:
        """One of the service's policies, as it holds in their project."""
        return projects.held_to(policy, self.project, self.limits)


def needs(role: TokenRole, *, operator: bool = False) -> dict[str, Any]:
    """For a route's `openapi_extra`. With `operator`, it is closed to all but `default`."""
    return {"x-role": role.value} | ({"x-project": DEFAULT} if operator else {})


def role_for(method: str, operation: Mapping[str, Any]) -> TokenRole:
    usual = TokenRole.READ if method.upper() in _READING else TokenRole.SUBMIT
    return TokenRole(operation.get("x-role", usual))


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Authorized = Annotated[Caller, Depends(_caller)]


def authorizer(resources: Resources) -> Callable[..., Caller]:
    """A dependency. It asks the database each time, so that a revocation holds at once."""

    def identify(request: Request, secret: str) -> Caller:
        if resources.local:
            _admit_viewer(request, secret, resources.viewer_token)
            return Caller("service:view", TokenRole.READ, resources.policy)
        if is_operator(resources.settings, secret):
            return Caller("service:SKERRY_TOKEN", TokenRole.ADMIN, resources.policy, is_owner=True)
        find = partial(_stored_token, resources.database, secret)
        return caller_with(find(), resources, Permit(find))

    def authorize(request: Request, bearer: Bearer) -> Caller:
        if bearer is None:
            raise AccessError("the request has no bearer token. Set SKERRY_TOKEN.")
        request.state.caller = caller = identify(request, bearer.credentials)
        _require_role(caller, request.method, request.scope["route"].openapi_extra or {})
        return caller

    return authorize


def caller_with(token: tokens.Token, resources: Resources, permit: Permit) -> Caller:
    limits = {} if token.owner else token.limits or {}
    service = resources.policy if token.owner else resources.guest_policy
    policy = projects.held_to(service, token.project, limits)
    return Caller(token.name, token.role, policy, limits, token.owner, permit, token.expires_at)


def _require_role(caller: Caller, method: str, operation: Mapping[str, Any]) -> None:
    token, needed = f"the token {quote(caller.name)}", role_for(method, operation)
    if not caller.role.includes(needed):
        state = "is read-only" if caller.role == TokenRole.READ else f"has the role {caller.role}"
        raise ForbiddenError(f"{token} {state}, and this needs the role {needed}")
    if operation.get("x-project", caller.project) != caller.project:
        raise ForbiddenError(f"{token} is not of the project {DEFAULT}, which alone may do this")


def admission(resources: Resources, authorize: Callable[..., Caller]) -> Any:
    """The dependency of every route that takes a token. It scopes the request to the project.

    A change that has written no entry in the audit trail gets one from its route's name.
    """

    async def admit(
        request: Request, caller: Annotated[Caller, Depends(authorize)]
    ) -> AsyncIterator[None]:
        act_as(actor := Actor(caller.project, caller.name))
        yield
        route = request.scope["route"]
        is_change = request.method not in _READING and not route.name.startswith(_UNAUDITED)
        if is_change and not actor.noted:
            subject = next(iter(request.path_params.values()), None) or await _name_in(request)
            kind = request.scope["path"].split("/")[2].removesuffix("s")
            await run_in_threadpool(note, route.name.partition("_")[0], kind, str(subject))
        for change in actor.noted:
            log.info("%s of the project %s: %s", caller.name, caller.project, change)

    def note(action: str, kind: str, subject: str) -> None:
        with resources.database.write() as connection:
            audit.note(connection, action, kind, subject)

    return Depends(admit, scope="function")


async def _name_in(request: Request) -> str:
    has_name = "name" in getattr(request.state, "body_keys", ())
    return str((await request.json())["name"]) if has_name else ""


def _stored_token(database: Database, secret: str) -> tokens.Token:
    if (token := tokens.find(database, secret)) is None:
        raise AccessError(
            "the bearer token is wrong or revoked. Set SKERRY_TOKEN to one from "
            "`skerry token create`."
        )
    if token.has_expired:
        raise AccessError(
            f"the token {quote(token.name)} expired at {token.expires_at:%Y-%m-%d %H:%M} UTC. "
            "Ask the operator for a new one."
        )
    return token


def _admit_viewer(request: Request, secret: str, token: str | None) -> None:
    if not matches(secret, token):
        raise AccessError("the token is not that of this `skerry view`. Open the link it printed.")
    needed = role_for(request.method, request.scope["route"].openapi_extra or {})
    if request.method not in _READING and needed != TokenRole.READ:
        raise ForbiddenError("`skerry view` only shows jobs. To change them, use the commands")
