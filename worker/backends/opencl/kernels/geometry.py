from collections.abc import Sequence
from typing import Any

import cv2

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.images import geometry as cpu
from skerry.worker.backends.cpu.regions import filled, paste, window
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import geometry as ops


def _hosted_resize(shapes: Shapes, *, interpolation: str, **_: Any) -> str | None:
    if interpolation not in ("nearest", "linear", "area"):
        return f"OpenCV has no OpenCL kernel for {interpolation} interpolation"
    source, result = shapes.inputs[0], shapes.outputs[0]
    shrinks = result.width <= source.width and result.shape[0] <= source.shape[0]
    if interpolation == "area" and not shrinks:
        return "OpenCV has no OpenCL kernel for enlarging by area"
    return None


kernel(ops.resize, on=OPENCL, unless=_hosted_resize)(cpu.resize)
kernel(ops.crop, on=OPENCL)(cpu.crop)
kernel(ops.center_crop, on=OPENCL)(cpu.center_crop)
kernel(ops.flip, on=OPENCL)(cpu.flip)
kernel(ops.transpose, on=OPENCL)(cpu.transpose)


def _joined(parts: Sequence[Mat], sizes: Sequence[Any], whole: Any, across: bool = False) -> Mat:
    """cv2.hconcat and cv2.vconcat would pass through the host."""
    result, x, y = filled(whole), 0, 0
    for part, (width, height) in zip(parts, sizes, strict=True):
        paste(part, result, x, y, width, height)
        x, y = (x + width, 0) if across else (0, y + height)
    return result


def _planes(image: Mat, shapes: Shapes) -> list[Mat]:
    count = shapes.outputs[0].channels
    height, width = shapes.inputs[0].shape
    return [window(image, 0, n * height // count, width, height // count) for n in range(count)]


@kernel(ops.concat, on=OPENCL)
def concat(first: Mat, second: Mat, *, direction: str, shapes: Shapes) -> Mat:
    sizes = [value.size for value in shapes.inputs]
    return _joined([first, second], sizes, shapes.outputs[0], direction == "horizontal")


@kernel(ops.to_planar, on=OPENCL)
def to_planar(image: Mat, *, shapes: Shapes) -> Mat:
    result = shapes.outputs[0]
    return _joined(cv2.split(image), [result.size] * result.channels, result)


@kernel(ops.to_interleaved, on=OPENCL)
def to_interleaved(image: Mat, *, shapes: Shapes) -> Mat:
    return cv2.merge(_planes(image, shapes))


@kernel(ops.resize_planar, on=OPENCL, unless=_hosted_resize)
def resize_planar(image: Mat, *, shapes: Shapes, **params: Any) -> Mat:
    planes = [cpu.resize(plane, factor=None, **params) for plane in _planes(image, shapes)]
    return _joined(planes, [params["size"]] * len(planes), shapes.outputs[0])
