from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    cast,
    floats,
    permuted,
    reshaped,
    saturated,
    taken,
)
from skerry.worker.graph.ops.images import color as ops

_SPACES = {"bgr", "rgb", "bgra", "rgba", "gray"}
_OPAQUE = {"uint8": 255, "uint16": 65535, "float32": 1}
# OpenCV's fixed-point weights: of gray in 15 bits, and of BT.601's Y, U and V in 20.
_GRAY = {"b": 3735, "g": 19235, "r": 9798}
_FROM_YUV = {
    "b": (1220542, 2116026, 0),
    "g": (1220542, -409993, -852492),
    "r": (1220542, 0, 1673527),
}

PLAIN = Condition(
    "bgr, rgb, bgra, rgba and gray",
    lambda site: {site.params["source"], site.params["to"]} <= _SPACES,
)
SUMS_FIT = Condition(
    "all but uint16 to gray",
    lambda site: (site.source.dtype, site.params["to"]) != ("uint16", "gray"),
)


def _shifted(flow: Flow, bits: int) -> Flow:
    return opset.floor(opset.multiply(flow, floats(2.0**-bits)))


def _weighted(planes: Sequence[Flow], weights: Sequence[Any], start: Any) -> Flow:
    total = start
    for plane, weight in zip(planes, weights, strict=True):
        total = opset.add(opset.multiply(plane, floats(weight)), total)
    return total


@lowering(ops.convert_color, needs=PLAIN, exact=SUMS_FIT, heavy=True)
def convert_color(site: Site, image: Flow, *, to: str, source: str) -> Flow:
    if source == to:
        return image
    dtype, size = site.source.dtype, site.source.shape[:2]
    if to == "gray":
        planes = [cast(taken(image, source.index(name), 2)) for name in _GRAY]
        if site.gives_floats:
            return _weighted(planes, (0.114, 0.587, 0.299), floats(0))
        return saturated(_shifted(_weighted(planes, [*_GRAY.values()], floats(2**14)), 15), dtype)
    order = [0 if source == "gray" else source.index(name) for name in to[:3]]
    if to.endswith("a") and source.endswith("a"):
        order.append(3)
    image = taken(reshaped(image, (*size, -1)), order, 2)
    if len(order) == len(to):
        return image
    return opset.concat([image, opset.constant(np.full((*size, 1), _OPAQUE[dtype], dtype))], 2)


@lowering(ops.convert_nv12, heavy=True)
def convert_nv12(site: Site, y: Flow, uv: Flow, *, to: str, planar: bool) -> Flow:
    if to == "gray":
        return y
    height, width = site.source.shape
    uv = taken(taken(uv, np.arange(height) // 2, 0), np.arange(width) // 2, 1)
    luma = opset.relu(opset.subtract(cast(reshaped(y, (height, width, 1))), floats(16)))
    planes = [luma, *(opset.subtract(cast(taken(uv, [i], 2)), floats(128)) for i in (0, 1))]
    # The sums have 30 bits and float32 holds 24, so each weight goes in two halves.
    high, low = np.divmod(np.transpose([_FROM_YUV[name] for name in to]), 2**10)
    carry = _shifted(_weighted(planes, list(low), floats(2**19)), 10)
    image = saturated(_shifted(_weighted(planes, list(high), carry), 10), "uint8")
    return reshaped(permuted(image, (2, 0, 1)), site.result.shape) if planar else image
