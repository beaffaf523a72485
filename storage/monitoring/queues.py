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


def _chunks(state: ChunkState) -> ScalarSelect[int]:
    of_the_job = (ChunkRow.job_id == JobRow.id, ChunkRow.state == state)
    return select(func.count()).where(*of_the_job).scalar_subquery()


_ACTIVE_JOBS = select(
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
    names = sorted({*by_queue, *serving})
    return [_queue(name, by_queue.get(name, []), serving[name]) for name in names]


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


def _queue(name: str, jobs: list[Any], serving: int) -> Queue:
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
        workers=serving,
    )
