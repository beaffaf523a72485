"""A job's rows and detections as pandas DataFrames."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from importlib import import_module
from typing import Any

from skerry._internal.gc_freeze import paused_collector
from skerry.errors import UnavailableError

_OF_AN_ITEM = {"source": "string", "frame": "int64", "time": "float64"}
_OF_A_ROW = {
    **_OF_AN_ITEM,
    "width": "Int64",
    "height": "Int64",
    "status": "string",
    "error": "string",
}
_OF_A_DETECTION = {
    "label": "string",
    **dict.fromkeys(("score", "x", "y", "width", "height"), "float64"),
}


def require(library: str, needed_by: str) -> Any:
    """Import pandas or PyArrow."""
    try:
        return import_module(library)
    except ImportError:
        name = library.partition(".")[0]
        raise UnavailableError(f"{needed_by} needs {name}: pip install 'skerry[pandas]'") from None


def of_items(
    rows: Iterable[Mapping[str, Any]],
    outputs: Iterable[str],
    roles: Mapping[str, str],
    as_vector: Callable[[Any], Any],
) -> Any:
    """`outputs` are the graph's, which have their columns even if no item has succeeded."""
    pandas = require("pandas", "to_pandas")
    vectors = [name for name, role in roles.items() if role == "embedding"]
    kept = []
    for row in rows:
        kept.append({key: row[key] for key in (*_OF_A_ROW, "outputs", "columns", "detections")})
        for name in vectors:  # At once, since a list of floats is eight times as large.
            if (row["outputs"] or {}).get(name) is not None:
                row["outputs"][name] = as_vector(row["outputs"][name])
    table = {
        name: pandas.Series([row[name] for row in kept], dtype=dtype)
        for name, dtype in _OF_A_ROW.items()
    }
    _add_group(table, "outputs", dict.fromkeys(outputs), [row["outputs"] for row in kept])
    _add_group(table, "columns", None, [row["columns"] for row in kept])
    if {"boxes", "labels", "scores"} & set(roles.values()):
        found = pandas.Series([row["detections"] for row in kept], dtype="object")
        table[_free_heading("row", "detections", table, ())] = found
    return pandas.DataFrame(table)


@paused_collector()
def of_detections(pages: Iterable[Mapping[str, Any]]) -> Any:
    """From each `DetectionPage` of a job. Sorted by source and frame, and then as in the row."""
    pandas = require("pandas", "detections")
    parts: defaultdict[str, list[Any]] = defaultdict(list)
    columns: list[Mapping[str, Any] | None] = []
    for page in pages:
        columns += page["items"]["columns"]
        for name, dtype in (*_OF_AN_ITEM.items(), ("count", "int64")):
            parts[name].append(_series(page["items"][name], dtype))
        for name, cells in page["detections"].items():
            parts[name].append(_series(cells, _OF_A_DETECTION.get(name, "object")))
    table = {name: pandas.concat(parts.pop(name), ignore_index=True) for name in list(parts)}
    counts, of_detections = table.pop("count"), table.keys() - _OF_AN_ITEM.keys()
    _add_group(table, "columns", None, columns)
    items, detections = _in_order(table["source"], counts.to_numpy())
    for name, column in table.items():
        table[name] = column.array.take(detections if name in of_detections else items)
    return pandas.DataFrame(table, copy=False)


def _series(cells: list[Any], dtype: str) -> Any:
    import numpy as np
    import pandas

    # Left to itself, pandas would first look at each number for its type.
    is_numeric = dtype in ("int64", "float64")
    return pandas.Series(np.array(cells, dtype) if is_numeric else cells, dtype=dtype)


def _in_order(sources: Any, counts: Any) -> tuple[Any, Any]:
    """For each line of the sorted table, the index of its item and that of its detection.

    A source's items come in the order of their frames, which a stable sort keeps.
    """
    import numpy as np

    order = sources.array.argsort(kind="stable")
    stored_ends, sorted_counts = counts.cumsum()[order], counts[order]
    shifts = (stored_ends - sorted_counts.cumsum()).repeat(sorted_counts)
    return order.repeat(sorted_counts), np.arange(len(shifts)) + shifts


def _add_group(
    table: dict[str, Any],
    group: str,
    names: Collection[str] | None,
    records: list[Mapping[str, Any] | None],
) -> None:
    """A column for each of the names, or else for each that the records have."""
    import pandas

    if names is None:
        names = dict.fromkeys(name for record in records if record for name in record)
    for name in names:
        cells = [record.get(name) if record else None for record in records]
        table[_free_heading(group, name, table, names)] = pandas.Series(cells, dtype=_dtype(cells))


def _free_heading(group: str, name: str, table: Collection[str], names: Collection[str]) -> str:
    heading = name
    while heading in table or (heading != name and heading in names):
        heading = f"{group}.{heading}"
    return heading


def _dtype(cells: list[Any]) -> str:
    """One that has room for a missing value, so that a failed item turns no count into a float."""
    kinds = set(map(type, cells)) - {type(None)}
    if int in kinds and any(type(cell) is int and abs(cell) >= 2**63 for cell in cells):
        return "object"
    if kinds in ({float}, {int, float}):
        return "float64"
    single = {bool: "boolean", int: "Int64", str: "string"}
    return single.get(kinds.pop(), "object") if len(kinds) == 1 else "object"
