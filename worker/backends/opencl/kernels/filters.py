from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.images import filters as cpu
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import filters as ops
from skerry.worker.graph.ops.rules import pair

_WIDEST = 31  # OpenCV unrolls a window into the kernel's source, and tiles it in local memory.
_LAPLACIANS = {1: [[0, 1, 0], [1, -4, 1], [0, 1, 0]], 3: [[2, 0, 2], [0, -8, 0], [2, 0, 2]]}


def unfit_window(shapes: Shapes, window: tuple[int, int]) -> str | None:
    if max(window) > _WIDEST:
        return f"its window is over {_WIDEST} pixels across"
    # Comparisons with an unknown size hold, so this asks for what is wanted.
    if not all(side >= max(window) for side in shapes.inputs[0].size):
        return "the image is smaller than its window"
    return None


def _linear(shapes: Shapes, window: tuple[int, int], border: str) -> str | None:
    if border == "wrap":
        return "OpenCV wraps a border around only on the host"
    source, target = shapes.inputs[0].dtype, shapes.outputs[0].dtype
    if source != target and (source, target) not in cpu.WIDENINGS:
        return f"OpenCV does not filter {source} into {target}"
    return unfit_window(shapes, window)


def _filter2d(shapes: Shapes, *, border: str, **_: Any) -> str | None:
    return _linear(shapes, shapes.inputs[1].shape[:2], border)


def _separable(shapes: Shapes, *, anchor: Any, border: str, **_: Any) -> str | None:
    x, y = (max(vector.shape) for vector in shapes.inputs[1:])
    if anchor not in (None, (x // 2, y // 2)) or not (x % 2 and y % 2):
        return "OpenCV's OpenCL kernel is wrong for an anchor off the centre"
    return _linear(shapes, (x, y), border)


def _box(shapes: Shapes, *, size: Any, border: str, **_: Any) -> str | None:
    return _linear(shapes, pair(size), border)


def _gaussian(shapes: Shapes, *, size: Any, sigma: Any, border: str, **_: Any) -> str | None:
    return _linear(shapes, ops.gaussian_window(size, sigma, shapes.inputs[0].dtype)[0], border)


def _median(shapes: Shapes, *, size: int) -> str | None:
    if size not in (3, 5):
        return "OpenCV has OpenCL kernels only for sizes 3 and 5"
    return unfit_window(shapes, pair(size))


def _bilateral(
    shapes: Shapes, *, diameter: int, sigma_space: float, border: str, **_: Any
) -> str | None:
    if shapes.inputs[0].dtype != "uint8":
        return "OpenCV has an OpenCL kernel only for uint8"
    return _linear(shapes, pair(diameter or 2 * round(sigma_space * 1.5) + 1), border)


def _sobel(shapes: Shapes, *, size: int | str, border: str, **_: Any) -> str | None:
    return _linear(shapes, pair(3 if isinstance(size, str) else max(size, 3)), border)


def _laplacian(shapes: Shapes, *, size: int, border: str, **_: Any) -> str | None:
    if size > 3:
        return "OpenCV's OpenCL kernel for sizes over 3 corrupts memory on PoCL"
    return _linear(shapes, (3, 3), border)


def _canny(shapes: Shapes, *, aperture: int, **_: Any) -> str | None:
    if aperture != 3:
        return "OpenCV's OpenCL kernel finds other edges with an aperture over 3"
    return unfit_window(shapes, (3, 3))


kernel(ops.filter2d, on=OPENCL, unless=_filter2d, on_host=[1])(cpu.filter2d)
kernel(ops.separable_filter, on=OPENCL, unless=_separable, on_host=[1, 2])(cpu.separable_filter)
kernel(ops.blur, on=OPENCL, unless=_box)(cpu.box_filter)
kernel(ops.box_filter, on=OPENCL, unless=_box)(cpu.box_filter)
kernel(ops.median_blur, on=OPENCL, unless=_median)(cpu.median_blur)
kernel(ops.bilateral_filter, on=OPENCL, unless=_bilateral)(cpu.bilateral_filter)
kernel(ops.sobel, on=OPENCL, unless=_sobel)(cpu.sobel)
kernel(ops.sobel_xy, on=OPENCL, unless=_sobel)(cpu.sobel_xy)
kernel(ops.canny, on=OPENCL, unless=_canny)(cpu.canny)


@kernel(ops.gaussian_blur, on=OPENCL, unless=_gaussian)
def gaussian_blur(image: Mat, *, size: Any, sigma: Any, shapes: Shapes, **options: Any) -> Mat:
    """cv2.GaussianBlur would first map the image to the host."""
    (width, height), (x, y) = ops.gaussian_window(size, sigma, shapes.inputs[0].dtype)
    weights = cv2.getGaussianKernel(width, x), cv2.getGaussianKernel(height, y or x)
    return cpu.separable_filter(image, *weights, delta=0, anchor=None, shapes=shapes, **options)


@kernel(ops.laplacian, on=OPENCL, unless=_laplacian)
def laplacian(image: Mat, *, size: int, scale: float, shapes: Shapes, **options: Any) -> Mat:
    """cv2.Laplacian would compute these sizes on the host."""
    weights = np.array(_LAPLACIANS[size]) * scale
    return cpu.filter2d(image, weights, anchor=None, shapes=shapes, **options)
