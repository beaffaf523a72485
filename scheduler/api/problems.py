"""Gives every error the shape of RFC 9457."""

import re
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from skerry._internal.validation import explain_findings
from skerry.errors import JobError, SkerryError, UsageError, full_disk
from skerry.scheduler.api import operations
from skerry.schema.schedules import JobRequest
from skerry.storage.tables.encoding import storable

MEDIA_TYPE = "application/problem+json"

# Messages open with the field at fault, and name a node as `node "NAME"`, wherever they are raised.
_FIELD = re.compile(r"([a-z_-]+)(?:\.[^\s:]+(?=[: ])|(?=:))")
_NODE = re.compile(r'\bnode "(.+?)"(?=[\s:,.;]|$)')


class Problem(BaseModel):
    """An error, in the shape of RFC 9457."""

    type: str = Field(description="`urn:skerry:problem:` and the code.")
    title: str
    status: int
    detail: str = Field(description="What is wrong and how to mend it, for a person to read.")
    code: str = Field(description="The kind of error, for a program to act on.")
    field: str | None = Field(None, description="The parameter or key at fault, as `video.fps`.")
    node: str | None = Field(None, description="The node of the graph that is at fault.")


def describe(
    status: int, code: str, detail: str, field: str | None = None, node: str | None = None
) -> dict[str, object]:
    problem = Problem(
        type=f"urn:skerry:problem:{code}",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=storable(detail),
        code=code,
        field=field and storable(field),
        node=node and storable(node),
    )
    return problem.model_dump(exclude_none=True)


def _answer(problem: dict[str, object], headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(problem, int(str(problem["status"])), headers, media_type=MEDIA_TYPE)


def _ours(request: Request, error: SkerryError) -> Response:
    detail, field, node = str(error), error.field, error.node
    if isinstance(error, UsageError):
        known = {*JobRequest.model_fields, *request.query_params, *request.path_params}
        known.update(getattr(request.state, "body_keys", ()))
        if not field and (opening := _FIELD.match(detail)) and opening[1] in known:
            field = opening[0]
        if not node and (named := _NODE.search(detail)):
            node = named[1]
    headers = {"WWW-Authenticate": "Bearer"} if error.http_status == 401 else None
    return _answer(describe(error.http_status, error.code, detail, field, node), headers)


def _invalid(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        detail = "the body must be JSON. Send the header Content-Type: application/json."
        return _answer(describe(415, "unsupported_media_type", detail))
    findings = error.errors()[:20]
    in_a_job = request.url.path.endswith("/v1/jobs") and findings[0]["loc"][0] == "body"
    detail, field = explain_findings([{**one, "loc": one["loc"][1:]} for one in findings])
    if field is None and findings[0]["loc"] == ("body",):
        detail = f"the body {detail}" if detail.startswith(("is ", "must ")) else detail
    return _answer(describe(422, (JobError if in_a_job else UsageError).code, detail, field))


def _routing(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, SkerryError):  # FastAPI wraps what reading a body raises.
        return _ours(request, error.__cause__)
    status, detail, headers = error.status_code, str(error.detail), dict(error.headers or {})
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        # Starlette knows the methods of only the first route with this path.
        methods = sorted({method for method, _ in operations.at(request)})
        headers["Allow"] = ", ".join(methods) or headers.get("Allow", "GET")
        detail = f"this route takes {headers['Allow']}, not {request.method[:20]}"
    elif detail == HTTPStatus.NOT_FOUND.phrase:
        detail = "there is no such route. /openapi.json lists them."
    return _answer(describe(status, HTTPStatus(status).name.lower(), detail), headers)


def _cut_short(_: Request, __: ClientDisconnect) -> Response:
    return _answer(describe(400, "bad_request", "the connection closed before the body ended"))


def _unexpected(request: Request, error: Exception) -> Response:
    """Starlette raises the error again after this answer, and the server logs it."""
    if full := full_disk(error):
        return _ours(request, full)
    detail = "the service failed unexpectedly. Its log has the cause."
    return _answer(describe(500, "internal_error", detail))


def install(app: FastAPI) -> None:
    app.exception_handler(SkerryError)(_ours)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_routing)
    app.exception_handler(ClientDisconnect)(_cut_short)
    app.exception_handler(Exception)(_unexpected)
