"""The plain values that arrays and opaques hold, and how each is read from a user's data."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from skerry.worker.graph.ir.drawings import read_drawing


def _bool(data: Any) -> bool:
    if not isinstance(data, bool | np.bool_):
        raise TypeError
    return bool(data)


def _int(data: Any) -> int:
    return operator.index(data)


def _float(data: Any) -> float:
    if isinstance(data, str | bytes):
        raise TypeError
    return float(data)


def _string(data: Any) -> str:
    if not isinstance(data, str):
        raise TypeError
    return str(data)


def _tuple_of(read: Callable[[Any], Any], length: int) -> Callable[[Any], tuple[Any, ...]]:
    def read_tuple(data: Any) -> tuple[Any, ...]:
        if len(data) != length or isinstance(data, dict):
            raise TypeError
        return tuple(map(read, data))

    return read_tuple


# Each element's reader, and how a message describes it.
ELEMENTS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "bool": (_bool, "true or false"),
    "int": (_int, "an integer"),
    "float": (_float, "a number"),
    "string": (_string, "a string"),
    "point": (_tuple_of(_int, 2), "a point of integers (x, y)"),
    "point2f": (_tuple_of(_float, 2), "a point (x, y)"),
    "point3f": (_tuple_of(_float, 3), "a point (x, y, z)"),
    "size": (_tuple_of(_int, 2), "a size of integers (width, height)"),
    "rect": (_tuple_of(_int, 4), "a rect of integers (x, y, width, height)"),
    "drawing": (read_drawing, 'a drawing such as {"kind": "rect", "rect": [0, 0, 8, 8]}'),
    "any": (lambda data: data, "any value"),
}


def read_element(element: str, data: Any) -> Any:
    """Return `data` as plain Python values, or raise ValueError."""
    read, wanted = ELEMENTS[element]
    try:
        return read(data)
    except (TypeError, OverflowError):
        raise ValueError(f"must be {wanted}, got {sketch(data)}") from None


def sketch(data: Any) -> str:
    """A few words on a value that was not what it should be."""
    if isinstance(data, np.ndarray):
        return f"a {data.dtype} array of shape {data.shape}"
    if isinstance(data, str | int | float | tuple | list | None) and len(text := repr(data)) < 60:
        return text
    return f"a {type(data).__name__}"
