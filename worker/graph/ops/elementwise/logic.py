"""Comparisons, bitwise logic, masks and thresholds."""

from typing import Literal

from skerry.schema.detections import Role
from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Image, OneBool, OneFloat, OneInt, Opaque, Scalar, Tensor
from skerry.worker.graph.ops.operands import Elements, Operand, common, require_numbers, retyped
from skerry.worker.graph.ops.rules import keeps_role, require_image

Mode = Literal["binary", "binary_inverse", "truncate", "to_zero", "to_zero_inverse"]


def _compared(a: Operand, b: Operand) -> Operand:
    return retyped(common(a=a, b=b, mixed=True), "uint8")


def _require_mask(mask: Tensor, value: Tensor) -> None:
    require(
        mask.dtype in ("uint8", "bool"),
        f"mask must be uint8 or bool, got {mask.dtype}. Compare it first, as in `mask > 0`",
    )
    image = value.as_image()
    require(
        mask.shape == value.shape
        or (image is not None and mask.shape == (image.height, image.width)),
        f"mask must have the shape of {value}, or its height and width alone, got {mask}",
    )


@op("greater", geometry="keeps")
def greater(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a > b` and 0 elsewhere, as uint8, in the operands' shape.

    One side may be a scalar. An image takes one of its components for each channel; a tensor, or
    an image with `per_channel=False`, takes the first.
    """
    return _compared(a, b)


@op("greater_equal", geometry="keeps")
def greater_equal(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a >= b` and 0 elsewhere, by the rules of `greater`."""
    return _compared(a, b)


@op("less", geometry="keeps")
def less(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a < b` and 0 elsewhere, by the rules of `greater`."""
    return _compared(a, b)


@op("less_equal", geometry="keeps")
def less_equal(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a <= b` and 0 elsewhere, by the rules of `greater`."""
    return _compared(a, b)


@op("equal", geometry="keeps")
def equal(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a == b` and 0 elsewhere, by the rules of `greater`."""
    return _compared(a, b)


@op("not_equal", geometry="keeps")
def not_equal(a: Operand, b: Operand, *, per_channel: bool = True) -> Operand:
    """255 where `a != b` and 0 elsewhere, by the rules of `greater`."""
    return _compared(a, b)


@op("bitwise_and", geometry="keeps")
@Traits(role=keeps_role("mask"))
def bitwise_and(a: Operand, b: Operand) -> Operand:
    """`a & b`, on the bits of any type. A scalar is first rounded and saturated to that type."""
    return common(a=a, b=b)


@op("bitwise_or", geometry="keeps")
@Traits(role=keeps_role("mask"))
def bitwise_or(a: Operand, b: Operand) -> Operand:
    """`a | b`, by the rules of `bitwise_and`."""
    return common(a=a, b=b)


@op("bitwise_xor", geometry="keeps")
@Traits(role=keeps_role("mask"))
def bitwise_xor(a: Operand, b: Operand) -> Operand:
    """`a ^ b`, by the rules of `bitwise_and`."""
    return common(a=a, b=b)


@op("bitwise_not", geometry="keeps")
@Traits(role=keeps_role("mask"))
def bitwise_not(value: Elements) -> Elements:
    """`~value`: every bit flipped."""
    return value


@op("apply_mask", geometry="keeps")
def apply_mask(value: Elements, mask: Tensor) -> Elements:
    """`value` where the mask is not 0, and 0 elsewhere. A mask of one channel serves them all."""
    _require_mask(mask, value)
    return value


@op("select", geometry="keeps")
def select(inside: Elements, outside: Elements, mask: Tensor) -> Elements:
    """`inside` where the mask is not 0, else `outside`. A mask of one channel serves them all."""
    result = common(inside=inside, outside=outside)
    _require_mask(mask, result)
    return result


def _mask_if_binary(params: Params, _: object, result: object) -> Role | None:
    gray = isinstance(result, Image) and str(result.channels) == "1" and result.dtype == "uint8"
    return "mask" if gray and str(params.get("mode", "binary")).startswith("binary") else None


@op("threshold", geometry="keeps")
@Traits(role=_mask_if_binary)
def threshold(
    value: Elements, level: Scalar, high: Scalar | None = None, *, mode: Mode = "binary"
) -> Elements:
    """Treat the elements above `level` in one way and the rest in another.

    `binary` gives `high` (255 if omitted) above the level and 0 elsewhere, `to_zero` keeps only
    the elements above it, and their inverses swap the sides. `truncate` lowers elements to the
    level. The first component of each scalar serves all channels.
    """
    require_numbers(value=value)
    return value


@op("auto_threshold", geometry="keeps")
@Traits(role=_mask_if_binary)
def auto_threshold(
    image: Image,
    high: Scalar | None = None,
    *,
    method: Literal["otsu", "triangle"] = "otsu",
    mode: Mode = "binary",
) -> tuple[Image, Scalar]:
    """`threshold` at a level found from a grey image's histogram. Gives the image and the level."""
    dtypes = ("uint8", "uint16") if method == "otsu" else ("uint8",)
    require_image("image", image, *dtypes, channels=1)
    return image, Scalar()


@op("in_range", roles="mask", geometry="keeps")
def in_range(image: Image, low: Scalar, high: Scalar) -> Image:
    """A mask that is 255 where every channel lies from `low` to `high`, both included.

    For an image of integers the bounds are rounded first.
    """
    require_image("image", image)
    return image.changed(channels=1, dtype="uint8")


@op("compare_numbers")
def compare_numbers(
    a: OneFloat | OneInt, b: OneFloat | OneInt, *, test: Literal[">", ">=", "<", "<=", "==", "!="]
) -> OneBool:
    """Whether `a` and `b` pass the test, for `skerry.when`. On single numbers, `>` adds this op."""
    return Opaque(of="bool")


@op("combine_conditions")
def combine_conditions(a: OneBool, b: OneBool, *, test: Literal["and", "or", "xor"]) -> OneBool:
    """Whether both hold, either does, or just one. On conditions, `&`, `|`, `^` and `~` add it."""
    return Opaque(of="bool")
