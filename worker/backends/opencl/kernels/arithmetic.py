from collections.abc import Sequence
from typing import Any

import cv2

from skerry.worker.backends.cpu.elementwise import arithmetic as cpu
from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.backends.cpu.operands import stays_in_range
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.operands import kernel_with_scalars, planar
from skerry.worker.graph.ir.values import Tensor
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.elementwise import arithmetic as ops


def _moderate(shapes: Shapes, numbers: Sequence[float]) -> bool:
    return stays_in_range([], shapes.outputs[0], numbers)


def _overflows(shapes: Shapes, **params: Any) -> str | None:
    factors = [params[name] for name in ("scale", "alpha", "beta", "gamma") if name in params]
    if not stays_in_range(shapes.inputs, shapes.outputs[0], factors):
        return "OpenCV's arithmetic could overflow on these types or factors"
    return planar(shapes)


def _mixed_division(shapes: Shapes, **params: Any) -> str | None:
    if len({v.dtype for v in (*shapes.inputs, *shapes.outputs) if isinstance(v, Tensor)}) > 1:
        return "OpenCV's result for a zero divisor depends on the mix of types"
    return _overflows(shapes, **params)


def _divide(a: Mat, b: Mat, *, scale: float, dtype: str | None, shapes: Shapes) -> Mat:
    return cv2.divide(a, b, scale=scale, dtype=DEPTH[shapes.outputs[0].dtype])


kernel_with_scalars(ops.add, cpu.add, _moderate, unless=_overflows)
kernel_with_scalars(ops.subtract, cpu.subtract, _moderate, unless=_overflows)
kernel_with_scalars(ops.multiply, cpu.multiply, _moderate, unless=_overflows)
kernel_with_scalars(ops.divide, cpu.divide, _moderate, _divide, unless=_mixed_division)
kernel_with_scalars(ops.absdiff, cpu.absdiff, _moderate, unless=_overflows)
kernel_with_scalars(ops.minimum, cpu.minimum, _moderate, unless=_overflows)
kernel_with_scalars(ops.maximum, cpu.maximum, _moderate, unless=_overflows)
kernel(ops.add_weighted, on=OPENCL, unless=_overflows)(cpu.add_weighted)
kernel(ops.sqrt, on=OPENCL, unless=planar)(cpu.sqrt)
kernel(ops.polar_to_cart, on=OPENCL, unless=planar)(cpu.polar_to_cart)
kernel(ops.cart_to_polar, on=OPENCL, unless=planar)(cpu.cart_to_polar)
kernel(ops.phase, on=OPENCL, unless=planar)(cpu.phase)
