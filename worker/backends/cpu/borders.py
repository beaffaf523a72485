"""Borders for OpenCV's filters, which cannot wrap around and know no constant but 0."""

from collections.abc import Callable
from typing import Any

import cv2

from skerry.worker.backends.cpu.flags import BORDER, Mat

Pair = tuple[int, int]


def per_channel(value: float | tuple[float, ...]) -> tuple[float, ...]:
    """Four numbers, since OpenCV would give a lone one to the first channel only."""
    return (*value, 0.0, 0.0, 0.0)[:4] if isinstance(value, tuple) else (value,) * 4


def bordered(
    run: Callable[[Mat, int], Mat],
    image: Mat,
    size: Pair,
    anchor: Pair | None,
    border: str,
    border_value: Any,
) -> Mat:
    """Call `run(image, border flag)` for a kernel of `size`, on a padded copy if need be."""
    if border not in ("wrap", "constant"):
        return run(image, BORDER[border])
    left, top = anchor or (size[0] // 2, size[1] // 2)
    right, bottom = size[0] - 1 - left, size[1] - 1 - top
    wide = cv2.copyMakeBorder(
        image, top, bottom, left, right, BORDER[border], value=per_channel(border_value)
    )
    return run(wide, cv2.BORDER_REPLICATE)[top : -bottom or None, left : -right or None]
