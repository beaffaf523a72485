"""The "drawing" element: one shape or text for the `draw` op, as a plain dict."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from skerry._internal.validation import explain, quote, suggest

# Far outside any picture, yet small enough that OpenCV's fixed-point arithmetic holds.
REACH = 2**24

Coordinate = Annotated[int, Field(ge=-REACH, le=REACH)]
Length = Annotated[int, Field(ge=0, le=REACH)]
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
    cell: Annotated[int, Field(ge=1, le=REACH)] = 8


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
