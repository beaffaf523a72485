"""The history of each schedule."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select, update
from sqlalchemy.orm import aliased

from skerry.access.projects import shown_name
from skerry.schema.records import JobState
from skerry.schema.schedules import Run, RunCounts, RunState
from skerry.storage.db.database import insert_new, now
from skerry.storage.jobs import days, deliveries, expectations
from skerry.storage.tables import JobRow, ResultCountRow, RunRow, ScheduleRow

HELD = "held until the schedule is resumed"

_ANNOUNCED = (RunState.SUCCEEDED, RunState.WARNING, RunState.EMPTY, RunState.FAILED)
_OF_THE_JOB = ("ok", "reused", "failed")
_KEPT = aliased(JobRow)
_IS_DELETED = RunRow.job.is_not(None) & ~exists().where(_KEPT.id == RunRow.job, ~_KEPT.deleted)
_REPORT = select(
    RunRow,
    _IS_DELETED.label("job_deleted"),
    *(getattr(JobRow, count).label(f"live_{count}") for count in _OF_THE_JOB),
).outerjoin(JobRow, (JobRow.id == RunRow.job) & (RunRow.state == RunState.RUNNING))
_JOB = select(JobRow).where(JobRow.id == bindparam("job_id"))
_RUN_OF_JOB = (
    select(RunRow, ScheduleRow.spec)
    .join(ScheduleRow, ScheduleRow.name == RunRow.schedule)
    .where(RunRow.job == bindparam("job_id"))
    .with_for_update(read=True, key_share=True, of=ScheduleRow)
)


@dataclass(frozen=True)
class NewRun:
    trigger: str
    tick: datetime | None
    first_day: date
    day: date
    state: RunState = RunState.WAITING
    reason: str | None = None


def add(connection: Connection, schedule: str, runs: Sequence[NewRun]) -> list[int]:
    """Returns their ids. A tick that is there already, as after a clock was set back, has none."""
    moment = now()
    rows = [
        asdict(run)
        | {"schedule": schedule, "created_at": moment}
        | {"finished_at": moment if run.state.ended else None}
        for run in runs
    ]
    adding = insert_new(connection, RunRow).returning(RunRow.id)
    return sorted(connection.scalars(adding, rows)) if rows else []


def unfinished(connection: Connection, schedule: str) -> Sequence[Any]:
    """Oldest first."""
    states = RunRow.state.in_((RunState.WAITING, RunState.RUNNING))
    query = select(RunRow.id, RunRow.state, RunRow.day, RunRow.reason).order_by(RunRow.id)
    return connection.execute(query.where(states, RunRow.schedule == schedule)).all()


def change(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(update(RunRow).where(RunRow.id == run_id).values(**values))


def of_job(connection: Connection, job_id: str) -> Any:
    """With its schedule's `spec`. Nobody can remove that until the transaction ends."""
    return connection.execute(_RUN_OF_JOB, {"job_id": job_id}).first()


def withdraw_ticks(connection: Connection, schedule: str, later_than: datetime) -> date | None:
    """Let ticks that have not really come fire again. Returns the first day that they covered."""
    its = RunRow.schedule == schedule
    last_true = select(func.max(RunRow.id)).where(its, RunRow.tick <= later_than)
    false = its, RunRow.trigger == "cron", RunRow.id > (connection.scalar(last_true) or 0)
    first: date | None = connection.scalar(select(func.min(RunRow.first_day)).where(*false))
    dropped = {"state": RunState.SKIPPED, "reason": "the clock was ahead", "finished_at": now()}
    waiting = RunRow.state == RunState.WAITING
    connection.execute(update(RunRow).where(*false, waiting).values(dropped))
    connection.execute(update(RunRow).where(its, RunRow.tick > later_than).values(tick=None))
    return first


def history(connection: Connection, schedule: str, limit: int, before: int | None) -> list[Run]:
    """Newest first."""
    query = _REPORT.where(RunRow.schedule == schedule).order_by(RunRow.id.desc()).limit(limit)
    if before is not None:
        query = query.where(RunRow.id < before)
    return [_record(row) for row in connection.execute(query)]


def _record(row: Any) -> Run:
    fields = dict(row._mapping)
    if row.live_ok is not None:
        fields |= {count: fields[f"live_{count}"] for count in _OF_THE_JOB}
    reason = "; ".join(filter(None, (row.reason, row.gaps))) or None
    return Run.model_validate(
        fields
        | {"counts": RunCounts(**fields), "reason": reason, "schedule": shown_name(row.schedule)}
    )


def follow_job(connection: Connection, job_id: str) -> None:
    """Within the transaction that changes a job's state, so that the outcome outlives the job."""
    job = connection.execute(_JOB, {"job_id": job_id}).one()
    if job.schedule is None or (run := of_job(connection, job_id)) is None:
        return
    state, reason = _outcome(job, run)
    values = {count: getattr(job, count) for count in _OF_THE_JOB}
    if state == RunState.SUCCEEDED:
        labels = select(func.sum(ResultCountRow.total)).filter_by(job_id=job_id, kind="label")
        values["detections"] = detections = int(connection.scalar(labels) or 0)
        faults = [*filter(None, [run.lost]), *expectations.unmet(connection, run, job, detections)]
        if faults:
            state, reason = RunState.WARNING, "; ".join(faults)
    change(connection, run.id, state=state, reason=reason, finished_at=job.finished_at, **values)
    if job.state == JobState.SUCCEEDED and is_answer(connection, job):
        days.answer(connection, run, job)
    if state in _ANNOUNCED and job.spec.get("webhook"):
        ended = _record(connection.execute(_REPORT.where(RunRow.id == run.id)).one())
        deliveries.add(connection, job_id, f"run.{state}", ended)


def is_answer(connection: Connection, job: Any) -> bool:
    """Whether a schedule's job that succeeds replaces what its day had.

    A night that found nothing does not, unless the day's files were deleted or none was selected.
    """
    if job.sources or "from_jobs" in job.spec:
        return True
    return bool(connection.scalar(select(RunRow.emptied).where(RunRow.job == job.id)))


def _outcome(job: Any, run: Any) -> tuple[RunState, str | None]:
    if not JobState(job.state).ended:
        return RunState.RUNNING, None
    if job.state != JobState.SUCCEEDED or job.sources or "from_jobs" in job.spec:
        return RunState(job.state), job.error
    if run.deferred:
        return RunState.EMPTY, "every file is still being written"
    return RunState.EMPTY, "the day's files have been deleted" if run.emptied else None
