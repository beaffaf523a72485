"""The days that a schedule has covered, and the one job that is each day's current answer."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, select, update
from sqlalchemy.orm import aliased

from skerry.schema.schedules import ScheduleDay
from skerry.storage.db.database import insert_new, now
from skerry.storage.tables import DayRow, JobRow, RunRow, ScheduleRow

_Answer, _Upstream = aliased(RunRow), aliased(DayRow)
_WHOLE = (
    select(
        *(DayRow, RunRow.state, RunRow.reason, RunRow.gaps, RunRow.listing),
        *(
            RunRow.ok,
            RunRow.failed,
            RunRow.turn,
            RunRow.revision.label("last_revision"),
            _Answer.revision,
        ),
        *(RunRow.trigger, RunRow.new, RunRow.changed),
        *(JobRow.id.label("live_job"), JobRow.model, JobRow.key, JobRow.sources),
        *(JobRow.export_to, JobRow.exported_at),
    )
    .outerjoin(RunRow, RunRow.id == DayRow.last_run)
    .outerjoin(_Answer, _Answer.id == DayRow.answer_run)
    .outerjoin(JobRow, (JobRow.id == DayRow.job) & ~JobRow.deleted)
    .order_by(DayRow.day)
)
# Upstream's days whose answers are news. Those from before the schedule are left for a backfill.
_NEWS: Select[Any, Any] = (
    select(_Upstream.day, _Upstream.mark)
    .join(ScheduleRow, ScheduleRow.upstream == _Upstream.schedule)
    .outerjoin(DayRow, (DayRow.schedule == ScheduleRow.name) & (DayRow.day == _Upstream.day))
    .where(ScheduleRow.paused_at.is_(None), _Upstream.mark.is_not(None))
    .where(DayRow.followed.is_distinct_from(_Upstream.mark))
    .where(DayRow.day.is_not(None) | (_Upstream.answered_at >= ScheduleRow.created_at))
)


def _it(schedule: str, day: date) -> ColumnElement[bool]:
    return (DayRow.schedule == schedule) & (DayRow.day == day)


def find(connection: Connection, schedule: str, day: date) -> Any:
    return connection.execute(_WHOLE.where(_it(schedule, day))).first()


def between(
    connection: Connection, schedule: str, first: date | None = None, last: date | None = None
) -> Sequence[Any]:
    """Oldest first."""
    span = DayRow.day.between(first or date.min, last or date.max)
    return connection.execute(_WHOLE.where(DayRow.schedule == schedule, span)).all()


def latest(connection: Connection, schedule: str, *, answered: bool = False) -> Any:
    """The last day that has had a run or, if it is to be `answered`, that has an answer."""
    has = JobRow.id if answered else DayRow.last_run
    query = _WHOLE.where(DayRow.schedule == schedule, has.is_not(None)).order_by(None)
    return connection.execute(query.order_by(DayRow.day.desc()).limit(1)).first()


def last_whole(connection: Connection, schedule: str) -> Any:
    """The last day that has an answer for which no volume was away."""
    whole = JobRow.id.is_not(None), _Answer.lost.is_(None)
    query = _WHOLE.where(DayRow.schedule == schedule, *whole).order_by(None)
    return connection.execute(query.order_by(DayRow.day.desc()).limit(1)).first()


def record(row: Any) -> ScheduleDay:
    mixed = row.turn == -1 and "an older release ran it with other days' files, so backfill it"
    return ScheduleDay(
        day=row.day,
        job=row.live_job,
        revision=row.revision if row.live_job else None,
        model=row.model,
        run=row.last_run,
        state=row.state or "waiting",
        reason="; ".join(filter(None, (row.reason, row.gaps, mixed))) or None,
        late=row.new + row.changed if row.trigger == "lookback" else 0,
        export=row.export_to,
        delivered=row.exported_at is not None,
    )


def change(connection: Connection, schedule: str, day: date, /, **values: Any) -> Any:
    """Makes the day's row if there is none. Returns it."""
    connection.execute(insert_new(connection, DayRow).values(schedule=schedule, day=day))
    changing = update(DayRow).where(_it(schedule, day)).values(**values)
    return connection.execute(changing.returning(*DayRow.__table__.c)).one()


def draw_turn(connection: Connection, schedule: str, day: date, run_id: int, **more: Any) -> int:
    """Of two runs of a day, the one that started later is the newer, whichever ends first."""
    values = {"turns": DayRow.turns + 1, "last_run": run_id, "look": False, "owed": False}
    return int(change(connection, schedule, day, **values, **more).turns)


def answer(connection: Connection, run: Any, job: Any) -> None:
    """Make a good run's job its day's answer, unless a newer one is."""
    its = DayRow.schedule == run.schedule
    # Inputs with no {date} give every day the same files, so only their newest answer counts.
    newer = select(DayRow.day).where(its, DayRow.day != run.day, DayRow.answer_run > run.id)
    if run.undated and connection.execute(newer.limit(1)).first():
        return
    values = {"job": job.id, "answer_run": run.id, "answer_turn": run.turn, "undated": run.undated}
    connection.execute(
        update(DayRow)
        .where(_it(run.schedule, run.day), DayRow.answer_turn <= run.turn)
        .values(**values, mark=f"{job.id}:{job.retries}", answered_at=now())
    )
    outdated = its, DayRow.undated, DayRow.day != run.day, DayRow.answer_run < run.id
    connection.execute(
        update(DayRow).where(*outdated).values(job=None, answer_run=None, mark=None, undated=False)
    )


def ask_to_look(connection: Connection, schedule: str, since: date | None) -> None:
    """Have the days from `since` on listed again, and those that are owed a look at any age."""
    due = DayRow.owed | (DayRow.day >= (since or date.max))
    ran = DayRow.schedule == schedule, DayRow.last_run.is_not(None)
    connection.execute(update(DayRow).where(*ran, due).values(look=True))


def schedules_to_look_at(connection: Connection) -> Sequence[str]:
    query = select(ScheduleRow.name).join(DayRow, DayRow.schedule == ScheduleRow.name).distinct()
    return connection.scalars(query.where(DayRow.look, ScheduleRow.paused_at.is_(None))).all()


def to_look_at(connection: Connection, schedule: str) -> Sequence[Any]:
    return connection.execute(_WHOLE.where(DayRow.schedule == schedule, DayRow.look)).all()


def end_look(connection: Connection, seen: Any, *, owed: bool) -> bool:
    """Returns False if another beat was first, or a run of the day has started since."""
    same = _it(seen.schedule, seen.day), DayRow.look, DayRow.turns == seen.turns
    ending = update(DayRow).where(*same).values(look=False, owed=owed)
    return connection.execute(ending).rowcount == 1


def with_news(connection: Connection) -> Sequence[str]:
    """The schedules whose upstream has an answer that they have not taken up."""
    return connection.scalars(_NEWS.with_only_columns(ScheduleRow.name).distinct()).all()


def news(connection: Connection, schedule: str) -> Sequence[Any]:
    query = _NEWS.where(ScheduleRow.name == schedule).order_by(_Upstream.day)
    return connection.execute(query).all()


def forget_unanswered(connection: Connection, schedule: str, after: date) -> None:
    theirs = DayRow.schedule == schedule, DayRow.day > after, DayRow.job.is_(None)
    connection.execute(delete(DayRow).where(*theirs))
