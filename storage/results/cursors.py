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
from skerry.storage.results.result_search import Position, place
from skerry.storage.tables import CommitRow, JobRow

_DROPPED = JobRow.indexed - JobRow.ok - JobRow.failed
_LAST = select(func.max(CommitRow.number)).where(CommitRow.job_key == JobRow.key)
_JOB = JobRow.id == bindparam("job"), ~JobRow.deleted
_START = select(JobRow.state, _DROPPED, _LAST.scalar_subquery()).where(*_JOB)
_NOW = select(_DROPPED).where(*_JOB)


class Cursor(NamedTuple):
    after: Position
    dropped: int  # How many of the job's rows retries had dropped when the reader began.
    through: int | None  # The last place in commit order to read. None follows a running job.

    def position_of(self, row_place: int, row: Mapping[str, Any]) -> Position:
        return row_place if isinstance(self.after, int) else (row["source"], row["frame"])

    def covers(self, row_place: int) -> bool:
        return self.through is None or row_place <= self.through

    def encode(self) -> str:
        return base64.urlsafe_b64encode(_CURSOR.dump_json(self)).decode()

    @staticmethod
    def decode(text: str) -> "Cursor":
        try:
            cursor = _CURSOR.validate_json(base64.urlsafe_b64decode(text), strict=True)
            if _is_position(cursor.after) and _is_position(cursor.through or 0):
                return cursor
        except ValueError:
            pass
        raise UsageError("cursor: pass back the cursor of the previous page as it came")


_CURSOR = TypeAdapter(Cursor)


def _is_position(position: Position) -> bool:
    if isinstance(position, int):
        return position == 0 or place(1, 0, -1) <= position < place(2**63, 0, -1)
    return abs(position[1]) < 2**31 and "\0" not in position[0]


def start(database: Database, job_id: str, *, following: bool = True) -> Cursor:
    """Before the first row. With `following`, it also reads what a running job adds later."""
    with database.read() as connection:
        state, dropped, last = _of_job(connection, _START, job_id)
    through = place(last + 1, 0, -1) - 1 if last else 0
    if JobState(state).ended:
        return Cursor(("", -1), dropped, through)
    return Cursor(0, dropped, None if following else through)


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


def deleted(job_id: str) -> NotFoundError:
    return NotFoundError(f"job {job_id} was deleted while its rows were read")


def _of_job(connection: Connection, query: Any, job_id: str) -> Any:
    row = connection.execute(query, {"job": job_id}).first()
    if row is None:
        raise deleted(job_id)
    return row
