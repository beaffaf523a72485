from functools import partial
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import halos
from skerry.worker.backends.cpu.borders import Pair, per_channel
from skerry.worker.backends.cpu.flags import BORDER, Mat
from skerry.worker.backends.cpu.operands import is_float
from skerry.worker.graph.kernels import Into, Shapes, afresh, declares, kernel
from skerry.worker.graph.ops.images import morphology as ops
from skerry.worker.graph.ops.rules import kernel_size, pair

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


def _halo(
    shapes: Shapes, *, size: int | Pair, iterations: int, operation: str = "erode", **options: Any
) -> int | None:
    image, element = shapes.inputs[0], (*shapes.inputs, None)[1]
    if is_float(image):  # Rows are compared in pairs, so what becomes of NaN depends on the row.
        return None
    height = pair(size)[1] if element is None else kernel_size(element)[1]
    passes = 2 if operation in ("open", "close", "top_hat", "black_hat") else 1
    once = halos.window(height, **options)
    return None if once is None else once * max(iterations, 1) * passes


@kernel(ops.morphology)
@declares(halo=_halo, tables=True)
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
    into: Into = afresh,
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
    return into(cv2.morphologyEx, image, _OPERATIONS[operation], element, anchor=anchor, **options)


kernel(ops.erode)(declares(halo=_halo, tables=True)(partial(morphology, operation="erode")))
kernel(ops.dilate)(declares(halo=_halo, tables=True)(partial(morphology, operation="dilate")))
