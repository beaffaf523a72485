from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.borders import per_channel
from skerry.worker.backends.cpu.flags import BORDER, INTERPOLATION, Mat
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import warps as ops


def _border(border: str, border_value: Any) -> dict[str, Any]:
    return {"borderMode": BORDER[border], "borderValue": per_channel(border_value)}


@kernel(ops.remap)
def remap(
    image: Mat, map1: Mat, map2: Mat = None, *, interpolation: str, shapes: Shapes, **border: Any
) -> Mat:
    if map2 is None and shapes.inputs[1].dtype == "int16":
        interpolation = "nearest"  # Whole positions leave nothing to interpolate.
    if isinstance(map2, np.ndarray) and np.may_share_memory(map1, map2):
        map2 = map2.copy()  # OpenCV 5.1 takes one array, given twice, for interleaved x and y.
    return cv2.remap(image, map1, map2, INTERPOLATION[interpolation], **_border(**border))


def warp(
    function: Callable[..., Mat],
    image: Mat,
    matrix: Mat,
    *,
    size: tuple[int, int] | None,
    inverse: bool,
    interpolation: str,
    shapes: Shapes,
    **border: Any,
) -> Mat:
    flags = INTERPOLATION[interpolation] | (cv2.WARP_INVERSE_MAP if inverse else 0)
    matrix = matrix.astype(np.float64)
    return function(image, matrix, shapes.outputs[0].size, flags=flags, **_border(**border))


kernel(ops.warp_affine)(partial(warp, cv2.warpAffine))
kernel(ops.warp_perspective)(partial(warp, cv2.warpPerspective))
