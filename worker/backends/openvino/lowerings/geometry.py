from typing import Any

import numpy as np

from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    as_batch,
    from_batch,
    ints,
    permuted,
    reshaped,
    taken,
)
from skerry.worker.graph.ops.images import geometry as ops

_MODES = {"linear": "linear_onnx", "cubic": "cubic"}

SAMPLED = Condition(
    "nearest, linear and cubic to a `size`",
    lambda site: site.params["size"] and site.params["interpolation"] in ("nearest", *_MODES),
)
NEAREST = Condition("nearest", lambda site: site.params["interpolation"] == "nearest")


def _nearest(old: int, new: int) -> Any:
    """The pixels that OpenCV picks. It inverts the ratio, which shows in the rounding."""
    return np.minimum(np.floor(np.arange(new) * (1 / (new / old))), old - 1)


@lowering(ops.resize, needs=SAMPLED, exact=NEAREST, heavy=True)
def resize(site: Site, image: Flow, *, size: tuple[int, int], interpolation: str, **_: Any) -> Flow:
    width, height = size
    if interpolation == "nearest":
        rows = taken(image, _nearest(site.source.height, height), 0)
        return taken(rows, _nearest(site.source.width, width), 1)
    batch = as_batch(image, site.source)
    resized = opset.interpolate(
        batch, ints([height, width]), _MODES[interpolation], "sizes", axes=ints([2, 3])
    )
    return from_batch(resized, site.result)


@lowering(ops.to_planar, moves=True)
def to_planar(site: Site, image: Flow) -> Flow:
    return reshaped(permuted(image, (2, 0, 1)), site.result.shape)


@lowering(ops.to_interleaved, moves=True)
def to_interleaved(site: Site, image: Flow) -> Flow:
    return permuted(reshaped(image, (-1, *site.result.shape[:2])), (1, 2, 0))


@lowering(ops.crop, moves=True)
def crop(site: Site, image: Flow, *, rect: tuple[int, int, int, int]) -> Flow:
    x, y, width, height = rect
    return opset.slice(image, ints([y, x]), ints([y + height, x + width]), ints([1, 1]))


@lowering(ops.center_crop, moves=True)
def center_crop(site: Site, image: Flow, **_: Any) -> Flow:
    side = site.result.width
    left, top = ((length - side) // 2 for length in site.source.size)
    return crop(site, image, rect=(left, top, side, side))


@lowering(ops.flip, moves=True)
def flip(site: Site, image: Flow, *, direction: str) -> Flow:
    for axis in {"vertical": [0], "horizontal": [1], "both": [0, 1]}[direction]:
        image = taken(image, np.arange(site.source.shape[axis])[::-1], axis)
    return image


@lowering(ops.transpose, moves=True)
def transpose(site: Site, image: Flow) -> Flow:
    return permuted(image, (1, 0, 2)[: len(site.source.shape)])


@lowering(ops.concat, moves=True)
def concat(site: Site, first: Flow, second: Flow, *, direction: str) -> Flow:
    return opset.concat([first, second], int(direction == "horizontal"))
