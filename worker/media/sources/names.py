"""How a source's name is spelt, and read back."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_from_bytes, unquote, unquote_to_bytes

from skerry._internal.table_files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from skerry.access.urls import SCHEMES, USUAL_NAMES, is_web, scheme_of

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
LIST_SUFFIXES = (".txt", ".lst", ".list")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
UNREAD_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")  # These are refused by name.
MANIFEST_SUFFIXES = (
    *(*LIST_SUFFIXES, ".csv", ".tsv", *JSON_LINES_SUFFIXES),
    *(*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *UNREAD_SPREADSHEETS),
)

_ARCHIVE = "|".join(map(re.escape, (*ARCHIVE_SUFFIXES, *PARQUET_SUFFIXES)))
_MEMBER = re.compile(rf"(?:{_ARCHIVE})(?:\?[^!]*)?!/", re.IGNORECASE)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPED_IN_MEMBER = re.compile("[%\0-\x1f\udc80-\udcff]")


def source_of(path: str | Path) -> str:
    """A file's name as text that any database can store.

    It is the absolute path, or a percent-encoded `file://` URL where that is not valid UTF-8 or
    would read as an archive's member.
    """
    absolute = os.path.abspath(path)  # noqa: PTH100 - resolving links would rename the source
    if _UNSTORABLE.search(absolute) or _MEMBER.search(absolute):
        return f"file://{quote_from_bytes(os.fsencode(absolute))}"
    return absolute


@lru_cache(4096)  # Each file's is asked for when it is opened, and for two fingerprints.
def path_of(source: str) -> Path:
    if scheme_of(source) == "file":
        path = re.sub("^localhost/", "/", source.partition("://")[2])
        return Path(os.fsdecode(unquote_to_bytes(os.fsencode(path))))
    return Path(source)


def url_source(url: str) -> str:
    """One spelling for a URL. A bucket's key and a query string stay as they are.

    A fragment stays only if it gives a name to an archive or a manifest whose URL has none.
    """
    scheme, rest = scheme_of(url) or "", url.partition("://")[2]
    if is_web(url):
        rest, _, name = rest.partition("#")
        address, mark, query = rest.partition("?")
        authority, slash, path = address.partition("/")
        user, at, host = authority.rpartition("@")
        host = host.lower().removesuffix(f":{SCHEMES[scheme].port}")
        path = quote(path, safe="%/:@!$&'()*+,;=[]", errors="surrogateescape")
        rest = f"{user}{at}{host}{slash or '/'}{path}{mark}{query}"
        rest += f"#{name}" if has_files(name) else ""
    return f"{USUAL_NAMES.get(scheme, scheme)}://{_UNSTORABLE.sub(_escape, rest)}"


def member_source(archive: str, member: str) -> str:
    """`ARCHIVE!/MEMBER`, with `%`, control characters and bytes that are not UTF-8 escaped."""
    return f"{archive}!/{_ESCAPED_IN_MEMBER.sub(_escape, member)}"


def split_member(source: str) -> tuple[str, str | None]:
    """The file that a source is or lies in, and its name there if it is an archive's member."""
    match = _MEMBER.search(source) if "!/" in source else None
    if match is None or os.path.lexists(source):
        return source, None
    return source[: match.end() - 2], unquote(source[match.end() :], errors="surrogateescape")


def by_folder(locations: Iterable[str]) -> dict[str, list[str]]:
    """The names in each folder, of those locations that are absolute paths."""
    folders: dict[str, list[str]] = {}
    for location in locations:
        if location.startswith("/") and "://" not in location:
            folder, _, name = location.rpartition("/")
            folders.setdefault(folder, []).append(name)
    return folders


def name_of(source: str) -> str:
    """The last part of a source's path, without a query string."""
    location, member = split_member(source)
    if member is None and is_web(location):
        address, _, name = location.partition("#")
        location = unquote(name if has_files(name) else address.partition("?")[0])
    return (location if member is None else member).rpartition("/")[2]


def is_archive(location: str) -> bool:
    return _ends_with(location, ARCHIVE_SUFFIXES)


def is_manifest(location: str) -> bool:
    return _ends_with(location, MANIFEST_SUFFIXES)


def is_parquet(location: str) -> bool:
    return _ends_with(location, PARQUET_SUFFIXES)


def has_files(name: str) -> bool:
    return name.lower().endswith((*ARCHIVE_SUFFIXES, *MANIFEST_SUFFIXES))


def _ends_with(location: str, suffixes: tuple[str, ...]) -> bool:
    if is_web(location):
        address, _, name = location.partition("#")
        location = name if has_files(name) else address.partition("?")[0]
    return location.lower().endswith(suffixes)


def _escape(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogateescape")
