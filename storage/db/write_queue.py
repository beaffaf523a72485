"""Passes the turn to write in an SQLite file straight from one writer to the next.

SQLite's own waiters sleep for up to 100 ms between tries, while the lock may lie free. The system
wakes the waiters for an `flock` at once. It is only a short cut: SQLite's lock guards the data.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SUFFIX = "-queue"  # A file of its own: closing the database's would drop SQLite's locks on it.


class WriteQueue:
    def __init__(self, database_file: str) -> None:
        self._path = os.path.realpath(database_file) + SUFFIX

    @contextmanager
    def turn(self, seconds: float) -> Iterator[None]:
        """Raises TimeoutError if others keep the turn for so long."""
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
        except OSError:
            descriptor = None
        if descriptor is None:
            yield
            return
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _wait(descriptor, seconds)
        except OSError:  # This file system has no such locks.
            pass
        try:
            yield
        finally:
            _leave(descriptor)


def _wait(descriptor: int, seconds: float) -> None:
    """An `flock` has no time limit, so a thread waits for it. On an error the file is closed."""
    got = threading.Event()
    first = threading.Lock()  # Taken by the thread when it has the turn, or by a caller who quits.

    def take() -> None:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if first.acquire(blocking=False):
            got.set()
        else:
            _leave(descriptor)

    try:
        threading.Thread(target=take, name="write-queue", daemon=True).start()
    except RuntimeError:  # No thread is to be had, so SQLite does the waiting.
        return
    try:
        if not got.wait(seconds):
            raise TimeoutError
    except BaseException:
        if not first.acquire(blocking=False):
            _leave(descriptor)
        raise


def _leave(descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may have a copy of the descriptor.
    os.close(descriptor)
