from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.video import frames as ops


@kernel(ops.frame_bgr)
def frame_bgr(frame: Frame) -> Mat:
    if frame.format == "NV12":
        return cv2.cvtColorTwoPlane(frame.planes[0], frame.planes[1], cv2.COLOR_YUV2BGR_NV12)
    plane = frame.planes[0]
    return plane if frame.format == "BGR" else cv2.cvtColor(plane, cv2.COLOR_GRAY2BGR)


def pixels_of(data: Any) -> Mat:
    return frame_bgr(data) if isinstance(data, Frame) else data


@kernel(ops.frame_y)
def frame_y(frame: Frame) -> Mat:
    if frame.format != "BGR":
        return frame.planes[0]
    # I420 needs even sides, and a pixel's luma does not depend on its neighbours.
    even = cv2.copyMakeBorder(
        frame.planes[0], 0, frame.height % 2, 0, frame.width % 2, cv2.BORDER_REPLICATE
    )
    return cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)[: frame.height, : frame.width]


@kernel(ops.frame_uv)
def frame_uv(frame: Frame, *, shapes: Shapes) -> Mat:
    if frame.format == "NV12":
        return frame.planes[1]
    if frame.format == "GRAY":
        return np.full(shapes.outputs[0].shape, 127, np.uint8)
    chroma = cv2.cvtColor(frame.planes[0], cv2.COLOR_BGR2YUV_I420)[frame.height :]
    return cv2.merge(list(chroma.reshape(2, frame.height // 2, frame.width // 2)))


@kernel(ops.size)
def size(value: Any, *, shapes: Shapes) -> tuple[int, ...]:
    return (
        value[2:] if isinstance(value, tuple) else (shapes.inputs[0].width, shapes.inputs[0].height)
    )


@kernel(ops.copy)
def copy(value: Any) -> Any:
    return value  # No kernel changes its inputs, and the executor copies what reaches the caller.
