"""Finds the service and its token, sends requests, and turns problems into errors."""

from collections.abc import Generator
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from skerry.errors import AccessError, UnavailableError, UsageError, cause, error_class
from skerry.schema.export_formats import BROKEN
from skerry.schema.settings import Settings

_TAIL = 4096  # Of an export, where it may say why it failed.
LONG = httpx.Timeout(60, read=None)  # For work that grows with the number of rows.


class Connection:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        settings = Settings.load()
        self._settings = None if url or settings.url else settings
        url = url or settings.service_url()
        if url is None:
            raise UnavailableError(
                f"no service is running on {settings.home}. Start one with `skerry up`, set "
                "SKERRY_URL, or use `skerry run`, which needs none."
            )
        if not url.startswith(("http://", "https://")):
            raise UsageError("the service's URL must start with http:// or https://")
        try:
            local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
            self._connect = partial(httpx.Client, timeout=60, trust_env=not local)
            self._session = self._connect(base_url=url)
        except (ValueError, httpx.InvalidURL) as error:
            raise UsageError(f"the service's URL is not valid: {cause(error)}") from None
        token = token or settings.token
        # This machine's token must not travel to another host.
        ours = local or ((service := settings.running_service()) and service.url == url)
        if token is None and ours and settings.token_file.is_file():
            token = settings.token_file.read_text()
        if token:
            if not (token.isascii() and token.strip().isprintable()):
                raise AccessError("the token has characters that no token has")
            self._http.headers["Authorization"] = f"Bearer {token.strip()}"

    @property
    def _http(self) -> httpx.Client:
        """A `Job` may be read after its client was closed."""
        if (old := self._session).is_closed:
            self._session = self._connect(base_url=old.base_url, headers=old.headers)
        return self._session

    @property
    def url(self) -> str:
        return str(self._session.base_url)

    def request(self, method: str, route: str, **options: Any) -> Any:
        response = self._send(method, route, **options)
        if response.status_code == httpx.codes.NO_CONTENT and method == "DELETE":
            return None
        return self._answer(response)

    def download(self, route: str) -> bytes:
        response = self._send("GET", route)
        if not response.is_success:
            self._answer(response)
        return response.content

    def stream(
        self, route: str, params: dict[str, Any], body: bytes | None = None
    ) -> Generator[bytes, None, None]:
        """An answer of any size. One that is cut short raises. A `body` is posted."""
        where = self._http.base_url.copy_with(username=None, password=None)
        problem, tail = f"cannot reach the service at {where}", b""
        method = "GET" if body is None else "POST"
        try:
            with self._http.stream(
                method, route, params=params, content=body, timeout=LONG
            ) as response:
                if not response.is_success:
                    response.read()
                    self._answer(response)
                problem = f"the service at {where} broke off its answer, and its log may say why"
                for piece in response.iter_bytes():
                    tail = (tail + piece[-_TAIL:])[-_TAIL:]
                    yield piece
        except httpx.RequestError as error:
            _, broken, why = tail.rpartition(BROKEN)
            code, _, detail = why.decode(errors="replace").strip().partition(": ")
            if broken and detail:
                raise error_class(code)(f"the export failed midway: {detail}") from None
            raise UnavailableError(f"{problem}: {cause(error)}") from None

    def _send(self, method: str, route: str, **options: Any) -> httpx.Response:
        where = self._http.base_url.copy_with(username=None, password=None)
        try:
            return self._http.request(method, route, **options)
        except httpx.RequestError as error:
            raise UnavailableError(f"cannot reach the service at {where}: {cause(error)}") from None

    def _answer(self, response: httpx.Response) -> Any:
        """The JSON of a success. Anything else is raised."""
        where = self._http.base_url.copy_with(username=None, password=None)
        try:
            answer = response.json()
            if response.is_success:
                return answer
            error = error_class(answer["code"])(answer["detail"])
            error.field, error.node = answer.get("field"), answer.get("node")
            raise error
        except (ValueError, KeyError, TypeError):
            raise UnavailableError(
                f"{where} answered {response.status_code}, and not as a Skerry service does"
            ) from None

    def find_again(self) -> None:
        """A `skerry up` that has restarted may be on a new port."""
        if self._settings and (service := self._settings.running_service()):
            self._http.base_url = httpx.URL(service.url)

    def close(self) -> None:
        self._session.close()


def segment(name: object) -> str:
    """Any text as one part of a route."""
    if not isinstance(name, str):
        raise UsageError(
            f"expected a name or an id as text, got {type(name).__name__}. "
            "A schedule or a dataset has `.name`, and a run has `.job`"
        )
    return quote(name or " ", safe="", errors="replace").replace(".", "%2E")
