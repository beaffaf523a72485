from collections.abc import Sequence

import cv2

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import statistics as ops


@kernel(ops.mean)
def mean(image: Mat) -> Sequence[float]:
    return cv2.mean(image)
