"""CSV that a spreadsheet opens rightly, and finds no formula in."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json

from skerry.storage.export.detection_table import DetectionTable
from skerry.storage.export.selection import Selection
from skerry.storage.export.table import Table
from skerry.storage.jobs import jobs

# East Asian editions of Excel take the full-width signs for the plain ones.
_FORMULA = re.compile(r"\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE = re.compile(r"-(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


def pieces(selection: Selection) -> Iterator[bytes]:
    job, items = selection.job, Table.of(selection)
    is_task = "labels" in job.roles.values() and jobs.spec_of(selection.database, job.id).task
    table = DetectionTable.of(items) if is_task else items
    yield heading(table.headings())
    yield from map(line, table.records())


def heading(names: Iterable[str]) -> bytes:
    """Without the mark, Excel would not read the file as UTF-8."""
    return codecs.BOM_UTF8 + line(names)


def line(cells: Iterable[Any]) -> bytes:
    return (",".join(map(_cell, cells)) + "\r\n").encode(errors="backslashreplace")


def _cell(value: Any) -> str:
    """All text is quoted, since a spreadsheet may also split at semicolons and tabs."""
    if value is None:
        return ""
    if isinstance(value, int | float):
        return repr(value).lower()
    if not isinstance(value, str):
        value = to_json(value).decode()
    elif _FORMULA.match(value) and not _NEGATIVE.fullmatch(value):  # A CSV manifest has only text.
        value = "'" + value
    return '"' + str(value).replace('"', '""') + '"'
