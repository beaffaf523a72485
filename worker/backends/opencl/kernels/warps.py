from functools import partial
from typing import Any

import cv2

from skerry.worker.backends.cpu.images import warps as cpu
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import warps as ops


def _hosted_warp(shapes: Shapes, *, interpolation: str, border: str, **_: Any) -> str | None:
    if interpolation not in ("nearest", "linear"):
        return f"OpenCV has no OpenCL kernel for {interpolation} interpolation"
    if shapes.inputs[0].dtype == "int16" and interpolation == "linear":
        return "OpenCV's OpenCL kernel samples int16 at other positions than the CPU"
    return None if border == "constant" else "OpenCV has an OpenCL kernel only for constant borders"


# There is no kernel for remap, which OpenCV computes on the host.
_warp_kernel = partial(kernel, on=OPENCL, unless=_hosted_warp, on_host=[1])
_warp_kernel(ops.warp_affine)(partial(cpu.warp, cv2.warpAffine))
_warp_kernel(ops.warp_perspective)(partial(cpu.warp, cv2.warpPerspective))
