from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import INTERPOLATION, Mat
from skerry.worker.backends.cpu.rects import region
from skerry.worker.backends.cpu.regions import window
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.images import geometry as ops
from skerry.worker.graph.ops.rules import sized

_FLIPS = {"horizontal": 1, "vertical": 0, "both": -1}


@kernel(ops.resize)
@declares()
def resize(
    image: Mat,
    *,
    size: tuple[int, int] | None,
    factor: Any,
    interpolation: str,
    into: Into = afresh,
) -> Mat:
    x, y = factor if isinstance(factor, tuple) else (factor or 0,) * 2
    return into(cv2.resize, image, size, fx=x, fy=y, interpolation=INTERPOLATION[interpolation])


@kernel(ops.resize_to)
def resize_to(image: Mat, size: tuple[int, int], *, interpolation: str, shapes: Shapes) -> Mat:
    sized(shapes.inputs[0], *size)  # The rule could not see this size.
    return cv2.resize(image, size, interpolation=INTERPOLATION[interpolation])


@kernel(ops.crop_to)
def crop_to(image: Mat, rect: tuple[int, int, int, int]) -> Mat:
    pixels = region(image, rect)
    require(pixels is not None, f"rect has nothing inside the image: it is {rect}")
    return pixels


@kernel(ops.resize_planar)
def resize_planar(image: Mat, *, size: tuple[int, int], interpolation: str, shapes: Shapes) -> Mat:
    planes = np.split(image, shapes.outputs[0].channels)
    flag = INTERPOLATION[interpolation]
    return cv2.vconcat([cv2.resize(plane, size, interpolation=flag) for plane in planes])


@kernel(ops.to_planar)
def to_planar(image: Mat) -> Mat:
    return cv2.vconcat(cv2.split(image))


@kernel(ops.to_interleaved)
def to_interleaved(image: Mat, *, shapes: Shapes) -> Mat:
    return cv2.merge(np.split(image, shapes.outputs[0].channels))


@kernel(ops.crop)
def crop(image: Mat, *, rect: tuple[int, int, int, int]) -> Mat:
    return window(image, *rect)


@kernel(ops.center_crop)
def center_crop(image: Mat, *, fraction: float, shapes: Shapes) -> Mat:
    side, (width, height) = shapes.outputs[0].width, shapes.inputs[0].size
    return window(image, (width - side) // 2, (height - side) // 2, side, side)


@kernel(ops.flip)
@declares()
def flip(image: Mat, *, direction: str, into: Into = afresh) -> Mat:
    return into(cv2.flip, image, _FLIPS[direction])


@kernel(ops.transpose)
@declares()
def transpose(image: Mat, *, into: Into = afresh) -> Mat:
    return into(cv2.transpose, image)


@kernel(ops.concat)
def concat(first: Mat, second: Mat, *, direction: str) -> Mat:
    return (cv2.hconcat if direction == "horizontal" else cv2.vconcat)([first, second])
