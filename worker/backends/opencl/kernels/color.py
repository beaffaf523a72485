from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.images import color as cpu
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.geometry import to_planar
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import color as ops


def _hosted_space(shapes: Shapes, *, to: str, source: str, **_: Any) -> str | None:
    if to == "yuv422" or source.startswith("bayer_") or source == "luv":
        return f"OpenCV has no OpenCL kernel from {source} to {to}"
    return "there is nothing to convert" if to == source else None


kernel(ops.convert_color, on=OPENCL, unless=_hosted_space)(cpu.convert_color)
kernel(ops.weighted_gray, on=OPENCL)(cpu.weighted_gray)
kernel(ops.equalize_histogram, on=OPENCL)(cpu.equalize_histogram)


def _only_luma(shapes: Shapes, *, to: str, **_: Any) -> str | None:
    return "there is nothing to convert" if to == "gray" else None


@kernel(ops.convert_nv12, on=OPENCL, unless=_only_luma, on_host=[0, 1])
def convert_nv12(y: Mat, uv: Mat, *, to: str, planar: bool, shapes: Shapes) -> Mat:
    """OpenCV's OpenCL kernel takes both planes in one buffer, which is joined before it goes up."""
    planes: Mat = np.vstack([y, uv.reshape(len(uv), -1)])
    image = cv2.cvtColor(cv2.UMat(planes), getattr(cv2, f"COLOR_YUV2{to.upper()}_NV12"))
    return to_planar(image, shapes=shapes) if planar else image
