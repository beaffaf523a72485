"""Has the system fetch a chunk's next local files, so that a cold disk or a mount is no wait."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from skerry.access.policy import carried
from skerry.access.urls import is_remote
from skerry.errors import MediaError
from skerry.worker.media.sources.names import split_member
from skerry.worker.media.sources.opening import open_file

FILE_BYTES = 2**24  # The whole of a photo. Within a video the system reads ahead by itself.
CHUNK_BYTES = 2**28
WARM_FILES = 3  # After so many in a row that are in memory, the rest is taken to be.


@contextmanager
def reading_ahead(locations: Sequence[str]) -> Iterator[None]:
    """The first location is left alone, as its turn has come."""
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
