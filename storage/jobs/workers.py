"""The workers that have registered, and which of them are alive."""

from sqlalchemy import ScalarSelect, delete, func, select, update

from skerry.schema.records import Worker
from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import JobRow, WorkerRow

REPORT_SECONDS = 3.0
_SILENT_SECONDS = 4 * REPORT_SECONDS
_FORGOTTEN_SECONDS = 3600.0

_ALIVE = WorkerRow.seen > Clock() - _SILENT_SECONDS
# For a query on jobs: how many live workers take from the job's queue.
SERVING_THE_JOB: ScalarSelect[int] = (
    select(func.count()).where(WorkerRow.queue == JobRow.queue, _ALIVE).scalar_subquery()
)
QUEUES_OF_THE_LIVING = select(WorkerRow.queue).where(_ALIVE)


def report(database: Database, worker: Worker, queue: str) -> None:
    """Register a worker, or say that it is still there."""
    with database.write() as connection:
        again = update(WorkerRow).where(WorkerRow.name == worker.name).values(seen=Clock())
        if connection.execute(again).rowcount == 0:
            row = {**worker.model_dump(), "queue": queue, "seen": Clock()}
            connection.execute(insert_new(connection, WorkerRow).values(row))
            forgotten = WorkerRow.seen < Clock() - _FORGOTTEN_SECONDS
            connection.execute(delete(WorkerRow).where(forgotten))


def leave(database: Database, name: str) -> None:
    with database.write() as connection:
        connection.execute(delete(WorkerRow).where(WorkerRow.name == name))


def alive(database: Database) -> list[Worker]:
    with database.read() as connection:
        rows = connection.execute(select(WorkerRow).where(_ALIVE).order_by(WorkerRow.name))
        return [Worker.model_validate(row, from_attributes=True) for row in rows]
