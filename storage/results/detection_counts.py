"""Counts the detections of many rows as they are stored, which Python does sooner than SQLite."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from skerry._internal.gc_freeze import paused_collector
from skerry.storage.tables.encoding import loads

ROWS_AT_ONCE = 512
_PARSED_AT_ONCE = 2**14  # Characters. So their lists stay in the processor's cache.
_BETWEEN_ROWS = ",\n"  # Stored JSON has no line break of its own.
_TRACK = 6


def joined(dialect: str) -> str:
    """SQL for the detections of a group of rows `r`, as one text."""
    join = "group_concat" if dialect == "sqlite" else "string_agg"
    return f"{join}(CAST(r.detections AS text), '{_BETWEEN_ROWS}')"


def by_label(text: str | None, least: float | None) -> Counter[str | None]:
    return _counted(text, least, lambda found: map(itemgetter(0), found))


def by_track(text: str | None, least: float | None) -> Counter[tuple[str | None, int | None]]:
    def keys(found: list[Any]) -> Any:
        return ((each[0], each[_TRACK] if len(each) > _TRACK else None) for each in found)

    return _counted(text, least, keys)


@paused_collector()
def _counted(
    text: str | None, least: float | None, keys: Callable[[list[Any]], Any]
) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for piece in _pieces(text or ""):
        found = list(chain.from_iterable(loads(f"[{piece}]")))
        if least is not None:
            found = [each for each in found if each[1] is not None and each[1] >= least]
        counts.update(keys(found))
    return counts


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while (end := text.find(_BETWEEN_ROWS, start + _PARSED_AT_ONCE)) >= 0:
        yield text[start:end]
        start = end + len(_BETWEEN_ROWS)
    yield text[start:]
