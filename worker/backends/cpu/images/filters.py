from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.borders import Pair, bordered
from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.images import filters as ops
from skerry.worker.graph.ops.rules import pair

CENTRE = (-1, -1)
_CACHED_ELEMENTS = 2**19
# Each of OpenCV's linear filters keeps the type or makes these changes; others vary by filter.
WIDENINGS = {("uint8", "int16"), ("uint8", "float32"), ("uint16", "float32"), ("int16", "float32")}


def _linear(
    run: Callable[[Into, Mat, int, int], Mat],
    image: Mat,
    size: Pair,
    shapes: Shapes,
    *,
    into: Into,
    border: str,
    border_value: Any,
    anchor: Pair | None = None,
    dtype: str | None = None,
    exact: bool = False,
) -> Mat:
    """Call `run(into, image, depth, border flag)`, in float64 where OpenCV lacks the two types."""
    source, target = shapes.inputs[0].dtype, shapes.outputs[0].dtype
    direct = not exact and (source == target or (source, target) in WIDENINGS)

    def convert(into: Into, image: Mat, flag: int) -> Mat:
        if direct:
            return run(into, image, DEPTH[target], flag)
        return _saturate(run(afresh, image.astype(np.float64), cv2.CV_64F, flag), target)

    return bordered(convert, image, shapes, size, anchor, border, border_value, into)


def _saturate(values: Mat, dtype: str) -> Mat:
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values = np.nan_to_num(values).round().clip(limits.min, limits.max)
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def _weights(matrix: Mat, shapes: Shapes) -> Mat:
    return _saturate(matrix, "float64" if shapes.inputs[0].dtype == "float64" else "float32")


@kernel(ops.filter2d)
@declares(halo=halos.matrix, tables=True)
def filter2d(
    image: Mat, matrix: Mat, *, delta: float, shapes: Shapes, into: Into = afresh, **options: Any
) -> Mat:
    weights, anchor = _weights(matrix, shapes), options["anchor"] or CENTRE

    def run(into: Into, image: Mat, depth: int, border: int) -> Mat:
        return into(
            cv2.filter2D, image, depth, weights, anchor=anchor, delta=delta, borderType=border
        )

    return _linear(run, image, weights.shape[::-1], shapes, into=into, **options)


