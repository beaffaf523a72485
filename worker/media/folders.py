"""What is in a folder, be it on disk, a prefix in a bucket or an index page on the web."""

import os
from typing import NamedTuple
from urllib.parse import unquote

from skerry.errors import MediaError, cause
from skerry.remote import filesystem, is_remote, is_web
from skerry.worker.media.etags import fingerprint_in
from skerry.worker.media.fetching import attempt, check_scheme


class Entry(NamedTuple):
    name: str
    location: str  # A path or a URL. A remote folder's ends with a slash.
    is_folder: bool
    fingerprint: str | None = None  # Where a bucket's listing gives it.


def entries(folder: str) -> list[Entry]:
    """Sorted by name. Raises MediaError if the folder cannot be listed."""
    if is_remote(folder):
        check_scheme(folder)
        return sorted(attempt(lambda: _remote_entries(folder)), key=lambda entry: entry[:3])
    try:
        with os.scandir(folder) as found:
            return sorted(Entry(entry.name, entry.path, _is_folder(entry)) for entry in found)
    except OSError as error:
        raise MediaError(cause(error)) from None


def identity(folder: str) -> object:
    """Equal for two names of one folder."""
    if is_remote(folder):
        return folder
    try:
        status = os.stat(folder)  # noqa: PTH116
    except (OSError, ValueError):
        return folder
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _remote_entries(folder: str) -> set[Entry]:
    system, path = filesystem(folder)
    found = set()
    for details in system.ls(path, detail=True):
        if not details["name"].startswith(path):
            continue
        written = details["name"].removeprefix(path).removeprefix("./").removesuffix("/")
        # A bucket may list the folder's own marker, and a page links to much besides its files.
        if not written or "/" in written or (is_web(folder) and set(written) & set("?#")):
            continue
        is_folder = details["type"] == "directory"
        name = unquote(written) if is_web(folder) else written
        fingerprint = None if is_folder else fingerprint_in(details)
        found.add(Entry(name, folder + written + "/" * is_folder, is_folder, fingerprint))
    return found
