"""Reads a graph's input from a source's column, in which a manifest may hold a number as text."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.storage.queue import source_columns
from skerry.worker.graph.ir.values import Array, Opaque, Scalar, Value
from skerry.worker.media.items import Item

_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# In "1,500" the comma may group thousands, so it is read as a decimal one only where it cannot.
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)")


def check_kind(name: str, kind: Value) -> None:
    while isinstance(kind, Array):
        kind = kind.item
    if not isinstance(kind, Opaque | Scalar):
        raise JobError(
            f"values.{name}: a column holds numbers, text and lists of them, and no {kind.kind}"
        )


def with_columns(items: Iterable[Item], stored: source_columns.Columns | None) -> Iterator[Item]:
    """`stored` is what listing gave their source."""
    return (replace(item, columns=source_columns.of_frame(stored, item.index)) for item in items)


def read_cell(name: str, kind: Value, column: str, columns: Mapping[str, Any]) -> Any:
    """Raises JobError, which fails the source's items alone."""
    if column not in columns:
        hint = suggest(column, columns) if columns else ". List the sources in a manifest"
        raise JobError(f"values.{name}: this source has no column {quote(column)}{hint}")
    cell = columns[column]
    if str(kind) == "any":
        return cell
    if cell is None or (isinstance(cell, str) and not cell.strip() and str(kind) != "string"):
        raise JobError(f"values.{name}: column {quote(column)} is empty")
    try:
        return kind.read(_parsed(cell, str(kind)))
    except ValueError as error:
        raise JobError(f"values.{name}: column {quote(column)} {error}") from None


def _parsed(cell: Any, kind: str) -> Any:
    """What cannot be parsed stays as it is, for the kind to refuse."""
    if kind == "string":
        return str(cell) if type(cell) in (int, float) else cell
    if kind == "bool":
        return _WORDS.get(str(cell).strip().lower(), cell)
    if isinstance(cell, str):
        cell = _from_text(cell.strip(), kind)
    return int(cell) if kind == "int" and isinstance(cell, float) and cell.is_integer() else cell


def _from_text(text: str, kind: str) -> Any:
    if kind in ("int", "float") and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if kind in ("int", "float", "scalar"):
        with suppress(ValueError):
            return int(text)
        with suppress(ValueError):
            return number if math.isfinite(number := float(text)) else text
    with suppress(ValueError, RecursionError):
        return json.loads(text.replace("(", "[").replace(")", "]") if '"' not in text else text)
    return text
