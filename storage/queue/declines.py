"""A worker that cannot load a job leaves it to the others. The job fails once none of them can."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select

from skerry.schema.records import JobState
from skerry.storage.db.database import Clock, Database, now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue.leases import Lease, change_held, worker_of
from skerry.storage.tables import ChunkRow, ChunkState, DeclineRow, WorkerRow
from skerry.storage.tables.encoding import storable

# Then the worker tries again: it may have been mended, or have become the last one alive.
SECONDS = 15.0
# A job that has been running waits so long for a worker that can, since one may be restarting.
PATIENCE = timedelta(minutes=5)


def decline(database: Database, lease: Lease, process: str, reason: str) -> None:
    """Give the chunk back, and keep all the processes of this one's worker off the job."""
    worker, its = worker_of(process), DeclineRow.job_id == lease.job_id
    with database.write() as connection:
        job = jobs.lock_active(connection, lease.job_id)
        held = change_held(connection, lease.chunk_id, lease.token, state=ChunkState.PENDING)
        if job is None or not held:
            return
        connection.execute(delete(DeclineRow).where(its, DeclineRow.worker == worker))
        row = {"job_id": job.id, "worker": worker, "until": Clock() + SECONDS}
        connection.execute(insert(DeclineRow).values(row))
        untried = workers.QUEUES_OF_THE_LIVING.where(
            WorkerRow.queue == job.queue,
            WorkerRow.name.not_in(select(DeclineRow.worker).where(its)),
        )
        hopeful, worked = connection.scalar(select(untried.exists())), _ran_lately(connection, job)
        if hopeful or worked or _is_in_others_hands(connection, job.id):
            if not (hopeful and worked):  # Or else all is well, and it goes on elsewhere.
                notice = f"waiting for a worker that can run it. {worker} cannot: {reason}"
                jobs.change(connection, job.id, notice=storable(notice))
            return
        count = connection.execute(delete(DeclineRow).where(its)).rowcount  # A retry asks anew.
        others = f"none of {count} workers can run it. On {worker}: " if count > 1 else ""
        jobs.move(connection, job.id, JobState.FAILED, error=storable(others + reason))


def _ran_lately(connection: Connection, job: Any) -> bool:
    finished = select(func.max(ChunkRow.finished_at)).where(ChunkRow.job_id == job.id)
    last = connection.scalar(finished)
    # What ran before a retry says nothing of who is there now.
    return last is not None and last > max(job.started_at or last, now() - PATIENCE)


def _is_in_others_hands(connection: Connection, job_id: str) -> bool:
    """Such a process will commit, or decline in its turn."""
    running = exists().where(ChunkRow.job_id == job_id, ChunkRow.state == ChunkState.RUNNING)
    return bool(connection.scalar(select(running)))
