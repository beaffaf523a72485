"""Has a job that is retried list again the folders and archives that it could not."""

from typing import Any

from sqlalchemy import Connection, delete, exists, select, update

from skerry.storage.jobs import jobs
from skerry.storage.queue import source_columns
from skerry.storage.tables import ChunkRow, ChunkState, ResultRow, SourceRow


def reopen(connection: Connection, job: Any) -> Any:
    """Drop the failed sources that stand for them. Returns the job's row as it then is.

    One that fails again is new to the job, and so gets a row again.
    """
    ours = SourceRow.job_id == job.id
    failed = select(ResultRow.source).where(
        ResultRow.job_id == job.id, ResultRow.status == "failed"
    )
    suspects = select(SourceRow.number, SourceRow.columns).where(
        ours, SourceRow.columns.is_not(None), SourceRow.source.in_(failed)
    )
    numbers = [
        n for n, stored in connection.execute(suspects) if source_columns.is_unlisted(stored)
    ]
    if not numbers:
        return job
    unfinished = exists().where(ChunkRow.job_id == job.id, ChunkRow.state != ChunkState.DONE)
    can_renumber = not connection.scalar(select(unfinished))  # Chunks name sources by number.
    count = job.sources
    for number in sorted(numbers, reverse=True):
        connection.execute(delete(SourceRow).where(ours, SourceRow.number == number))
        if can_renumber:
            count -= 1
            last = update(SourceRow).where(ours, SourceRow.number == count)
            connection.execute(last.values(number=number))
    jobs.change(connection, job.id, listed=False, sources=count)
    return jobs.lock_active(connection, job.id)
