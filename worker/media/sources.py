"""Turns a job's inputs into sources, one at a time, and spells a source's name."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, quote_from_bytes, unquote, unquote_to_bytes

from skerry.errors import JobError
from skerry.remote import is_web, scheme_of

MEDIA_SUFFIXES = {".bmp", ".gif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")

_ARCHIVE = "|".join(map(re.escape, ARCHIVE_SUFFIXES))
_MEMBER = re.compile(rf"(?:{_ARCHIVE})(?:\?[^!]*)?!/", re.IGNORECASE)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPED_IN_MEMBER = re.compile("[%\0-\x1f\udc80-\udcff]")
_ALIASES = {"s3a": "s3", "gcs": "gs"}


def source_of(path: str | Path) -> str:
    """A file's name as text that any database can store.

    It is the absolute path, or a percent-encoded `file://` URL where that is not valid UTF-8 or
    would read as an archive's member.
    """
    absolute = os.path.abspath(path)  # noqa: PTH100 - resolving links would rename the source
    if _UNSTORABLE.search(absolute) or _MEMBER.search(absolute):
        return f"file://{quote_from_bytes(os.fsencode(absolute))}"
    return absolute


def path_of(source: str) -> Path:
    if scheme_of(source) == "file":
        path = re.sub("^localhost/", "/", source.partition("://")[2])
        return Path(os.fsdecode(unquote_to_bytes(os.fsencode(path))))
    return Path(source)


def url_source(url: str) -> str:
    """One spelling for a URL. A bucket's key and a query string stay as they are."""
    scheme, rest = scheme_of(url) or "", url.partition("://")[2]
    if is_web(url):
        address, mark, query = rest.partition("#")[0].partition("?")
        authority, slash, path = address.partition("/")
        user, at, host = authority.rpartition("@")
        host = host.lower().removesuffix(":443" if scheme == "https" else ":80")
        path = quote(path, safe="%/:@!$&'()*+,;=[]", errors="surrogateescape")
        rest = f"{user}{at}{host}{slash or '/'}{path}{mark}{query}"
    return f"{_ALIASES.get(scheme, scheme)}://{_UNSTORABLE.sub(_escape, rest)}"


def member_source(archive: str, member: str) -> str:
    """`ARCHIVE!/MEMBER`, with `%`, control characters and bytes that are not UTF-8 escaped."""
    return f"{archive}!/{_ESCAPED_IN_MEMBER.sub(_escape, member)}"


def split_member(source: str) -> tuple[str, str | None]:
    """The file that a source is or lies in, and its name there if it is an archive's member."""
    match = _MEMBER.search(source)
    if match is None or os.path.lexists(source):
        return source, None
    return source[: match.end() - 2], unquote(source[match.end() :], errors="surrogateescape")


def name_of(source: str) -> str:
    """The last part of a source's path, without a query string."""
    location, member = split_member(source)
    if member is None and is_web(location):
        location = unquote(location.partition("?")[0])
    return (location if member is None else member).rpartition("/")[2]


def is_archive(location: str) -> bool:
    path = location.partition("?")[0] if is_web(location) else location
    return path.lower().endswith(ARCHIVE_SUFFIXES)


def _escape(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogateescape")


class Listing:
    """The sources that some inputs name. One may come twice."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self.inputs = inputs
        self.skipped = 0

    def __iter__(self) -> Iterator[str]:
        for location in self.inputs:
            path = path_of(location)
            if path.is_dir():
                yield from self._walk(path, set())
            elif os.path.lexists(path):
                yield source_of(path)  # A file named outright is tried whatever its name.
            else:
                # What exists is no pattern, even with brackets in its name.
                root = next(parent for parent in path.parents if os.path.lexists(parent))
                pattern = str(path.relative_to(root))
                for match in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
                    yield from self._visit(root / match, set())

    def _walk(self, folder: Path, above: set[tuple[int, int]]) -> Iterator[str]:
        try:
            status = folder.stat()
            if (identity := (status.st_dev, status.st_ino)) in above:
                return  # A link back to a folder that contains it.
            entries = sorted(folder.iterdir())
        except OSError:
            yield source_of(folder)  # Reading it fails in turn, which leaves a row to say so.
            return
        for entry in entries:
            yield from self._visit(entry, above | {identity})

    def _visit(self, path: Path, above: set[tuple[int, int]]) -> Iterator[str]:
        if path.name.startswith("."):
            self.skipped += 1
        elif os.path.isdir(path):  # noqa: PTH112 - this one never raises
            yield from self._walk(path, above)
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            yield source_of(path)
        else:
            self.skipped += 1


def check_inputs(inputs: Iterable[str]) -> None:
    """Refuse inputs that name nothing, without listing them all."""
    if not inputs:
        raise JobError("the job has no inputs. Name files, folders or globs to run it on.")
    for location in inputs:
        listing = Listing([location])
        if next(iter(listing), None) is None:
            if path_of(location).is_dir() or listing.skipped:
                raise JobError(
                    f"inputs: no media in {location} ({listing.skipped} other files). "
                    f"Skerry looks for {' '.join(sorted(MEDIA_SUFFIXES))}"
                )
            raise JobError(f"inputs: nothing matches {location}")
