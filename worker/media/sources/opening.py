"""From a source to its bytes, wherever they are."""

import os
import stat
import threading
from collections import OrderedDict, deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from typing import BinaryIO

from skerry.access.policy import AccessPolicy, carried, current_policy, open_allowed, open_if_plain
from skerry.access.urls import is_remote
from skerry.errors import MediaError, cause
from skerry.worker.media.sources.archives import Archive, member_name
from skerry.worker.media.sources.etags import last_seen
from skerry.worker.media.sources.fetching import check_access, open_url
from skerry.worker.media.sources.folders import entries
from skerry.worker.media.sources.names import is_archive, is_parquet, path_of, split_member
from skerry.worker.media.sources.parquet_members import ParquetMembers

THREADS = 4
AHEAD = 8  # Files, each of which holds at most one block until it is read.
OPEN_ARCHIVES = 4
REMOTE_ARCHIVE_SECONDS = 60  # An idle one is opened afresh, in case it has been replaced.

Container = Archive | ParquetMembers

_LISTED_LATE = "If a job could not list it, `skerry retry` lists it again"

# By access policy too, since one job may have followed a redirect that is closed to another.
_archives: OrderedDict[tuple[str, AccessPolicy | None], tuple[Container, object, float]] = (
    OrderedDict()
)
_archives_lock = threading.Lock()
os.register_at_fork(after_in_child=_archives.clear)  # A child would share their file positions.


@contextmanager
def open_source(source: str) -> Generator[BinaryIO, None, None]:
    """A seekable file. Opening it, and reading a remote one, raise MediaError with the cause."""
    with _open(source) as file:
        yield file


def prefetch(
    sources: Sequence[str],
) -> Generator[tuple[str, AbstractContextManager[BinaryIO]], None, None]:
    """Each source with its `open_source`, in order, while the next remote ones are fetched.

    Enter each context before asking for the next. Close the generator to stop early.
    """
    # An archive's members come from one stream, which threads would only pull back and forth.
    wanted = deque(
        index
        for index, source in enumerate(sources)
        if is_remote(source) and split_member(source)[1] is None
    )
    pool = ThreadPoolExecutor(THREADS, "skerry-fetch")  # It starts threads only when given work.
    started: dict[int, Future[BinaryIO]] = {}
    try:
        for index, source in enumerate(sources):
            while wanted and len(started) < AHEAD:
                ahead = wanted.popleft()
                started[ahead] = pool.submit(carried(_open), sources[ahead])
            if index in started:
                yield source, _awaited(started[index])
                started.pop(index).add_done_callback(_discard)
            else:
                yield source, open_source(source)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for future in started.values():
            future.add_done_callback(_discard)


def open_file(location: str) -> BinaryIO:
    """Open a path or a URL as it is, even if it is an archive."""
    if location.startswith("/") and "://" not in location and (file := open_if_plain(location)):
        return file
    if is_remote(location):
        return open_url(location)
    check_access(location)
    path = path_of(location)
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            entries(str(path))  # If a listing could not enter it, this tells why.
            raise MediaError(f"it is a folder. {_LISTED_LATE}")
        if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
            raise MediaError("it is not a regular file")
        return open_allowed(path)
    except (OSError, ValueError) as error:
        raise MediaError(cause(error)) from None


@contextmanager
def _awaited(future: Future[BinaryIO]) -> Generator[BinaryIO, None, None]:
    with future.result() as file:
        yield file


def _discard(future: Future[BinaryIO]) -> None:
    if not future.cancelled() and future.exception() is None:
        future.result().close()


def _open(source: str) -> BinaryIO:
    location, member = split_member(source)
    if member is not None:
        return _archive(location).open(member if is_parquet(location) else member_name(member))
    if is_remote(source) and source.endswith("/"):
        entries(source)
        raise MediaError(f"it is a folder. {_LISTED_LATE}")
    if is_archive(source):
        deque(Archive(open_file(source)), maxlen=0)  # If a listing broke off, this tells why.
        raise MediaError(f"it is an archive, whose files are ARCHIVE!/MEMBER. {_LISTED_LATE}")
    return open_file(source)


def _archive(location: str) -> Container:
    check_access(location)
    key = location, current_policy()
    version = last_seen(location) if is_remote(location) else _version(location)
    with _archives_lock:
        archive, known, used = _archives.pop(key, (None, None, 0.0))
        stale = is_remote(location) and monotonic() - used > REMOTE_ARCHIVE_SECONDS
        if archive is None or archive.broken or known != version or stale:
            archive = (ParquetMembers if is_parquet(location) else Archive)(open_file(location))
            version = last_seen(location) if is_remote(location) else version
        _archives[key] = archive, version, monotonic()
        if len(_archives) > OPEN_ARCHIVES:
            _archives.popitem(last=False)
        return archive


def _version(location: str) -> object:
    try:
        status = path_of(location).stat()
    except (OSError, ValueError) as error:
        raise MediaError(cause(error)) from None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
