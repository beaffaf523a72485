"""Keeps a lease alive while its chunk runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from skerry.storage.db.background import repeating
from skerry.storage.db.database import Database
from skerry.storage.queue import leases


@contextmanager
def heartbeat(database: Database, lease: leases.Lease, seconds: float) -> Iterator[threading.Event]:
    """Yields an event that is set once the lease is lost or the job has ended."""
    lost = threading.Event()

    def renew() -> None:
        if not (lost.is_set() or leases.renew(database, lease, seconds)):
            lost.set()

    with repeating("heartbeat", min(seconds / 4, 2), renew, job=lease.job_id, chunk=lease.chunk_id):
        yield lost
