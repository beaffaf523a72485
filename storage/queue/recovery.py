"""What follows when a worker dies, meets a transient error or cannot load a job.

Every step passes the fence, so it is safe to run twice. A worker that only falls silent is blamed
for nothing: see `leases.release_expired`.
"""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select

from skerry.schema.records import JobState
from skerry.storage.db.database import Clock, Database, now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue.leases import EXPIRIES_TO_SPLIT, Lease, change_held, worker_of
from skerry.storage.queue.stages import set_to_read
from skerry.storage.results import stage_values
from skerry.storage.tables import ChunkRow, ChunkState, DeclineRow, WorkerRow
from skerry.storage.tables.encoding import storable

log = logging.getLogger(__name__)

# What a process may be working on, apart from an item.
LOADING, WRITING = "loading", "writing"
HUNG = "hung, and was ended after `item_timeout`"
KILLED = "was killed, most likely for using too much memory"

# A job that has yet to finish one item stops after this many deaths.
CRASHES_TO_STOP = 12
ITEMS_TO_JUDGE = 200
LONGEST_BACKOFF = 60.0
# How often a chunk is put off for a server that fails, before its files do.
ATTEMPTS_AT_A_SERVER = 4
# A worker that declined tries again after this: it may be mended, or the last one alive.
DECLINE_SECONDS = 15.0
# A job that has been running waits so long for a worker that can, since one may be restarting.
PATIENCE = timedelta(minutes=5)


def item_key(number: int, frame: int) -> str:
    """Names a frame of the source with that number. Frame -1 stands for opening the source."""
    return f"{number}:{frame}"


def decoding(frame: int) -> int:
    """What stands in a key for decoding a frame, as apart from running it. -1 is planning."""
    return -3 - frame


def crash_reason(lease: Lease, number: int, frame: int) -> str | None:
    """Why an item must not be tried again, if it has been found guilty."""
    deaths, cause = lease.suspects.get(item_key(number, frame), (0, ""))
    # The first death may have been a neighbour's doing, and anyone can send SIGKILL.
    guilty = deaths >= (3 if cause == KILLED else 2)
    return f"the process {cause}, in {deaths} tries" if guilty else None


def expiry_reason(lease: Lease) -> str | None:
    """Why the one source that is left in a chunk must not be tried again, if so."""
    too_often = lease.expiries >= 2 * EXPIRIES_TO_SPLIT
    return f"{lease.expiries} workers fell silent on it" if too_often else None


def waits_for_servers(lease: Lease) -> bool:
    """Whether a server's transient error puts the chunk off, rather than fail the file."""
    return lease.attempts < ATTEMPTS_AT_A_SERVER


def report_death(
    database: Database, job_id: str, chunk_id: int, token: int, what: str, cause: str
) -> None:
    """Offer a dead process's chunk again, with a mark against what it was working on."""
    its = select(ChunkRow).where(ChunkRow.job_id == job_id, ChunkRow.id == chunk_id)
    with database.write() as connection:
        if (chunk := connection.execute(its.with_for_update()).first()) is None:
            return
        job = jobs.lock_active(connection, job_id)
        suspects: dict[str, Any] = dict(chunk.suspects or {})
        suspects[what] = [suspects.get(what, [0])[0] + 1, cause]
        released = {"state": ChunkState.PENDING, "suspects": suspects, "deaths": chunk.deaths + 1}
        if not change_held(connection, chunk_id, token, **released) or job is None:
            return
        if job.queue is not None:  # `skerry run` has a terminal, and no log.
            log.warning("the process %s", cause, extra={"job": job_id, "chunk": chunk_id})
        jobs.change(connection, job_id, crashes=job.crashes + 1)
        no_item = what in (LOADING, WRITING)
        if _is_hopeless(connection, job, chunk) or (
            no_item and suspects[what][0] >= CRASHES_TO_STOP
        ):
            doing = {LOADING: "loading the graph and its models", WRITING: "writing results"}
            error = (
                f"stopped after {job.crashes + 1} worker processes had died on this job. The last "
                f"one {cause}, while {doing.get(what, 'running an item')}"
            )
            jobs.move(connection, job_id, JobState.FAILED, error=error)


