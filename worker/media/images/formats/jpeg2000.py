"""JPEG 2000, which is recognized so that its refusal can name it."""

from typing import NoReturn

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import HEAD, FileBytes


def read(data: bytes, options: MediaOptions) -> NoReturn:
    raise MediaError("it is JPEG 2000, which Skerry does not read; convert it to PNG or TIFF first")


def is_single(data: bytes) -> bool:
    return False


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    return file[:HEAD]
