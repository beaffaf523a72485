"""Telling files apart, and writing them so that a crash never leaves half of one."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# A blob has no magic number. It starts with the count of its ops, the length of the first op's id,
# and that id. No text has three NULs in a row and then two letters, not even in UTF-16 or UTF-32.
_GAPI_BLOB = re.compile(
    rb".{8}org\.opencv\.|..\0\0(?:[^\0]\0{3}[ -~]{2}|\x01\0{3}[ -~])", re.DOTALL
)


def is_gapi_blob(start: bytes) -> bool:
    """Whether a file starts as the output of `cv::gapi::serialize` does."""
    return b"\0" in start[:8] and bool(_GAPI_BLOB.match(start))


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once the block has ended well."""
    path = Path(os.path.realpath(path)) if path.is_symlink() and path.is_file() else path
    if path.exists() and not path.is_file():  # A pipe or a device is written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Make a folder that takes the name `path`, if that is free or empty, once the block ends."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.mkdir()
        yield draft
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_file(path: str | Path) -> bool:
    """`Path.is_file` raises for a name that is too long, or in a folder that is closed."""
    return os.path.isfile(path)  # noqa: PTH113
