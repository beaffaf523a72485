"""Holds a request against what the OpenAPI document says of its path."""

from collections.abc import Iterator
from typing import Any

from fastapi import Request
from starlette.routing import compile_path

from skerry._internal.validation import quote, suggest
from skerry.errors import UsageError


def at(request: Request) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method that the request's path takes, with its operation."""
    for template, item in request.app.openapi()["paths"].items():
        if compile_path(template)[0].match(request.scope["path"]):
            yield from ((method.upper(), operation) for method, operation in item.items())


async def refuse_unknown_parameters(request: Request) -> None:
    """Otherwise a misspelt filter would list every job, and a misspelt `dry_run` would delete."""
    if not request.query_params:
        return
    documented = [operation for method, operation in at(request) if method == request.method]
    known = [
        parameter["name"]
        for operation in documented
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    ]
    for name in request.query_params:
        if documented and name not in known:
            error = UsageError(f"unknown parameter {quote(name)}{suggest(name, known)}")
            error.field = name[:80]
            raise error
