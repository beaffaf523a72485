"""How a source's name is spelt, and read back."""

import os
import re
from pathlib import Path
from urllib.parse import quote, quote_from_bytes, unquote, unquote_to_bytes

from skerry.remote import is_web, scheme_of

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
