"""The workers that have registered, which of them and beat are alive, and what they work on."""

from sqlalchemy import Integer, ScalarSelect, cast, delete, func, select, update

from skerry._internal.validation import quote, suggest
from skerry.errors import NotFoundError
from skerry.schema.records import JobState, Worker
from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import BeatRow, ChunkRow, ChunkState, JobRow, WorkerRow

REPORT_SECONDS = 3.0
_SILENT_SECONDS = 4 * REPORT_SECONDS
_FORGOTTEN_SECONDS = 3600.0
BEAT_SILENT_SECONDS = 15.0

_ALIVE = WorkerRow.seen > Clock() - _SILENT_SECONDS
# For a query on jobs: 1 if all its queue's live workers are drained, and NULL if there are none.
ALL_DRAINED: ScalarSelect[int] = (
    select(func.min(cast(WorkerRow.drained, Integer)))
    .where(WorkerRow.queue == JobRow.queue, _ALIVE)
    .scalar_subquery()
)
BEAT_SILENCE = select(Clock() - func.max(BeatRow.seen)).scalar_subquery()  # NULL if none ever ran.
QUEUES_OF_THE_LIVING = select(WorkerRow.queue).where(_ALIVE, ~WorkerRow.drained)
_AT_WORK = select(ChunkRow.worker, ChunkRow.job_id).where(
    ChunkRow.job_id.in_(select(JobRow.id).where(JobRow.state == JobState.RUNNING)),
    ChunkRow.state == ChunkState.RUNNING,
)


def report(database: Database, worker: Worker, queue: str) -> bool:
    """Register a worker, or say that it is still there. Returns whether it is drained."""
    with database.write() as connection:
        again = update(WorkerRow).where(WorkerRow.name == worker.name).values(seen=Clock())
        if (drained := connection.scalar(again.returning(WorkerRow.drained))) is None:
            row = {**worker.model_dump(exclude={"jobs"}), "queue": queue, "seen": Clock()}
            connection.execute(insert_new(connection, WorkerRow).values(row))
            forgotten = WorkerRow.seen < Clock() - _FORGOTTEN_SECONDS
            connection.execute(delete(WorkerRow).where(forgotten))
    return bool(drained)


def leave(database: Database, name: str) -> None:
    with database.write() as connection:
        connection.execute(delete(WorkerRow).where(WorkerRow.name == name))


def alive(database: Database) -> list[Worker]:
    with database.read() as connection:
        rows = connection.execute(select(WorkerRow).where(_ALIVE).order_by(WorkerRow.name))
        found = {row.name: Worker.model_validate(row, from_attributes=True) for row in rows}
        for process, job_id in connection.execute(_AT_WORK.order_by(ChunkRow.job_id)):
            worker = found.get(str(process).partition("/")[0])
            if worker and job_id not in worker.jobs:
                worker.jobs.append(job_id)
    return list(found.values())


def set_drained(database: Database, name: str, drained: bool) -> list[Worker]:
    """Of the worker with that name, or of all those on that host. Its next claim obeys."""
    known = {each.name: each.name.partition("@")[2] for each in alive(database)}
    chosen = [worker for worker, host in known.items() if name in (worker, host)]
    if not chosen:
        hint = suggest(name, [*known, *known.values()])
        raise NotFoundError(f"no live worker has the name or the host {quote(name)}{hint}")
    with database.write() as connection:
        change = update(WorkerRow).where(WorkerRow.name.in_(chosen))
        connection.execute(change.values(drained=drained))
    return [worker for worker in alive(database) if worker.name in chosen]


def beat_notice(silence: float | None) -> str | None:
    if silence is None or silence < BEAT_SILENT_SECONDS:
        return None
    return (
        "beat, the scheduler that lists jobs' files and fires schedules, has stalled or stopped. "
        "Read its log, or start one: skerry beat"
    )


def beat_trouble(database: Database) -> str | None:
    with database.read() as connection:
        return beat_notice(connection.scalar(select(BEAT_SILENCE)))
