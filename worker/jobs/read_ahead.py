"""Threads that decode photos ahead, so that one process can feed an accelerator from its cores."""

import os
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

from skerry.worker.media.items import Item, Prepared

T = TypeVar("T")

MOST_THREADS = 8
# Enough to keep them at work during a commit.
PHOTOS_AHEAD, PIXELS_AHEAD = 384, 80_000_000
_USUAL_PIXELS = 20_000_000  # For a picture whose size is not known yet.


@dataclass(slots=True)
class Photo:
    """A file that has been read, and has one item."""

    source: str
    number: int
    prepared: Prepared
    seconds: float  # Spent on it so far.
    started: Future[Item | None] | None = None

    def item(self) -> Item | None:
        """None if decoding failed."""
        return self.started.result() if self.started else self.decode()

    def decode(self) -> Item | None:
        began = perf_counter()
        try:
            item = self.prepared.decode()
        except Exception:
            return None
        self.seconds += perf_counter() - began
        return item


class Decoders:
    def __init__(self, threads: int) -> None:
        self._threads = min(threads, MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "decoder", _give_way)

    def ahead(self, entries: Iterable[Photo | T]) -> Generator[Photo | T, None, None]:
        """The same entries in the same order, with the next photos being decoded."""
        waiting: deque[Photo] = deque()
        pixels = 0
        try:
            for entry in entries:
                if isinstance(entry, Photo):
                    pixels += entry.prepared.pixels or _USUAL_PIXELS
                    entry.started = self._pool.submit(entry.decode)
                    waiting.append(entry)
                while waiting and (not isinstance(entry, Photo) or self._full(waiting, pixels)):
                    pixels -= waiting[0].prepared.pixels or _USUAL_PIXELS
                    yield waiting.popleft()
                if not isinstance(entry, Photo):
                    yield entry
            while waiting:
                yield waiting.popleft()
        finally:
            for photo in waiting:
                assert photo.started is not None
                photo.started.cancel()

    def _full(self, waiting: deque[Photo], pixels: int) -> bool:
        count = len(waiting)
        return count >= PHOTOS_AHEAD or (pixels > PIXELS_AHEAD and count >= self._threads)


def _give_way() -> None:
    """The threads that feed the device, or hold the database's lock, must not wait for a core."""
    if sys.platform == "linux":  # Elsewhere the whole process would be lowered.
        with suppress(OSError):
            os.nice(6)  # Not so low that other workers on these cores would starve it.
