"""Totals, laid out for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from skerry._internal.terminal import console
from skerry.cli.tables.grid import add_row, new_table, print_table
from skerry.cli.tables.job_tables import shared_folder
from skerry.schema.records import cell_text

MOST_ROWS = 2000  # Laying out more takes seconds.
_COUNTS = ("count", "tracks", "new_tracks")
_DWELL = {"dwell_mean": "mean stay", "dwell_max": "longest stay"}


def show_totals(
    totals: Sequence[Mapping[str, Any]], *, of_events: bool, stderr: bool = False
) -> None:
    out = console(stderr=stderr)
    if not totals:
        out.print(
            "Nothing crossed a line or entered a zone." if of_events else "Nothing was found."
        )
        return
    shown = totals[:MOST_ROWS]
    hidden = {"end", "dwell_total"}
    hidden |= set() if any(each.get("dwell_max") is not None for each in shown) else set(_DWELL)
    keys = [key for key in shown[0] if key not in hidden]
    headings = _DWELL | {"start": "period", "new_tracks": "new tracks"}
    headings |= {} if of_events else {"count": "detections"}
    table = new_table(*(headings.get(key, key) for key in keys))
    for key, column in zip(keys, table.columns, strict=True):
        if key in (*_COUNTS, *_DWELL):
            column.justify = "right"
    folder = shared_folder([each["source"] for each in shown]) if "source" in keys else ""
    for each in shown:
        add_row(table, *(_cell(each, key, folder) for key in keys))
    print_table(table, stderr=stderr)
    if more := len(totals) - len(shown):
        out.print(f"... and {more:,} more, which --json gives", style="dim")


def _cell(total: Mapping[str, Any], key: str, folder: str) -> str:
    if (value := total[key]) is None:
        return ""
    if key == "start":
        return f"{_clock(value)}-{_clock(total['end'])}"
    if key in _DWELL:
        return f"{value:,.1f} s"
    if key in _COUNTS:
        return f"{value:,}"
    return cell_text(value).removeprefix(folder if key == "source" else "")


def _clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
