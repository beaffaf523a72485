"""How far kernels read above and below a row, or None where strips could change a result."""

import math
from typing import Any

from skerry.worker.backends.cpu.borders import Pair
from skerry.worker.backends.cpu.operands import is_float
from skerry.worker.graph.kernels import Shapes
from skerry.worker.graph.ops.images.filters import gaussian_window
from skerry.worker.graph.ops.rules import kernel_size, pair

_VECTOR = 128  # The most elements that one turn of OpenCV's unrolled loops takes.
_FOURIER_AREA = 50  # From here on, OpenCV may filter by transforming blocks of the image.


def pointwise(shapes: Shapes, **_: Any) -> int:
    return 0


def whole_vectors(shapes: Shapes, **_: Any) -> int | None:
    """For pointwise code that may round the elements after the last whole vector differently.

    OpenCV takes an image for one long row, so each strip would have such a tail. It cuts scalars
    and mixed types into blocks, which have tails whatever the width.
    """
    result = shapes.outputs[0]
    alike = all(getattr(value, "dtype", None) == result.dtype for value in shapes.inputs)
    return 0 if alike and result.width % _VECTOR == 0 else None


def window(height: int, *, border: str, anchor: Pair | None = None, **_: Any) -> int | None:
    if border == "wrap":  # The first strip would need the last rows.
        return None
    above = anchor[1] if anchor else height // 2
    return max(above, height - 1 - above)


def matrix(shapes: Shapes, **options: Any) -> int | None:
    width, height = kernel_size(shapes.inputs[1])
    return window(height, **options) if width * height < _FOURIER_AREA else None


def separable(shapes: Shapes, **options: Any) -> int | None:
    return window(math.prod(shapes.inputs[2].shape), **options)


def box(shapes: Shapes, *, size: int | Pair, **options: Any) -> int | None:
    """A running sum of floats carries the rounding of every row above."""
    return None if is_float(shapes.inputs[0]) else window(pair(size)[1], **options)


def gaussian(shapes: Shapes, *, size: int | Pair | None, sigma: Any, **options: Any) -> int | None:
    (_, height), _ = gaussian_window(size, sigma, shapes.inputs[0].dtype)
    return window(height, **options)


def median(shapes: Shapes, *, size: int) -> int | None:
    """Above 5 OpenCV keeps histograms, which cost too much to start again for each strip."""
    return None if size > 5 or is_float(shapes.inputs[0]) else size // 2


def derivative(shapes: Shapes, *, size: int | str, **options: Any) -> int | None:
    return window(3 if isinstance(size, str) else max(size, 3), **options)


def laplacian(shapes: Shapes, *, size: int, **options: Any) -> int | None:
    """Above 3 OpenCV works in blocks of rows, and a result can depend on its place in one."""
    return derivative(shapes, size=size, **options) if size <= 3 else None
