"""Camera raw files. Each holds a preview, which must never pass for the photo."""

from typing import NoReturn

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import HEAD, FileBytes

REASON = "it is a camera's raw file; develop it to JPEG or TIFF first"


def read(data: bytes, options: MediaOptions) -> NoReturn:
    raise MediaError(REASON)


def is_single(data: bytes) -> bool:
    return False


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    return file[:HEAD]
