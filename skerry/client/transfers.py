"""Sends the service the models and media that it lacks."""

import hashlib
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from skerry._internal.terminal import console, say
from skerry.client.connection import LONG, Connection
from skerry.errors import JobError, UnavailableError, UsageError, cause
from skerry.schema.uploads import ASKED_AT_ONCE
from skerry.worker.interface.local_files import model_digest, model_parts

T = TypeVar("T")
R = TypeVar("R")

THREADS = 8
ATTEMPTS = 3
_BLOCK = 1 << 20

Advance = Callable[[int], None]


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + ASKED_AT_ONCE] for start in range(0, len(items), ASKED_AT_ONCE))


class Transfers:
    def __init__(self, connection: Connection, *, quiet: bool) -> None:
        self._connection, self._quiet = connection, quiet

    def model(self, path: Path) -> str:
        """Returns its digest."""
        digest = model_digest(path)
        if self._missing("models", [digest]):
            parts = model_parts(path)
            size = sum(part.stat().st_size for part in parts.values())
            with self._announced(f"the model {path}", size) as advance:
                self._send("/v1/models", digest, partial(_as_tar, parts, advance))
        return digest

    def media(self, paths: Iterable[Path], what: str) -> dict[Path, str]:
        """Returns the digest of each that is a readable file."""
        wanted = list(dict.fromkeys(paths))
        hashed = zip(wanted, _in_parallel(_measure, wanted), strict=True)
        measured = {path: found for path, found in hashed if found}
        files = {digest: (path, size) for path, (digest, size) in measured.items()}
        if missing := self._missing("media", list(files)):
            count = f"{len(missing):,} file{'s' * (len(missing) > 1)}"
            total = sum(files[digest][1] for digest in missing)
            with self._announced(f"{count} from {what}", total) as advance:

                def send(digest: str) -> None:
                    path, size = files[digest]
                    try:
                        self._send("/v1/media", digest, partial(_read, path, size, advance), size)
                    except UsageError as error:
                        raise type(error)(f"cannot upload {path}: {error}") from None

                _in_parallel(send, missing)
        return {path: digest for path, (digest, _) in measured.items()}

    def text(self, data: bytes) -> str:
        """Returns its digest."""
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        if self._missing("media", [digest]):
            self._send("/v1/media", digest, lambda: iter([data]), len(data))
        return digest

    def _missing(self, kind: str, digests: list[str]) -> list[str]:
        ask = partial(self._connection.request, "POST", "/v1/uploads/missing")
        return [digest for some in batches(digests) for digest in ask(json={kind: some})[kind]]

    def _send(
        self, route: str, digest: str, body: Callable[[], Iterator[bytes]], size: int | None = None
    ) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        if size is not None:
            headers["Content-Length"] = str(size)
        options = {"params": {"digest": digest}, "headers": headers, "timeout": LONG}
        for attempt in range(1, ATTEMPTS + 1):
            try:
                self._connection.request("POST", route, content=body(), **options)
                return
            except UnavailableError:
                if attempt == ATTEMPTS:
                    raise
                time.sleep(attempt / 2)

    @contextmanager
    def _announced(self, what: str, size: int) -> Iterator[Advance]:
        stderr = console(stderr=True)
        if not self._quiet:
            say(f"Uploading {what} ({decimal(size)})")
        columns = BarColumn(24), DownloadColumn(), TimeRemainingColumn()
        hidden = self._quiet or not stderr.is_terminal
        with Progress(*columns, console=stderr, transient=True, disable=hidden) as bar:
            yield partial(bar.advance, bar.add_task("", total=size))


def _in_parallel(call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    pool = ThreadPoolExecutor(THREADS, "skerry-upload")
    try:
        return [result for some in batches(items) for result in pool.map(call, some)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _measure(path: Path) -> tuple[str, int] | None:
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return None
        with path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}", file.tell()
    except (OSError, ValueError):
        return None


def _read(path: Path, size: int, advance: Advance) -> Iterator[bytes]:
    """A file that has grown since it was measured is sent as it was then."""
    try:
        with path.open("rb") as file:
            while size:
                if not (block := file.read(min(size, _BLOCK))):
                    raise JobError(f"{path} changed while it was being read. Submit the job again")
                size -= len(block)
                yield block
                advance(len(block))
    except OSError as error:
        raise JobError(f"cannot read {path}: {cause(error)}") from None


def _as_tar(parts: dict[str, Path], advance: Advance) -> Iterator[bytes]:
    """Made as it is sent, which tarfile cannot do for a reader who pulls."""
    for name, path in parts.items():
        member = tarfile.TarInfo(name)
        member.size = path.stat().st_size
        yield member.tobuf()
        yield from _read(path, member.size, advance)
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
