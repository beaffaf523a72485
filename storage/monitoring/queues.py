"""How much work each queue holds, and who is there to take it."""

from collections import Counter
from typing import Any

from sqlalchemy import ScalarSelect, func, select, update

from skerry.schema.records import JobState, Queue
from skerry.storage.db.database import Clock, Database
from skerry.storage.jobs import workers
from skerry.storage.jobs.jobs import ACTIVE, SERVED
from skerry.storage.tables import ChunkRow, ChunkState, JobRow
from skerry.storage.tables.encoding import storable

_NO_MESSAGES = "waiting for the broker: "
GUESSED_SECONDS = 0.1  # For a source, under a graph that has not run lately.
_RECENT_JOBS = 200


def _chunks(state: ChunkState) -> ScalarSelect[int]:
    of_the_job = (ChunkRow.job_id == JobRow.id, ChunkRow.state == state)
    return select(func.count()).where(*of_the_job).scalar_subquery()


_PACE = (JobRow.graph_digest, JobRow.seconds_per_source, JobRow.timings, JobRow.work_done)
_TIMED = select(JobRow.queue, *_PACE).where(JobRow.work_done > 0).order_by(JobRow.created_at.desc())
_ACTIVE_JOBS = select(
    *_PACE,
    JobRow.sources,
    JobRow.listed,
    JobRow.queue,
    JobRow.state,
    JobRow.created_at,
    SERVED.label("served"),
    _chunks(ChunkState.PENDING).label("waiting"),
    _chunks(ChunkState.RUNNING).label("running"),
    Clock().label("now"),
).where(JobRow.state.in_(ACTIVE), JobRow.queue.is_not(None))


def overview(database: Database) -> list[Queue]:
    """Each queue that has an unfinished job or a live worker. Only Redis knows `messages`."""
    by_queue: dict[str, list[Any]] = {}
    with database.read() as connection:
        for job in connection.execute(_ACTIVE_JOBS):
            by_queue.setdefault(job.queue, []).append(job)
        serving = Counter(connection.scalars(workers.QUEUES_OF_THE_LIVING))
        is_needed = any(not job.work_done for jobs in by_queue.values() for job in jobs)
        recent = connection.execute(_TIMED.limit(_RECENT_JOBS)).all() if is_needed else []
    paces = {(job.queue, job.graph_digest): _pace(job) for job in reversed(recent)}
    names = sorted({*by_queue, *serving})
    return [_queue(name, by_queue.get(name, []), serving[name], paces) for name in names]


def note_broker_fault(database: Database, fault: str | None) -> None:
    """Give the service's unfinished jobs the reason why no worker is woken, or take it back."""
    notice = fault and storable(_NO_MESSAGES + fault)
    stale = (
        JobRow.notice.is_distinct_from(notice) if fault else JobRow.notice.startswith(_NO_MESSAGES)
    )
    which = JobRow.state.in_(ACTIVE), JobRow.queue.is_not(None), stale
    with database.read() as connection:
        ids = connection.scalars(select(JobRow.id).where(*which)).all()
    for job_id in ids:  # One at a time, since no transaction may lock two jobs.
        with database.write() as connection:
            connection.execute(
                update(JobRow).where(JobRow.id == job_id, *which).values(notice=notice)
            )


def _pace(job: Any) -> float:
    """Seconds for a source. Only the timings include the videos that were split."""
    timed = sum(timing["seconds"] for timing in job.timings or ())
    return float(max(job.seconds_per_source or 0, timed / job.work_done))


def _seconds_left(job: Any, paces: dict[tuple[str, str], float]) -> float:
    """A job with nothing done goes by the last that had its graph."""
    pace = _pace(job) if job.work_done else paces.get((job.queue, job.graph_digest))
    return float(max(job.sources - job.work_done, not job.listed) * (pace or GUESSED_SECONDS))


def _queue(name: str, jobs: list[Any], serving: int, paces: dict[tuple[str, str], float]) -> Queue:
    # A large job has chunks waiting all its life, so its wait counts from its last turn.
    waits = [
        max(job.now - max(job.created_at.timestamp(), job.served), 0)
        for job in jobs
        if job.waiting or job.state == JobState.QUEUED
    ]
    return Queue(
        name=name,
        waiting_jobs=sum(job.state == JobState.QUEUED for job in jobs),
        running_jobs=sum(job.state == JobState.RUNNING for job in jobs),
        waiting_chunks=sum(job.waiting for job in jobs),
        running_chunks=sum(job.running for job in jobs),
        oldest_wait_seconds=max(waits, default=None),
        waiting_work_seconds=round(sum(_seconds_left(job, paces) for job in jobs), 3),
        workers=serving,
    )
