"""JSON Lines: each row as the API gives it, and its `job`, `day` and `model`."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json

from skerry.storage.export.selection import Selection


def pieces(selection: Selection) -> Iterator[bytes]:
    return lines(selection.rows())


def lines(rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return (to_json(row, inf_nan_mode="null") + b"\n" for row in rows)
