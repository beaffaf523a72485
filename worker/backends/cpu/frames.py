from typing import Any

import cv2

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.frames import Frame
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops import frames as ops


@kernel(ops.frame_bgr)
def frame_bgr(frame: Frame) -> Mat:
    if frame.format == "NV12":
        return cv2.cvtColorTwoPlane(frame.planes[0], frame.planes[1], cv2.COLOR_YUV2BGR_NV12)
    plane = frame.planes[0]
    return plane if frame.format == "BGR" else cv2.cvtColor(plane, cv2.COLOR_GRAY2BGR)


def pixels_of(data: Any) -> Mat:
    return frame_bgr(data) if isinstance(data, Frame) else data


@kernel(ops.size)
def size(value: Any, *, shapes: Shapes) -> tuple[int, ...]:
    return (
        value[2:] if isinstance(value, tuple) else (shapes.inputs[0].width, shapes.inputs[0].height)
    )


@kernel(ops.copy)
def copy(value: Any) -> Any:
    return value  # No kernel changes its inputs, and the executor copies what reaches the caller.
