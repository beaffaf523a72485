"""The folder where downloaded and converted models are kept, and the locks that guard it."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skerry._internal.files import replacing
from skerry.errors import ModelError, cause
from skerry.schema.settings import Settings
from skerry.worker.models import progress

_POLL_SECONDS = 0.1
_WORTH_REMEMBERING = 2**22  # A smaller file is hashed as fast as a note is read.


def cache_folder(*parts: str) -> Path:
    """It is not made here: whoever only reads must work where nothing can be written."""
    return Settings.load().model_folder().joinpath(*parts)


@contextmanager
def locked(path: Path, waiting: str) -> Iterator[int]:
    """Be the only one to make `path`. The system frees the lock however its holders die.

    Yields the lock's descriptor. `waiting` is reported while another process has it.
    """
    lock = cache_folder("locks", hashlib.sha256(os.fsencode(path)).hexdigest()[:32])
    try:
        lock.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Models may be private.
        lock.parent.mkdir(exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with lock.open("a") as file:
            while not _take(file.fileno()):
                progress.report(waiting, own=False)
                time.sleep(_POLL_SECONDS)
            yield file.fileno()
    except OSError as error:
        raise ModelError(
            f"cannot write {path}: {cause(error)}. Make room, or point SKERRY_MODEL_CACHE elsewhere"
        ) from None


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def remembered_digest(path: Path) -> str:
    """A file's SHA-256. Weights of a gigabyte are read once, and not by every command."""
    status = path.stat()
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    note = cache_folder("digests", hashlib.sha256(os.fsencode(path)).hexdigest()[:32])
    with suppress(OSError):
        if (noted := note.read_text()).startswith(stamp):
            return noted.removeprefix(stamp)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if status.st_size >= _WORTH_REMEMBERING:
        with suppress(OSError):
            note.parent.mkdir(exist_ok=True)
            with replacing(note) as written:
                written.write(f"{stamp}{digest}".encode())
    return digest
