"""Where a reader of a job's rows stands, and whether it can go on from there.

A row that succeeded stays until its job is deleted. A retry drops the failed ones and runs their
sources again, so a reader that went on across it would miss those sources or meet them twice.
"""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, func, select

from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.schema.records import JobState
from skerry.storage.db.database import Database
from skerry.storage.results.result_search import Position
from skerry.storage.tables import JobRow, ResultRow

_DROPPED = JobRow.indexed - JobRow.ok - JobRow.failed
_LAST = select(func.max(ResultRow.id)).where(ResultRow.job_id == bindparam("job"))
_JOB = JobRow.id == bindparam("job"), ~JobRow.deleted
_START = select(JobRow.state, _DROPPED, _LAST.scalar_subquery()).where(*_JOB)
_NOW = select(_DROPPED).where(*_JOB)


class Cursor(NamedTuple):
    after: Position
    dropped: int  # How many of the job's rows retries had dropped when the reader began.
    through: int | None  # The id of the last row to read. None follows a running job.

    def position_of(self, row_id: int, row: Mapping[str, Any]) -> Position:
        return row_id if isinstance(self.after, int) else (row["source"], row["frame"])

    def covers(self, row_id: int) -> bool:
        return self.through is None or row_id <= self.through

    def encode(self) -> str:
        return base64.urlsafe_b64encode(_CURSOR.dump_json(self)).decode()

    @staticmethod
    def decode(text: str) -> "Cursor":
        try:
            cursor = _CURSOR.validate_json(base64.urlsafe_b64decode(text), strict=True)
            source, number = ("", cursor.after) if isinstance(cursor.after, int) else cursor.after
            if abs(number) < 2 ** (31 if source else 63) and "\0" not in source:
                return cursor
        except ValueError:
            pass
        raise UsageError("cursor: pass back the cursor of the previous page as it came")


_CURSOR = TypeAdapter(Cursor)


def start(database: Database, job_id: str, *, following: bool = True) -> Cursor:
    """Before the first row. With `following`, it also reads what a running job adds later."""
    with database.read() as connection:
        state, dropped, last = _of_job(connection, _START, job_id)
    if JobState(state).ended:
        return Cursor(("", -1), dropped, last or 0)
    return Cursor(0, dropped, None if following else last or 0)


def check(connection: Connection, job_id: str, cursor: Cursor, *, ok_only: bool) -> None:
    """Refuse to go on where rows that the reader wants have been dropped since it began."""
    (dropped,) = _of_job(connection, _NOW, job_id)
    if dropped != cursor.dropped and not ok_only:
        raise retried(job_id)


def retried(job_id: str) -> ConflictError:
    return ConflictError(
        f"job {job_id} was retried while its rows were read, which replaces the failed ones. "
        "Read them again from the start"
    )


def _of_job(connection: Connection, query: Any, job_id: str) -> Any:
    row = connection.execute(query, {"job": job_id}).first()
    if row is None:
        raise NotFoundError(f"job {job_id} was deleted while its rows were read")
    return row
