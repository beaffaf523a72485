"""Arithmetic, element by element, on images, tensors and scalars."""

from skerry.worker.graph.ops.operands import (
    Elements,
    Number,
    Operand,
    common,
    require_floats,
    require_numbers,
    retyped,
)
from skerry.worker.graph.registry import op, require
from skerry.worker.graph.values import Scalar


def _result(a: Operand, b: Operand, dtype: str | None = None) -> Operand:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        require(dtype is None, "dtype does not apply to two scalars")
        return a
    require_numbers(a=a, b=b)
    return retyped(common(a=a, b=b, mixed=dtype is not None), dtype)


@op("add")
def add(a: Operand, b: Operand, *, dtype: Number | None = None) -> Operand:
    """`a + b`. An integer result is rounded, halves to even, and saturates: 200 + 100 is 255.

    Either side is an image, a tensor or a scalar. An image takes one of a scalar's components for
    each channel, and a tensor takes the first. Shapes must be equal. The result has the operands'
    type unless `dtype` names one, which it must if their types differ. Where the operand and the
    result are both integers, a scalar is rounded first, so that every pixel moves equally far.
    """
    return _result(a, b, dtype)


@op("subtract")
def subtract(a: Operand, b: Operand, *, dtype: Number | None = None) -> Operand:
    """`a - b`, by the rules of `add`. In uint8, 10 - 20 is 0; `dtype="int16"` keeps the sign."""
    return _result(a, b, dtype)


@op("multiply")
def multiply(a: Operand, b: Operand, *, scale: float = 1.0, dtype: Number | None = None) -> Operand:
    """`a * b * scale`, by the rules of `add`, but a scalar is not rounded."""
    return _result(a, b, dtype)


@op("divide")
def divide(a: Operand, b: Operand, *, scale: float = 1.0, dtype: Number | None = None) -> Operand:
    """`a * scale / b`, by the rules of `multiply`. An integer result is 0 where `b` is 0.

    A uint8 image divided by 255 is still uint8; `dtype="float32"` keeps the fractions.
    """
    return _result(a, b, dtype)


@op("absdiff")
def absdiff(a: Operand, b: Operand) -> Operand:
    """`|a - b|`, by the rules of `add`."""
    return _result(a, b)


@op("minimum")
def minimum(a: Operand, b: Operand) -> Operand:
    """The smaller of `a` and `b` at each element, by the rules of `add`."""
    return _result(a, b)


@op("maximum")
def maximum(a: Operand, b: Operand) -> Operand:
    """The larger of `a` and `b` at each element, by the rules of `add`."""
    return _result(a, b)


@op("add_weighted")
def add_weighted(
    a: Elements,
    b: Elements,
    *,
    alpha: float,
    beta: float,
    gamma: float = 0.0,
    dtype: Number | None = None,
) -> Elements:
    """Blend two images or tensors: `a * alpha + b * beta + gamma`, rounded once and saturated."""
    return _result(a, b, dtype)


@op("sqrt")
def sqrt(value: Elements) -> Elements:
    """The square root of each float. That of a negative number is NaN."""
    require_floats(value=value)
    return value


@op("polar_to_cart")
def polar_to_cart(
    magnitude: Elements, angle: Elements, *, degrees: bool = False
) -> tuple[Elements, Elements]:
    """The x and y of each vector, from its length and its angle in radians or degrees."""
    require_floats(magnitude=magnitude, angle=angle)
    result = common(magnitude=magnitude, angle=angle)
    return result, result


@op("cart_to_polar")
def cart_to_polar(x: Elements, y: Elements, *, degrees: bool = False) -> tuple[Elements, Elements]:
    """The length of each vector (x, y), and its angle as `phase` gives it."""
    require_floats(x=x, y=y)
    result = common(x=x, y=y)
    return result, result


@op("phase")
def phase(x: Elements, y: Elements, *, degrees: bool = False) -> Elements:
    """The angle of each vector (x, y), from 0 to a full turn, by OpenCV's fast approximation."""
    require_floats(x=x, y=y)
    return common(x=x, y=y)
