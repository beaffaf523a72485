"""How each schedule's nights are going, for the metrics and for `skerry doctor`."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from skerry.schema.schedules import GRACE, RunState
from skerry.storage.db.database import Database
from skerry.storage.tables import DayRow, JobRow, RunRow, ScheduleRow

OUTCOMES = (RunState.SUCCEEDED, RunState.WARNING, RunState.EMPTY, RunState.FAILED)
_RECENT_RUNS = 2000  # So that a scrape costs the same after years of ticks.


@dataclass(frozen=True)
class ScheduleHealth:
    name: str
    paused: bool
    next_run: datetime | None
    last_success: datetime | None
    is_ahead: bool  # Its last tick lies in the future.
    unstarted_seconds: float
    last_day_state: str | None
    last_day_items: dict[str, int]
    days: dict[str, int]  # Those of the lookback, by state.


def of_all(database: Database, moment: datetime) -> list[ScheduleHealth]:
    with database.read() as connection:
        rows = connection.execute(select(ScheduleRow).order_by(ScheduleRow.name)).all()
        return [_of(connection, row, moment) for row in rows]


def _of(connection: Connection, row: Any, moment: datetime) -> ScheduleHealth:
    its, paused = RunRow.schedule == row.name, row.paused_at is not None
    # What a clock that was ahead has stamped would hide every failure until its time had come.
    has_ended = RunRow.finished_at <= moment + GRACE
    succeeded = select(func.max(RunRow.finished_at)).filter_by(state=RunState.SUCCEEDED)
    known = (DayRow.schedule == RunRow.schedule) & (DayRow.day == RunRow.day)
    ended = select(RunRow.day, RunRow.state, RunRow.ok, RunRow.failed).join(DayRow, known)
    ended = ended.where(its, has_ended, RunRow.state.in_(OUTCOMES))
    recent = connection.execute(ended.order_by(RunRow.id.desc()).limit(_RECENT_RUNS)).all()
    by_day = {run.day: run for run in reversed(recent)}
    last = by_day[max(by_day)] if by_day else None
    lookback = timedelta(days=row.spec.get("lookback", 7))
    since = None if paused else _unstarted_since(connection, row)
    return ScheduleHealth(
        name=row.name,
        paused=paused,
        next_run=None if paused else row.next_run,
        last_success=connection.scalar(succeeded.where(its, has_ended)),
        is_ahead=bool(not paused and row.next_run and (row.ticked_at or moment) > moment + GRACE),
        unstarted_seconds=max((moment - (since or moment)).total_seconds(), 0),
        last_day_state=last and last.state,
        last_day_items={"ok": last.ok, "failed": last.failed} if last else {},
        days=Counter(r.state for r in by_day.values() if last and last.day - r.day <= lookback),
    )


def _unstarted_since(connection: Connection, row: Any) -> datetime | None:
    """Since when a run has been due, while none has started. A backfill that moves is no fault."""
    its = RunRow.schedule == row.name
    started = select(RunRow.id, JobRow.created_at).outerjoin(JobRow, JobRow.id == RunRow.job)
    started = started.where(its, RunRow.job.is_not(None)).order_by(RunRow.id.desc()).limit(1)
    last_id, last_start = connection.execute(started).first() or (0, None)
    waiting = select(func.min(RunRow.created_at)).where(its, RunRow.state == RunState.WAITING)
    skipped = select(func.min(RunRow.tick)).where(its, RunRow.state == RunState.SKIPPED)
    skipped = skipped.where(RunRow.id > last_id, ~RunRow.reason.startswith("paused"))
    due = [row.next_run, connection.scalar(skipped)]
    if (oldest := connection.scalar(waiting)) is not None:
        due.append(max(oldest, last_start or oldest))
    return min(filter(None, due), default=None)
