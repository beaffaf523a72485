"""Deletes jobs. A job vanishes at once; what only it has then goes a little at a time.

Every step may be repeated, by this process or by another at the same moment.
"""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, tuple_, update

from skerry.errors import ConflictError
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index
from skerry.storage.gc.set_removal import SetRemoval
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.projects import audit
from skerry.storage.results import stage_values
from skerry.storage.search import cache_files
from skerry.storage.tables import Base, JobRow, JobSourceRow

ROWS_AT_ONCE = 2000
# One short transaction's work on the job with that key. It says whether there may be more.
Step = Callable[[Connection, int], bool]


def delete_job(database: Database, job_id: str) -> None:
    """If this is interrupted, calling it again finishes the work, and so does `gc`."""
    if not (job_id.isascii() and job_id.isalnum() and remove(database, job_id)):
        state = jobs.get(database, job_id).state
        raise ConflictError(f"job {job_id} is still {state}. First: skerry cancel {job_id}")


def remove(database: Database, job_id: str, ended_before: datetime | None = None) -> bool:
    """Returns False if no such job has ended."""
    database.make_room()
    ended = update(JobRow).where(JobRow.id == job_id, JobRow.state.not_in(jobs.ACTIVE))
    if ended_before is not None:
        ended = ended.where(JobRow.deleted | (JobRow.finished_at < ended_before))
    with database.write() as connection:
        before = connection.execute(
            select(JobRow.project, JobRow.deleted).filter_by(id=job_id)
        ).first()
        marking = ended.values(deleted=True, idempotency_key=None)
        if before is None or not connection.execute(marking).rowcount:
            return False
        if not before.deleted:
            audit.note(connection, "delete", "job", job_id, project=before.project)
    cache_files.forget(job_id)
    shared = (SetRemoval(ROWS_AT_ONCE).step, stage_values.release_some, _remove_sources)
    for step in (*shared, *_the_rest(job_id)):
        _repeat(database, job_id, step)
    with database.write() as connection:
        connection.execute(delete(JobRow).where(JobRow.id == job_id))
    return True


def _repeat(database: Database, job_id: str, step: Step) -> None:
    while True:
        with database.write() as connection:
            started = time.monotonic()
            # Asked each time: once another process has finished, the key may be a new job's.
            key = job_sources.key_of(connection, job_id)
            by_index(connection)
            if key is None or not step(connection, key):
                return
        # SQLite's writers poll for the lock, and would never find it free.
        time.sleep(time.monotonic() - started)


def _remove_sources(connection: Connection, key: int) -> bool:
    first = connection.scalar(select(func.min(JobSourceRow.number)).filter_by(job_key=key))
    if first is not None:
        job_sources.remove(connection, key, first, first + ROWS_AT_ONCE - 1)
    return first is not None


def _the_rest(job_id: str) -> Iterator[Step]:
    def remove_some(table: Table, connection: Connection, key: int) -> bool:
        ours = table.c.job_id == job_id if "job_id" in table.c else table.c.job_key == key
        some = select(*table.primary_key).where(ours).limit(ROWS_AT_ONCE)
        gone = connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some)))
        return gone.rowcount == ROWS_AT_ONCE

    for table in reversed(Base.metadata.sorted_tables):
        if "job_id" in table.c or "job_key" in table.c:
            yield partial(remove_some, table)


def expired(
    database: Database, ended_before: datetime | None, *among: ColumnElement[bool]
) -> Iterator[str]:
    """The ids of the jobs that ended before that moment, and of those that are half deleted."""
    old = JobRow.deleted.is_(True)
    query = select(JobRow.id).where(
        old if ended_before is None else old | (JobRow.finished_at < ended_before), *among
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
