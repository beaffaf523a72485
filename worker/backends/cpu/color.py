import cv2

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import color as ops


@kernel(ops.convert_color)
def convert_color(image: Mat, *, to: str, source: str) -> Mat:
    if source == to:
        return image
    return cv2.cvtColor(image, getattr(cv2, f"COLOR_{source.upper()}2{to.upper()}"))
