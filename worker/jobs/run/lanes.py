"""Keeps several items in flight, so that decoding overlaps inference and no infer request idles."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from skerry.schema.devices import Device

T = TypeVar("T")
R = TypeVar("R")

MAX_LANES = 4  # Each holds a decoded picture, and one thread decodes for all.


class Lanes:
    def __init__(self, device: Device, threads: int) -> None:
        # One core gains nothing from overlap, unless an accelerator does the waiting.
        self.count = min(max(threads, 1 if device.kind == "cpu" else 2), MAX_LANES)
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="lane")

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Like the built-in `map`: in order, and reading only a little ahead."""
        if self.count == 1:
            yield from map(function, items)
            return
        flying: deque[Future[R]] = deque()
        try:
            for item in items:
                flying.append(self._pool.submit(function, item))
                if len(flying) > self.count:
                    yield flying.popleft().result()
            while flying:
                yield flying.popleft().result()
        finally:
            wait(flying)
