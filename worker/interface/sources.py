"""Opens a path, a URL or an upload, within the access policy that holds."""

from contextlib import AbstractContextManager
from typing import BinaryIO

from skerry.worker.media.sources import opening
from skerry.worker.media.sources.names import split_member


def open_source(source: str) -> AbstractContextManager[BinaryIO]:
    """An archive's member, or else the file as it is, even an archive. Raises MediaError."""
    is_member = split_member(source)[1] is not None
    return opening.open_source(source) if is_member else opening.open_file(source)
