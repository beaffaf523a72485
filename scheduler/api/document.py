"""Completes the OpenAPI document with what holds for every route: its name and its errors."""

from functools import cache
from typing import Any

from fastapi import FastAPI

from skerry.scheduler.api import problems
from skerry.scheduler.api.access import role_for

DESCRIPTION = (
    "Run computer-vision graphs over datasets of images and videos. Routes under `/v1` need a "
    "bearer token with at least their `x-role`, and see only its project. "
    "Every error is a `Problem`."
)

_ERRORS = {
    401: ("unauthorized", "The token is missing, wrong, expired or revoked."),
    403: ("forbidden", "The token's role is too low, or a path, host or priority is forbidden."),
    404: ("not_found", "Something that the request names does not exist."),
    409: ("conflict", "The present state rules the request out, or a name or key is taken."),
    413: ("too_large", "The body is larger than the service allows."),
    415: ("unsupported_media_type", "The route does not take the body's type or encoding."),
    422: ("invalid_request", "A parameter or the body is wrong."),
    500: ("internal_error", "The service failed unexpectedly."),
    503: ("unavailable", "The database or a store cannot be reached. Try again."),
}


def install(app: FastAPI) -> None:
    generate = app.openapi

    @cache
    def complete() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        schemas["Problem"] = problems.Problem.model_json_schema()
        for path, item in document["paths"].items():
            for method, operation in item.items():
                _complete(path, method, operation)
        return document

    app.openapi = complete  # type: ignore[method-assign]


def _complete(path: str, method: str, operation: dict[str, Any]) -> None:
    operation["summary"] = operation["summary"].capitalize()
    answers = operation["responses"]
    if "application/json" in answers.get("422", {}).get("content", ()):  # FastAPI's own shape.
        del answers["422"]
    if stream := answers.get("200", {}).get("content", {}).get("text/event-stream"):
        # FastAPI writes this key of OpenAPI 3.2 into a document of 3.1, which strict tools refuse.
        stream["x-itemSchema"] = stream.pop("itemSchema")
    if not operation.get("security"):
        return
    operation["x-role"] = role_for(method, operation).value
    takes = operation.get("requestBody", {}).get("content", {})
    statuses = {401, 403, 422, 500, 503} | {status for status in _ERRORS if str(status) in answers}
    if "{" in path or takes:
        statuses.add(404)
    if method != "get":
        statuses.add(409)
    if takes:
        statuses |= {413, 415}
    for status in sorted(statuses):
        code, meaning = _ERRORS[status]
        content = {
            "schema": {"$ref": "#/components/schemas/Problem"},
            "example": problems.describe(status, code, meaning),
        }
        answers[str(status)] = {"description": meaning, "content": {problems.MEDIA_TYPE: content}}
