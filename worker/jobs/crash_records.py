"""Records what a worker process is working on, so that its death tells which item to suspect.

Each process keeps a locked file. The system frees the lock however the process dies, and whoever
next looks at the folder reports the death, without waiting for the lease to expire.
"""

import faulthandler
import fcntl
import mmap
import os
import re
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic

from skerry.errors import UnavailableError, cause
from skerry.storage.db.background import repeating
from skerry.storage.db.database import Database
from skerry.storage.queue import leases, recovery
from skerry.storage.queue.leases import Lease

_RECORD_BYTES = 128  # Python's fault handler writes its last words after these.
_LEASE_BYTES = 64
_GRACE_SECONDS = 0.05  # The alarm is set so much late, and serves all notes in that time.
LOADING_SECONDS = 1800.0


class CrashRecord:
    def __init__(self, folder: Path) -> None:
        self._limit, self._armed_until = 0.0, 0.0
        path = folder / f"{os.getpid()}-{secrets.token_hex(8)}.new"
        try:
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(self._file, fcntl.LOCK_EX)
            os.write(self._file, b" " * _RECORD_BYTES)
            self._record = mmap.mmap(self._file, _RECORD_BYTES)  # A note costs no system call.
            path.rename(path.with_suffix(".box"))  # Only now may others try its lock.
        except OSError as error:
            path.unlink(missing_ok=True)
            raise UnavailableError(f"cannot write in {folder}: {cause(error)}") from None
        faulthandler.enable(self._file)
        # The alarm's default action ends the process, even inside a native call that holds the GIL.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        faulthandler.register(signal.SIGALRM, self._file, chain=True)

    def take(self, lease: Lease) -> None:
        held = f"{lease.job_id} {lease.chunk_id} {lease.token}".ljust(_LEASE_BYTES)
        self._record[:] = f"{held}{recovery.LOADING}".ljust(_RECORD_BYTES).encode()
        self._arm(LOADING_SECONDS)

    def note(self, what: str, seconds: float) -> None:
        """Say what comes next, and end the process if it takes longer. 0 sets no limit."""
        self._record[_LEASE_BYTES:] = what.ljust(_RECORD_BYTES - _LEASE_BYTES).encode()
        if seconds != self._limit or monotonic() > self._armed_until:
            self._arm(seconds)

    def clear(self) -> None:
        self._arm(0)
        self._record[:] = b" " * _RECORD_BYTES

    def _arm(self, seconds: float) -> None:
        self._limit, self._armed_until = seconds, monotonic() + _GRACE_SECONDS
        signal.setitimer(signal.ITIMER_REAL, seconds and seconds + _GRACE_SECONDS)


def _held(record: bytes) -> tuple[str, int, int, str]:
    """The job, chunk and token, and what was being worked on. Raises ValueError if idle."""
    job_id, chunk_id, token, what = record.decode().split(maxsplit=3)
    return job_id, int(chunk_id), int(token), what.rstrip()


def report_deaths(folder: Path, database: Database) -> None:
    """Give back the chunks of this machine's dead worker processes."""
    for path in folder.glob("*.box"):
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails while its process lives.
            record, last_words = file.read(_RECORD_BYTES), file.read(4096).decode(errors="replace")
            with suppress(ValueError):
                recovery.report_death(database, *_held(record), _cause(last_words))
            path.unlink()


def renew_childrens_leases(folder: Path, database: Database, lease_seconds: float) -> None:
    """Renew the leases of this process's live children.

    A child's own heartbeat stops while a native call holds the GIL. Its alarm ends a real hang.
    """
    for path in folder.glob("*.box"):
        with suppress(OSError, ValueError):  # It is gone, holds nothing, or this is not Linux.
            status = Path("/proc", path.name.partition("-")[0], "stat").read_text()
            state, parent = status.rpartition(")")[2].split()[:2]
            if state in "RSD" and int(parent) == os.getpid():
                _, chunk_id, token, _ = _held(path.read_bytes()[:_RECORD_BYTES])
                leases.renew_for_child(database, chunk_id, token, lease_seconds)


@contextmanager
def renewing_childrens_leases(
    folder: Path, database: Database, lease_seconds: float
) -> Iterator[None]:
    renew = partial(renew_childrens_leases, folder, database, lease_seconds)
    with repeating("lease renewal", lease_seconds / 4, renew):
        yield


def _cause(last_words: str) -> str:
    if fatal := re.search("Fatal Python error: (.*)", last_words):
        return f"crashed ({fatal[1].lower()})"
    return recovery.HUNG if last_words else recovery.KILLED
