"""Gives every error the shape of RFC 9457."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from skerry.errors import JobError, SkerryError, UsageError
from skerry.storage.jobs import storable
from skerry.validation import explain_findings


def _problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code}
    body["detail"] = storable(detail)
    return JSONResponse(body, status, headers, media_type="application/problem+json")


def install(app: FastAPI) -> None:
    @app.exception_handler(SkerryError)
    def ours(_: Request, error: SkerryError) -> Response:
        headers = {"WWW-Authenticate": "Bearer"} if error.http_status == 401 else None
        return _problem(error.http_status, error.code, str(error), headers)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        in_body = any(finding["loc"][0] == "body" for finding in error.errors())
        findings = [{**finding, "loc": finding["loc"][1:]} for finding in error.errors()]
        return _problem(422, (JobError if in_body else UsageError).code, explain_findings(findings))

    @app.exception_handler(HTTPException)
    def routing(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        return _problem(error.status_code, code, error.detail, error.headers)
