"""Ops that reduce an image to a few numbers, or to running sums."""

from typing import Literal

from skerry.worker.graph.ir.registry import op, require, upgrades
from skerry.worker.graph.ir.values import Image, OneFloat, OneInt, Opaque, Scalar, Tensor
from skerry.worker.graph.ops.operands import keep_operand_dtype
from skerry.worker.graph.ops.rules import require_image


@op("mean", geometry="keeps")
def mean(image: Image) -> Scalar:
    """The mean of each channel."""
    require_image("image", image)
    return Scalar()


@op("sum", geometry="keeps")
def sum(image: Image) -> Scalar:
    """The sum of each channel."""
    require_image("image", image)
    return Scalar()


@op("norm", geometry="keeps")
def norm(value: Tensor, *, kind: Literal["l1", "l2", "inf"] = "l2") -> Scalar:
    """The norm of all elements together, in the scalar's first component; the others are 0.

    `l1` sums the magnitudes, `l2` is the Euclidean length, and `inf` is the largest magnitude.
    """
    return Scalar()


@op("count_nonzero", geometry="keeps")
def count_nonzero(value: Tensor) -> OneInt:
    """How many elements, over all channels, are not 0."""
    return Opaque(of="int")


@op("integral", version=2)
def integral(
    image: Image,
    *,
    dtype: Literal["int32", "float32", "float64"] | None = "float64",
    squares_dtype: Literal["float32", "float64"] = "float64",
) -> tuple[Image, Image]:
    """The sums, and the sums of squares, of the pixels above and to the left of each position.

    Both are one row and one column larger than the image. `dtype` is that of the sums; `None` is
    int32 for a uint8 image, and float64 for any other. An image whose sums outgrow int32, as they
    can from 8.4 million pixels on, is refused in that type.
    """
    require_image("image", image)
    sums = dtype or ("int32" if image.dtype == "uint8" else "float64")
    require(
        sums != "int32" or image.dtype == "uint8",
        f"dtype must be float32 or float64 for an image of {image.dtype}",
    )
    grown = image.changed(width=image.width + 1, height=image.height + 1)
    return grown.changed(dtype=sums), grown.changed(dtype=squares_dtype)


upgrades(integral, since=1)(keep_operand_dtype)


@op("to_scalar", geometry="keeps")
def to_scalar(number: OneInt | OneFloat) -> Scalar:
    """The number in all four components. An op that takes a scalar adds this by itself."""
    return Scalar()
