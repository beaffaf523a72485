import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.images.geometry import to_planar
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.images import color as ops


def color_code(source: str, to: str) -> int | None:
    """OpenCV's code for a conversion that it makes in one step."""
    if source == "i420":
        name = f"YUV2{to.upper()}_I420"
    elif source.startswith("bayer_"):
        name = f"Bayer{source.removeprefix('bayer_').upper()}2{to.upper()}"
    else:
        name = f"{source}2{'yuv_i420' if to == 'i420' else to}".upper()
    return getattr(cv2, f"COLOR_{name}", None)


def _unless_mosaic(shapes: Shapes, *, to: str, source: str) -> int | None:
    """OpenCV converts row by row, but for the layouts in which a row's meaning is its place."""
    return None if "i420" in (to, source) or source.startswith("bayer_") else 0


@kernel(ops.convert_color)
@declares(halo=_unless_mosaic)
def convert_color(image: Mat, *, to: str, source: str, into: Into = afresh) -> Mat:
    if source == to:
        return image
    if to == "yuv422":
        return _yuv422(convert_color(image, to="rgb", source=source))
    code = color_code(source, to)
    if code is None:
        return convert_color(convert_color(image, to="bgr", source=source), to=to, source="bgr")
    return into(cv2.cvtColor, image, code)


def _yuv422(rgb: Mat) -> Mat:
    """G-API's fixed-point arithmetic, which matches none of OpenCV's conversion codes."""
    red, green, blue = np.moveaxis(rgb.astype(np.int32) << 7, 2, 0)
    luma = (19595 * red >> 16) + (38470 * green >> 16) + (7471 * blue >> 16)
    packed = np.empty((*luma.shape, 2), np.int32)
    packed[:, 0::2, 0] = ((2015 * (blue - luma)[:, ::2] >> 16) + 1028) >> 3
    packed[:, 1::2, 0] = ((3592 * (red - luma)[:, ::2] >> 16) + 1028) >> 3
    packed[:, :, 1] = (luma + 64) >> 7
    return packed.clip(0, 255).astype(np.uint8)


@kernel(ops.convert_nv12)
def convert_nv12(y: Mat, uv: Mat, *, to: str, planar: bool) -> Mat:
    if to == "gray":
        return y
    code = cv2.COLOR_YUV2BGR_NV12 if to == "bgr" else cv2.COLOR_YUV2RGB_NV12
    image = cv2.cvtColorTwoPlane(y, uv, code)
    return to_planar(image) if planar else image


@kernel(ops.weighted_gray)
@declares(halo=halos.whole_vectors)
def weighted_gray(image: Mat, *, weights: tuple[float, float, float]) -> Mat:
    first, second, third = cv2.split(image)
    partial = cv2.addWeighted(first, weights[0], second, weights[1], 0)
    return cv2.addWeighted(partial, 1, third, weights[2], 0)


@kernel(ops.equalize_histogram)
def equalize_histogram(image: Mat) -> Mat:
    return cv2.equalizeHist(image)
