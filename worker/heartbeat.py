"""Keeps a lease alive while its chunk runs."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from skerry.errors import UnavailableError
from skerry.storage import chunks
from skerry.storage.database import Database

log = logging.getLogger(__name__)


@contextmanager
def heartbeat(database: Database, lease: chunks.Lease, seconds: float) -> Iterator[threading.Event]:
    """Yields an event that is set once the lease is lost or the job has ended."""
    over, lost = threading.Event(), threading.Event()

    def beat() -> None:
        while not over.wait(min(seconds / 4, 2)) and not lost.is_set():
            try:
                if not chunks.renew(database, lease, seconds):
                    lost.set()
            except UnavailableError as error:
                ids = {"job": lease.job_id, "chunk": lease.chunk_id}
                log.warning("cannot renew the lease: %s", error, extra=ids)

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield lost
    finally:
        over.set()
