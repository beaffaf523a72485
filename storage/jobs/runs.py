"""The history of each schedule."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, delete, select, update

from skerry.schema.records import JobState
from skerry.schema.schedules import Run, RunCounts, RunState
from skerry.storage.db.database import insert_new, now
from skerry.storage.tables import DeferredFileRow, JobRow, RunRow

_OF_THE_JOB = ("ok", "reused", "failed")
_REPORT = select(
    RunRow, *(getattr(JobRow, count).label(f"live_{count}") for count in _OF_THE_JOB)
).outerjoin(JobRow, (JobRow.id == RunRow.job) & (RunRow.state == RunState.RUNNING))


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
    query = select(RunRow.id, RunRow.state, RunRow.first_day, RunRow.day).order_by(RunRow.id)
    return connection.execute(query.where(states, RunRow.schedule == schedule)).all()


def change(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(update(RunRow).where(RunRow.id == run_id).values(**values))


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
    return Run.model_validate(fields | {"counts": RunCounts(**fields), "reason": reason})


def follow_job(connection: Connection, job_id: str) -> None:
    """Within the transaction that changes a job's state, so that the outcome outlives the job."""
    job = connection.execute(select(JobRow).where(JobRow.id == job_id)).one()
    if job.schedule is None:
        return
    its_run = RunRow.job == job.id
    if job.state == JobState.SUCCEEDED:
        taken = (DeferredFileRow.schedule == job.schedule, DeferredFileRow.taken_by == job.id)
        connection.execute(delete(DeferredFileRow).where(*taken))
    deferred = connection.scalar(select(RunRow.deferred).where(its_run))
    state, reason = _outcome(job, deferred or 0)
    counts = {count: getattr(job, count) for count in _OF_THE_JOB}
    connection.execute(
        update(RunRow)
        .where(its_run)
        .values(state=state, reason=reason, finished_at=job.finished_at, **counts)
    )


def _outcome(job: Any, deferred: int) -> tuple[RunState, str | None]:
    if not JobState(job.state).ended:
        return RunState.RUNNING, None
    if job.state == JobState.SUCCEEDED and job.failed and not job.ok:
        return RunState.FAILED, "every item failed"
    if job.state == JobState.SUCCEEDED and not job.sources and not deferred:
        return RunState.EMPTY, None
    return RunState(job.state), job.error
