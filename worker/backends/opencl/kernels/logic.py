from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.elementwise import logic as cpu
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.operands import is_float, saturate
from skerry.worker.backends.cpu.regions import filled
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.operands import (
    Body,
    as_dtype,
    kernel_with_scalars,
    planar,
)
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.elementwise import logic as ops


def _image(shapes: Shapes) -> Image:
    return next(value for value in shapes.inputs if isinstance(value, Image))


def _in_type(shapes: Shapes, numbers: Sequence[float]) -> bool:
    image = _image(shapes)
    limits: Any = (np.finfo if is_float(image) else np.iinfo)(image.dtype)
    return all(float(limits.min) <= number <= float(limits.max) for number in numbers)


def _survives_float32(shapes: Shapes, numbers: Sequence[float]) -> bool:
    """Whether each number compares with every pixel as its float32 does."""
    if is_float(_image(shapes)):
        return _in_type(shapes, numbers)
    return all(abs(n) < 2**24 and np.float32(n).is_integer() == (n % 1 == 0) for n in numbers)


def _compare(code: int, a: Mat, b: Mat, *, per_channel: bool, shapes: Shapes) -> Mat:
    if not (isinstance(a, tuple) or isinstance(b, tuple)):
        return cv2.compare(a, b, code)

    def as_floats(side: Mat) -> Mat:
        if not isinstance(side, tuple):
            return as_dtype(side, "float32")
        return filled(_image(shapes).with_dtype("float32"), side if per_channel else side[:1] * 4)

    return cv2.compare(as_floats(a), as_floats(b), code)


for op, (code, exact) in cpu.COMPARISONS.items():
    kernel_with_scalars(op, cpu.comparison(code, exact), _survives_float32, partial(_compare, code))


def _bitwise(function: Body, *operands: Mat, shapes: Shapes) -> Mat:
    result = shapes.outputs[0]

    def as_image(side: Mat) -> Mat:
        if not isinstance(side, tuple):
            return side
        return filled(result, saturate(side, result.dtype).astype(float).tolist())

    return function(*map(as_image, operands))


kernel(ops.bitwise_and, on=OPENCL, unless=planar)(partial(_bitwise, cv2.bitwise_and))
kernel(ops.bitwise_or, on=OPENCL, unless=planar)(partial(_bitwise, cv2.bitwise_or))
kernel(ops.bitwise_xor, on=OPENCL, unless=planar)(partial(_bitwise, cv2.bitwise_xor))
kernel(ops.bitwise_not, on=OPENCL, unless=planar)(partial(_bitwise, cv2.bitwise_not))


@kernel(ops.select, on=OPENCL, unless=planar)
def select(inside: Mat, outside: Mat, mask: Mat) -> Mat:
    return cv2.copyTo(inside, mask, cv2.bitwise_or(outside, outside))


@kernel(ops.apply_mask, on=OPENCL, unless=planar)
def apply_mask(value: Mat, mask: Mat, *, shapes: Shapes) -> Mat:
    return cv2.copyTo(value, mask, filled(shapes.outputs[0]))


def _threshold(value: Mat, level: Mat, high: Mat = None, *, mode: str, shapes: Shapes) -> Mat:
    result = shapes.outputs[0]
    cut = level[0] if is_float(result) else np.floor(level[0])
    return cv2.threshold(value, cut, float(cpu.height_of(high, result.dtype)), cpu.MODES[mode])[1]


def _in_range(image: Mat, low: Mat, high: Mat, *, shapes: Shapes) -> Mat:
    return cv2.inRange(image, low, high)


def _clamps_floats(shapes: Shapes, *, mode: str) -> str | None:
    if mode == "truncate" and is_float(shapes.inputs[0]):
        return "OpenCV's OpenCL kernel turns NaN and -inf into the lowest float"
    return planar(shapes)


def _admits_nan(shapes: Shapes) -> str | None:
    if is_float(shapes.inputs[0]):
        return "OpenCV's OpenCL kernel takes NaN to be in every range"
    return planar(shapes)


# The OpenCL kernels saturate a level or a bound to the image's type before they compare.
kernel_with_scalars(ops.threshold, cpu.threshold, _in_type, _threshold, _clamps_floats)
kernel_with_scalars(ops.in_range, cpu.in_range, _in_type, _in_range, _admits_nan)
