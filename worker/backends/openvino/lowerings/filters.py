from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.borders import per_channel
from skerry.worker.backends.cpu.operands import saturate
from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import NEVER, Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    as_batch,
    floats,
    from_batch,
    ints,
    taken,
)
from skerry.worker.graph.ops.images import filters as ops
from skerry.worker.graph.ops.rules import pair

MAX_SIDE = 31
_PADDING: dict[str, Any] = {
    "replicate": "edge",
    "reflect": "symmetric",
    "reflect101": "reflect",
    "wrap": "wrap",
}

Weights = Callable[..., Any]  # From the site, and the op's parameters, to the matrix.


def _correlate(site: Site, image: Flow, weights: Any) -> Flow:
    source, params = site.source, site.params
    height, width = weights.shape
    left, top = params.get("anchor") or (width // 2, height // 2)
    margins = {2: (top, height - 1 - top), 3: (left, width - 1 - left)}
    batch = as_batch(image, source)
    if params["border"] == "constant":
        before, after = (ints([0, 0, *sides]) for sides in zip(*margins.values(), strict=True))
        outside = np.array(per_channel(params["border_value"])[: source.channels])
        outside = saturate(outside, source.dtype).reshape(1, -1, 1, 1)
        inside = np.pad(np.ones(source.shape[:2], bool), list(margins.values()))
        padded = opset.pad(batch, before, after, "constant")
        batch = opset.select(opset.constant(inside), padded, floats(outside))
    else:
        for axis, margin in margins.items():
            places = np.arange(source.shape[axis - 2])
            batch = taken(batch, np.pad(places, margin, _PADDING[params["border"]]), axis)
    filters = floats(np.broadcast_to(weights, (source.channels, 1, 1, height, width)))
    sums = opset.group_convolution(batch, filters, [1, 1], [0, 0], [0, 0], [1, 1])
    return opset.add(sums, floats(params.get("delta", 0)))


def _linear(op: Callable[..., Any], matrices: int = 0) -> Callable[[Weights], Weights]:
    """Lower a filter, given the function that makes its matrix."""

    def register(weigh: Weights) -> Weights:
        def weights(site: Site) -> Any:
            return np.array(weigh(site, *site.constants[1:], **site.params), np.float64)

        def sums_exactly(site: Site) -> bool:
            if site.source.dtype == "float32":
                return False  # A weight of 0 would spread NaN, where OpenCV passes it over.
            if site.gives_floats:
                return True
            numbers = np.append(weights(site), site.params.get("delta", 0))
            largest = np.abs(numbers).sum() * 2 ** np.iinfo(site.source.dtype).bits
            return bool((numbers == numbers.round()).all() and largest <= 2**24)

        def build(site: Site, image: Flow, *_: Any, **__: Any) -> Flow:
            sums = _correlate(site, image, weights(site))
            return from_batch(sums, site.result, maybe_nan=site.source.dtype == "float32")

        small = Condition(
            f"kernels up to {MAX_SIDE} x {MAX_SIDE}", lambda s: max(weights(s).shape) <= MAX_SIDE
        )
        exact = Condition("integer images, with float results or small whole weights", sums_exactly)
        if op in (ops.blur, ops.gaussian_blur):  # Their weights are fractions, and types stay.
            exact = NEVER
        lowering(op, needs=small, exact=exact, heavy=True, matrices=matrices)(build)
        return weigh

    return register


@_linear(ops.filter2d, matrices=1)
def filter2d(site: Site, matrix: Any, **_: Any) -> Any:
    return matrix


@_linear(ops.separable_filter, matrices=2)
def separable_filter(site: Site, kernel_x: Any, kernel_y: Any, **_: Any) -> Any:
    return np.outer(kernel_y.astype(np.float64), kernel_x)


@_linear(ops.blur)
@_linear(ops.box_filter)
def box_filter(site: Site, *, size: Any, normalize: bool = True, **_: Any) -> Any:
    width, height = pair(size)
    return np.full((height, width), 1 / (width * height) if normalize else 1)


@_linear(ops.gaussian_blur)
def gaussian_blur(site: Site, *, size: Any, sigma: Any, **_: Any) -> Any:
    x, y = map(cv2.getGaussianKernel, *ops.gaussian_window(size, sigma, site.source.dtype))
    return np.outer(y, x)


@_linear(ops.sobel)
def sobel(site: Site, *, dx: int, dy: int, size: int | str, scale: float, **_: Any) -> Any:
    x, y = cv2.getDerivKernels(dx, dy, cv2.FILTER_SCHARR if isinstance(size, str) else size)
    return np.outer(y, x) * scale
