"""Deletes jobs. A job vanishes at once; its rows then go a few at a time."""

import time
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Table, delete, select, tuple_, update

from skerry.errors import ConflictError
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.tables import Base, JobRow

ROWS_AT_ONCE = 2000


def delete_job(database: Database, job_id: str) -> None:
    """If this is interrupted, calling it again finishes the work, and so does `gc`."""
    if not (job_id.isascii() and job_id.isalnum() and remove(database, job_id)):
        state = jobs.get(database, job_id).state
        raise ConflictError(f"job {job_id} is still {state}. First: skerry cancel {job_id}")


def remove(database: Database, job_id: str, ended_before: datetime | None = None) -> bool:
    """Returns False if no such job has ended."""
    ended = update(JobRow).where(JobRow.id == job_id, JobRow.state.not_in(jobs.ACTIVE))
    if ended_before is not None:
        ended = ended.where(JobRow.deleted | (JobRow.finished_at < ended_before))
    with database.write() as connection:
        if not connection.execute(ended.values(deleted=True, idempotency_key=None)).rowcount:
            return False
    for table in _tables_of_jobs():
        key = table.primary_key.columns
        some = select(*key).where(table.c.job_id == job_id).limit(ROWS_AT_ONCE)
        while True:
            with database.write() as connection:
                started = time.monotonic()
                gone = connection.execute(delete(table).where(tuple_(*key).in_(some))).rowcount
            if gone < ROWS_AT_ONCE:
                break
            # SQLite's writers poll for the lock, and would never find it free.
            time.sleep(time.monotonic() - started)
    with database.write() as connection:
        connection.execute(delete(JobRow).where(JobRow.id == job_id))
    return True


def _tables_of_jobs() -> list[Table]:
    """Results go last, so that nothing is left pointing to rows that are gone."""
    tables = [table for table in reversed(Base.metadata.sorted_tables) if "job_id" in table.c]
    return sorted(tables, key=lambda table: table.name == "results")


def expired(database: Database, ended_before: datetime | None) -> Iterator[str]:
    """The ids of the jobs that ended before that moment, and of those that are half deleted."""
    old = JobRow.deleted.is_(True)
    query = select(JobRow.id).where(
        old if ended_before is None else old | (JobRow.finished_at < ended_before)
    )
    after = ""
    while True:
        with database.read() as connection:
            later = query.where(JobRow.id > after).order_by(JobRow.id)
            page = connection.scalars(later.limit(ROWS_AT_ONCE)).all()
        if not page:
            return
        yield from page
        after = page[-1]
