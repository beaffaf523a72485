"""The plain values that arrays and opaques hold, and how each is read from a user's data."""

import json
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from skerry._internal.validation import explain, quote, suggest
from skerry.schema.events import read_event
from skerry.schema.masks import read_mask

# The element "drawing" is one shape or text for the `draw` op, as a plain dict.

# Far outside any picture, yet small enough that OpenCV's fixed-point arithmetic holds.
MAX_COORDINATE = 2**24

Coordinate = Annotated[int, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Length = Annotated[int, Field(ge=0, le=MAX_COORDINATE)]
Point = tuple[Coordinate, Coordinate]
Rect = tuple[Coordinate, Coordinate, Length, Length]
Byte = Annotated[int, Field(ge=0, le=255)]
Color = Annotated[
    tuple[Annotated[float, Field(ge=0, le=255)], ...], Field(min_length=3, max_length=4)
]
Opacity = Annotated[float, Field(ge=0, le=1)]
Thickness = Annotated[int, Field(ge=1, le=255)]
FontScale = Annotated[float, Field(gt=0, le=50)]
Font = Literal[
    "simplex",
    "plain",
    "duplex",
    "complex",
    "triplex",
    "complex_small",
    "script_simplex",
    "script_complex",
]


class _Drawing(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: str


class _Stroke(_Drawing):
    color: Color = (0, 255, 0)
    thickness: Thickness = 1
    line_type: Literal["4-connected", "8-connected", "antialiased"] = "8-connected"


class _Text(_Stroke):
    text: Annotated[str, Field(max_length=1000)]
    origin: Point
    font: Font = "simplex"
    italic: bool = False
    scale: FontScale = 0.5
    flipped: bool = False


class _Figure(_Stroke):
    shift: Annotated[int, Field(ge=0, le=16)] = 0


class _Line(_Figure):
    start: Point
    end: Point


class _Rect(_Figure):
    rect: Rect
    filled: bool = False


class _Circle(_Figure):
    center: Point
    radius: Annotated[int, Field(ge=0, le=2**20)]
    filled: bool = False


class _Polygon(_Figure):
    points: list[Point]
    filled: bool = False


class _Mosaic(_Drawing):
    rect: Rect
    cell: Annotated[int, Field(ge=1, le=MAX_COORDINATE)] = 8


class _Image(_Drawing):
    origin: Point
    pixels: Annotated[list[list[tuple[Byte, Byte, Byte]]], Field(min_length=1)]
    alpha: Opacity | list[list[Opacity]] = 1.0

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        widths = [len(row) for row in self.pixels]
        if len(set(widths)) > 1 or not widths[0]:
            raise ValueError("pixels must have rows of equal length, none empty")
        if isinstance(self.alpha, list) and [len(row) for row in self.alpha] != widths:
            raise ValueError("alpha must be one number, or one for each pixel")
        return self


_KINDS: dict[str, type[_Drawing]] = {
    "text": _Text,
    "rect": _Rect,
    "circle": _Circle,
    "line": _Line,
    "polygon": _Polygon,
    "mosaic": _Mosaic,
    "image": _Image,
}


def read_drawing(data: Any) -> dict[str, Any]:
    """The drawing as JSON data with its defaults filled in. TypeError if it is no such dict."""
    if not isinstance(data, dict) or not isinstance(kind := data.get("kind"), str):
        raise TypeError
    if kind not in _KINDS:
        raise ValueError(f"has the unknown kind {quote(kind)}{suggest(kind, _KINDS)}")
    try:
        drawing = _KINDS[kind].model_validate_json(json.dumps(data, default=_as_lists))
    except ValidationError as error:
        raise ValueError(f"is not a valid {kind}: {explain(error)}") from None
    return drawing.model_dump(mode="json")


def _as_lists(data: Any) -> Any:
    if not hasattr(data, "tolist"):
        raise TypeError
    return data.tolist()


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


def _points(numbers: int) -> Callable[[Any], tuple[Any, ...]]:
    read = _tuple_of(_float, numbers)
    return lambda data: _tuple_of(read, len(data))(data)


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
    "polygon": (_points(2), "a polygon: a list of corners (x, y)"),
    "keypoints": (_points(3), "key points: a list of (x, y, score)"),
    "mask": (read_mask, 'a mask in COCO\'s run lengths: {"size": [height, width], "counts": ...}'),
    "drawing": (read_drawing, 'a drawing such as {"kind": "rect", "rect": [0, 0, 8, 8]}'),
    "event": (read_event, 'an event such as {"name": "gate", "track": 1, "kind": "forward"}'),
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
