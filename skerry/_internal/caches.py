"""This machine's caches: which entries are in use, and which go first when room is wanted.

An entry is a file or folder at CACHE/KIND/NAME that can be made again. Whoever is about to look
for one calls `use`. That notes the time on a mark beside it and, inside `holding`, locks the mark,
so the entry stays until its user lets go or dies.
"""

import fcntl
import os
import secrets
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

_MARKS = ".used"
_DRAFT, _DRAFT_SECONDS = ".part", 24 * 3600  # An older one was left by a process that died.


class Hold:
    """Keeps entries from being pruned for as long as something refers to it."""

    def __init__(self) -> None:
        self.locks = ExitStack()
        weakref.finalize(self, self.locks.close)


_hold: ContextVar[Hold | None] = ContextVar("hold", default=None)


@contextmanager
def holding() -> Iterator[Hold]:
    """Gathers the entries that the block uses."""
    token = _hold.set(hold := Hold())
    try:
        yield hold
    finally:
        _hold.reset(token)


def use(entry: Path) -> Path:
    """Call it before looking whether the entry is there."""
    with suppress(OSError):  # On a full or read-only disk, what is there can still be used.
        mark = _lock(entry, fcntl.LOCK_SH)
        with ExitStack() as at_once:
            (hold.locks if (hold := _hold.get()) else at_once).callback(os.close, mark)
            os.utime(mark)
    return entry


def _mark_of(entry: Path) -> Path:
    return entry.parent.parent / _MARKS / f"{entry.parent.name}.{entry.name}"


def _lock(entry: Path, how: int) -> int:
    path = _mark_of(entry)
    path.parent.mkdir(exist_ok=True)
    while True:
        with ExitStack() as undo:
            undo.callback(os.close, mark := os.open(path, os.O_RDWR | os.O_CREAT, 0o660))
            fcntl.flock(mark, how)
            if os.fstat(mark).st_nlink:  # Or else it was pruned while this waited.
                undo.pop_all()
                return mark


@dataclass(frozen=True)
class Entry:
    path: Path
    bytes: int
    used: float


def entries(cache: Path, *kinds: Path) -> list[Entry]:
    """Those of a cache and of further kinds that lie elsewhere, the least recently used first."""
    found = []
    for path in chain(cache.glob("*/*"), *(kind.glob("*") for kind in kinds)):
        if path.parent.name == _MARKS or path.suffix == ".lock":
            continue
        with suppress(FileNotFoundError):
            status, mark = path.lstat(), _mark_of(path)
            # A runtime leaves no mark, but it reads its files. Listing a folder is no use of it.
            used = status.st_mtime if path.is_dir() else max(status.st_mtime, status.st_atime)
            used = mark.stat().st_mtime if mark.exists() else used
            found.append(Entry(path, size_of(path), used))
    return sorted(found, key=lambda entry: entry.used)


def size_of(path: Path) -> int:
    """The bytes in a file, or in all the files below a folder. Links are not followed."""
    total = 0
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            return path.lstat().st_size
        for inner in path.iterdir():
            total += size_of(inner)
    return total


def prune(cache: Path, size: float, *kinds: Path, dry_run: bool = False) -> list[Entry]:
    """Remove entries until so many bytes are left, or only those in use. Returns what went."""
    found, gone = entries(cache, *kinds), []
    left = sum(entry.bytes for entry in found)
    for entry in found:
        if entry.path.suffix == _DRAFT:
            wanted = entry.used < time.time() - _DRAFT_SECONDS
        else:
            wanted = left > size
        if wanted and _remove(entry, dry_run):
            gone.append(entry)
            left -= entry.bytes
    return gone


def _remove(entry: Entry, dry_run: bool) -> bool:
    path, mark = entry.path, _mark_of(entry.path)
    try:
        with ExitStack() as locks:
            if (whole_kind := path.parent.with_suffix(".lock")).exists():  # A runtime's own cache.
                locks.enter_context(FileLock(whole_kind, timeout=0))
            if mark.exists():
                locks.callback(os.close, _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
            if dry_run:
                return True
            if path.is_dir() and not path.is_symlink():
                # Half of an entry must never pass for all of it.
                shutil.rmtree(path.rename(path.with_name(f".{secrets.token_hex(8)}{_DRAFT}")))
            else:
                path.unlink()
            mark.unlink(missing_ok=True)
    except (BlockingIOError, FileNotFoundError, Timeout):
        return False
    return True
