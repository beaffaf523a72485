"""What is in a folder, be it on disk, a prefix in a bucket or an index page on the web."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from skerry.access.policy import AccessPolicy, current_policy, refusal, resolve
from skerry.access.urls import is_remote, is_web, scheme_of
from skerry.errors import MediaError, cause
from skerry.worker.media.sources.etags import fingerprint_in
from skerry.worker.media.sources.fetching import (
    attempt,
    check_access,
    check_url,
    fetch_page,
    locate,
)
from skerry.worker.media.sources.fingerprints import in_folder
from skerry.worker.media.sources.names import has_files, name_of, url_source
from skerry.worker.media.sources.object_stores import input_filesystem

DEEPEST = 100  # A web server can invent folders without end.
_LOOKED_AT_ONCE = 64


class Entry(NamedTuple):
    name: str
    location: str  # A path or a URL. A remote folder's ends with a slash.
    is_folder: bool
    fingerprint: str | None = None  # A bucket's listing gives it.
    refusal: str | None = None  # Why the job's access policy denies it.
    fault: MediaError | None = None  # Why a folder could not be listed.


def entries(folder: str) -> list[Entry]:
    """Sorted by name. Raises MediaError if the folder cannot be listed."""
    if is_remote(folder):
        check_url(folder)
        return sorted(attempt(lambda: _remote_entries(folder)), key=lambda entry: entry[:3])
    check_access(folder)
    policy, real = current_policy(), resolve(folder).rstrip("/")
    try:
        with os.scandir(folder) as found:
            return sorted(_local_entry(entry, real, policy) for entry in found)
    except OSError as error:
        raise MediaError(cause(error)) from None


def fingerprinted(folder: str, found: list[Entry]) -> Iterator[Entry]:
    """A local folder's entries. Those that are plain files gain their fingerprints."""
    for start in range(0, len(found), _LOOKED_AT_ONCE):
        some = found[start : start + _LOOKED_AT_ONCE]
        known = in_folder(folder, (entry.name for entry in some if not entry.is_folder))
        yield from (entry._replace(fingerprint=known.get(entry.name)) for entry in some)


def identity(folder: str) -> object:
    """Equal for two names of one folder."""
    if is_remote(folder) or refusal(folder):
        return folder
    try:
        status = os.stat(folder)  # noqa: PTH116
    except (OSError, ValueError):
        return folder
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _local_entry(entry: os.DirEntry[str], real_folder: str, policy: AccessPolicy | None) -> Entry:
    """Only a link costs a look at the disk."""
    reason = None
    if policy:
        real = resolve(entry.path) if entry.is_symlink() else f"{real_folder}/{entry.name}"
        reason = policy.real_refusal(real)
    return Entry(entry.name, entry.path, not reason and _is_folder(entry), refusal=reason)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _remote_entries(folder: str) -> list[Entry]:
    if is_web(folder):  # A page may link to a file twice, and spell it in two ways.
        links = {(name, url.endswith("/")): url for name, url in reversed(list(links_in(folder)))}
        return [Entry(name, url, is_folder) for (name, is_folder), url in links.items()]
    system, path = input_filesystem(folder)
    below = _in_s3(system, path) if scheme_of(folder) == "s3" else _in_other_store(system, path)
    return [
        Entry(key.removesuffix("/"), folder + key, key.endswith("/"), fingerprint_in(details))
        for key, details in below
        if key  # Else it is the folder's own marker.
    ]


def _in_s3(system: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each key's rest, up to a slash. s3fs's `ls` strips slashes, and would take `a//` for `a/`."""
    bucket, _, prefix = path.partition("/")
    asking = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/", **system.req_kw}
    while True:
        page = system.call_s3("list_objects_v2", **asking)
        found = [*page.get("Contents", ()), *page.get("CommonPrefixes", ())]
        if prefix and not (found or page.get("IsTruncated") or "ContinuationToken" in asking):
            raise FileNotFoundError(path)
        for details in found:
            yield (details.get("Key") or details["Prefix"]).removeprefix(prefix), details
        if not page.get("IsTruncated"):
            return
        asking["ContinuationToken"] = page["NextContinuationToken"]


def _in_other_store(system: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if path.endswith("//"):  # fsspec would list the folder above.
        raise MediaError("a folder without a name cannot be listed here. Use a manifest")
    for details in system.ls(path, detail=True):
        name, is_folder = details["name"], details["type"] == "directory"
        if name.startswith(path) and name != path:
            yield name.removeprefix(path).removesuffix("/") + "/" * is_folder, details


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        target = (dict(attrs).get("href") or "").strip()
        if tag == "a" and target:
            self.targets.append(target)
        elif tag == "base":
            self.base = self.base or target


def links_in(folder: str) -> Iterator[tuple[str, str]]:
    """The name and URL of each file and folder that the page links to, one level below itself.

    As in a browser, links start from where the page came from after its redirects.
    """
    address, page = fetch_page(folder)
    parser = _Links()
    parser.feed(page)
    with suppress(ValueError):
        address = urljoin(address, parser.base)
    here = urljoin(address, ".")
    place = _place(here)
    if place == _place(folder):
        here = folder  # Sources keep the user's spelling.
    for target in parser.targets:
        with suppress(ValueError):
            link = urlsplit(urljoin(address, target))
            above, _, written = link.path.removesuffix("/").rpartition("/")
            is_below = (link.hostname, link.port, unquote(f"{above}/")) == place[1:]
            if written and is_below and not (link.query or link.fragment):
                yield unquote(written), url_source(here + written + "/" * link.path.endswith("/"))


def _place(url: str) -> tuple[str, str | None, int | None, str]:
    """Equal for `(1)` and `%281%29`, since servers differ in what they escape."""
    parts = urlsplit(url_source(url))
    return parts.scheme, parts.hostname, parts.port, unquote(parts.path)


def as_served(url: str) -> str:
    """For a URL whose own name tells nothing, such as `/download?id=7`. Raises MediaError.

    It gains `#NAME` if the server calls it an archive or a manifest, and is replaced by the
    folder's URL if it is redirected to one.
    """
    address, disposition = locate(url)
    header = Message()
    header["Content-Disposition"] = disposition or ""
    name = posixpath.basename((header.get_filename() or name_of(address)).replace("\\", "/"))
    if has_files(name):
        return f"{url}#{quote(name, safe='', errors='replace')}"
    is_folder = address.endswith("/") and unquote(address).endswith(f"/{name_of(url)}/")
    return url_source(address) if is_folder and "?" not in address else url
