"""Decides who may use the API, and for how long."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from skerry._internal.validation import quote
from skerry.access.policy import AccessPolicy
from skerry.errors import AccessError, ForbiddenError, UnavailableError
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.api.tokens import is_operator, matches
from skerry.storage import tokens
from skerry.storage.db.database import Database

RECHECK_SECONDS = 1.0  # How long a request that is under way may outlive its token.

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_READING = ("GET", "HEAD")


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

    policy: AccessPolicy  # What the jobs, datasets and schedules that they send may name.
    read_only: bool = False
    permit: Permit = field(default_factory=Permit)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Authorized = Annotated[Caller, Depends(_caller)]


def authorizer(resources: Resources) -> Callable[..., Caller]:
    """A dependency. It asks the database each time, so that a revocation holds at once."""

    def identify(request: Request, secret: str) -> Caller:
        if resources.local:
            _admit_viewer(request, secret, resources.viewer_token)
            return Caller(resources.policy, read_only=True)
        if is_operator(resources.settings, secret):
            return Caller(resources.policy)
        find = partial(_stored_token, resources.database, secret)
        token = find()
        if token.read_only and request.method not in _READING:
            raise ForbiddenError(f"the token {quote(token.name)} is read-only")
        policy = resources.policy if token.owner else resources.guest_policy
        return Caller(policy, token.read_only, Permit(find))

    def authorize(request: Request, bearer: Bearer) -> Caller:
        if bearer is None:
            raise AccessError("the request has no bearer token. Set SKERRY_TOKEN.")
        request.state.caller = caller = identify(request, bearer.credentials)
        return caller

    return authorize


def _stored_token(database: Database, secret: str) -> tokens.Token:
    if (token := tokens.find(database, secret)) is None:
        raise AccessError(
            "the bearer token is wrong or revoked. Set SKERRY_TOKEN to one from "
            "`skerry token create`."
        )
    return token


def _admit_viewer(request: Request, secret: str, token: str | None) -> None:
    if not matches(secret, token):
        raise AccessError("the token is not that of this `skerry view`. Open the link it printed.")
    if request.method not in _READING:
        raise ForbiddenError("`skerry view` only shows jobs. To change them, use the commands")
