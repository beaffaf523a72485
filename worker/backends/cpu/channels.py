from collections.abc import Sequence

import cv2
import numpy as np

from skerry.worker.backends.cpu import statistics
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.operands import saturate, suits_opencv
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops import channels as ops

_SINGLE_PRECISION = {"uint8", "int8", "uint16", "int16", "float32"}


@kernel(ops.split)
def split(image: Mat, *, channels: int, shapes: Shapes) -> Sequence[Mat]:
    if suits_opencv(*shapes.inputs):
        return cv2.split(image)
    return [image[:, :, channel].copy() for channel in range(channels)]


@kernel(ops.merge)
def merge(*channels: Mat, shapes: Shapes) -> Mat:
    return cv2.merge(channels) if suits_opencv(*shapes.inputs) else np.dstack(channels)


@kernel(ops.lut)
def lut(image: Mat, table: Mat, *, shapes: Shapes) -> Mat:
    columns, indices = table.reshape(256, -1), image.view(np.uint8)
    if suits_opencv(*shapes.outputs):
        return cv2.LUT(indices, columns[None])
    return columns[indices, np.arange(columns.shape[1])]


def rescaled(value: Mat, scale: float, offset: float, dtype: str) -> Mat:
    if (scale, offset) == (1, 0):
        return saturate(value, dtype)
    with np.errstate(all="ignore"):
        if {value.dtype.name, dtype} <= _SINGLE_PRECISION:
            # Rounds as OpenCV's fused multiply-add in float32 does, so that halves fall alike.
            wide = value.astype(np.float64) * np.float32(scale) + np.float32(offset)
            return saturate(wide.astype(np.float32), dtype)
        return saturate(value.astype(np.float64) * scale + offset, dtype)


@kernel(ops.convert)
def convert(value: Mat, *, dtype: str | None, scale: float, offset: float, shapes: Shapes) -> Mat:
    result = shapes.outputs[0]
    if shapes.inputs[0].dtype == "uint8" and suits_opencv(result) and (scale, offset) != (1, 0):
        table = rescaled(np.arange(256, dtype=np.uint8), scale, offset, result.dtype)
        return cv2.LUT(value, table[None])
    return rescaled(value, scale, offset, result.dtype)


@kernel(ops.normalize)
def normalize(
    value: Mat, *, high: float, low: float, norm: str, dtype: str | None, shapes: Shapes
) -> Mat:
    least = extent = 0.0
    if norm != "minmax":
        (extent,) = statistics.norm(value, kind=norm, shapes=shapes)
    elif value.size:
        least = float(value.min())
        extent = float(value.max()) - least
    scale = (high - low) * (1 / extent) if extent > np.finfo(np.float64).eps else 0.0
    return convert(value, dtype=dtype, scale=scale, offset=low - least * scale, shapes=shapes)
