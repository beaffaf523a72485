"""Whether a disk has room for more work, and the reserve that keeps room for the remedy.

Deleting rows takes space before it frees any. So a file of no content lies beside an SQLite
database, and is given up when a command that frees space finds none.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MB = 2**20
_LEAST_FREE, _RESERVE = 256 * MB, 16 * MB
_TO_OPEN = MB // 4  # SQLite makes an index of its log even to read.

REMEDY = "Free some space, as with `skerry gc --older-than 30d`; `skerry doctor` shows where it is"


def nearest(path: Path) -> Path:
    """The path, or the folder in which it would be made."""
    return next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))


def room(path: Path, min_free_mb: float | None) -> tuple[int, int]:
    """The bytes that are free there, and how many must be for work to go on."""
    usage = shutil.disk_usage(nearest(path))
    if not usage.total:  # Some mounts of remote stores do not count.
        return 0, 0
    usual = min(_LEAST_FREE, usage.total // 4)
    return usage.free, usual if min_free_mb is None else round(min_free_mb * MB)


def shortage(
    path: Path, min_free_mb: float | None, reusable: Callable[[], int] = lambda: 0
) -> str | None:
    """Why no work should be written there now. A database has `reusable` bytes inside its file."""
    try:
        free, least = room(path, min_free_mb)
    except OSError:  # The write itself will tell what is wrong.
        return None
    if free >= least or (free >= _reserve_size(least) / 2 and free + reusable() >= least):
        return None
    return (
        f"the disk of {path} has {free / MB:,.0f} MB free, and work needs {least / MB:,.0f} MB "
        f"(SKERRY_MIN_FREE_MB). {REMEDY}"
    )


def is_full(path: Path) -> bool:
    with suppress(OSError):
        free, least = room(path, None)
        return free < min(least, _TO_OPEN)
    return False


def _reserve_size(least: int) -> int:
    return min(_RESERVE, least // 2)


class Reserve:
    """Several processes may keep it and give it up at once."""

    def __init__(self, database_file: Path) -> None:
        self.path = database_file.with_name(f"reserve-for-{database_file.name}")

    def keep(self, min_free_mb: float | None) -> None:
        with suppress(OSError):
            free, least = room(self.path, min_free_mb)
            size = _reserve_size(least)
            if self._size() < size and free >= 2 * size:
                descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
                with os.fdopen(descriptor, "wb") as file:
                    if hasattr(os, "posix_fallocate"):
                        os.posix_fallocate(descriptor, 0, size)
                    else:
                        file.write(os.urandom(size))  # Zeros might be compressed away.

    def give_up_if_needed(self) -> bool:
        """Returns whether the disk is so full."""
        with suppress(OSError):
            free, least = room(self.path, None)
            if free < 2 * _reserve_size(least):
                self.path.unlink(missing_ok=True)
                return True
        return False

    def give_a_little(self) -> None:
        """Enough to open the database. The last of it stays for the remedy."""
        with suppress(OSError):
            if (size := self._size()) > 8 * _TO_OPEN:
                os.truncate(self.path, size - _TO_OPEN)

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