def _is_hopeless(connection: Connection, job: Any, chunk: Any) -> bool:
    """With this death. What earlier stages have stored says nothing for a later one."""
    if set_to_read(chunk.segment) is not None:
        return not job.ok and chunk.deaths + 1 >= CRASHES_TO_STOP
    return job.crashes + 1 >= CRASHES_TO_STOP and not has_succeeded(connection, job)


def has_succeeded(connection: Connection, job: Any) -> bool:
    """Whether the job's graph has worked on an item. With state, that shows before any row does."""
    return bool(job.ok) or stage_values.has_any(connection, job.key)


def announce(database: Database, job_id: str, notice: str | None) -> None:
    with database.write() as connection:
        jobs.change(connection, job_id, notice=notice)


def explain_wait(database: Database, job_id: str, reason: str) -> None:
    announce(database, job_id, _waiting(reason))


def _waiting(reason: str) -> str:
    return storable(f"waiting to try again: {reason}")


def put_off(database: Database, lease: Lease, reason: str, at_least: float = 0) -> None:
    """Try a chunk again later, after a transient error. The job's notice tells the reason."""
    pause = max(min(2.0 ** min(lease.attempts, 10), LONGEST_BACKOFF), at_least)
    later = {"attempts": lease.attempts + 1, "not_before": Clock() + pause}
    with database.write() as connection:
        if _release(connection, lease, **later):
            jobs.change(connection, lease.job_id, notice=_waiting(reason))


def fail_job(database: Database, lease: Lease, error: str) -> None:
    """End the job for a fault that no item is to blame for. A fenced worker has no say."""
    with database.write() as connection:
        if _release(connection, lease):
            jobs.move(connection, lease.job_id, JobState.FAILED, error=storable(error))


def _release(connection: Connection, lease: Lease, **more: Any) -> Any:
    """Give the chunk back. Returns the job's locked row, if it is active and the lease held."""
    held = change_held(connection, lease.chunk_id, lease.token, state=ChunkState.PENDING, **more)
    return jobs.lock_active(connection, lease.job_id) if held else None


def decline(database: Database, lease: Lease, process: str, reason: str) -> None:
    """Leave a job that this process's worker cannot load to the others. It fails once none can."""
    worker, its = worker_of(process), DeclineRow.job_id == lease.job_id
    with database.write() as connection:
        if (job := _release(connection, lease)) is None:
            return
        connection.execute(delete(DeclineRow).where(its, DeclineRow.worker == worker))
        row = {"job_id": job.id, "worker": worker, "until": Clock() + DECLINE_SECONDS}
        connection.execute(insert(DeclineRow).values(row))
        untried = workers.QUEUES_OF_THE_LIVING.where(
            WorkerRow.queue == job.queue,
            WorkerRow.name.not_in(select(DeclineRow.worker).where(its)),
        )
        hopeful, worked = connection.scalar(select(untried.exists())), _ran_lately(connection, job)
        if hopeful or worked or _is_running_elsewhere(connection, job.id):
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


def _is_running_elsewhere(connection: Connection, job_id: str) -> bool:
    """Such a process will commit, or decline in its turn."""
    running = exists().where(ChunkRow.job_id == job_id, ChunkRow.state == ChunkState.RUNNING)
    return bool(connection.scalar(select(running)))


def stop_if_failing(connection: Connection, lease: Lease, job: Any, last: str) -> None:
    """Stop a locked job that fails nearly everything, rather than let it fail a million items."""
    items, limit = job.ok + job.failed, lease.job.spec.max_failure_rate
    # A retry starts with what failed before, and would otherwise never get past it.
    if job.retries or items < ITEMS_TO_JUDGE or job.failed <= items * limit:
        return
    error = (
        f"stopped early, as more than {limit:.0%} of its items failed (max_failure_rate). "
        f"The last failure: {storable(last)}"
    )
    jobs.move(connection, lease.job_id, JobState.FAILED, error=error)
