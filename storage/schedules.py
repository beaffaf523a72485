"""Schedules in the database."""

from datetime import datetime

from sqlalchemy import func, select

from skerry.storage.database import Database
from skerry.storage.tables import RunRow, ScheduleRow

_LAST_SUCCESS = (
    select(func.max(RunRow.finished_at))
    .where(RunRow.state == "succeeded", RunRow.schedule == ScheduleRow.name)
    .scalar_subquery()
    .label("last_success")
)


def last_successes(database: Database) -> dict[str, datetime | None]:
    """For each schedule, when a run last succeeded. None if none has."""
    with database.read() as connection:
        rows = connection.execute(select(ScheduleRow.name, _LAST_SUCCESS))
        return {row.name: row.last_success for row in rows}
