"""The hits of a search and the groups of duplicates, in a terminal."""

from collections.abc import Callable, Sequence
from typing import Any

from skerry._internal.terminal import say
from skerry.cli.tables.grid import show_rows

Item = dict[str, Any]


def show_hits(hits: Sequence[Item], *, days: bool) -> None:
    if not hits:
        say("No item matches.")
        return
    columns: dict[str, Callable[[Item], object]]
    columns = {"Score": lambda hit: f"{hit['score']:.3f}", "Source": lambda hit: hit["source"]}
    if any(hit["frame"] or hit["time"] is not None for hit in hits):
        columns["Frame"] = lambda hit: hit["frame"]
    if any(hit["time"] is not None for hit in hits):
        columns |= {"Time": lambda hit: _clock(hit["time"]), "Moment": _moment}
    if days:
        columns["Day"] = lambda hit: hit["day"]
    show_rows(list(columns), ([cell(hit) for cell in columns.values()] for hit in hits))


def show_groups(groups: Sequence[Item], limit: int, *, jobs: bool) -> None:
    if not groups:
        say("The two jobs have no image in common." if jobs else "There are no duplicates.")
        return
    rows = [
        [
            *((number, "keep") if place == 0 else ("", _likeness(item))),
            *([item["job"]] if jobs else ()),
            item["source"] + f" #{item['frame']}" * bool(item["frame"] or item["time"] is not None),
            f"{item['width']}x{item['height']}" if item["width"] else "",
        ]
        for number, group in enumerate(groups[:limit], 1)
        for place, item in enumerate(group["items"])
    ]
    show_rows(["Group", "Likeness", *["Job"] * jobs, "Source", "Size"], rows)
    copies = sum(len(group["items"]) - 1 for group in groups)
    rest = " --json lists them all." if groups[limit:] else ""
    say(f"Groups: {len(groups):,}. Copies: {copies:,}. No file was changed.{rest}")


def _likeness(item: Item) -> str:
    return "equal" if item["equal"] else f"{item['score']:.3f}"


def _clock(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _moment(hit: Item) -> str:
    return "" if hit["start"] is None else f"{_clock(hit['start'])} to {_clock(hit['end'])}"
