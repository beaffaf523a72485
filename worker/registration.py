"""Keeps a worker's row in the database fresh while the worker lives."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skerry.errors import UnavailableError
from skerry.records import Worker
from skerry.storage import workers
from skerry.storage.database import Database

log = logging.getLogger(__name__)

READY = " ready."  # How Celery's log says that a worker takes messages.


@contextmanager
def registered(database: Database, worker: Worker, queue: str) -> Iterator[None]:
    over = threading.Event()

    def keep_reporting() -> None:
        while not over.wait(workers.REPORT_SECONDS):
            try:
                workers.report(database, worker, queue)
            except UnavailableError as error:
                log.warning("%s", error)

    workers.report(database, worker, queue)
    thread = threading.Thread(target=keep_reporting, name="registration", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(workers.REPORT_SECONDS)
        with suppress(UnavailableError):  # Its row goes stale soon enough.
            workers.leave(database, worker.name)
