"""Ops that part and join channels, and that change the type or the range of elements."""

import math
from typing import Literal

from skerry.worker.graph.ops.operands import Dtype, Elements, common, retyped
from skerry.worker.graph.ops.rules import require_image
from skerry.worker.graph.registry import op, require
from skerry.worker.graph.values import DTYPES, Image, Tensor


@op("split", count=lambda params: params["channels"])
def split(image: Image, *, channels: Literal[2, 3, 4] = 3) -> tuple[Image, ...]:
    """One image for each channel. `channels` says how many the image has."""
    require_image("image", image, *DTYPES, channels=channels)
    return (image.changed(channels=1),) * channels


@op("merge")
def merge(*channels: Image) -> Image:
    """Join two to four images of one channel, equal in size and type, into one image."""
    require(2 <= len(channels) <= 4, f"channels must be 2 to 4 images, got {len(channels)}")
    named = {f"channel {index}": image for index, image in enumerate(channels)}
    for name, image in named.items():
        require_image(name, image, *DTYPES, channels=1)
    return common(mixed=False, **named).changed(channels=len(channels))


@op("lut")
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


@op("convert")
def convert(
    value: Elements, *, dtype: Dtype | None = None, scale: float = 1.0, offset: float = 0.0
) -> Elements:
    """`value * scale + offset` as `dtype`, which by default stays the same.

    An integer result is rounded, halves to even, and saturates; NaN becomes 0. A bool result is
    true where the number is not 0.
    """
    return retyped(value, dtype)


@op("normalize")
def normalize(
    value: Elements,
    *,
    high: float,
    low: float = 0.0,
    norm: Literal["minmax", "l1", "l2", "inf"] = "minmax",
    dtype: Dtype | None = None,
) -> Elements:
    """Stretch all elements together to span `low` to `high`, or scale them to the norm `high`.

    With `minmax`, equal elements all become `low`. The result is rounded as by `convert`.
    """
    if norm == "minmax":
        require(low <= high, f"low must not be above high, got {low} and {high}")
    else:
        require(low == 0, f'low applies only to the norm "minmax", not to "{norm}"')
    return retyped(value, dtype)
