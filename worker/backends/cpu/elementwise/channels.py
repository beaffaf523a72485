from collections.abc import Sequence

import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.measures import statistics
from skerry.worker.backends.cpu.operands import saturate, suits_opencv
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.elementwise import channels as ops

_SINGLE_PRECISION = {"uint8", "int8", "uint16", "int16", "float32"}
_BITS_OF_2_TO_31 = 0x4F000000  # As a float32. Those of NaN and of negative numbers are greater.


@kernel(ops.split)
@declares(halo=halos.pointwise)
def split(image: Mat, *, channels: int, shapes: Shapes) -> Sequence[Mat]:
    if suits_opencv(*shapes.inputs):
        return cv2.split(image)
    return [image[:, :, channel].copy() for channel in range(channels)]


@kernel(ops.merge)
@declares(halo=halos.pointwise)
def merge(*channels: Mat, shapes: Shapes, into: Into = afresh) -> Mat:
    return into(_merged, *channels) if suits_opencv(*shapes.inputs) else np.dstack(channels)


def _merged(*channels: Mat, dst: Mat = None) -> Mat:
    return cv2.merge(channels, dst)


@kernel(ops.lut)
@declares(halo=halos.pointwise, tables=True)
def lut(image: Mat, table: Mat, *, shapes: Shapes, into: Into = afresh) -> Mat:
    columns, indices = table.reshape(256, -1), image.view(np.uint8)
    if suits_opencv(*shapes.outputs):
        if image.dtype == np.uint8:
            return into(cv2.LUT, image, columns[None])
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


def _to_bytes(floats: Mat, dst: Mat = None) -> Mat:
    """OpenCV rounds fastest, but is right only from 0 to 2**31. One look at the bits tells."""
    if floats.view(np.uint32).max() >= _BITS_OF_2_TO_31:
        floats = floats.clip(0, 255)
        floats[np.isnan(floats)] = 0
    return cv2.convertScaleAbs(floats, dst)


def _widened(value: Mat, dtype: str, dst: Mat = None) -> Mat:
    if dst is None:
        return value.astype(dtype)
    dst[...] = value
    return dst


@kernel(ops.convert)
@declares(halo=halos.pointwise)
def convert(
    value: Mat,
    *,
    dtype: str | None,
    scale: float,
    offset: float,
    shapes: Shapes,
    into: Into = afresh,
    tame: bool = False,  # See `bound_values`.
) -> Mat:
    source, result = shapes.inputs[0].dtype, shapes.outputs[0]
    if (scale, offset) == (1, 0) and source != result.dtype and suits_opencv(*shapes.inputs):
        if (source, result.dtype) == ("float32", "uint8"):
            return into(cv2.convertScaleAbs if tame else _to_bytes, value)
        if np.can_cast(source, result.dtype):
            return into(_widened, value, result.dtype)
    if source == "uint8" and suits_opencv(result) and (scale, offset) != (1, 0):
        table = rescaled(np.arange(256, dtype=np.uint8), scale, offset, result.dtype)
        return into(cv2.LUT, value, table[None])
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
