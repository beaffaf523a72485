"""What the API, and a command that finds no service, do with schedules and datasets."""

from datetime import date
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from skerry.access.policy import AccessPolicy, confined, narrowest
from skerry.errors import ConflictError, JobError, NotFoundError, UsageError
from skerry.scheduler.jobs import submission
from skerry.scheduler.schedules.ticks import GRACE, Timetable, day_of
from skerry.schema.date_templates import days, expand, is_dated
from skerry.schema.job import JobSpec
from skerry.schema.schedules import (
    MAX_DAYS,
    Backfill,
    Dataset,
    DatasetSpec,
    JobRequest,
    Run,
    RunRequest,
    RunState,
    Schedule,
    ScheduleSpec,
    Upcoming,
)
from skerry.storage.blobs import uploads
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import runs
from skerry.storage.jobs.runs import NewRun
from skerry.storage.schedules import datasets, schedules
from skerry.storage.tables.encoding import storable
from skerry.worker.interface.inputs import check_future_inputs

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
            _check_inputs(spec)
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
        """With a `policy`, the schedule is held to it, now and whenever it runs."""
        with confined(policy):
            job = whole = spec.job.anchored(Path.cwd())
            if spec.dataset is not None:
                with self._database.read() as connection:
                    dataset = datasets.find(connection, spec.dataset)
                job = job.model_copy(update={"inputs": ()})
                whole = DatasetSpec.parse(**dataset.spec).applied_to(job)
            _check_inputs(whole)
        uploads.keep_named(self._database, job.inputs)
        bare = job.model_copy(update={"inputs": ()})
        pinned, document, files = submission.pin(self._database, bare, policy)
        job = pinned.model_copy(update={"inputs": job.inputs})
        table = Timetable.starting(spec, now())
        schedules.save(
            self._database,
            spec.model_copy(update={"job": job}),
            document,
            files,
            (table.next_run, table.next_day),
            policy=policy,
            replace=replace,
        )
        return self.get(spec.name)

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
            dropped = {"state": RunState.SKIPPED, "reason": "paused while it waited"}
            for run in runs.unfinished(connection, name):
                if run.state == RunState.WAITING:
                    runs.change(connection, run.id, finished_at=now(), **dropped)
        return self.get(name)

    def resume(self, name: str) -> Schedule:
        with self._database.write() as connection:
            row = schedules.lock(connection, name)
            if row.paused_at is not None:
                table = Timetable(ScheduleSpec.parse(**row.spec), row.next_run, row.next_day)
                runs.add(connection, name, table.given_up(now()))
                moved = {"next_run": table.next_run, "next_day": table.next_day}
                schedules.change(connection, name, paused_at=None, **moved)
        return self.get(name)

    def run_now(self, name: str, day: date | str | None = None) -> Run:
        if (wanted := RunRequest.parse(day=day).day) is None:
            with self._database.read() as connection:
                wanted = day_of(ScheduleSpec.parse(**schedules.find(connection, name).spec), now())
        return self._ask(name, "manual", [wanted])[0]

    def backfill(self, name: str, first: date | str, last: date | str | None = None) -> list[Run]:
        span = Backfill.parse(first=first, last=last)
        return self._ask(name, "backfill", days(span.first, span.last or span.first))

    def remove(self, name: str) -> None:
        schedules.remove(self._database, name)

    def _ask(self, name: str, trigger: str, wanted: list[date]) -> list[Run]:
        with self._database.write() as connection:
            inputs = _inputs(schedules.lock(connection, name))
            if trigger == "backfill" and not is_dated(inputs):
                raise ConflictError(
                    f"the inputs of {name} have no {{date}}, so every day is the same. "
                    f"Say: skerry schedule run-now {name}"
                )
            if len(runs.unfinished(connection, name)) + len(wanted) > _MAX_UNFINISHED:
                raise ConflictError(
                    f"too many runs of {name} are waiting. To drop them: "
                    f"skerry schedule pause {name}"
                )
            runs.add(connection, name, [NewRun(trigger, None, day, day) for day in wanted])
            return runs.history(connection, name, len(wanted), None)[::-1]


def _check_inputs(spec: JobSpec | DatasetSpec) -> None:
    """A day's folder may come later, but a typing error above it should show now."""
    if missing := check_future_inputs(spec, now().date()):
        raise JobError(f"inputs: there is no {storable(str(missing))}. Correct it, or create it")


def _inputs(row: Any) -> list[str]:
    return list((row.dataset_spec or row.spec["job"])["inputs"])


def _record(connection: Connection, row: Any) -> Schedule:
    paused, inputs, notice, upcoming = row.paused_at is not None, _inputs(row), None, []
    try:
        table = Timetable(ScheduleSpec.parse(**row.spec), row.next_run, row.next_day)
        for _ in range(0 if paused else _UPCOMING):
            tick, run = table.next_run, table.run()
            covered = datasets.shown(expand(inputs[:20], run.first_day, run.day)[:20])
            upcoming.append(
                Upcoming(tick=tick, first_day=run.first_day, day=run.day, inputs=covered)
            )
        if not paused and now() - row.next_run > GRACE:
            notice = "a tick is overdue. Is `skerry beat` or `skerry up` running?"
    except (UsageError, ValueError) as error:
        notice = f"it cannot fire: {error}"
    job = row.spec.get("job", {})
    return Schedule(
        **{key: value for key, value in row.spec.items() if key != "job"},
        inputs=datasets.shown(inputs),
        graph=row.graph_digest,
        task=job.get("task"),
        options=job.get("options", {}),
        models={tag: each["model"] for tag, each in job.get("networks", {}).items()},
        paused=paused,
        notice=notice,
        upcoming=upcoming,
        last_run=next(iter(runs.history(connection, row.name, 1, None)), None),
        last_success=row.last_success,
        created_at=row.created_at,
    )
