"""Memory for large images that is used again once nothing refers to the image.

The system clears each fresh page at its first touch, which for a photo is a good part of decoding.
"""

import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

# The allocator keeps smaller blocks by itself, and larger ones are too much to hold while idle.
SMALLEST, LARGEST = 2 << 20, 96 << 20

_spare: deque[Any] = deque(maxlen=2)  # One for the decoder, and one for turning the image.


def borrow(size: int) -> Any:
    """So many bytes, of any content. They are the caller's while any view of them lives."""
    if not SMALLEST <= size <= LARGEST:
        return np.empty(size, np.uint8)
    block = _take(size)
    # NumPy would make views refer straight to `block`, were it not for the memoryview between.
    lent = np.frombuffer(block.data, np.uint8, size)
    weakref.finalize(lent, _spare.append, block)
    return lent


def _take(size: int) -> Any:
    with suppress(IndexError):
        while True:
            block = _spare.pop()
            if size <= block.size <= 2 * size:
                return block
    return np.empty(size, np.uint8)
