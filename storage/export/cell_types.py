"""The type that fits every cell of a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias


@dataclass(frozen=True)
class ListOf:
    item: "CellType"


@dataclass(frozen=True)
class Struct:
    fields: dict[str, "CellType"]


# A name is "bool", "int64", "float64", "string", LONG or JSON. None fits cells that are all null.
CellType: TypeAlias = ListOf | Struct | str | None

JSON = "json"  # For cells that share no type.
LONG = "long"  # Integers that int64 holds, but that float64 would round.
ARTIFACT = Struct({"artifact": "string", "shape": ListOf("int64"), "dtype": "string"})
# Of what a graph's arrays and opaques hold.
ELEMENTS: dict[str, CellType] = {
    "bool": "bool",
    "int": "int64",
    "float": "float64",
    "string": "string",
    **dict.fromkeys(("point", "size", "rect"), ListOf("int64")),
    **dict.fromkeys(("point2f", "point3f"), ListOf("float64")),
    **dict.fromkeys(("polygon", "keypoints"), ListOf(ListOf("float64"))),
    "mask": Struct({"size": ListOf("int64"), "counts": "string"}),
    "event": Struct(
        {
            "name": "string",
            "track": "int64",
            "label": "string",
            "kind": "string",
            "dwell": "float64",
        }
    ),
}

_PLAIN = {bool: "bool", float: "float64", str: "string"}
_WIDER = {frozenset({"int64", "float64"}): "float64", frozenset({"int64", LONG}): LONG}
_MAX_DEPTH, _MAX_FIELDS = 8, 100


def type_of(cells: Sequence[Any], depth: int = 0) -> CellType:
    classes = set(map(type, cells))
    if type(None) in classes:
        classes.remove(type(None))
        cells = [cell for cell in cells if cell is not None]
    if not classes:
        return None
    if int in classes and classes <= {int, float}:
        largest = max(abs(cell) for cell in cells if type(cell) is int)
        whole = "int64" if largest <= 2**53 else LONG if largest < 2**63 else JSON
        return merged(whole, "float64" if float in classes else None)
    if len(classes) > 1 or depth > _MAX_DEPTH:
        return JSON
    if classes == {list}:
        return _list_of(type_of(list(chain.from_iterable(cells)), depth + 1))
    if classes == {dict}:
        keys = dict.fromkeys(chain.from_iterable(cells))
        if len(keys) > _MAX_FIELDS:
            return JSON
        return _struct({key: type_of([c.get(key) for c in cells], depth + 1) for key in keys})
    return _PLAIN.get(classes.pop(), JSON)


def merged(one: CellType, other: CellType) -> CellType:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, ListOf) and isinstance(other, ListOf):
        return _list_of(merged(one.item, other.item))
    if isinstance(one, Struct) and isinstance(other, Struct):
        keys = one.fields | other.fields
        return _struct({key: merged(one.fields.get(key), other.fields.get(key)) for key in keys})
    if isinstance(one, str) and isinstance(other, str):
        return one if one == other else _WIDER.get(frozenset({one, other}), JSON)
    return JSON


def settled(declared: CellType, seen: CellType) -> CellType:
    """The graph's word, except where the cells contradict it, as a plugin's may."""
    if declared is None or seen is None:
        return seen if declared is None else declared
    if isinstance(declared, ListOf) and isinstance(seen, ListOf):
        return ListOf(settled(declared.item, seen.item))
    if declared == ARTIFACT and isinstance(seen, Struct) and merged(declared, seen) == declared:
        return declared
    return "float64" if (declared, seen) == ("float64", "int64") else seen


def _list_of(item: CellType) -> CellType:
    return JSON if item == JSON else ListOf(item)


def _struct(fields: dict[str, CellType]) -> CellType:
    """Parquet has no struct without fields, and some of its readers ignore case."""
    distinct = len({key.casefold() for key in fields if key}) == len(fields)
    fits = distinct and 0 < len(fields) <= _MAX_FIELDS and JSON not in fields.values()
    return Struct(fields) if fits else JSON