@kernel(ops.separable_filter)
@declares(halo=halos.separable, tables=True)
def separable_filter(
    image: Mat,
    kernel_x: Mat,
    kernel_y: Mat,
    *,
    delta: float,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    x, y = (_weights(vector, shapes).reshape(-1, 1) for vector in (kernel_x, kernel_y))
    anchor = options["anchor"] or CENTRE

    def run(into: Into, image: Mat, depth: int, border: int) -> Mat:
        return into(
            cv2.sepFilter2D, image, depth, x, y, anchor=anchor, delta=delta, borderType=border
        )

    return _linear(run, image, (len(x), len(y)), shapes, into=into, **options)


@kernel(ops.blur)
@kernel(ops.box_filter)
@declares(halo=halos.box)
def box_filter(
    image: Mat,
    *,
    size: int | Pair,
    normalize: bool = True,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    box, anchor = pair(size), options["anchor"] or CENTRE

    def run(into: Into, image: Mat, depth: int, border: int) -> Mat:
        return into(
            cv2.boxFilter, image, depth, box, anchor=anchor, normalize=normalize, borderType=border
        )

    # OpenCV sums 16-bit pixels in 32 bits, which a larger box would overflow.
    exact = shapes.inputs[0].dtype in ("uint16", "int16") and box[0] * box[1] > 2**15
    return _linear(run, image, box, shapes, exact=exact, into=into, **options)


@kernel(ops.gaussian_blur)
@declares(halo=halos.gaussian)
def gaussian_blur(
    image: Mat,
    *,
    size: int | Pair | None,
    sigma: Any,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    window, (x, y) = ops.gaussian_window(size, sigma, shapes.inputs[0].dtype)

    def run(into: Into, image: Mat, border: int) -> Mat:
        return into(cv2.GaussianBlur, image, window, x, sigmaY=y, borderType=border)

    return bordered(run, image, shapes, window, None, into=into, **options)


@kernel(ops.median_blur)
@declares(halo=halos.median)
def median_blur(image: Mat, *, size: int, into: Into = afresh) -> Mat:
    return into(cv2.medianBlur, image, size)


@kernel(ops.bilateral_filter)
@declares()
def bilateral_filter(
    image: Mat,
    *,
    diameter: int,
    sigma_color: float,
    sigma_space: float,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    def run(into: Into, image: Mat, border: int) -> Mat:
        if shapes.inputs[0].dtype == "float32":
            # OpenCV indexes a table by the differences of pixels, so they must be finite.
            image, into = np.nan_to_num(image).clip(-1e30, 1e30), afresh
        return into(
            cv2.bilateralFilter, image, diameter, sigma_color, sigma_space, borderType=border
        )

    radius = max(1, diameter // 2 if diameter else round(sigma_space * 1.5))
    return bordered(run, image, shapes, pair(2 * radius + 1), None, into=into, **options)


def _whole_sobel(image: Mat, dx: int, dy: int, border: int, dst: Mat = None) -> Mat:
    """The same floats by way of int16, which is faster while that stays in the cache."""
    if dst is None or image.size > _CACHED_ELEMENTS:
        return cv2.Sobel(image, cv2.CV_32F, dx, dy, dst, borderType=border)
    dst[...] = cv2.Sobel(image, cv2.CV_16S, dx, dy, borderType=border)
    return dst


@kernel(ops.sobel)
@declares(halo=halos.derivative)
def sobel(
    image: Mat,
    *,
    dx: int,
    dy: int,
    size: int | str,
    scale: float,
    delta: float,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    side = cv2.FILTER_SCHARR if isinstance(size, str) else size
    whole = shapes.inputs[0].dtype == "uint8" and (side, scale, delta) == (3, 1, 0)

    def run(into: Into, image: Mat, depth: int, border: int) -> Mat:
        if whole and depth == cv2.CV_32F and isinstance(image, np.ndarray):
            return into(_whole_sobel, image, dx, dy, border)
        return into(
            cv2.Sobel, image, depth, dx, dy, ksize=side, scale=scale, delta=delta, borderType=border
        )

    return _linear(run, image, pair(max(side, 3)), shapes, into=into, **options)


@kernel(ops.sobel_xy)
@declares(halo=halos.derivative)
def sobel_xy(
    image: Mat, *, order: int, shapes: Shapes, into: Into = afresh, **options: Any
) -> tuple[Mat, Mat]:
    return (
        sobel(image, dx=order, dy=0, shapes=shapes, into=into, **options),
        sobel(image, dx=0, dy=order, shapes=shapes, into=into, **options),
    )


@kernel(ops.laplacian)
@declares(halo=halos.laplacian)
def laplacian(
    image: Mat,
    *,
    size: int,
    scale: float,
    delta: float,
    shapes: Shapes,
    into: Into = afresh,
    **options: Any,
) -> Mat:
    def run(into: Into, image: Mat, depth: int, border: int) -> Mat:
        return into(
            cv2.Laplacian, image, depth, ksize=size, scale=scale, delta=delta, borderType=border
        )

    return _linear(run, image, pair(max(size, 3)), shapes, into=into, **options)


@kernel(ops.canny)
@declares()
def canny(
    image: Mat, *, low: float, high: float, aperture: int, l2: bool, into: Into = afresh
) -> Mat:
    return into(_edges, image, low, high, aperture, l2)


def _edges(image: Mat, low: float, high: float, aperture: int, l2: bool, dst: Mat = None) -> Mat:
    return cv2.Canny(image, low, high, dst, aperture, l2)
