from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.backends.cpu.operands import (
    is_float,
    laid_over,
    saturate,
    stays_in_range,
    suits_opencv,
)
from skerry.worker.graph.ir.values import Tensor
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.elementwise import arithmetic as ops

Formula = Callable[..., Mat]


def _compute(
    fast: Formula | None, exact: Formula, a: Mat, b: Mat, shapes: Shapes, *factors: float
) -> Mat:
    """Run `fast(a, b, depth)` in OpenCV if it can be trusted, and else `exact(a, b)` in NumPy."""
    result = shapes.outputs[0]
    numbers = [*factors, *(n for side in (a, b) if isinstance(side, tuple) for n in side)]
    suits = suits_opencv(*shapes.inputs, result)
    if fast and suits and stays_in_range(shapes.inputs, result, numbers):
        return fast(a, b, DEPTH[result.dtype])
    dtypes = {value.dtype for value in (*shapes.inputs, result) if isinstance(value, Tensor)}
    work = "float32" if dtypes == {"float32"} else "float64"
    with np.errstate(all="ignore"):
        exactly = exact(*(np.asarray(laid_over(side, result), work) for side in (a, b)))
    return saturate(exactly, result.dtype) if dtypes else exactly


def _additive(fast: Formula, exact: Formula, a: Mat, b: Mat, shapes: Shapes) -> Mat:
    tensors = [value for value in (*shapes.inputs, *shapes.outputs) if isinstance(value, Tensor)]
    if tensors and not any(map(is_float, tensors)):
        a, b = (tuple(np.rint(v).tolist()) if isinstance(v, tuple) else v for v in (a, b))
    return _compute(fast, exact, a, b, shapes)


def _unless_scaled(shapes: Shapes, *, scale: float, **_: Any) -> int | None:
    """One product or quotient has one rounding, but two may be taken in either order."""
    return 0 if scale == 1 else halos.whole_vectors(shapes)


def _unless_floats(shapes: Shapes, **_: Any) -> int | None:
    """Vector and scalar code choose differently between NaN and a number."""
    return halos.whole_vectors(shapes) if is_float(shapes.outputs[0]) else 0


def _if_gray(shapes: Shapes, **_: Any) -> int | None:
    """With three channels, OpenCV works in blocks that are no whole number of vectors."""
    return halos.whole_vectors(shapes) if shapes.outputs[0].channels == 1 else None


@kernel(ops.add)
@declares(halo=halos.pointwise, in_place=True)
def add(a: Mat, b: Mat, *, dtype: str | None, shapes: Shapes, into: Into = afresh) -> Mat:
    return _additive(lambda a, b, depth: into(cv2.add, a, b, dtype=depth), np.add, a, b, shapes)


@kernel(ops.subtract)
@declares(halo=halos.pointwise, in_place=True)
def subtract(a: Mat, b: Mat, *, dtype: str | None, shapes: Shapes, into: Into = afresh) -> Mat:
    return _additive(
        lambda a, b, depth: into(cv2.subtract, a, b, dtype=depth), np.subtract, a, b, shapes
    )


@kernel(ops.multiply)
@declares(halo=_unless_scaled, in_place=True)
def multiply(
    a: Mat, b: Mat, *, scale: float, dtype: str | None, shapes: Shapes, into: Into = afresh
) -> Mat:
    def fast(a: Mat, b: Mat, depth: int) -> Mat:
        return into(cv2.multiply, a, b, scale=scale, dtype=depth)

    return _compute(fast, lambda a, b: a * b * scale, a, b, shapes, scale)


@kernel(ops.divide)
@declares(halo=_unless_scaled, in_place=True)
def divide(
    a: Mat, b: Mat, *, scale: float, dtype: str | None, shapes: Shapes, into: Into = afresh
) -> Mat:
    result = shapes.outputs[0]
    whole = isinstance(result, Tensor) and not is_float(result)

    def fast(a: Mat, b: Mat, depth: int) -> Mat:
        return into(cv2.divide, a, b, scale=scale, dtype=depth)

    def exact(a: Mat, b: Mat) -> Mat:
        return np.where(b == 0, 0, a * scale / b) if whole else a * scale / b

    # What OpenCV makes of a zero divisor depends on the mix of types, so it gets only plain cases.
    alike = all(isinstance(v, Tensor) and v.dtype == result.dtype for v in shapes.inputs)
    plain = all(b) if isinstance(b, tuple) else alike
    return _compute(fast if plain else None, exact, a, b, shapes, scale)


