"""Keeps a worker's row in the database fresh while the worker lives."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from skerry.errors import UnavailableError
from skerry.schema.records import Worker
from skerry.storage.db.background import repeating
from skerry.storage.db.database import Database
from skerry.storage.jobs import workers

READY = " ready."  # How Celery's log says that a worker takes messages.


@contextmanager
def registered(database: Database, worker: Worker, queue: str) -> Iterator[None]:
    report = partial(workers.report, database, worker, queue)
    report()
    with ExitStack() as stack:
        thread = stack.enter_context(repeating("registration", workers.REPORT_SECONDS, report))
        try:
            yield
        finally:
            stack.close()
            thread.join(workers.REPORT_SECONDS)  # A report under way would bring the row back.
            with suppress(UnavailableError):  # Its row goes stale soon enough.
                workers.leave(database, worker.name)
