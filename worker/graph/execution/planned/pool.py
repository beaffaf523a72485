"""The memory that all plans of one compiled graph share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skerry.worker.graph.passes.memory.layout import LINE

_PATIENCE = 64  # Loans in a row that use under a quarter of a block, before it is let go.


class Pool:
    """Lends each run a block of its own, and so holds as many as there were runs at once."""

    def __init__(self) -> None:
        self._idle: list[tuple[Any, int]] = []  # Each block, and how long it has been too large.
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, size: int) -> Iterator[Any]:
        with self._lock:
            block, oversized = self._idle.pop() if self._idle else (None, 0)
        if block is not None:
            oversized = oversized + 1 if size < len(block) // 4 else 0
        if block is None or len(block) < size or oversized > _PATIENCE:
            block = np.empty(size + LINE, np.uint8)
            block, oversized = block[-block.ctypes.data % LINE :][:size], 0
        try:
            yield block
        finally:
            with self._lock:
                self._idle.append((block, oversized))
