import cv2

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import filters as ops
from skerry.worker.graph.ops.rules import pair


@kernel(ops.gaussian_blur)
def gaussian_blur(image: Mat, *, size: int | tuple[int, int], sigma: float) -> Mat:
    return cv2.GaussianBlur(image, pair(size), sigma)


@kernel(ops.canny)
def canny(image: Mat, *, low: float, high: float, aperture: int, l2: bool) -> Mat:
    return cv2.Canny(image, low, high, apertureSize=aperture, L2gradient=l2)
