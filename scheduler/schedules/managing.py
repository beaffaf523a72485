"""What the API, and a command that finds no service, do with schedules and datasets."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from skerry.access.policy import AccessPolicy, confined, narrowest
from skerry.errors import ConflictError, JobError, NotFoundError, UsageError
from skerry.scheduler.schedules import revising, revision_history
from skerry.scheduler.schedules.ticks import Timetable, day_of
from skerry.schema import date_templates
from skerry.schema.date_templates import expand, is_dated
from skerry.schema.job import JobSpec
from skerry.schema.schedules import (
    GRACE,
    MAX_DAYS,
    Backfill,
    Dataset,
    DatasetSpec,
    DayRange,
    JobRequest,
    Revision,
    Rollback,
    Run,
    RunRequest,
    RunState,
    Schedule,
    ScheduleChanges,
    ScheduleDay,
    ScheduleSpec,
    Upcoming,
)
from skerry.storage.blobs import uploads
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import days, runs
from skerry.storage.jobs.runs import NewRun
from skerry.storage.projects import audit
from skerry.storage.schedules import datasets, schedules

_UPCOMING = 3
_MAX_UNFINISHED = 3 * MAX_DAYS


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self, spec: DatasetSpec, *, replace: bool = False, policy: AccessPolicy | None = None
    ) -> Dataset:
        """With a `policy`, the dataset is held to it, now and in every job that uses it."""
        with confined(policy):
            spec = spec.anchored(Path.cwd())
            revising.check_inputs(spec)
        uploads.keep_named(self._database, spec.inputs)
        return datasets.save(self._database, spec, policy=policy, replace=replace)

    def resolve(
        self, request: JobRequest, policy: AccessPolicy | None = None
    ) -> tuple[JobSpec, AccessPolicy | None]:
        """The job with absolute paths and its dataset's inputs, and the limits of both."""
        with confined(policy):
            job = request.job().anchored(Path.cwd())
        if request.dataset is None:
            return job, policy
        with self._database.read() as connection:
            row = datasets.find(connection, request.dataset)
        dataset = DatasetSpec.parse(**row.spec)
        if request.day is not None:
            inputs = expand(dataset.inputs, request.day, request.day)
            dataset = dataset.model_copy(update={"inputs": inputs})
        elif is_dated(dataset.inputs):
            raise JobError(f"day: the dataset {dataset.name} has a {{date}}, so say which day")
        return dataset.applied_to(job), narrowest(policy, row.reach and AccessPolicy(**row.reach))

    def get(self, name: str) -> Dataset:
        return datasets.get(self._database, name)

    def remove(self, name: str) -> None:
        datasets.remove(self._database, name)

    def all(self) -> list[Dataset]:
        return datasets.every(self._database)


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self, spec: ScheduleSpec, *, replace: bool = False, policy: AccessPolicy | None = None
    ) -> Schedule:
        """With a `policy`, the schedule is held to it, now and whenever it runs.

        One that replaces another takes from it the settings and the inputs that it leaves out.
        """
        old = None
        with suppress(NotFoundError), self._database.read() as connection:
            old = schedules.find(connection, spec.name) if replace else None
        return self._store(revising.added(self._database, spec, old, policy), old)

    def revise(
        self, name: str, changes: ScheduleChanges, *, policy: AccessPolicy | None = None
    ) -> Schedule:
        old, known = self._with_revisions(name)
        return self._store(revising.changed(self._database, known[-1], changes, policy), old)

    def history(self, name: str) -> list[Revision]:
        return revision_history.records(self._with_revisions(name)[1])[::-1]

    def rollback(self, name: str, to: int | None = None, *, rerun: bool = True) -> Schedule:
        wanted, (old, known) = Rollback.parse(to=to, rerun=rerun), self._with_revisions(name)
        target = revision_history.target(known, wanted.to)
        withdrawn = revision_history.computing_otherwise(known, target) if wanted.rerun else set()
        restored = revising.restored(target)
        with self._database.write() as connection:
            schedules.save(connection, restored, _start(restored.spec), old)
            waiting = [r for r in runs.unfinished(connection, name) if r.state == RunState.WAITING]
            covered = days.between(connection, name)
            if not (old.upstream or is_dated(_inputs(old))):
                covered = covered[-1:]
            stale = {
                each.day for each in covered if {each.revision, each.last_revision} & withdrawn
            }
            again = sorted(stale - {run.day for run in waiting})
            runs.add(connection, name, [NewRun("rollback", None, day, day) for day in again])
        return self.get(name)

    def _with_revisions(self, name: str) -> tuple[Any, Sequence[Any]]:
        with self._database.read() as connection:
            return schedules.find(connection, name), schedules.revisions(connection, name)

    def _store(self, new: schedules.Checked, old: Any) -> Schedule:
        with self._database.write() as connection:
            schedules.save(connection, new, _start(new.spec), old)
        return self.get(new.spec.name)

    def days(
        self, name: str, first: date | str | None = None, last: date | str | None = None
    ) -> list[ScheduleDay]:
        span = DayRange.parse(first=first, last=last)
        with self._database.read() as connection:
            schedules.find(connection, name)
            return list(map(days.record, days.between(connection, name, span.first, span.last)))

    def get(self, name: str) -> Schedule:
        with self._database.read() as connection:
            return _record(connection, schedules.find(connection, name))

    def all(self) -> list[Schedule]:
        with self._database.read() as connection:
            return [_record(connection, row) for row in schedules.every(connection)]

    def runs(self, name: str, limit: int = 100, before: int | None = None) -> list[Run]:
        with self._database.read() as connection:
            schedules.find(connection, name)
            return runs.history(connection, name, limit, before)

    def run(self, name: str, run_id: int) -> Run:
        for run in self.runs(name, 1, run_id + 1):
            if run.id == run_id:
                return run
        raise NotFoundError(f"the schedule {name} has no run {run_id}")

    def pause(self, name: str) -> Schedule:
        with self._database.write() as connection:
            row = schedules.lock(connection, name)
            schedules.change(connection, name, paused_at=row.paused_at or now())
            _change_waiting(connection, name, reason=runs.HELD)
            audit.note(connection, "pause", "schedule", name)
        return self.get(name)

    def resume(self, name: str) -> Schedule:
        with self._database.write() as connection:
            row = schedules.lock(connection, name)
            if row.paused_at is not None and row.next_run is not None:
                table = Timetable(ScheduleSpec.parse(**row.spec), row.next_run, row.next_day)
                if given_up := table.given_up(now()):
                    runs.add(connection, name, given_up)
                    moved = {"next_run": table.next_run, "next_day": table.next_day}
                    schedules.change(connection, name, ticked_at=now(), **moved)
            schedules.change(connection, name, paused_at=None)
            _change_waiting(connection, name, reason=None)
            audit.note(connection, "resume", "schedule", name)
        return self.get(name)

    def cancel(self, name: str) -> Schedule:
        with self._database.write() as connection:
            schedules.lock(connection, name)
            dropped = {"state": RunState.CANCELLED, "reason": "cancelled while it waited"}
            _change_waiting(connection, name, finished_at=now(), **dropped)
            audit.note(connection, "cancel", "schedule", name)
        return self.get(name)

    def run_now(self, name: str, day: date | str | None = None) -> Run:
        if (wanted := RunRequest.parse(day=day).day) is None:
            with self._database.read() as connection:
                spec = ScheduleSpec.parse(**schedules.find(connection, name).spec)
                newest = spec.after and days.latest(connection, spec.after, answered=True)
            if spec.after and not newest:
                raise ConflictError(f"{name} runs after {spec.after}, which has no answer yet")
            wanted = newest.day if newest else day_of(spec, now())
        return self._ask(name, "manual", [wanted])[0]

    def backfill(self, name: str, first: date | str, last: date | str | None = None) -> list[Run]:
        span = Backfill.parse(first=first, last=last)
        return self._ask(name, "backfill", date_templates.days(span.first, span.last or span.first))

    def remove(self, name: str) -> None:
        schedules.remove(self._database, name)

    def _ask(self, name: str, trigger: str, wanted: list[date]) -> list[Run]:
        with self._database.write() as connection:
            row = schedules.lock(connection, name)
            if trigger == "backfill" and not (row.upstream or is_dated(_inputs(row))):
                raise ConflictError(
                    f"the inputs of {name} have no {{date}}, so every day is the same. "
                    f"Say: skerry schedule run-now {name}"
                )
            if len(runs.unfinished(connection, name)) + len(wanted) > _MAX_UNFINISHED:
                raise ConflictError(
                    f"too many runs of {name} are waiting. To drop them: "
                    f"skerry schedule cancel {name}"
                )
            runs.add(connection, name, [NewRun(trigger, None, day, day) for day in wanted])
            action = "backfill" if trigger == "backfill" else "run"
            audit.note(connection, action, "schedule", name, f"{wanted[0]} to {wanted[-1]}")
            return runs.history(connection, name, len(wanted), None)[::-1]


