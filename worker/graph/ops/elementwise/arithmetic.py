"""Arithmetic, element by element, on images, tensors and scalars."""

import math
from collections.abc import Sequence
from typing import Any, get_args

from skerry.worker.graph.ir.registry import Params, op, require, upgrades
from skerry.worker.graph.ir.traits import Bounds, Traits
from skerry.worker.graph.ir.values import Scalar
from skerry.worker.graph.ops.operands import (
    SHRINKING,
    Auto,
    Elements,
    Number,
    Operand,
    Relative,
    auto_dtype,
    common,
    keep_operand_dtype,
    require_floats,
    require_numbers,
    retyped,
)


def _result(a: Operand, b: Operand, dtype: str | None = None) -> Operand:
    named = dtype not in (None, *get_args(Relative))
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        require(not named, "dtype does not apply to two scalars")
        return a
    require_numbers(a=a, b=b)
    return retyped(common(a=a, b=b, mixed=named), dtype)


@op("add", geometry="keeps")
@Traits(
    factor=lambda *_: 1, bounds=lambda _, a, b, same: (a[0] + b[0], a[1] + b[1]), rounds_once=True
)
def add(a: Operand, b: Operand, *, dtype: Number | Relative | None = None) -> Operand:
    """`a + b`. An integer result is rounded, halves to even, and saturates: 200 + 100 is 255.

    Either side is an image, a tensor or a scalar. An image takes one of a scalar's components for
    each channel, and a tensor takes the first. Shapes must be equal. The result has the operands'
    type unless `dtype` names one, which it must if their types differ. Where the operand and the
    result are both integers, a scalar is rounded first, so that every pixel moves equally far.
    """
    return _result(a, b, dtype)


@op("subtract", geometry="keeps")
@Traits(
    factor=lambda *_: 1, bounds=lambda _, a, b, same: (a[0] - b[1], a[1] - b[0]), rounds_once=True
)
def subtract(a: Operand, b: Operand, *, dtype: Number | Relative | None = None) -> Operand:
    """`a - b`, by the rules of `add`. In uint8, 10 - 20 is 0; `dtype="int16"` keeps the sign."""
    return _result(a, b, dtype)


def _product_dtype(given: Params, constants: Sequence[Any]) -> Params:
    scalars = [data for data in constants if isinstance(data, tuple)]
    factors = [number * given.get("scale", 1) for scalar in scalars for number in scalar]
    if 0 < max(map(abs, factors), default=0) < SHRINKING:
        return auto_dtype(given, "float")
    return auto_dtype(given, "signed" if min(factors, default=0) < 0 else None)


def _product_bounds(_: Params, a: Bounds, b: Bounds, squares: bool) -> Bounds:
    corners = [x * y for x in a for y in b]
    return 0 if squares else min(corners), max(corners)


@op("multiply", version=2, implies=_product_dtype, geometry="keeps")
@Traits(
    factor=lambda params, b: params["scale"] * b if b else None,
    rescales=True,
    bounds=_product_bounds,
    rounds_once=True,
)
def multiply(
    a: Operand, b: Operand, *, scale: float = 1.0, dtype: Number | Relative | Auto | None = "auto"
) -> Operand:
    """`a * b * scale`, by the rules of `add`, but a scalar is not rounded.

    "auto" keeps the operands' type, unless a constant factor would leave nothing in it: it is
    "float" for a factor below 0.01 in size, such as 1/255, and "signed" for a negative one.
    """
    return _result(a, b, dtype)


@op("divide", version=2, geometry="keeps")
@Traits(factor=lambda params, b: params["scale"] / b if b else None, rescales=True)
def divide(
    a: Operand, b: Operand, *, scale: float = 1.0, dtype: Number | Relative | None = "float"
) -> Operand:
    """`a * scale / b`, by the rules of `multiply`. Integers give floats, as in Python.

    With an integer `dtype` the result is rounded, and is 0 where `b` is 0.
    """
    return _result(a, b, dtype)


upgrades(multiply, divide, since=1)(keep_operand_dtype)


@op("absdiff", geometry="keeps")
@Traits(bounds=lambda _, a, b, same: (0, max(a[1] - b[0], b[1] - a[0])))
def absdiff(a: Operand, b: Operand) -> Operand:
    """`|a - b|`, by the rules of `add`."""
    return _result(a, b)


@op("minimum", geometry="keeps")
def minimum(a: Operand, b: Operand) -> Operand:
    """The smaller of `a` and `b` at each element, by the rules of `add`."""
    return _result(a, b)


@op("maximum", geometry="keeps")
def maximum(a: Operand, b: Operand) -> Operand:
    """The larger of `a` and `b` at each element, by the rules of `add`."""
    return _result(a, b)


@op("add_weighted", geometry="keeps")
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


@op("sqrt", geometry="keeps")
@Traits(bounds=lambda _, value, *rest: (0, math.sqrt(value[1])) if value[0] >= 0 else None)
def sqrt(value: Elements) -> Elements:
    """The square root of each float. That of a negative number is NaN."""
    require_floats(value=value)
    return value


@op("polar_to_cart", geometry="keeps")
def polar_to_cart(
    magnitude: Elements, angle: Elements, *, degrees: bool = False
) -> tuple[Elements, Elements]:
    """The x and y of each vector, from its length and its angle in radians or degrees."""
    require_floats(magnitude=magnitude, angle=angle)
    result = common(magnitude=magnitude, angle=angle)
    return result, result


@op("cart_to_polar", geometry="keeps")
def cart_to_polar(x: Elements, y: Elements, *, degrees: bool = False) -> tuple[Elements, Elements]:
    """The length of each vector (x, y), and its angle as `phase` gives it."""
    require_floats(x=x, y=y)
    result = common(x=x, y=y)
    return result, result


@op("phase", geometry="keeps")
def phase(x: Elements, y: Elements, *, degrees: bool = False) -> Elements:
    """The angle of each vector (x, y), from 0 to a full turn, by OpenCV's fast approximation."""
    require_floats(x=x, y=y)
    return common(x=x, y=y)
