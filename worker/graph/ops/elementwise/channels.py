"""Ops that part and join channels, and that change the type or the range of elements."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from skerry.worker.graph.ir.registry import Params, op, require, upgrades
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import DTYPES, Image, Tensor
from skerry.worker.graph.ops.operands import (
    SHRINKING,
    Auto,
    Dtype,
    Elements,
    Relative,
    auto_dtype,
    common,
    keep_operand_dtype,
    retyped,
)
from skerry.worker.graph.ops.rules import require_image


@op("split", count=lambda params: params["channels"], geometry="keeps")
@Traits(scale_free=always)
def split(image: Image, *, channels: Literal[2, 3, 4] = 3) -> tuple[Image, ...]:
    """One image for each channel. `channels` says how many the image has."""
    require_image("image", image, *DTYPES, channels=channels)
    return (image.changed(channels=1),) * channels


@op("merge", geometry="keeps")
@Traits(scale_free=always)
def merge(*channels: Image) -> Image:
    """Join two to four images of one channel, equal in size and type, into one image."""
    require(2 <= len(channels) <= 4, f"channels must be 2 to 4 images, got {len(channels)}")
    named = {f"channel {index}": image for index, image in enumerate(channels)}
    for name, image in named.items():
        require_image(name, image, *DTYPES, channels=1)
    return common(mixed=False, **named).changed(channels=len(channels))


@op("lut", geometry="keeps")
def lut(image: Image, table: Tensor) -> Image:
    """Replace each byte of the image with its entry in `table`, whose type the result has.

    The table has 256 entries, or 256 x channels to give each channel its own. An int8 image is
    read as unsigned, so -1 is entry 255.
    """
    require_image("image", image, "uint8", "int8")
    each = table.shape[-1:] == (image.channels,) and math.prod(table.shape[:-1]) == 256
    require(
        each or math.prod(table.shape) == 256,
        f"table must have 256 entries, or 256 x {image.channels}, got {table}",
    )
    return image.changed(dtype=table.dtype)


def _converted_dtype(given: Params, _: Sequence[Any]) -> Params:
    return auto_dtype(given, "float" if 0 < abs(given.get("scale", 1)) < SHRINKING else None)


@op("convert", version=2, implies=_converted_dtype, geometry="keeps")
@Traits(
    scale_free=always,
    keeps_numbers=lambda params: (params["scale"], params["offset"]) == (1, 0),
    factor=lambda params, _: params["scale"],
    rescales=True,
    bounds=lambda _, value, *rest: value,
)
def convert(
    value: Elements,
    *,
    dtype: Dtype | Relative | Auto | None = "auto",
    scale: float = 1.0,
    offset: float = 0.0,
) -> Elements:
    """`value * scale + offset` as `dtype`.

    "auto" keeps the type, but is "float" for a scale below 0.01 in size, such as 1/255. An integer
    result is rounded, halves to even, and saturates; NaN becomes 0. A bool result is true where the
    number is not 0.
    """
    return retyped(value, dtype)


def _normalized_dtype(given: Params, _: Sequence[Any]) -> Params:
    return auto_dtype(given, "float" if abs(given["high"]) <= 1 else None)


@op("normalize", version=2, implies=_normalized_dtype, geometry="keeps")
def normalize(
    value: Elements,
    *,
    high: float,
    low: float = 0.0,
    norm: Literal["minmax", "l1", "l2", "inf"] = "minmax",
    dtype: Dtype | Relative | Auto | None = "auto",
) -> Elements:
    """Stretch all elements together to span `low` to `high`, or scale them to the norm `high`.

    With `minmax`, equal elements all become `low`. The result is rounded as by `convert`. "auto"
    keeps the type, but is "float" where `high` is from -1 to 1.
    """
    if norm == "minmax":
        require(low <= high, f"low must not be above high, got {low} and {high}")
    else:
        require(low == 0, f'low applies only to the norm "minmax", not to "{norm}"')
    return retyped(value, dtype)


upgrades(convert, normalize, since=1)(keep_operand_dtype)
