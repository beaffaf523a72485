from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.measures import statistics as cpu
from skerry.worker.backends.cpu.operands import is_float
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.operands import planar
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.measures import statistics as ops


def _channels(shapes: Shapes) -> str | None:
    return None if shapes.inputs[0].channels == 1 else "OpenCV counts only in one channel"


def hosted_norm(shapes: Shapes, **params: Any) -> str | None:
    if params.get("kind", params.get("norm")) in ("l1", "l2"):
        return "OpenCV fails to launch its OpenCL kernel for the l1 and l2 norms"
    return planar(shapes)


def _overflows(shapes: Shapes) -> str | None:
    image = shapes.inputs[0]
    if is_float(image) or image.width * image.height * (np.iinfo(image.dtype).max + 1) < 2**31:
        return None
    return "OpenCV's OpenCL kernel sums in 32 bits, which so large an image could overflow"


kernel(ops.sum, on=OPENCL, unless=_overflows)(cpu.sum_channels)
kernel(ops.norm, on=OPENCL, unless=hosted_norm)(cpu.norm)


@kernel(ops.mean, on=OPENCL, unless=_overflows)
def mean(image: Mat, *, shapes: Shapes) -> Sequence[float]:
    width, height = shapes.inputs[0].size
    return [total / (width * height) for total in cv2.sumElems(image)]  # cv2.mean is host-only.


@kernel(ops.count_nonzero, on=OPENCL, unless=_channels)
def count_nonzero(value: Mat) -> int:
    return cv2.countNonZero(value)
