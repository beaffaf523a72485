"""What is in a folder, be it on disk, a prefix in a bucket or an index page on the web."""

import os
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from skerry.errors import MediaError, cause
from skerry.reach import Reach, current_reach, refusal, resolve
from skerry.remote import filesystem, is_remote, is_web
from skerry.worker.media.etags import fingerprint_in
from skerry.worker.media.fetching import attempt, check_reach, check_url
from skerry.worker.media.index_pages import links_below


class Entry(NamedTuple):
    name: str
    location: str  # A path or a URL. A remote folder's ends with a slash.
    is_folder: bool
    fingerprint: str | None = None  # Where a bucket's listing gives it.
    refusal: str | None = None  # Why it is out of the job's reach.


def entries(folder: str) -> list[Entry]:
    """Sorted by name. Raises MediaError if the folder cannot be listed."""
    if is_remote(folder):
        check_url(folder)
        return sorted(attempt(lambda: _remote_entries(folder)), key=lambda entry: entry[:3])
    check_reach(folder)
    reach, real = current_reach(), resolve(folder).rstrip("/")
    try:
        with os.scandir(folder) as found:
            return sorted(_local_entry(entry, real, reach) for entry in found)
    except OSError as error:
        raise MediaError(cause(error)) from None


def identity(folder: str) -> object:
    """Equal for two names of one folder."""
    if is_remote(folder) or refusal(folder):
        return folder
    try:
        status = os.stat(folder)  # noqa: PTH116
    except (OSError, ValueError):
        return folder
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _local_entry(entry: os.DirEntry[str], real_folder: str, reach: Reach | None) -> Entry:
    """Only a link costs a look at the disk."""
    reason = None
    if reach:
        real = resolve(entry.path) if entry.is_symlink() else f"{real_folder}/{entry.name}"
        reason = reach.real_refusal(real)
    return Entry(entry.name, entry.path, not reason and _is_folder(entry), refusal=reason)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _remote_entries(folder: str) -> set[Entry]:
    found = set()
    for written, is_folder, fingerprint in _below(folder):
        written = written.removeprefix("./").removesuffix("/")
        # A bucket may list the folder's own marker, and a page links to much besides its files.
        if not written or "/" in written or (is_web(folder) and set(written) & set("?#")):
            continue
        name = unquote(written) if is_web(folder) else written
        found.add(Entry(name, folder + written + "/" * is_folder, is_folder, fingerprint))
    return found


def _below(folder: str) -> Iterator[tuple[str, bool, str | None]]:
    if is_web(folder):
        yield from ((link, link.endswith("/"), None) for link in links_below(folder))
        return
    system, path = filesystem(folder)
    for details in system.ls(path, detail=True):
        if details["name"].startswith(path):
            is_folder = details["type"] == "directory"
            fingerprint = None if is_folder else fingerprint_in(details)
            yield details["name"].removeprefix(path), is_folder, fingerprint
