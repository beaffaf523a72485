"""Borders for OpenCV's filters, which cannot wrap around and know no constant but 0."""

from collections.abc import Callable
from typing import Any

import cv2

from skerry.worker.backends.cpu.flags import BORDER, Mat
from skerry.worker.backends.cpu.regions import filled, paste, window
from skerry.worker.graph.kernels import Into, Shapes, afresh

Pair = tuple[int, int]


def per_channel(value: float | tuple[float, ...]) -> tuple[float, ...]:
    """Four numbers, since OpenCV would give a lone one to the first channel only."""
    return (*value, 0.0, 0.0, 0.0)[:4] if isinstance(value, tuple) else (value,) * 4


def bordered(
    run: Callable[[Into, Mat, int], Mat],
    image: Mat,
    shapes: Shapes,
    size: Pair,
    anchor: Pair | None,
    border: str,
    border_value: Any,
    into: Into = afresh,
) -> Mat:
    """Call `run(into, image, border flag)` for a kernel of `size`, on a padded copy if need be."""
    if border not in ("wrap", "constant"):
        return run(into, image, BORDER[border])
    left, top = anchor or (size[0] // 2, size[1] // 2)
    right, bottom = size[0] - 1 - left, size[1] - 1 - top
    source, value = shapes.inputs[0], per_channel(border_value)
    if isinstance(image, cv2.UMat) and border == "constant":
        width, height = left + source.width + right, top + source.height + bottom
        wide = filled(source.changed(width=width, height=height), value)
        paste(image, wide, left, top, *source.size)
    else:
        wide = cv2.copyMakeBorder(image, top, bottom, left, right, BORDER[border], value=value)
    height = source.height if isinstance(image, cv2.UMat) else len(image)  # It may be a strip.
    return window(run(afresh, wide, cv2.BORDER_REPLICATE), left, top, source.width, height)
