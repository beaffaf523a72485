"""Tells the versions of a file apart without reading it."""

import stat
from collections.abc import Mapping
from typing import Any

from skerry.remote import is_remote
from skerry.worker.media.sources import path_of


def of_local(location: str) -> str | None:
    """The size and modification time of a regular file. None for anything else."""
    if is_remote(location):
        return None
    try:
        status = path_of(location).stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else None


def of_remote(details: Mapping[str, Any]) -> str | None:
    """The ETag among an object's details or an answer's headers.

    A weak ETag may stay while the bytes change, and so may a date that counts whole seconds.
    """
    tag = str(details.get("ETag") or details.get("etag") or "")
    unquoted = tag.strip('"')
    trusted = unquoted and tag.isascii() and tag.isprintable() and not tag.startswith("W/")
    return f"etag:{unquoted}" if trusted else None
