from functools import partial
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.borders import Pair, per_channel
from skerry.worker.backends.cpu.flags import BORDER, Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import morphology as ops
from skerry.worker.graph.ops.rules import pair

_SHAPES = {"rect": cv2.MORPH_RECT, "cross": cv2.MORPH_CROSS, "ellipse": cv2.MORPH_ELLIPSE}
_OPERATIONS = {
    "erode": cv2.MORPH_ERODE,
    "dilate": cv2.MORPH_DILATE,
    "open": cv2.MORPH_OPEN,
    "close": cv2.MORPH_CLOSE,
    "gradient": cv2.MORPH_GRADIENT,
    "top_hat": cv2.MORPH_TOPHAT,
    "black_hat": cv2.MORPH_BLACKHAT,
    "hit_miss": cv2.MORPH_HITMISS,
}


@kernel(ops.morphology)
def morphology(
    image: Mat,
    element: Mat = None,
    *,
    operation: str,
    shape: str,
    size: int | Pair,
    anchor: Pair | None,
    iterations: int,
    border: str,
    border_value: Any,
) -> Mat:
    anchor = anchor or (-1, -1)
    if element is None:
        element = cv2.getStructuringElement(_SHAPES[shape], pair(size), anchor)
    elif operation == "hit_miss":
        element = (element == 1).astype(np.int32) - (element == -1)
    else:
        element = (element != 0).astype(np.uint8)
    options: dict[str, Any] = {"iterations": iterations, "borderType": BORDER[border]}
    if border_value is not None:
        options["borderValue"] = per_channel(border_value)
    return cv2.morphologyEx(image, _OPERATIONS[operation], element, anchor=anchor, **options)


kernel(ops.erode)(partial(morphology, operation="erode"))
kernel(ops.dilate)(partial(morphology, operation="dilate"))
