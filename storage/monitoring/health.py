"""What the database knows of the service's health."""

from sqlalchemy import delete, func, select, update

from skerry.storage.db.database import Clock, Database, insert_new
from skerry.storage.tables import BeatRow, JobRow

_FORGOTTEN_SECONDS = 3600.0


def note_beat(database: Database, host: str) -> None:
    with database.write() as connection:
        again = update(BeatRow).where(BeatRow.host == host).values(seen=Clock())
        if connection.execute(again).rowcount == 0:
            connection.execute(insert_new(connection, BeatRow).values(host=host, seen=Clock()))
            connection.execute(delete(BeatRow).where(BeatRow.seen < Clock() - _FORGOTTEN_SECONDS))


def beat_seen(database: Database) -> float | None:
    """When any beat last finished a tick, on the database's clock."""
    with database.read() as connection:
        return connection.scalar(select(func.max(BeatRow.seen)))


def clock(database: Database) -> float:
    with database.read() as connection:
        return connection.execute(select(Clock())).scalar_one()


def jobs_by_state(database: Database) -> dict[str, int]:
    """The service's jobs. It reads one index and no row, so a job counts until it is all gone."""
    query = select(JobRow.state, func.count()).where(JobRow.queue.is_not(None))
    with database.read() as connection:
        return {row[0]: row[1] for row in connection.execute(query.group_by(JobRow.state))}
