import cv2

from skerry.worker.backends.cpu.flags import INTERPOLATION, Mat
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops import geometry as ops


@kernel(ops.resize)
def resize(image: Mat, *, size: tuple[int, int], interpolation: str) -> Mat:
    return cv2.resize(image, size, interpolation=INTERPOLATION[interpolation])


@kernel(ops.center_crop)
def center_crop(image: Mat, *, fraction: float, shapes: Shapes) -> Mat:
    side = shapes.outputs[0].width
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    return image[top : top + side, left : left + side]
