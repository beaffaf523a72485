"""Shares a queue's workers between projects, however many jobs each has.

Among jobs of one priority, a free worker goes to the project that has the fewest at work, and of
those to the one that has waited longest. Counting workers, and not turns, keeps the shares equal
when one project's chunks are long and another's short.

Unless the queue has jobs of several projects, nothing is counted or written.
"""

from sqlalchemy import ColumnElement, Select, bindparam, exists, func, select, update

from skerry.storage.db.database import Clock
from skerry.storage.jobs import jobs
from skerry.storage.tables import ChunkRow, ChunkState, JobRow, ProjectRow

_ON_THE_QUEUE = jobs.IS_ACTIVE, JobRow.queue == bindparam("among")
_SEVERAL = select(func.min(JobRow.project) != func.max(JobRow.project)).where(
    *_ON_THE_QUEUE, exists(select(ProjectRow.name).correlate(None))
)
_AT_WORK = select(func.count()).where(
    ChunkRow.job_id == JobRow.id, ChunkRow.state == ChunkState.RUNNING
)
_LAST_TURN = select(ProjectRow.served).where(ProjectRow.name == JobRow.project)
_SHARES = (
    select(
        JobRow.project,
        func.sum(_AT_WORK.scalar_subquery()).label("workers"),
        func.coalesce(_LAST_TURN.scalar_subquery(), 0.0).label("served"),
    )
    .where(*_ON_THE_QUEUE, _SEVERAL.correlate(None).scalar_subquery())
    .group_by(JobRow.project)
    .cte("shares")
)
IN_TURN = _SHARES.c.workers, _SHARES.c.served
IS_SHARED: ColumnElement[bool] = _SHARES.c.project.is_not(None)

# Whoever has the row locked is writing the same time.
_FREE = select(ProjectRow.name).where(ProjectRow.name == bindparam("project")).correlate(None)
SERVE = (
    update(ProjectRow)
    .where(ProjectRow.name == _FREE.with_for_update(skip_locked=True).scalar_subquery())
    .values(served=Clock())
)


def joined(waiting: Select[*tuple[object, ...]]) -> Select[*tuple[object, ...]]:
    """A query on the jobs of the queue `among`, which can then use `IN_TURN` and `IS_SHARED`."""
    return waiting.outerjoin_from(JobRow, _SHARES, _SHARES.c.project == JobRow.project)
