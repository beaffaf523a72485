"""Reaching remote files: which library serves a URL, and which faults are worth a retry."""

import errno
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from skerry.errors import SkerryError, UnavailableError, cause

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE = 0.25  # Seconds. Each further pause is twice as long.
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"((?:https?|s3|gs|hf)://[^\s?]*)\?[^\s=]*=\S*?(?=!/|[:.,'\")]*(?:\s|$))", re.I)
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_PASSING_NUMBERS = {errno.EBUSY, errno.EAGAIN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# By name, since the libraries that raise them are optional, and slow to import.
_PASSING_CLASSES = {
    *("ConnectionError", "TimeoutError"),
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("HTTPClientError", "IncompleteReadError"),  # botocore
}


def scheme_of(location: str) -> str | None:
    match = _SCHEME.match(location)
    return match[1].lower() if match else None


def is_remote(location: str) -> bool:
    return scheme_of(location) not in (None, "file")


def is_web(location: str) -> bool:
    return scheme_of(location) in ("http", "https")


def redacted(text: str) -> str:
    """The text without the passwords and query strings of its URLs, where signatures live."""
    return _QUERY.sub(r"\1?...", _USER.sub("", text))


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system for a URL, and the URL's path in it."""
    import fsspec

    scheme = scheme_of(url) or "file"
    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise UnavailableError(f"{scheme}:// is not a known kind of URL") from None
    except ImportError as error:
        if scheme not in EXTRAS:
            raise UnavailableError(f"{scheme}:// needs a library: {cause(error)}") from None
        raise UnavailableError(
            f"{scheme}:// needs an extra: pip install 'skerry[{EXTRAS[scheme]}]'"
        ) from None
    # A worker lives for long, and a remembered listing would hide new files from it.
    if scheme in EXTRAS:  # A key may contain `::`, which `url_to_fs` takes for a chain of URLs.
        return fsspec.filesystem(scheme, use_listings_cache=False), url.partition("://")[2]
    if is_web(url):
        return fsspec.filesystem(scheme, client_kwargs={"trust_env": True}), url
    system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    return system, path


def retried(call: Callable[[], T]) -> T:
    """Call again after a fault that may pass, with growing pauses."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_PAUSE) + tenacity.wait_random(0, FIRST_PAUSE),
        reraise=True,
    )(call)


def fault(error: BaseException) -> str:
    """Why a transfer failed, as one line that holds no secret."""
    if not isinstance(error, SkerryError):
        if status := _status(error):
            from http.client import responses

            return f"the server answered {status} {responses.get(status, '')}".strip()
        if isinstance(error, FileNotFoundError):
            return "no such file or directory"
    # A long message is shortened only afterwards, since half a URL would not be recognised.
    own = isinstance(error, OSError) and error.strerror
    return cause(Exception(redacted(cause(error) if own else str(error) or type(error).__name__)))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    for link in _chain(error):
        response = getattr(link, "response", None)
        if isinstance(response, dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            status = getattr(response, "status_code", None)
        status = status or getattr(link, "status", None) or getattr(link, "code", None)
        if isinstance(status, int) and status >= 400:
            return status
    return None


def came_from_passing_fault(error: BaseException | None) -> bool:
    while error is not None and not _may_pass(error):
        error = error.__context__
    return error is not None


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in _PASSING_STATUSES
    return "CERTIFICATE_VERIFY_FAILED" not in str(error) and any(
        getattr(link, "errno", None) in _PASSING_NUMBERS
        or any(kind.__name__ in _PASSING_CLASSES for kind in type(link).__mro__)
        for link in _chain(error)
    )
