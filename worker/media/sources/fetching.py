"""Opens a URL as a seekable file: a small one whole, a large one by ranges."""

import io
import logging
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from skerry.access.policy import refusal
from skerry.access.urls import SCHEMES, fault, is_web, redacted, retried, scheme_of
from skerry.errors import MediaError
from skerry.schema.settings import Settings
from skerry.schema.uploads import digest_in, is_upload
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.blobs.upload_store import UploadStore
from skerry.worker.media.sources.etags import fingerprint_in, note_opened
from skerry.worker.media.sources.object_stores import input_filesystem

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

_READ = tuple(name for name, scheme in SCHEMES.items() if scheme.kind != "hub")
BLOCK = 8 << 20  # One request's worth. Nearly every photo fits in it.
KEPT_BLOCKS = 3  # A video's index, its image and its sound may lie far apart.
_COMPRESSED = re.compile(r"gzip|deflate|br|zstd", re.IGNORECASE)
_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(\d+)", re.IGNORECASE)
LARGEST_PAGE = 64 << 20
LARGEST_DOWNLOAD = 64 << 30  # From a server that cannot send ranges, and may never stop sending.
MALFORMED = "an upload is named upload://DIGEST/NAME, with the 64 hex digits of its SHA-256"


class _Ranges(io.RawIOBase):
    def __init__(self, size: int, read_at: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._read_at = read_at
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a seek leads before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        data = self._read_at(self._position, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def ranged_file(size: int, read_at: Callable[[int, int], bytes]) -> BinaryIO:
    """A file made of `read_at(position, count)`, which may give fewer bytes than `count`."""
    return cast(BinaryIO, io.BufferedReader(_Ranges(size, read_at), 1 << 16))


def attempt(call: Callable[[], T]) -> T:
    """Retry a transfer, and turn its final failure into a MediaError."""
    try:
        return retried(call)
    except Exception as error:  # Each of fsspec's backends has errors of its own.
        raise MediaError(fault(error)) from None


def check_url(url: str) -> None:
    if (scheme := scheme_of(url)) not in (*_READ, "upload"):
        known = ", ".join(f"{name}://" for name in _READ)
        raise MediaError(f"{scheme}:// is not a kind of URL that Skerry reads. It reads {known}")
    check_access(url)


def check_access(location: str) -> None:
    if reason := refusal(location):
        raise MediaError(reason)


def open_url(url: str) -> BinaryIO:
    """Fetches the first block at once, so that opening ahead of time hides the wait."""
    check_url(url)
    if is_upload(url):
        return attempt(lambda: open_upload(url))
    return attempt(lambda: _open_web(url) if is_web(url) else _open_object(url))


def locate(url: str) -> tuple[str, str | None]:
    """The address that a web file has after its redirects, and its Content-Disposition.

    Raises MediaError unless the server has the file. A signed URL would refuse a HEAD.
    """

    def ask() -> tuple[str, str | None]:
        with _request(url, 0, 1) as response:
            if response.status_code != 416:
                response.raise_for_status()
            return str(response.url), response.headers.get("Content-Disposition")

    return attempt(ask)


def fetch_page(url: str) -> tuple[str, str]:
    """The address that a page has after its redirects, and its text."""
    page = bytearray()
    with _client(os.getpid()).stream("GET", url) as response:
        response.raise_for_status()
        for piece in response.iter_bytes():
            page += piece
            if len(page) > LARGEST_PAGE:
                raise MediaError(f"its index page is over {LARGEST_PAGE >> 20} MiB")
    return str(response.url), page.decode(response.encoding or "utf-8", errors="replace")


def ask_fingerprint(url: str) -> str | None:
    """None also if the server cannot be asked. Reading the file will then tell why."""
    try:
        check_url(url)
        if is_upload(url):
            return fingerprint_in(version_of(url))
        if is_web(url):
            with _request(url, 0, 1) as response:
                return fingerprint_in(response.headers) if response.is_success else None
        system, path = input_filesystem(url)
        return fingerprint_in(system.info(path))
    except Exception:  # Each of fsspec's backends has errors of its own.
        return None


def is_missing(url: str) -> bool:
    """Whether the server says that it has no such file. One that cannot be asked does not."""
    try:
        check_url(url)
        if is_web(url):
            with _request(url, 0, 1) as response:
                return response.status_code in (404, 410)
        system, path = input_filesystem(url)
        system.invalidate_cache()
        try:
            system.info(path)
        except FileNotFoundError:
            return True
    except Exception:  # Each of fsspec's backends has errors of its own.
        return False
    return False


def _in_blocks(size: int, first: bytes, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    def checked(start: int, end: int) -> bytes:
        if not 0 < len(data := fetch(start, end)) <= end - start:
            raise ConnectionError(f"the server sent {len(data)} of {end - start} bytes")
        return data

    @lru_cache(KEPT_BLOCKS)
    def block(start: int) -> bytes:
        data, end = bytearray(first if start == 0 else b""), min(start + BLOCK, size)
        while start + len(data) < end:  # A server may send less than it is asked for.
            data += attempt(partial(checked, start + len(data), end))
        return bytes(data)

    def read_at(position: int, count: int) -> bytes:
        within = position % BLOCK
        return block(position - within)[within : within + count]

    return ranged_file(size, read_at)


def _open_object(url: str) -> BinaryIO:
    system, path = input_filesystem(url)
    # The open file holds on to the object's version, so two versions are never mixed.
    file = system.open(path, "rb", cache_type="none")

    def fetch(start: int, end: int) -> bytes:
        file.seek(start)
        return bytes(file.read(end - start))

    if file.details["type"] == "directory":
        raise MediaError("it is a folder")
    first = fetch(0, BLOCK)
    note_opened(url, file.details)
    return io.BytesIO(first) if len(first) == file.size else _in_blocks(file.size, first, fetch)


# fsspec's own web files report every failure as "not found", and do not notice when a file changes
# between two ranges, or let a redirect be checked. So httpx serves the web.
@cache
def _client(process: int) -> "httpx.Client":
    """One for each process, since a fork must not share its parent's connections."""
    import httpx

    logging.getLogger("httpx").addFilter(_without_secrets)  # It logs each request's URL.
    return httpx.Client(
        follow_redirects=True,
        timeout=30,
        headers={"Accept-Encoding": "identity"},
        event_hooks={"request": [_check_hop]},
    )


def _check_hop(request: "httpx.Request") -> None:
    """httpx calls this before the first request, and before it follows each redirect."""
    if reason := refusal(str(request.url)):
        raise MediaError(f"it leads out of reach: {reason}")


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True


def _request(url: str, start: int, end: int) -> Any:
    return _client(os.getpid()).stream("GET", url, headers={"Range": f"bytes={start}-{end - 1}"})


def _extent(response: "httpx.Response") -> tuple[int, int, int] | None:
    """Where a partial answer starts and ends, and the size of the whole file, if it tells all."""
    match = _RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if response.status_code != 206 or not match:
        return None
    return int(match[1]), int(match[2]) + 1, int(match[3])


def _version(response: "httpx.Response") -> object:
    extent, headers = _extent(response), response.headers
    return extent and extent[2], headers.get("ETag", headers.get("Last-Modified"))


def _part(response: "httpx.Response", start: int, end: int) -> bytes:
    """The bytes from `start` on. They may stop before `end`, where the answer says so."""
    extent = _extent(response)
    if extent is None or not start == extent[0] < extent[1] <= min(end, extent[2]):
        raise MediaError("the server sent another range than was asked for")
    data, promised = bytearray(), extent[1] - start
    for piece in response.iter_bytes():
        data += piece
        if len(data) > promised:
            raise MediaError("the server sent more than the range that it named")
    if len(data) < promised:
        raise ConnectionError(f"the server sent {len(data)} of {promised} bytes")
    return bytes(data)


def _open_web(url: str) -> BinaryIO:
    with _request(url, 0, BLOCK) as response:
        if response.status_code == 416:  # An empty file has no first byte.
            return io.BytesIO()
        response.raise_for_status()
        note_opened(url, response.headers)
        if response.status_code != 206:
            return _download(response)
        # Ranges of a compressed answer count its compressed bytes, and cannot be unpacked alone.
        compressed = _COMPRESSED.search(response.headers.get("Content-Encoding", ""))
        if (extent := _extent(response)) and not compressed:
            return _by_ranges(url, _part(response, 0, BLOCK), extent[2], _version(response))
    with _client(os.getpid()).stream("GET", url) as response:
        response.raise_for_status()
        if response.status_code == 206:
            raise MediaError("the server sent a part when it was asked for the whole file")
        note_opened(url, response.headers)
        return _download(response)


def _by_ranges(url: str, first: bytes, size: int, version: object) -> BinaryIO:
    def fetch(start: int, end: int) -> bytes:
        with _request(url, start, end) as later:
            later.raise_for_status()
            if _extent(later) and _version(later) != version:
                raise MediaError("the file changed while it was being read")
            return _part(later, start, end)

    return io.BytesIO(first) if len(first) == size else _in_blocks(size, first, fetch)


def _download(response: "httpx.Response") -> BinaryIO:
    file = tempfile.SpooledTemporaryFile(BLOCK)  # noqa: SIM115 - the caller closes it
    try:
        for piece in response.iter_bytes():
            file.write(piece)
            if file.tell() > LARGEST_DOWNLOAD:
                raise MediaError(f"it is over {LARGEST_DOWNLOAD >> 30} GiB, and has no ranges")
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return cast(BinaryIO, file)


def open_upload(source: str) -> BinaryIO:
    """Opens `upload://DIGEST/NAME`."""
    if (digest := digest_in(source)) is None:
        raise MediaError(MALFORMED)
    try:
        file = _store(os.getenv("SKERRY_ARTIFACTS"), os.getenv("SKERRY_HOME")).open(digest)
    except FileNotFoundError:
        raise MediaError(
            "there is no such upload. Upload it again, and give the API, beat and the workers "
            "one SKERRY_ARTIFACTS"
        ) from None
    note_opened(source, version_of(source))
    return file


def version_of(source: str) -> dict[str, str | None]:
    """As a server would tell it."""
    return {"ETag": digest_in(source)}


@lru_cache(1)
def _store(*_settings: str | None) -> UploadStore:
    """Loading the settings takes longer than opening a photo."""
    return UploadStore(ArtifactStore(Settings.load().artifact_root()))
