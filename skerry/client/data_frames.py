"""A job's rows as a pandas DataFrame."""

from collections.abc import Iterable, Mapping
from typing import Any

from skerry.errors import UnavailableError

_OWN = {
    "source": "string",
    "frame": "int64",
    "time": "float64",
    "width": "Int64",
    "height": "Int64",
    "status": "string",
    "error": "string",
}


def require_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise UnavailableError("to_pandas needs pandas: pip install 'skerry[pandas]'") from None
    return pandas


def data_frame(rows: Iterable[Mapping[str, Any]], outputs: Iterable[str]) -> Any:
    """`outputs` are the graph's, which have their columns even if no item has succeeded."""
    pandas = require_pandas()
    kept = [{key: row[key] for key in (*_OWN, "outputs", "columns")} for row in rows]
    table = {
        name: pandas.Series([row[name] for row in kept], dtype=dtype)
        for name, dtype in _OWN.items()
    }
    headings = dict.fromkeys(name for row in kept for name in row["columns"] or ())
    groups = {"outputs": dict.fromkeys(outputs), "columns": headings}
    for group, names in groups.items():
        for name in names:
            cells = [(row[group] or {}).get(name) for row in kept]
            heading = name
            while heading in table or (heading != name and heading in names):
                heading = f"{group}.{heading}"
            table[heading] = pandas.Series(cells, dtype=_dtype(cells))
    return pandas.DataFrame(table)


def _dtype(cells: list[Any]) -> str:
    """One that has room for a missing value, so that a failed item turns no count into a float."""
    kinds = {type(cell) for cell in cells if cell is not None}
    if any(type(cell) is int and abs(cell) >= 2**63 for cell in cells):
        return "object"
    if kinds in ({float}, {int, float}):
        return "float64"
    single = {bool: "boolean", int: "Int64", str: "string"}
    return single.get(kinds.pop(), "object") if len(kinds) == 1 else "object"
