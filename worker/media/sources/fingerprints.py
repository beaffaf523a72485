"""Tells the versions of a file apart. A member has its archive's.

A local file's fingerprint is its size, its time of modification and its time of change. No program
can set the last, and unlike device and inode numbers it is the same on each host and after each
mount. But chmod moves it too, and each copy has its own. So where only that differs, a checksum
of the content decides.
"""

import os
import stat
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from time import monotonic, time_ns

from xxhash import xxh3_128, xxh3_128_hexdigest

from skerry.access.policy import carried, open_allowed, plain_statuses, refusal
from skerry.access.urls import is_remote
from skerry.worker.media.sources.etags import last_opened, note_current
from skerry.worker.media.sources.fetching import ask_fingerprint
from skerry.worker.media.sources.names import by_folder, path_of, split_member

THREADS = 16
PATIENCE_SECONDS = 20  # The files that a slow server was not asked about by then count as changed.
# A larger file is too costly to read twice, so its checksum is of so many blocks.
CHECKED_WHOLE, BLOCKS, BLOCK_BYTES = 16 << 20, 32, 8 << 10
_SAMPLED = "~"  # Begins such a checksum.
_UNSETTLED = "new"  # In place of a time of change that another write could leave as it is.


def of_local(location: str) -> str | None:
    """The fingerprint of an allowed, regular file. None for anything else."""
    if is_remote(location) or refusal(location):
        return None
    try:
        status = os.stat(location if location.startswith("/") else path_of(location))  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return of_status(status) if stat.S_ISREG(status.st_mode) else None


def in_folder(folder: str, names: Iterable[str]) -> dict[str, str]:
    """As `of_local`, by name, but the folder's links are followed once. Links are left out."""
    return {name: of_status(status) for name, status in plain_statuses(folder, names).items()}


def of_status(status: os.stat_result) -> str:
    changed = status.st_ctime_ns
    # Some file systems count whole seconds, or two.
    unsettled = changed % 10**9 == 0 and abs(time_ns() - changed) < 2 * 10**9
    return f"{status.st_size}:{status.st_mtime_ns}:{_UNSETTLED if unsettled else changed}"


def of_content(status: os.stat_result, data: bytes) -> str:
    """For `as_read`: the fingerprint of a file that has just been read, and its checksum."""
    return f"{of_status(status)} {xxh3_128_hexdigest(data)}"


def is_unchanged(source: str, now: str | None, recorded: str, checksum: str | None) -> bool:
    """Whether a source whose fingerprint is `now` surely has the content that was recorded."""
    if now == recorded and not recorded.endswith(f":{_UNSETTLED}"):
        return True
    whole = checksum is not None and not checksum.startswith(_SAMPLED)
    return whole and _has_checksum(source, now, recorded, checksum)


def is_recognized(source: str, now: str, recorded: str | None, checksum: str | None) -> bool:
    """Whether a local source may be shown with its rows: nothing that was recorded differs.

    Some jobs recorded no time of change, and of a large file only some blocks.
    """
    if recorded is None or recorded == now.rpartition(":")[0]:
        return True
    settled = now == recorded and not (checksum and now.endswith(_UNSETTLED))
    return settled or _has_checksum(source, now, recorded, checksum)


def _has_checksum(source: str, now: str | None, recorded: str, checksum: str | None) -> bool:
    if not (now and checksum) or now.rpartition(":")[0] != recorded.rpartition(":")[0]:
        return False
    return _checksum(split_member(source)[0], now) == checksum


def _checksum(file: str, fingerprint: str) -> str | None:
    """None unless the file has this fingerprint to the end of the reading."""
    read = _read_checksum.__wrapped__ if fingerprint.endswith(_UNSETTLED) else _read_checksum
    try:
        return read(file, fingerprint)
    except (OSError, ValueError):
        return None


@lru_cache(64)  # An archive is asked for with each member, and a video with each segment.
def _read_checksum(file: str, fingerprint: str) -> str | None:
    size, digest = int(fingerprint.partition(":")[0]), xxh3_128()
    with open_allowed(path_of(file)) as opened:
        if size <= CHECKED_WHOLE:
            while block := opened.read(256 << 10):
                digest.update(block)
        else:
            for number in range(BLOCKS):
                offset = (size - BLOCK_BYTES) * number // (BLOCKS - 1)
                digest.update(os.pread(opened.fileno(), BLOCK_BYTES, offset))
        if of_status(os.fstat(opened.fileno())) != fingerprint:
            return None
    return _SAMPLED * (size > CHECKED_WHOLE) + digest.hexdigest()


def _of_each(files: set[str]) -> dict[str, str | None]:
    plain = {
        f"{folder}/{name}": fingerprint
        for folder, names in by_folder(files).items()
        for name, fingerprint in in_folder(folder, names).items()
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
        for url in remote:
            note_current(url, found[url])
    return {source: found[file] for source, file in files.items()}


def before_reading(sources: Iterable[str]) -> dict[str, str | None]:
    """What `as_read` compares with.

    A remote file needs nothing, as it is opened once and names its version then. An archive stays
    open from member to member, and may be opened afresh between two.
    """
    return current(s for s in sources if not is_remote(s) or split_member(s)[1] is not None)


def as_read(
    sources: Iterable[str], before: Mapping[str, str | None], after_reading: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The fingerprint of each source of which one known version was read, and their checksums.

    `after_reading` has the files that need no new look, as `of_content` gave them.
    """
    read, checksums = {}, {}
    files = {source: split_member(source)[0] for source in sources}
    local = {**after_reading, **_of_each(set(files.values()) - after_reading.keys())}
    for source, file in files.items():
        after, _, checksum = (local[file] or "").partition(" ")
        version = after or (last_opened(file) if is_remote(file) else None)
        if version is not None and before.get(source, version) == version:
            read[source] = version
            if after and (known := checksum or _checksum(file, after)):
                checksums[source] = known
    return read, checksums
