"""`--size` and `--shape`: what the command line says of a graph's inputs."""

import re
from collections.abc import Mapping, Sequence

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError, UsageError
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.values import Array, Image, Tensor, Value

_SIZE = re.compile(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8})")
_SIDE = r"(?:[0-9]{1,9}|\?)"
_SHAPE = re.compile(
    rf"(?P<name>.+)=(?=.)(?P<sides>{_SIDE}(?:x{_SIDE})*)?(?:(?(sides):)(?P<type>[A-Za-z]\w*))?"
)


def describe_inputs(
    declared: Mapping[str, Value], size: str | None, shapes: Sequence[str]
) -> dict[str, Value]:
    """Complete each input. What nobody says of an image is as in a job: 8-bit, and in colour."""
    given = dict(_read_shape(text, declared) for text in shapes)
    image_size = _read_size(size) if size is not None else None
    if image_size and not any(isinstance(kind, Image | VideoFrame) for kind in declared.values()):
        raise UsageError("--size is for images and frames, and the graph takes none. Use --shape")
    described = {}
    for name, kind in declared.items():
        sides, element = given.get(name, (None, ""))
        if sides is None and isinstance(kind, Image | VideoFrame):
            sides = image_size
        try:
            described[name] = _completed(kind, sides, element)
        except (ValueError, GraphError) as error:
            raise UsageError(f"input {quote(name)} is declared as {kind}: {error}") from None
    return described


def _read_size(text: str) -> list[int]:
    if not (match := _SIZE.fullmatch(text.lower())):
        raise UsageError(f"--size takes WIDTHxHEIGHT, as in 640x480; got {quote(text)}")
    return [int(match[2]), int(match[1])]


def _read_shape(
    text: str, declared: Mapping[str, Value]
) -> tuple[str, tuple[list[int] | None, str]]:
    if not (match := _SHAPE.fullmatch(text)):
        raise UsageError(
            f"--shape takes NAME=SHAPE:DTYPE, as in mask=480x640x1:uint8; got {quote(text)}"
        )
    name, sides = match["name"], match["sides"]
    if name not in declared:
        raise UsageError(f"--shape: there is no input {quote(name)}{suggest(name, declared)}")
    sizes = [UNKNOWN if side == "?" else int(side) for side in sides.split("x")] if sides else None
    return name, (sizes, match["type"] or "")


def _completed(kind: Value, sides: list[int] | None, element: str) -> Value:
    if isinstance(kind, Array):
        return Array(of=_completed(kind.item, sides, element), length=kind.length)
    if isinstance(kind, VideoFrame):
        height, width = _merged((kind.height, kind.width), sides)
        format = _agreed(kind.format, element.upper()) or "BGR"
        return VideoFrame(format=format, width=width, height=height)
    if isinstance(kind, Image):
        sides = [*sides, UNKNOWN] if sides and len(sides) == 2 else sides
        height, width, channels = _merged((kind.height, kind.width, kind.channels), sides)
        if not 1 <= channels <= 4:
            raise ValueError(f"an image has 1 to 4 channels, not {channels}")
        channels, dtype = channels if known(channels) else 3, _agreed(kind.dtype, element)
        return kind.changed(width=width, height=height, channels=channels, dtype=dtype or "uint8")
    if isinstance(kind, Tensor):
        shape = _merged(kind.shape, sides) if kind.ranked else sides
        dtype = _agreed(kind.dtype, element) or ("" if shape is None else "float32")
        return Tensor(shape=shape, dtype=dtype)
    if sides or element:
        raise ValueError("it has no shape")
    return kind


def _merged(declared: Sequence[int], given: Sequence[int] | None) -> Sequence[int]:
    if given is None:
        return declared
    if len(given) != len(declared):
        raise ValueError(f"it has {len(declared)} axes, not {len(given)}")
    if tuple(declared) != tuple(given):  # An unknown size equals any.
        raise ValueError("the sizes given do not fit it")
    return [ours if known(ours) else theirs for ours, theirs in zip(declared, given, strict=True)]


def _agreed(declared: str, given: str) -> str:
    if declared and given and declared != given:
        raise ValueError(f"it cannot be {given}")
    return declared or given
