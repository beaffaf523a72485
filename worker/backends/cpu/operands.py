"""Carries operands to OpenCV where it is right, and to NumPy where it is not.

OpenCV takes an array of up to four pixels for a scalar and a last axis for channels, lacks some
types, and wraps around instead of saturating once a number passes 32 bits.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skerry.worker.backends.cpu.flags import DEPTH, Mat
from skerry.worker.graph.ir.values import Image, Tensor


def is_float(value: Tensor) -> bool:
    return value.dtype.startswith("float")


def suits_opencv(*values: Any) -> bool:
    """Whether the values, scalars aside, are images that OpenCV takes for what they are."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    return bool(tensors) and all(
        isinstance(value, Image)
        and not value.planar
        and value.channels <= 4
        and value.width * value.height > 4
        and value.dtype in DEPTH
        for value in tensors
    )


def stays_in_range(inputs: Sequence[Any], result: Tensor, numbers: Iterable[float]) -> bool:
    """Whether no product or quotient of these can overflow on its way to the result."""
    if not all(number == 0 or 1e-3 <= abs(number) <= 1e3 for number in numbers):
        return False
    small = all(v.dtype in ("uint8", "int8") for v in inputs if isinstance(v, Tensor))
    return small or is_float(result)


def laid_over(operand: Any, result: Any) -> Mat:
    """An operand as an array that broadcasts to the result."""
    if not isinstance(operand, tuple):
        return operand
    if not isinstance(result, Tensor):
        return np.array(operand)
    if not isinstance(result, Image):
        return np.array(operand[0])
    components = np.resize(operand, result.channels)
    return np.repeat(components, result.height)[:, None] if result.planar else components


def saturate(numbers: Mat, dtype: str) -> Mat:
    """The nearest numbers that `dtype` holds. Among integers, NaN becomes 0."""
    numbers = np.asarray(numbers)
    with np.errstate(all="ignore"):
        if np.dtype(dtype).kind in "fb" or np.can_cast(numbers.dtype, dtype):
            return numbers.astype(dtype, copy=False)
        limits = np.iinfo(dtype)
        if numbers.dtype.kind != "f":
            own = np.iinfo(numbers.dtype)
            clipped = numbers.clip(max(own.min, limits.min), min(own.max, limits.max))
            return np.asarray(clipped).astype(dtype)
        wide = np.promote_types(numbers.dtype, "float32" if limits.bits <= 16 else "float64")
        rounded = np.rint(numbers, dtype=wide, out=np.empty(numbers.shape, wide))
        rounded[np.isnan(rounded)] = 0
        result = rounded.clip(limits.min, limits.max, out=rounded).astype(dtype)
        if limits.bits == 64:  # As a float, the limit itself is one too large.
            result[rounded >= limits.max] = limits.max
        return result
