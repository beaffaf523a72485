"""Which job a busy worker should leave its chunk for, after the item at hand.

That is one of a higher priority or, among equals, a small one that a request is waiting for.
"""

from sqlalchemy import ColumnElement, Integer, case, literal_column, update

from skerry.storage.db.database import Clock, Database
from skerry.storage.jobs import jobs
from skerry.storage.tables import JobRow

MOST_SOURCES = 32  # Waiting for a larger job does not put it ahead.

_ZERO, _ONE = literal_column("0", Integer), literal_column("1", Integer)
_IS_SMALL = JobRow.listed & (JobRow.sources <= literal_column(str(MOST_SOURCES)))
AWAITED: ColumnElement[int] = case(
    ((JobRow.awaited_until > Clock()) & _IS_SMALL, _ONE), else_=_ZERO
)
RANK: ColumnElement[int] = JobRow.priority + JobRow.priority + AWAITED


def awaited_rank(priority: int) -> int:
    return 2 * priority + 1


def note_waiting(database: Database, job_id: str, seconds: float, listing_seconds: float) -> None:
    """A request waits so long for the job. With `listing_seconds`, it lists the job itself."""
    values = {"awaited_until": Clock() + seconds}
    if listing_seconds:
        values["listing_expires"] = Clock() + listing_seconds
    with database.write(outlasts_machine=False) as connection:
        connection.execute(update(JobRow).where(JobRow.id == job_id, jobs.IS_ACTIVE).values(values))
