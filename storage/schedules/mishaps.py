"""Which days deserve another run, though none of their files has changed."""

import errno
import os
from typing import Any

from sqlalchemy import Connection, func, or_, select

from skerry.errors import cause
from skerry.schema.schedules import RunState
from skerry.storage.tables import ResultCountRow, RunRow

# What reading says of a file whose volume or server went away after the listing.
_OF_A_VOLUME = (errno.ENOENT, errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN)
_OF_A_SERVER = (errno.ETIMEDOUT, errno.ECONNREFUSED, errno.ECONNRESET, errno.EHOSTUNREACH)
_OUT_OF_REACH = (
    *(cause(OSError(code, os.strerror(code))) for code in (*_OF_A_VOLUME, *_OF_A_SERVER)),
    "the server answered 5",
)


def went_wrong(connection: Connection, day: Any) -> bool:
    """Whether its latest run failed, or most of its items did, or some were out of reach."""
    if day.state in (RunState.FAILED, RunState.CANCELLED):
        return True
    if day.state == RunState.WARNING and day.failed > day.ok:
        return True
    return bool(day.failed) and _was_cut_off(connection, day)


def _was_cut_off(connection: Connection, day: Any) -> bool:
    """Files that two runs of one listing could not reach are missing for good."""
    alike = select(func.count()).select_from(RunRow)
    alike = alike.filter_by(
        schedule=day.schedule, day=day.day, listing=day.listing, ok=day.ok, failed=day.failed
    )
    causes = (
        select(ResultCountRow.term)
        .join(RunRow, RunRow.job == ResultCountRow.job_id)
        .where(RunRow.id == day.last_run, ResultCountRow.kind == "cause")
        .where(or_(*map(ResultCountRow.name.icontains, _OUT_OF_REACH)))
    )
    return connection.scalar(causes.limit(1)) is not None and connection.scalar(alike) == 1
