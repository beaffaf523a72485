from typing import Any

import cv2

from skerry.worker.backends.cpu.elementwise import channels as cpu
from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.operands import as_dtype, planar
from skerry.worker.backends.opencl.kernels.statistics import hosted_norm
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.elementwise import channels as ops

kernel(ops.split, on=OPENCL)(cpu.split)
kernel(ops.merge, on=OPENCL)(cpu.merge)


@kernel(ops.lut, on=OPENCL, unless=planar, on_host=[1])
def lut(image: Mat, table: Mat) -> Mat:
    return cv2.LUT(image, table.reshape(1, 256, -1))


def _extreme(shapes: Shapes, *, scale: float, offset: float, **_: Any) -> str | None:
    if max(abs(scale), abs(offset)) > 1e30:
        return "its scale or offset would overflow float32"
    return None


@kernel(ops.convert, on=OPENCL, unless=_extreme)
def convert(value: Mat, *, dtype: str | None, scale: float, offset: float, shapes: Shapes) -> Mat:
    target = shapes.outputs[0].dtype
    if (scale, offset) == (1, 0):
        return as_dtype(value, target)
    factors: Mat = (scale,) * 4
    offsets: Mat = (offset,) * 4
    scaled = cv2.multiply(value, factors, dtype=cv2.CV_32F)
    return cv2.add(scaled, offsets, dtype=DEPTH[target])


@kernel(ops.normalize, on=OPENCL, unless=hosted_norm)
def normalize(
    value: Mat, *, high: float, low: float, norm: str, dtype: str | None, shapes: Shapes
) -> Mat:
    kind, depth = getattr(cv2, f"NORM_{norm.upper()}"), DEPTH[shapes.outputs[0].dtype]
    fresh: Mat = None
    return cv2.normalize(value, fresh, high, low, kind, depth)
