"""Which of a schedule's jobs are past its retention, and which results only such a job has."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, select

from skerry.schema.ages import parse_age
from skerry.schema.records import JobState
from skerry.schema.schedules import RunState
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import jobs
from skerry.storage.results.result_index import PART_ROWS
from skerry.storage.results.result_sets import linked
from skerry.storage.tables import DayRow, JobRow, RunRow

SETS_AT_ONCE = 2000
_ANSWERING = (RunState.SUCCEEDED, RunState.WARNING)

_PAGE = (
    "SELECT set_id FROM result_links WHERE job_key = :job AND set_id > :after "
    "ORDER BY set_id LIMIT :count"
)
# Whether the set `o` can stand in for `s`: it has as many good rows, or is whole and of a new file.
_AS_GOOD = (
    "(o.items - o.failed >= s.items - s.failed "
    "OR (o.failed = 0 AND o.fingerprint <> s.fingerprint))"
)
_IN_A_LATER_JOB = (
    f"(SELECT 1 FROM job_parts p WHERE p.part = o.id / {PART_ROWS} "
    f"AND p.job_key + 0 IN :later[integer] AND {linked('o.id', 'p.job_key')} LIMIT 1) = 1"
)
_ONLY_HERE = (
    "SELECT s.source FROM result_sets s WHERE s.id IN :ids[bigint] AND s.items > s.failed AND "
    f"(SELECT 1 FROM result_sets o WHERE o.source = s.source AND {_AS_GOOD} AND {_IN_A_LATER_JOB} "
    "LIMIT 1) IS NULL"
)


def expired(connection: Connection, schedule: str, keep: int | str, moment: datetime) -> list[Any]:
    """The runs whose jobs are due, oldest first, with those that are half deleted.

    A number keeps that many of the last runs and of the last successes, so that a string of
    failures does not push the good runs out.
    """
    query = (
        select(
            *(RunRow.id, RunRow.schedule, RunRow.job, RunRow.state, RunRow.kept_for),
            *(JobRow.key, JobRow.deleted, JobRow.finished_at),
        )
        .join(JobRow, JobRow.id == RunRow.job)
        .where(RunRow.schedule == schedule, JobRow.state.not_in(jobs.ACTIVE))
        .order_by(RunRow.id)
    )
    if isinstance(keep, str):
        old = JobRow.finished_at < moment - parse_age(keep)
        return list(connection.execute(query.where(JobRow.deleted | old)))
    ended = connection.execute(query).all()
    whole = [row.id for row in ended if not row.deleted]
    good = [row.id for row in ended if not row.deleted and row.state in _ANSWERING]
    kept = {*whole[-keep:], *good[-keep:]}
    return [row for row in ended if row.id not in kept]


def only_results(database: Database, old: Any) -> Iterator[str]:
    """The sources for which no later run has a result as good as this one's.

    Only later runs count, so two that are deleted at once cannot each rely on the other. None
    stands in for a day's current answer.
    """
    later = (
        select(JobRow.key)
        .join(RunRow, RunRow.job == JobRow.id)
        .where(RunRow.schedule == old.schedule, RunRow.id > old.id)
        .where(JobRow.state == JobState.SUCCEEDED, ~JobRow.deleted)
        .where(~exists().where(DayRow.schedule == old.schedule, DayRow.job == old.job))
    )
    after = -1
    while True:
        with database.read() as connection:
            keys = list(connection.scalars(later))
            by_index(connection)
            page = run(connection, _PAGE, job=old.key, after=after, count=SETS_AT_ONCE)
            ids = list(page.scalars())
            sources = run(connection, _ONLY_HERE, ids=ids, later=keys).scalars().all()
        yield from sources
        if len(ids) < SETS_AT_ONCE:
            return
        after = ids[-1]
