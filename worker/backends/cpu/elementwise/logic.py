import operator
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.operands import is_float, laid_over, saturate, suits_opencv
from skerry.worker.graph.ir.values import Tensor
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.elementwise import logic as ops

MODES = {
    "binary": cv2.THRESH_BINARY,
    "binary_inverse": cv2.THRESH_BINARY_INV,
    "truncate": cv2.THRESH_TRUNC,
    "to_zero": cv2.THRESH_TOZERO,
    "to_zero_inverse": cv2.THRESH_TOZERO_INV,
}
_METHODS = {"otsu": cv2.THRESH_OTSU, "triangle": cv2.THRESH_TRIANGLE}


def _comparable(operand: Any, value: Tensor) -> Mat:
    """A scalar is narrowed to a float's type, so that a float32 0.1 equals the scalar 0.1."""
    if not isinstance(operand, tuple):
        return operand
    numbers = laid_over(operand, value)
    if is_float(value):
        return saturate(numbers, value.dtype)
    narrowed = saturate(numbers, value.dtype)  # Spares widening every element to float64.
    return narrowed if np.array_equal(narrowed, numbers) else numbers


def _as_mask(truths: Mat) -> Mat:
    return np.asarray(truths).view(np.uint8) * np.uint8(255)


def comparison(code: int, exact: Callable[..., Mat]) -> Callable[..., Mat]:
    @declares(halo=halos.pointwise)
    def compare(a: Mat, b: Mat, *, per_channel: bool, shapes: Shapes, into: Into = afresh) -> Mat:
        dtypes = [value.dtype for value in shapes.inputs if isinstance(value, Tensor)]
        if dtypes == ["uint8"] * 2 and suits_opencv(*shapes.inputs):
            return into(cv2.compare, a, b, code)
        if not per_channel:
            a, b = (side[:1] * 4 if isinstance(side, tuple) else side for side in (a, b))
        value = shapes.outputs[0].with_dtype(dtypes[0])
        return _as_mask(exact(_comparable(a, value), _comparable(b, value)))

    return compare


COMPARISONS = {
    ops.greater: (cv2.CMP_GT, np.greater),
    ops.greater_equal: (cv2.CMP_GE, np.greater_equal),
    ops.less: (cv2.CMP_LT, np.less),
    ops.less_equal: (cv2.CMP_LE, np.less_equal),
    ops.equal: (cv2.CMP_EQ, np.equal),
    ops.not_equal: (cv2.CMP_NE, np.not_equal),
}
for op, ways in COMPARISONS.items():
    kernel(op)(comparison(*ways))


def _bitwise(fast: Callable[..., Mat], exact: Callable[..., Mat]) -> Callable[..., Mat]:
    @declares(halo=halos.pointwise)
    def combine(*operands: Mat, shapes: Shapes, into: Into = afresh) -> Mat:
        result = shapes.outputs[0]
        if suits_opencv(*shapes.inputs) and not any(isinstance(v, tuple) for v in operands):
            return into(fast, *operands)
        bits = result.dtype.replace("float", "uint")
        arrays = [saturate(laid_over(operand, result), result.dtype) for operand in operands]
        return np.asarray(exact(*(array.view(bits) for array in arrays))).view(result.dtype)

    return combine


kernel(ops.bitwise_and)(_bitwise(cv2.bitwise_and, np.bitwise_and))
kernel(ops.bitwise_or)(_bitwise(cv2.bitwise_or, np.bitwise_or))
kernel(ops.bitwise_xor)(_bitwise(cv2.bitwise_xor, np.bitwise_xor))
kernel(ops.bitwise_not)(_bitwise(cv2.bitwise_not, np.invert))


@kernel(ops.select)
@declares(halo=halos.pointwise)
def select(inside: Mat, outside: Mat, mask: Mat, *, shapes: Shapes) -> Mat:
    if suits_opencv(*shapes.inputs):
        return cv2.copyTo(inside, mask, outside.copy())
    if mask.ndim < inside.ndim:
        mask = mask[..., None]
    elif mask.shape != inside.shape:
        mask = np.tile(mask, (shapes.outputs[0].channels, 1))  # The image is planar.
    return np.where(mask, inside, outside)


@kernel(ops.apply_mask)
@declares(halo=halos.pointwise)
def apply_mask(value: Mat, mask: Mat, *, shapes: Shapes) -> Mat:
    if suits_opencv(*shapes.inputs):
        return cv2.copyTo(value, mask)
    return select(value, np.zeros_like(value), mask, shapes=shapes)


def height_of(high: tuple[float, ...] | None, dtype: str) -> Mat:
    return saturate(255 if high is None else high[0], dtype)


def _thresholded(image: Mat, level: float, top: float, mode: int, dst: Mat = None) -> Mat:
    return cv2.threshold(image, level, top, mode, dst)[1]


@kernel(ops.threshold)
@declares(halo=halos.pointwise)
def threshold(
    value: Mat,
    level: tuple[float, ...],
    high: tuple[float, ...] | None = None,
    *,
    mode: str,
    shapes: Shapes,
    into: Into = afresh,
) -> Mat:
    result = shapes.outputs[0]
    top, zero = height_of(high, result.dtype), np.zeros((), result.dtype)
    if suits_opencv(result) and result.dtype == "uint8" and abs(level[0]) < 2**30:
        return into(_thresholded, value, level[0], float(top), MODES[mode])
    cap = saturate(level[0] if is_float(result) else np.floor(level[0]), result.dtype)
    above, below = {
        "binary": (top, zero),
        "binary_inverse": (zero, top),
        "truncate": (cap, value),
        "to_zero": (value, zero),
        "to_zero_inverse": (zero, value),
    }[mode]
    return np.where(value > _comparable(level[:1], result), above, below)


@kernel(ops.auto_threshold)
def auto_threshold(
    image: Mat, high: tuple[float, ...] | None = None, *, method: str, mode: str, shapes: Shapes
) -> tuple[Mat, tuple[float]]:
    top = float(height_of(high, shapes.outputs[0].dtype))
    level, result = cv2.threshold(image, 0, top, MODES[mode] | _METHODS[method])
    return result, (level,)


@kernel(ops.in_range)
@declares(halo=halos.pointwise)
def in_range(
    image: Mat,
    low: tuple[float, ...],
    high: tuple[float, ...],
    *,
    shapes: Shapes,
    into: Into = afresh,
) -> Mat:
    value = shapes.inputs[0]
    if suits_opencv(value) and value.dtype == "uint8" and all(abs(n) < 2**30 for n in low + high):
        return into(cv2.inRange, image, low, high)
    if not is_float(value):
        low, high = tuple(np.rint(low)), tuple(np.rint(high))
    within = (image >= _comparable(low, value)) & (image <= _comparable(high, value))
    return _as_mask(np.atleast_3d(within).all(axis=2))


@kernel(ops.compare_numbers)
@kernel(ops.combine_conditions)
def decide(a: float, b: float, *, test: str) -> bool:
    return bool(_TESTS[test](a, b))


_TESTS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
