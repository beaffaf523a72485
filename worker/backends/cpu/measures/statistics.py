from collections.abc import Sequence

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.backends.cpu.operands import saturate, suits_opencv
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.measures import statistics as ops

_NORMS = {"l1": cv2.NORM_L1, "l2": cv2.NORM_L2, "inf": cv2.NORM_INF}


@kernel(ops.mean)
def mean(image: Mat) -> Sequence[float]:
    return cv2.mean(image)


@kernel(ops.sum)
def sum_channels(image: Mat) -> Sequence[float]:
    return cv2.sumElems(image)


@kernel(ops.norm)
def norm(value: Mat, *, kind: str, shapes: Shapes) -> tuple[float]:
    if suits_opencv(*shapes.inputs) and shapes.inputs[0].dtype != "int32":  # It would overflow.
        return (cv2.norm(value, _NORMS[kind]),)
    row = value.astype(np.float64).reshape(1, -1)
    return (cv2.norm(row, _NORMS[kind]) if row.size else 0.0,)


@kernel(ops.count_nonzero)
def count_nonzero(value: Mat) -> int:
    return int(np.count_nonzero(value))


@kernel(ops.integral)
def integral(
    image: Mat, *, dtype: str | None, squares_dtype: str, shapes: Shapes
) -> tuple[Mat, Mat]:
    sums_dtype = shapes.outputs[0].dtype
    if sums_dtype == "int32" and image.size * 255 >= 2**31:
        require(
            (total := max(cv2.sumElems(image))) < 2**31,
            f'the pixels add up to {total:,.0f}, which int32 cannot hold. Give dtype="float64"',
        )
    if shapes.inputs[0].dtype == "uint8" and (sums_dtype, squares_dtype) != ("float64", "float32"):
        return cv2.integral2(image, sdepth=DEPTH[sums_dtype], sqdepth=DEPTH[squares_dtype])
    # OpenCV has few of the other combinations of types.
    sums, squares = cv2.integral2(image.astype(np.float64), sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)
    return saturate(sums, sums_dtype), saturate(squares, squares_dtype)


@kernel(ops.to_scalar)
def to_scalar(number: float) -> tuple[float, ...]:
    return (number,) * 4
