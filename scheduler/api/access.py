"""Decides who may use the API."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from skerry.errors import AccessError, ForbiddenError
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.tokens import is_operator, matches
from skerry.storage import tokens
from skerry.validation import quote

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_READING = ("GET", "HEAD")


def authorizer(resources: Resources) -> Callable[..., None]:
    """A dependency. It asks the database each time, so that a revocation holds at once."""

    def authorize(request: Request, bearer: Bearer) -> None:
        if bearer is None:
            raise AccessError("the request has no bearer token. Set SKERRY_TOKEN.")
        if resources.local:
            _admit_viewer(request, bearer.credentials, resources.viewer_token)
            return
        request.state.read_only = False
        if is_operator(resources.settings, bearer.credentials):
            return
        token = tokens.find(resources.database, bearer.credentials)
        if token is None:
            raise AccessError(
                "the bearer token is wrong or revoked. Set SKERRY_TOKEN to one from "
                "`skerry token create`."
            )
        request.state.read_only = token.read_only
        if token.read_only and request.method not in _READING:
            raise ForbiddenError(f"the token {quote(token.name)} is read-only")

    return authorize


def _admit_viewer(request: Request, secret: str, token: str | None) -> None:
    if not matches(secret, token):
        raise AccessError("the token is not that of this `skerry view`. Open the link it printed.")
    request.state.read_only = True
    if request.method not in _READING:
        raise ForbiddenError("`skerry view` only shows jobs. To change them, use the commands")
