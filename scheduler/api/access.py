"""Decides who may use the API."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from skerry.errors import AccessError, ForbiddenError
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.tokens import is_operator
from skerry.storage import tokens
from skerry.validation import quote

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def authorizer(resources: Resources) -> Callable[..., None]:
    """A dependency. It asks the database each time, so that a revocation holds at once."""

    def authorize(request: Request, bearer: Bearer) -> None:
        if bearer is None:
            raise AccessError("the request has no bearer token. Set SKERRY_TOKEN.")
        if is_operator(resources.settings, bearer.credentials):
            return
        token = tokens.find(resources.database, bearer.credentials)
        if token is None:
            raise AccessError(
                "the bearer token is wrong or revoked. Set SKERRY_TOKEN to one from "
                "`skerry token create`."
            )
        if token.read_only and request.method not in ("GET", "HEAD"):
            raise ForbiddenError(f"the token {quote(token.name)} is read-only")

    return authorize
