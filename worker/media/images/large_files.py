"""A large file is looked into before it is read, so that a limit is met before its cost.

Each reader's `needed` takes a `FileBytes`. It checks the size that the header states, and gives the
bytes that its `read` needs, without whatever trails them.
"""

import os
from typing import BinaryIO

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.pixels import check_size

LARGE = 32 << 20  # A smaller file is simply read.
HEAD = 1 << 20  # Holds any header that has no metadata in it.
_METADATA = 64 << 20
_PIXEL_BYTES = 20  # More than any coding takes: four floats, or three numbers spelt out.


class FileBytes:
    """Slices of an open file, each of which is read when it is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self._size = file, file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, place: slice) -> bytes:
        start, stop, _ = place.indices(self._size)
        self.file.seek(start)
        return self.file.read(max(stop - start, 0))


def most_bytes(width: int, height: int, options: MediaOptions) -> int:
    """What one image of this size can take in a file. A size over the limit is refused."""
    check_size(width, height, options)
    return _METADATA + _PIXEL_BYTES * width * height


def check_bytes(count: int, most: int) -> None:
    if count > most:
        raise MediaError(
            f"it is damaged: it has {count / 1e6:,.0f} MB of data, far more than its pixels need"
        )
