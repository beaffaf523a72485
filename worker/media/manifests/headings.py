"""Finds the columns of a manifest that have a meaning: the file's and the frame's."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from skerry._internal.validation import fold_key, quote, suggest
from skerry.errors import JobError
from skerry.schema.detections import EXTRAS
from skerry.worker.media.manifests.values import storable_text

_OTHER_HEADINGS = ("file", "url", "filename", "filepath")
_FRAME_NUMBER = re.compile(r"(-1|[0-9]{1,9})(\.0+)?")  # pandas writes 3.0 in a column with gaps.


class ManifestRow(NamedTuple):
    place: str  # The manifest and the line, for messages.
    location: Any
    columns: dict[str, Any]
    is_member: bool = False  # Whether the manifest itself holds the file, by that name.


@lru_cache(1024)
def folded(heading: str) -> str:
    return fold_key(unicodedata.normalize("NFKC", storable_text(heading))).lstrip("#")


def path_columns(headings: Sequence[str], wanted: str | None) -> list[int]:
    if wanted in headings:
        return [index for index, heading in enumerate(headings) if heading == wanted]
    names = [folded(heading) for heading in headings]
    choices = [(folded(wanted),)] if wanted else [("path",), _OTHER_HEADINGS]
    if not wanted and "frame" in names:
        # A job's own export, where `path` or `url` would be a column of its manifest.
        is_export = {"status", "width", "height"}.issubset(names) or _is_of_detections(headings)
        choices.insert(0 if is_export else len(choices), ("source",))
    for choice in choices:
        if found := [index for index, heading in enumerate(names) if heading in choice]:
            return found
    return []


def path_column(headings: Sequence[str], wanted: str | None, where: str) -> int:
    found = path_columns(headings, wanted)
    if len(found) == 1:
        return found[0]
    shown = [storable_text(headings[index]) for index in found or range(len(headings))]
    listed = ", ".join(map(quote, shown[:12])) or "none"
    if found:
        fix = "Rename one" if len(set(shown)) < len(shown) else "Choose one with path_column"
        raise JobError(f"{where}: the columns {listed} could each name the file. {fix}")
    if wanted:
        raise JobError(f"{where}: there is no column {quote(wanted)}{suggest(wanted, shown)}")
    raise JobError(
        f"{where}: no column is called path, file or url; found {listed}."
        " Head the files' column with path, or name it with path_column"
    )


def _is_of_detections(headings: Collection[str]) -> bool:
    return all(name in headings for name in ("label", "score", "image_width", "status"))


def of_the_item(columns: dict[str, Any]) -> dict[str, Any]:
    """A task's CSV has a row for each detection. These are the cells that an item's rows share."""
    if not _is_of_detections(columns):
        return columns
    own = {"label", "score", "x", "y", "width", "height", *(each.key for each in EXTRAS.values())}
    own |= {"events"} if "track" in columns else set()
    return {name: cell for name, cell in columns.items() if name not in own}


def frame_in(columns: Mapping[str, Any]) -> int | None:
    """The number in a row's `frame` column, if it has one."""
    for heading, cell in columns.items():
        if folded(heading) == "frame":
            number = _FRAME_NUMBER.fullmatch(str(cell))
            return int(number[1]) if number else None
    return None


def distinct(headings: Sequence[str]) -> list[str]:
    """An empty heading is called by its position, and a repeated one is numbered."""
    written = [storable_text(heading).strip() for heading in headings]
    reserved, names = set(written), dict[str, None]()
    counts: dict[str, int] = {}
    for position, heading in enumerate(written, 1):
        name = stem = heading or f"column_{position}"
        while name in names or (name != heading and name in reserved):
            counts[stem] = counts.get(stem, 1) + 1
            name = f"{stem}_{counts[stem]}"
        names[name] = None
    return list(names)
