"""From a source to its items."""

import os
import stat
from collections.abc import Iterator

from skerry.errors import MediaError, cause
from skerry.worker.media.images import decode_image
from skerry.worker.media.items import Item
from skerry.worker.media.sources import path_of, source_of


def read_media(source: str | os.PathLike[str]) -> Iterator[Item]:
    """Yield the pictures in a file. Raises MediaError, naming the file, if it cannot be read."""
    path = path_of(os.fspath(source))
    try:
        if path.is_dir():
            next(path.iterdir(), None)  # If a listing could not enter it, this tells why.
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise MediaError("it is not a regular file")
        # Python reads the bytes, since cv2.imread crashes on a name that is not UTF-8.
        image = decode_image(path.read_bytes())
    except (OSError, MediaError) as error:
        raise MediaError(f"cannot read {source_of(path)}: {cause(error)}") from None
    yield Item(image)
