from typing import Any

import numpy as np

from skerry.worker.backends.cpu.operands import saturate
from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    cast,
    floats,
    ints,
    saturated,
    taken,
)
from skerry.worker.graph.ops.elementwise import channels as ops


def _rounds_alike(site: Site) -> bool:
    plain = (site.params["scale"], site.params["offset"]) == (1, 0)
    return plain or site.gives_floats or site.source.dtype == "uint8"


@lowering(ops.split, moves=True)
def split(site: Site, image: Flow, *, channels: int) -> list[Flow]:
    return [taken(image, channel, 2) for channel in range(channels)]


@lowering(ops.merge, moves=True)
def merge(site: Site, *channels: Flow) -> Flow:
    return opset.concat([opset.unsqueeze(channel, ints(2)) for channel in channels], 2)


@lowering(
    ops.convert, exact=Condition("float results, uint8 sources, or no scaling", _rounds_alike)
)
def convert(site: Site, value: Flow, *, scale: float, offset: float, **_: Any) -> Flow:
    dtype, scales = site.result.dtype, (scale, offset) != (1, 0)
    if scales and site.source.dtype == "uint8" and not site.gives_floats:
        # A table settles the halves as the CPU kernel's fused multiply-add does.
        with np.errstate(all="ignore"):
            wide = np.arange(256.0) * np.float32(scale) + np.float32(offset)
            table = floats(saturate(wide.astype(np.float32), dtype))
        return cast(opset.gather(table, cast(value, "int32"), ints(0)), dtype)
    value = cast(value)
    if scales:
        value = opset.add(opset.multiply(value, floats(scale)), floats(offset))
    return saturated(value, dtype, maybe_nan=site.source.dtype == "float32")
