"""Tells the versions of a file apart without reading it. A member has its archive's."""

import os
import stat
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from skerry.reach import carried, plain_statuses, refusal
from skerry.remote import is_remote
from skerry.worker.media.etags import last_opened
from skerry.worker.media.fetching import ask_fingerprint
from skerry.worker.media.sources import by_folder, path_of, split_member

THREADS = 16
PATIENCE_SECONDS = 20  # The files that a slow server was not asked about by then count as changed.


def of_local(location: str) -> str | None:
    """The size and modification time of a regular file in reach. None for anything else."""
    if is_remote(location) or refusal(location):
        return None
    try:
        status = os.stat(location if location.startswith("/") else path_of(location))  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return of_status(status) if stat.S_ISREG(status.st_mode) else None


def of_status(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _of_each(files: set[str]) -> dict[str, str | None]:
    """As `of_local`, but a folder's links are followed once for all of its files."""
    plain = {
        f"{folder}/{name}": of_status(status)
        for folder, names in by_folder(files).items()
        for name, status in plain_statuses(folder, names).items()
    }
    return {file: plain.get(file) or of_local(file) for file in files}


def current(sources: Iterable[str]) -> dict[str, str | None]:
    """Each source's fingerprint as it is now, which costs a request for each remote file."""
    files = {source: split_member(source)[0] for source in sources}
    found = _of_each(set(files.values()))
    if remote := [file for file in found if is_remote(file)]:
        deadline = monotonic() + PATIENCE_SECONDS

        def ask(url: str) -> str | None:
            return ask_fingerprint(url) if monotonic() < deadline else None

        with ThreadPoolExecutor(THREADS, "skerry-ask") as pool:
            found.update(zip(remote, pool.map(carried(ask), remote), strict=True))
    return {source: found[file] for source, file in files.items()}


def before_reading(sources: Iterable[str]) -> dict[str, str | None]:
    """What `as_read` compares with.

    A remote file needs nothing, as it is opened once and names its version then. An archive stays
    open from member to member, and may be opened afresh between two.
    """
    return current(s for s in sources if not is_remote(s) or split_member(s)[1] is not None)


def as_read(
    sources: Iterable[str], before: Mapping[str, str | None], after_reading: Mapping[str, str]
) -> dict[str, str]:
    """The fingerprint of each source of which one known version was read.

    `after_reading` has the files that need no new look.
    """
    read, files = {}, {source: split_member(source)[0] for source in sources}
    local = {**after_reading, **_of_each(set(files.values()) - after_reading.keys())}
    for source, file in files.items():
        after = local[file] or (last_opened(file) if is_remote(file) else None)
        if after is not None and before.get(source, after) == after:
            read[source] = after
    return read
