"""The steps that lowerings share: to float32 and back, and between shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry.worker.backends.openvino.library import Flow, opset, ov


def floats(numbers: Any) -> Flow:
    with np.errstate(over="ignore"):
        return opset.constant(np.array(numbers, np.float32, order="C"))


def ints(numbers: Any) -> Flow:
    return opset.constant(np.array(numbers, np.int32, order="C"))


def cast(flow: Flow, dtype: str = "float32") -> Flow:
    return opset.convert(flow, ov.Type(np.dtype(dtype)))


def unless_nan(tested: Flow, usual: Flow, instead: Flow) -> Flow:
    # OpenVINO's own IsNaN gives wrong answers once its CPU plugin has merged it with a conversion.
    return opset.select(opset.equal(tested, tested), usual, instead)


def saturated(flow: Flow, dtype: str, *, maybe_nan: bool = False) -> Flow:
    """The nearest numbers that `dtype` holds. A bare conversion would truncate."""
    if dtype == "float32":
        return flow
    if maybe_nan:
        flow = unless_nan(flow, flow, floats(0))
    limits = np.iinfo(dtype)
    rounded = opset.round(flow, "half_to_even")
    return cast(opset.clamp(rounded, float(limits.min), float(limits.max)), dtype)


def reshaped(flow: Flow, shape: Sequence[int]) -> Flow:
    return opset.reshape(flow, ints(shape), special_zero=False)


def taken(flow: Flow, indices: Any, axis: int) -> Flow:
    return opset.gather(flow, ints(indices), ints(axis))


def permuted(flow: Flow, axes: Sequence[int]) -> Flow:
    return opset.transpose(flow, ints(axes))


def as_batch(flow: Flow, image: Any) -> Flow:
    """An image as float32, in the order batch, channels, height, width."""
    if image.planar:
        return cast(reshaped(flow, (1, -1, image.height, image.width)))
    return cast(permuted(reshaped(flow, (1, image.height, image.width, -1)), (0, 3, 1, 2)))


def from_batch(flow: Flow, image: Any, *, maybe_nan: bool = False) -> Flow:
    flow = saturated(flow, image.dtype, maybe_nan=maybe_nan)
    return reshaped(flow if image.planar else permuted(flow, (0, 2, 3, 1)), image.shape)
