"""Lists the members of an archive.

A tar is read as WebDataset does: neighbours with one stem, as 7.jpg and 7.cls, are a sample.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from skerry._internal.text_files import TextFile
from skerry.errors import MediaError
from skerry.schema.path_fields import as_glob
from skerry.worker.media.listing.found import Found, Skipped, is_media, why_hidden
from skerry.worker.media.listing.patterns import Patterns, is_glob
from skerry.worker.media.manifests.values import storable, storable_text
from skerry.worker.media.sources.archives import Archive, Member
from skerry.worker.media.sources.names import is_archive, member_source
from skerry.worker.media.sources.opening import open_file

LARGEST_COLUMN = 1 << 20

_STEM = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_INTEGERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_JSON = ("json", "jsn")
_TEXTS = ("txt", "text", "transcript", "caption")

Columns = dict[str, Any]


def list_members(
    source: str, wanted: str, fingerprint: str | None, refusal: Callable[[str], str | None]
) -> Iterator[Found | Skipped]:
    """`wanted` is a member, a folder of members, a glob, or empty for all. Raises MediaError.

    `refusal` tells why the job leaves out a name.
    """
    within = Patterns("inputs", [f"/{as_glob(wanted)}"] if _is_pattern(source, wanted) else [])
    with closing(Archive(open_file(source))) as archive:
        for member, columns in with_columns(archive):
            name = member.name
            if wanted and name == wanted:
                yield Found(member_source(source, name), columns, fingerprint)
                return
            if wanted and not (name.startswith(f"{wanted}/") or within.match(name)):
                continue
            below = name if within else name.removeprefix(wanted)  # What is named is not hidden.
            reason = member.refusal or next(filter(None, map(why_hidden, below.split("/"))), None)
            if not reason and is_archive(name):
                reason = "it is an archive in an archive"
            if reason := reason or refusal(name):
                yield Skipped(member_source(source, name), reason)
            else:
                yield Found(member_source(source, name), columns, fingerprint)


def _is_pattern(source: str, wanted: str) -> bool:
    """What the archive has by that very name is none."""
    if not ("[" in wanted or "{" in wanted) or "*" in wanted:
        return is_glob(wanted)
    with closing(Archive(open_file(source))) as archive:
        return not any(f"{member.name}/".startswith(f"{wanted}/") for member in archive)


def with_columns(archive: Archive) -> Iterator[tuple[Member, Columns | None]]:
    """Each member with its sample's columns, but for those that became columns.

    A column is called by all that follows the stem, as `cls` or `meta.json`.
    """
    stem, sample = "", _Sample()
    try:
        for member in archive:
            parts = (
                _STEM.fullmatch(member.name) if member.is_in_tar and not member.refusal else None
            )
            if parts is None:  # Such as the `._7.jpg` that macOS puts before each file.
                yield member, None
                continue
            if parts[1] != stem:
                yield from sample
                stem, sample = parts[1], _Sample()
            sample.add(archive, member, parts[2])
    except MediaError:
        yield from sample
        raise
    yield from sample


class _Sample:
    def __init__(self) -> None:
        self._members: list[tuple[Member, bool]] = []  # With whether it became a column.
        self._columns: Columns = {}

    def add(self, archive: Archive, member: Member, extension: str) -> None:
        """A column is read at once, since a compressed tar cannot cheaply go back."""
        kind = extension.rpartition(".")[2].lower()
        is_column = kind in (*_INTEGERS, *_JSON, *_TEXTS)
        if is_column and member.size > LARGEST_COLUMN:
            reason = f"it is over {LARGEST_COLUMN >> 20} MiB, and so too large for a column"
            member, is_column = replace(member, refusal=reason), False
        elif is_column:
            value = _value(text := TextFile(archive.open(member.name)), kind)
            if text.doubt:
                reason = f"its encoding is unclear, as it may hold {text.doubt}. Save it as UTF-8"
                member, is_column = replace(member, refusal=reason), False
            else:
                self._columns[storable_text(extension)] = value
        self._members.append((member, is_column))

    def __iter__(self) -> Iterator[tuple[Member, Columns | None]]:
        has_media = any(is_media(member.name) for member, _ in self._members)
        for member, is_column in self._members:
            if not (is_column and has_media):
                yield member, self._columns or None


def _value(file: TextFile, kind: str) -> Any:
    """What is not the number or the JSON that its name promises stays text."""
    text = ""
    try:
        text = "".join(file).lstrip("\ufeff").strip()
        return storable(
            json.loads(text) if kind in _JSON else int(text) if kind in _INTEGERS else text
        )
    except (ValueError, RecursionError):
        return storable_text(text)
