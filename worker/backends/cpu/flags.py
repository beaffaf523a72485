"""OpenCV's constants for the named options of ops."""

from typing import Any

import cv2

# What a kernel gets for an image or a tensor. OpenCV's stubs overload on it too finely to share.
Mat = Any

DEPTH = {
    "uint8": cv2.CV_8U,
    "int8": cv2.CV_8S,
    "uint16": cv2.CV_16U,
    "int16": cv2.CV_16S,
    "int32": cv2.CV_32S,
    "float32": cv2.CV_32F,
    "float64": cv2.CV_64F,
}
INTERPOLATION = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
    "nearest_exact": cv2.INTER_NEAREST_EXACT,
    "linear_exact": cv2.INTER_LINEAR_EXACT,
}
BORDER = {
    "constant": cv2.BORDER_CONSTANT,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "reflect101": cv2.BORDER_REFLECT_101,
    "wrap": cv2.BORDER_WRAP,
}