@kernel(ops.absdiff)
@declares(halo=halos.pointwise, in_place=True)
def absdiff(a: Mat, b: Mat, *, shapes: Shapes, into: Into = afresh) -> Mat:
    def fast(a: Mat, b: Mat, depth: int) -> Mat:
        if isinstance(a, tuple) or isinstance(b, tuple):  # cv2.absdiff would saturate the scalar.
            return cv2.max(cv2.subtract(a, b, dtype=depth), cv2.subtract(b, a, dtype=depth))
        return into(cv2.absdiff, a, b)

    return _additive(fast, lambda a, b: abs(a - b), a, b, shapes)


@kernel(ops.minimum)
@declares(halo=_unless_floats, in_place=True)
def minimum(a: Mat, b: Mat, *, shapes: Shapes, into: Into = afresh) -> Mat:
    return _additive(lambda a, b, _: into(cv2.min, a, b), np.minimum, a, b, shapes)


@kernel(ops.maximum)
@declares(halo=_unless_floats, in_place=True)
def maximum(a: Mat, b: Mat, *, shapes: Shapes, into: Into = afresh) -> Mat:
    return _additive(lambda a, b, _: into(cv2.max, a, b), np.maximum, a, b, shapes)


@kernel(ops.add_weighted)
@declares(halo=halos.whole_vectors, in_place=True)
def add_weighted(
    a: Mat,
    b: Mat,
    *,
    alpha: float,
    beta: float,
    gamma: float,
    dtype: str | None,
    shapes: Shapes,
    into: Into = afresh,
) -> Mat:
    def fast(a: Mat, b: Mat, depth: int) -> Mat:
        return into(cv2.addWeighted, a, alpha, b, beta, gamma, dtype=depth)

    return _compute(
        fast, lambda a, b: a * alpha + b * beta + gamma, a, b, shapes, alpha, beta, gamma
    )


def _on_floats(function: Formula, shapes: Shapes, *arrays: Mat, **options: bool) -> Any:
    """Run a function of OpenCV that NumPy has no equal of, on tensors laid out as one row."""
    if suits_opencv(*shapes.inputs):
        return function(*arrays, **options)
    single = len(shapes.outputs) == 1
    if not arrays[0].size:
        return arrays[0] if single else arrays
    rows = function(*(array.reshape(1, -1) for array in arrays), **options)
    shape = arrays[0].shape
    return rows.reshape(shape) if single else [row.reshape(shape) for row in rows]


@kernel(ops.sqrt)
@declares(halo=halos.pointwise, in_place=True)
def sqrt(value: Mat, *, shapes: Shapes, into: Into = afresh) -> Mat:
    if suits_opencv(*shapes.inputs):
        return into(cv2.sqrt, value)
    return _on_floats(cv2.sqrt, shapes, value)


@kernel(ops.polar_to_cart)
@declares(halo=_if_gray)
def polar_to_cart(magnitude: Mat, angle: Mat, *, degrees: bool, shapes: Shapes) -> Any:
    return _on_floats(cv2.polarToCart, shapes, magnitude, angle, angleInDegrees=degrees)


@kernel(ops.cart_to_polar)
@declares(halo=_if_gray)
def cart_to_polar(x: Mat, y: Mat, *, degrees: bool, shapes: Shapes) -> Any:
    return _on_floats(cv2.cartToPolar, shapes, x, y, angleInDegrees=degrees)


@kernel(ops.phase)
@declares(halo=_if_gray)
def phase(x: Mat, y: Mat, *, degrees: bool, shapes: Shapes) -> Mat:
    return _on_floats(cv2.phase, shapes, x, y, angleInDegrees=degrees)
