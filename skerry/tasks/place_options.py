"""The options `lines` and `zones`, in each form that a job file, Python or `--set` gives them."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from skerry._internal.validation import quote
from skerry.schema.places import Line, PlaceName, Zone

_EXAMPLES = {"line": "gate:0,300,768,300", "zone": "door:10,10,200,10,200,150"}


def by_name(kind: str, given: Any) -> dict[Any, Any]:
    """Text is NAME:POINTS, with a semicolon between several. One with no name has its kind's."""
    if isinstance(given, Mapping):
        return {str(name) if type(name) is int else name: each for name, each in given.items()}
    if not isinstance(given, str):
        return {kind: given}
    places: dict[str, str] = {}
    for text in filter(str.strip, given.split(";")):
        name, _, points = text.rpartition(":" if ":" in text else "=")
        if (name := name.strip() or kind) in places:
            raise ValueError(f"names two {kind}s {quote(name)}")
        places[name] = points
    return places


def _points(kind: str, given: Any) -> Any:
    """Numbers in a row make pairs."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str):
        given = re.findall(r"[^\s,()\[\]]+", given)
    if isinstance(given, list | tuple) and not any(isinstance(n, str | int | float) for n in given):
        return given
    try:
        numbers = [float(number) for number in given]
        return list(zip(numbers[::2], numbers[1::2], strict=True))
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"must be points, each an x and a y, as in --set {kind}s={_EXAMPLES[kind]}"
        ) from None


_MOST = 100
Lines = Annotated[
    dict[PlaceName, Annotated[Line, BeforeValidator(partial(_points, "line"))]],
    Field(max_length=_MOST),
    BeforeValidator(partial(by_name, "line"), json_schema_input_type=dict[str, Line | str] | str),
]
Zones = Annotated[
    dict[PlaceName, Annotated[Zone, BeforeValidator(partial(_points, "zone"))]],
    Field(max_length=_MOST),
    BeforeValidator(partial(by_name, "zone"), json_schema_input_type=dict[str, Zone | str] | str),
]


def with_single_places(options: Mapping[str, Any]) -> dict[str, Any]:
    """A key such as `lines.gate` sets one line and leaves the others. No value drops it."""
    merged = dict(options)
    for key in options:
        option, _, name = key.partition(".")
        if option in ("lines", "zones") and name:
            places = by_name(option[:-1], merged.get(option) or {}) | {name: merged.pop(key)}
            merged[option] = {name: each for name, each in places.items() if each is not None}
    return merged
