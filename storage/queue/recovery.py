"""Takes chunks back from workers that died, fell silent or met a transient error.

Every step is conditional on the chunk's token and state, so it is safe to run twice.
"""

import logging
from typing import Any

from sqlalchemy import Connection, select, update

from skerry.schema.records import JobState
from skerry.storage.db.database import Clock, Database
from skerry.storage.jobs import jobs
from skerry.storage.queue.leases import Lease, change_held
from skerry.storage.tables import ChunkRow, ChunkState, JobRow

log = logging.getLogger(__name__)

# What a process may have in hand, apart from an item.
LOADING, WRITING = "loading", "writing"
HUNG = "hung, and was ended after `item_timeout`"
KILLED = "was killed, most likely for using too much memory"

# A job that has yet to finish one item stops after this many deaths.
CRASHES_TO_STOP = 12
ITEMS_TO_JUDGE = 200
LONGEST_BACKOFF = 60.0
# How often a chunk is put off for a server that fails, before its files do.
ATTEMPTS_AT_A_SERVER = 4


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


def waits_for_servers(lease: Lease) -> bool:
    """Whether a server's transient error puts the chunk off, rather than fail the file."""
    return lease.attempts < ATTEMPTS_AT_A_SERVER


def report_death(
    database: Database, job_id: str, chunk_id: int, token: int, what: str, cause: str
) -> None:
    """Offer a dead process's chunk again, with a mark against what it had in hand."""
    its = select(ChunkRow).where(ChunkRow.job_id == job_id, ChunkRow.id == chunk_id)
    with database.write() as connection:
        job = jobs.lock_active(connection, job_id)
        if (chunk := connection.execute(its.with_for_update()).first()) is None:
            return
        suspects: dict[str, Any] = dict(chunk.suspects or {})
        suspects[what] = [suspects.get(what, [0])[0] + 1, cause]
        released = {"state": ChunkState.PENDING, "suspects": suspects, "deaths": chunk.deaths + 1}
        if not change_held(connection, chunk_id, token, **released) or job is None:
            return
        if job.queue is not None:  # `skerry run` has a terminal, and no log.
            log.warning("the process %s", cause, extra={"job": job_id, "chunk": chunk_id})
        jobs.change(connection, job_id, crashes=job.crashes + 1)
        no_item = what in (LOADING, WRITING)
        if (job.crashes + 1 >= CRASHES_TO_STOP and not job.ok) or (
            no_item and suspects[what][0] >= CRASHES_TO_STOP
        ):
            doing = {LOADING: "loading the graph and its models", WRITING: "writing results"}
            error = (
                f"stopped after {job.crashes + 1} worker processes had died on this job. The last "
                f"one {cause}, while {doing.get(what, 'running an item')}"
            )
            jobs.move(connection, job_id, JobState.FAILED, error=error)


def release_expired(database: Database) -> int:
    """Offer again what silent workers hold. A freeze or an outage looks the same, so blame none."""
    expired = select(ChunkRow.id).where(
        ChunkRow.state == ChunkState.RUNNING, ChunkRow.lease_expires < Clock()
    )
    with database.read() as connection:
        if connection.scalar(expired.limit(1)) is None:
            return 0
    with database.write() as connection:
        # A worker that is frozen inside its commit must not hold up the others' recovery.
        release = update(ChunkRow).where(ChunkRow.id.in_(expired.with_for_update(skip_locked=True)))
        release = release.values(state=ChunkState.PENDING, expiries=ChunkRow.expiries + 1)
        return connection.execute(release).rowcount


def renew_for_child(database: Database, chunk_id: int, token: int, seconds: float) -> None:
    """Renew a lease for a process that is known to be at work."""
    with database.write(outlasts_machine=False) as connection:
        change_held(connection, chunk_id, token, lease_expires=Clock() + seconds)


def explain_wait(database: Database, job_id: str, reason: str) -> None:
    with database.write() as connection:
        _explain_wait(connection, job_id, reason)


def _explain_wait(connection: Connection, job_id: str, reason: str) -> None:
    jobs.change(connection, job_id, notice=jobs.storable(f"waiting to try again: {reason}"))


def put_off(database: Database, lease: Lease, reason: str, at_least: float = 0) -> None:
    """Try a chunk again later, after a fault that may pass. The job's notice tells the reason."""
    pause = max(min(2.0 ** min(lease.attempts, 10), LONGEST_BACKOFF), at_least)
    later = {"attempts": lease.attempts + 1, "not_before": Clock() + pause}
    with database.write() as connection:
        job = jobs.lock_active(connection, lease.job_id)
        if _release(connection, lease, **later) and job is not None:
            _explain_wait(connection, job.id, reason)


def fail_job(database: Database, lease: Lease, error: str) -> None:
    """End the job for a fault that no item is to blame for. A fenced worker has no say."""
    with database.write() as connection:
        jobs.lock_active(connection, lease.job_id)
        if _release(connection, lease):
            jobs.move(connection, lease.job_id, JobState.FAILED, error=jobs.storable(error))


def _release(connection: Connection, lease: Lease, **more: Any) -> bool:
    return change_held(connection, lease.chunk_id, lease.token, state=ChunkState.PENDING, **more)


def stop_if_failing(connection: Connection, job_id: str, limit: float, last: str) -> None:
    """Stop a job that fails nearly everything, rather than let it fail a million items."""
    items = JobRow.ok + JobRow.failed
    # A retry starts with what failed before, and would otherwise never get past it.
    failing = (JobRow.retries == 0, items >= ITEMS_TO_JUDGE, JobRow.failed > items * limit)
    error = (
        f"stopped early, as more than {limit:.0%} of its items failed (max_failure_rate). "
        f"The last failure: {jobs.storable(last)}"
    )
    jobs.move(connection, job_id, JobState.FAILED, *failing, error=error)
