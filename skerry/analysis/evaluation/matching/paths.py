"""Pairs the truth's files with the job's by the longest ending that their paths share."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from skerry.access.urls import is_web, redacted, scheme_of
from skerry.errors import UsageError
from skerry.schema.uploads import own_name

Parts = tuple[str, ...]


class _Path(NamedTuple):
    name: str
    parts: Parts  # The last comes first.
    written: int  # How many of them the name itself has. The rest are its file's folder.


def parts_of(name: str) -> Parts:
    """A path's or a URL's, from any system."""
    if "://" in (name := own_name(name)):
        is_encoded = is_web(name) or scheme_of(name) == "file"
        name = unquote(urlsplit(name).path) if is_encoded else name.partition("://")[2]
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").replace("!/", "/")
    return tuple(part for part in name.split("/") if part not in ("", ".", ".."))


def _loosely(parts: Parts) -> Parts:
    """Without case or extension: the images may be converted, or known by their labels."""
    *folders, last = (part.casefold() for part in parts or ("",))
    return *folders, posixpath.splitext(last)[0]


def match(truth: Iterable[str], sources: Iterable[str], folder: str = "") -> dict[str, str]:
    """The source of each of the truth's names that has one. Relative ones may be in `folder`.

    Raises:
        UsageError: A name fits several sources equally well, or a source several names.
    """
    names, left = list(truth), list(sources)
    pairs: dict[str, str] = {}
    deepest: dict[tuple[bool, Parts], int] = {}  # By side and folder.

    def belongs(path: _Path, is_truth: bool, depth: int) -> bool:
        """cam1/7.jpg is not cam2/7.jpg, once other files show that cam1 is on both sides."""
        return depth >= deepest.get((is_truth, _loosely(path.parts[::-1])[:-1]), 0)

    spellings: tuple[Callable[[Parts], Parts], ...] = (tuple, _loosely)
    for spelt in spellings:
        if not (names and left):
            break
        theirs = [_path(name, spelt, folder) for name in names]
        groups = list(_groups(theirs, [_path(source, spelt, "") for source in left], 0))
        for some, others, depth in groups:
            if len(some) == len(others) == 1 and depth > 1:
                for is_truth, path in ((True, some[0]), (False, others[0])):
                    key = is_truth, _loosely(path.parts[::-1])[:-1]
                    deepest[key] = max(depth, deepest.get(key, 0))
        for some, others, depth in groups:
            if all(depth < path.written for path in some):
                some = [path for path in some if belongs(path, True, depth)]
                others = [path for path in others if belongs(path, False, depth)]
            if some and others:
                _refuse_several(some, others)
                pairs[some[0].name] = others[0].name
        taken = set(pairs.values())
        names, left = [n for n in names if n not in pairs], [s for s in left if s not in taken]
    return pairs


def _path(name: str, spelt: Callable[[Parts], Parts], folder: str) -> _Path:
    own = parts_of(name)
    above = parts_of(folder) if folder and not name.startswith("/") and ":" not in name else ()
    return _Path(name, spelt(above + own)[::-1], len(own))


def _groups(
    truth: list[_Path], sources: list[_Path], depth: int
) -> Iterator[tuple[list[_Path], list[_Path], int]]:
    """The paths that share `depth` parts with some on the other side, and more with none."""
    waiting = [(truth, sources, depth)]
    while waiting:
        truth, sources, depth = waiting.pop()
        theirs, ours = _by_part(truth, depth), _by_part(sources, depth)
        shared = [part for part in theirs if part and part in ours]
        waiting += [(theirs.pop(part), ours.pop(part), depth + 1) for part in shared]
        some = [p for paths in theirs.values() for p in paths if not shared or p.written <= depth]
        if depth and some and ours:
            yield some, [path for paths in ours.values() for path in paths], depth


def _by_part(paths: list[_Path], depth: int) -> dict[str, list[_Path]]:
    groups: dict[str, list[_Path]] = {}
    for path in paths:
        groups.setdefault(path.parts[depth] if depth < len(path.parts) else "", []).append(path)
    return groups


def _refuse_several(truth: list[_Path], sources: list[_Path]) -> None:
    theirs, ours = ([redacted(own_name(p.name)) for p in side[:2]] for side in (truth, sources))
    if len(ours) > 1:
        raise UsageError(
            f"the truth's {theirs[0]} is ambiguous: it could be {ours[0]} or {ours[1]}. "
            "Give its folder in the truth, or run the job on one of them"
        )
    if len(theirs) > 1:
        raise UsageError(
            f"{ours[0]} is ambiguous: it could be the truth's {theirs[0]} or {theirs[1]}. "
            "Keep the files in folders of those names, or the truth of one of them"
        )