def _start(spec: ScheduleSpec) -> tuple[datetime, date] | None:
    """The first tick, and its day."""
    if spec.cron is None:
        return None
    table = Timetable.starting(spec, now())
    return table.next_run, table.next_day


def _change_waiting(connection: Connection, name: str, **values: Any) -> None:
    for run in runs.unfinished(connection, name):
        if run.state == RunState.WAITING:
            runs.change(connection, run.id, **values)


def _inputs(row: Any) -> list[str]:
    return list((row.dataset_spec or row.spec["job"]).get("inputs", ()))


def _record(connection: Connection, row: Any) -> Schedule:
    paused, inputs, notice, upcoming = row.paused_at is not None, _inputs(row), None, []
    ticks = not paused and row.next_run is not None
    try:
        table = Timetable(ScheduleSpec.parse(**row.spec), row.next_run, row.next_day)
        for _ in range(_UPCOMING if ticks else 0):
            tick, run = table.next_run, table.run()
            covered = datasets.shown(expand(inputs[:20], run.first_day, run.day)[:20])
            upcoming.append(
                Upcoming(tick=tick, first_day=run.first_day, day=run.day, inputs=covered)
            )
        if ticks and now() - row.next_run > GRACE:
            notice = "a tick is overdue. Is `skerry beat` or `skerry up` running?"
        elif ticks and row.ticked_at and row.ticked_at - now() > GRACE:
            notice = (
                f"it last ticked by a clock that was ahead, at {row.ticked_at:%Y-%m-%d %H:%M} UTC. "
                "Beat mends that: check that it runs, and its host's clock"
            )
    except (UsageError, ValueError) as error:
        notice = f"it cannot fire: {error}"
    job = row.spec.get("job", {})
    return Schedule(
        **{key: value for key, value in row.spec.items() if key != "job"},
        inputs=datasets.shown(inputs),
        graph=row.graph_digest,
        task=job.get("task"),
        options=job.get("options", {}),
        **revision_history.models_of(row),
        revision=row.number,
        export=job.get("export", {}).get("to"),
        expect=job.get("expect") or {},
        paused=paused,
        notice=notice,
        upcoming=upcoming,
        last_run=next(iter(runs.history(connection, row.name, 1, None)), None),
        last_success=row.last_success,
        created_at=row.created_at,
    )
