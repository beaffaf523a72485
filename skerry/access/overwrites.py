"""Refuses to write over a file that is in use, by whichever of its names it is given."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skerry.errors import UsageError


def refusal(out: Path, what: str) -> UsageError:
    return UsageError(f"cannot write {out}: it is {what}. Name another file")


def refuse_among(out: Path, files: Iterable[tuple[str | Path, str]]) -> None:
    """Refuse `out` if it is one of the files, by any name. Each comes with words for it."""
    if (identity := _identity(out)) is None:
        return
    for file, what in files:
        if _identity(file) == identity:
            other_name = os.path.abspath(file) != os.path.abspath(out)  # noqa: PTH100
            raise refusal(out, f"{what}, {file}" if other_name else what)


def _identity(path: str | Path) -> object:
    """Equal for all names of a regular file, and None for anything else."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
    return None
