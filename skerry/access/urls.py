"""Remote files: the kinds of URL, the library for each, and which errors are worth a retry."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

from skerry.errors import SkerryError, UnavailableError, cause

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE = 0.25  # Seconds. Each further pause is twice as long.
LONGEST_WAIT = 30.0  # Seconds of all pauses. For longer, a chunk goes back to the queue.
LONGEST_RETRY_AFTER = 3600.0


class Scheme(NamedTuple):
    """A kind of remote URL that Skerry knows."""

    kind: Literal["bucket", "web", "hub"]
    aliases: tuple[str, ...] = ()
    extra: str = ""  # The extra that installs its library, which is also its name in fsspec.
    port: int | None = None  # The default one.


SCHEMES = {
    "s3": Scheme("bucket", aliases=("s3a",), extra="s3"),
    "gs": Scheme("bucket", aliases=("gcs",), extra="gcs"),
    "https": Scheme("web", port=443),
    "http": Scheme("web", port=80),
    "hf": Scheme("hub"),
}
# From each spelling of a scheme to its key in the table.
USUAL_NAMES = {each: name for name, scheme in SCHEMES.items() for each in (name, *scheme.aliases)}
BUCKETS = {each: SCHEMES[n] for each, n in USUAL_NAMES.items() if SCHEMES[n].kind == "bucket"}
STORES = tuple(name for name, scheme in SCHEMES.items() if scheme.kind != "web")
_WEB = tuple(name for name, scheme in SCHEMES.items() if scheme.kind == "web")

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_USER = re.compile(r"(?<=://)[^/\s]*@")
# In a store's key, a question mark with no `=` after it is a glob's.
_QUERY = re.compile(
    rf"((?:{'|'.join(_WEB)})://[^\s?]*|(?:{'|'.join(STORES)})://[^\s?]*(?=\?[^\s=]*=))"
    r"\?(?!\.\.\.)\S+?(?=!/|[:.,'\")]*(?:\s|$))",
    re.IGNORECASE,
)
_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_TRANSIENT_NUMBERS = {errno.EBUSY, errno.EAGAIN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# By name, since the libraries that raise them are optional and slow to import, and share no base
# class. The first two also match the classes of those names in requests, urllib3 and botocore.
_TRANSIENT_CLASSES = {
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
    return scheme_of(location) in _WEB


def redacted(text: str) -> str:
    """The text without the passwords and query strings of its URLs, where signatures live."""
    return _QUERY.sub(r"\1?...", _USER.sub("", text))


def require_library(scheme: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise UnavailableError(f"{scheme}:// is not a known kind of URL") from None
    except ImportError as error:
        if scheme not in BUCKETS:
            raise UnavailableError(f"{scheme}:// needs a library: {cause(error)}") from None
        raise UnavailableError(
            f"{scheme}:// needs an extra: pip install 'skerry[{BUCKETS[scheme].extra}]'"
        ) from None


def filesystem(url: str, **store_options: Any) -> tuple[Any, str]:
    """The fsspec file system for a URL, and the URL's path in it."""
    import fsspec

    require_library(scheme := scheme_of(url) or "file")
    # A worker lives for long, and a remembered listing would hide new files from it.
    if scheme in BUCKETS:  # A key may contain `::`, which `url_to_fs` takes for a chain of URLs.
        store = fsspec.filesystem(scheme, use_listings_cache=False, **store_options)
        return store, url.partition("://")[2]
    if is_web(url):
        return fsspec.filesystem(scheme, client_kwargs={"trust_env": True}), url
    system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    return system, path


def retried(call: Callable[[], T]) -> T:
    """Call again after a transient error, with growing pauses or those the server asks for."""
    import tenacity

    growing = tenacity.wait_exponential(FIRST_PAUSE) + tenacity.wait_random(0, FIRST_PAUSE)

    def asked(state: tenacity.RetryCallState) -> float:
        return retry_after(state.outcome.exception() if state.outcome else None)

    def give_up(state: tenacity.RetryCallState) -> bool:
        return state.attempt_number >= ATTEMPTS or state.idle_for + asked(state) > LONGEST_WAIT

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=give_up,
        wait=lambda state: asked(state) + growing(state),
        reraise=True,
    )(call)


def retry_after(error: BaseException | None) -> float:
    """The seconds that the server behind an error asked to be left alone, or 0."""
    while error is not None:
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # botocore
            headers = response.get("ResponseMetadata", {}).get("HTTPHeaders")
        else:
            headers = getattr(response, "headers", None) or getattr(error, "headers", None)
        if headers and (asked := headers.get("retry-after", "").strip()):
            return min(_seconds_until(asked, headers.get("date", "")), LONGEST_RETRY_AFTER)
        error = error.__cause__ or error.__context__
    return 0


def _seconds_until(asked: str, servers_now: str) -> float:
    """The header holds seconds or a date. A date counts from the server's clock, not from ours."""
    from email.utils import mktime_tz, parsedate_tz

    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", asked):
        return float(asked)
    then, now = parsedate_tz(asked), parsedate_tz(servers_now)
    try:
        return max(mktime_tz(then) - (mktime_tz(now) if now else time.time()), 0) if then else 0
    except (ValueError, OverflowError):
        return 0


def fault(error: BaseException) -> str:
    """Why a transfer failed, as one line that holds no secret."""
    if not isinstance(error, SkerryError):
        if status := _status(error):
            from http.client import responses

            answer = f"the server answered {status} {responses.get(status, '')}".strip()
            pause = retry_after(error)
            return f"{answer}, and asks to wait {pause:.0f} s" if pause >= 1 else answer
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


def came_from_transient_error(error: BaseException | None) -> bool:
    while error is not None and not _is_transient(error):
        error = error.__context__
    return error is not None


def _is_transient(error: BaseException) -> bool:
    if status := _status(error):
        return status in _TRANSIENT_STATUSES
    return "CERTIFICATE_VERIFY_FAILED" not in str(error) and any(
        getattr(link, "errno", None) in _TRANSIENT_NUMBERS
        or any(kind.__name__ in _TRANSIENT_CLASSES for kind in type(link).__mro__)
        for link in _chain(error)
    )
