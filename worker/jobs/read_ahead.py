"""Work on a chunk's next files before their turn: fetching them, and decoding them on threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

from skerry.access.policy import carried
from skerry.access.urls import is_remote
from skerry.errors import MediaError
from skerry.worker.media.items import Item, Prepared
from skerry.worker.media.sources.names import split_member
from skerry.worker.media.sources.opening import open_file

T = TypeVar("T")

FILE_BYTES = 2**24  # The whole of a photo. Within a video the system reads ahead by itself.
CHUNK_BYTES = 2**28
WARM_FILES = 3  # After so many in a row that are in memory, the rest is taken to be.

MOST_THREADS = 8
# Enough to keep them at work during a commit.
IMAGES_AHEAD, PIXELS_AHEAD = 384, 80_000_000
_USUAL_PIXELS = 20_000_000  # For an image whose size is not known yet.


@dataclass(slots=True)
class PendingImage:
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
    """Threads that decode ahead, so that one process can feed an accelerator from its cores."""

    def __init__(self, threads: int) -> None:
        self._threads = min(threads, MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "decoder", _give_way)

    def ahead(self, entries: Iterable[PendingImage | T]) -> Generator[PendingImage | T, None, None]:
        """The same entries in the same order, with the next images being decoded."""
        waiting: deque[PendingImage] = deque()
        pixels = 0
        try:
            for entry in entries:
                if isinstance(entry, PendingImage) and entry.prepared.is_left and not waiting:
                    yield entry
                    continue
                if isinstance(entry, PendingImage):
                    pixels += entry.prepared.pixels or _USUAL_PIXELS
                    if not entry.prepared.is_left:
                        entry.started = self._pool.submit(entry.decode)
                    waiting.append(entry)
                while waiting and (
                    not isinstance(entry, PendingImage) or self._full(waiting, pixels)
                ):
                    pixels -= waiting[0].prepared.pixels or _USUAL_PIXELS
                    yield waiting.popleft()
                if not isinstance(entry, PendingImage):
                    yield entry
            while waiting:
                yield waiting.popleft()
        finally:
            for image in waiting:
                if image.started:
                    image.started.cancel()

    def _full(self, waiting: deque[PendingImage], pixels: int) -> bool:
        count = len(waiting)
        return count >= IMAGES_AHEAD or (pixels > PIXELS_AHEAD and count >= self._threads)


def _give_way() -> None:
    """The threads that feed the device, or hold the database's lock, must not wait for a core."""
    if sys.platform == "linux":  # Elsewhere the whole process would be lowered.
        with suppress(OSError):
            os.nice(6)  # Not so low that other workers on these cores would starve it.


@contextmanager
def reading_ahead(locations: Sequence[str]) -> Iterator[None]:
    """Have the system fetch local files, so that a cold disk or a mount is no wait.

    The first location is left alone, as its turn has come.
    """
    over = threading.Event()
    if len(locations) > 1 and hasattr(os, "posix_fadvise"):
        arguments = (locations[1:], over)
        threading.Thread(target=carried(warm), args=arguments, name="ahead", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def warm(locations: Sequence[str], over: threading.Event) -> None:
    budget, found_warm = CHUNK_BYTES, 0
    for location in locations:
        if over.is_set() or budget <= 0 or found_warm == WARM_FILES:
            return
        if is_remote(location) or split_member(location)[1] is not None:
            continue
        # A fault is for the reader to find, and to put in the file's row.
        with suppress(MediaError, OSError), open_file(location) as file:
            size = min(os.fstat(file.fileno()).st_size, FILE_BYTES)
            found_warm = found_warm + 1 if _in_memory(file.fileno(), size) else 0
            os.posix_fadvise(file.fileno(), 0, size, os.POSIX_FADV_WILLNEED)
            budget -= size


def _in_memory(descriptor: int, size: int) -> bool:
    try:
        os.preadv(descriptor, [bytearray(1)], max(size - 1, 0), os.RWF_NOWAIT)
    except (OSError, AttributeError):  # It would wait, or this file system cannot tell.
        return False
    return True
