"""Cuts and pastes parts of images on a device, where OpenCV's own copies pass through the host."""

from collections.abc import Sequence

import cv2

from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.graph.ir.values import Image


def window(image: Mat, x: int, y: int, width: int, height: int) -> Mat:
    if not isinstance(image, cv2.UMat):
        return image[y : y + height, x : x + width]
    # A copy, since a filter would read a view's surroundings in place of its border.
    view = cv2.UMat(image, (y, y + height), (x, x + width))
    return cv2.bitwise_or(view, view)


def filled(like: Image, numbers: Sequence[float] = (0, 0, 0, 0)) -> Mat:
    height, width, channels = (*like.shape, 1)[:3]
    return cv2.UMat(height, width, cv2.CV_MAKETYPE(DEPTH[like.dtype], channels), numbers)


def paste(part: Mat, whole: Mat, x: int, y: int, width: int, height: int) -> None:
    cv2.bitwise_or(part, part, cv2.UMat(whole, (y, y + height), (x, x + width)))
