"""OpenCV's constants for the named options of ops."""

from typing import Any

import cv2

# What a kernel gets for an image or a tensor. OpenCV's stubs overload on it too finely to share.
Mat = Any

INTERPOLATION = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
