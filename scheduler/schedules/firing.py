"""Beat's step for schedules: records the runs that are due, and gives waiting runs their jobs."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from skerry.access.policy import AccessPolicy, narrowest
from skerry.access.projects import stored_name
from skerry.errors import UnavailableError, cause
from skerry.scheduler.jobs.submission import roles_for
from skerry.scheduler.schedules.ticks import Timetable, day_of
from skerry.schema import date_templates
from skerry.schema.date_templates import expand, is_dated
from skerry.schema.detections import Role
from skerry.schema.job import JobSpec
from skerry.schema.schedules import GRACE, DatasetSpec, RunState, ScheduleSpec
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import days, jobs, runs
from skerry.storage.jobs.runs import NewRun
from skerry.storage.schedules import schedules
from skerry.storage.schedules.mishaps import went_wrong
from skerry.worker.interface.broker import queue_of

log = logging.getLogger(__name__)

STARTS_AT_ONCE = 20  # Keeps the transaction short. The others start at beat's next tick.
AFTER_A_FAULT = timedelta(minutes=1)


class Firing:
    def __init__(self, database: Database, policy: AccessPolicy) -> None:
        self._database, self._policy = database, policy
        self._faulty: dict[str, tuple[int, datetime]] = {}  # The revision, and when to try again.
        self._set_back: dict[str, tuple[datetime, datetime]] = {}  # From which tick, and when.

    def tick(self, moment: datetime) -> None:
        with self._database.read() as connection:
            following = days.with_news(connection)
        for row in schedules.needing_attention(self._database, moment, moment + GRACE, following):
            revision, retry_at = self._faulty.get(stored_name(row.name), (None, moment))
            if revision == row.revision and moment < retry_at <= moment + AFTER_A_FAULT:
                continue
            try:
                self._attend(row, moment, has_news=row.name in following)
            except UnavailableError:
                raise
            except Exception as error:
                log.exception("schedule %s cannot fire: %s", row.name, cause(error))
                self._faulty[stored_name(row.name)] = row.revision, moment + AFTER_A_FAULT

    def _attend(self, row: Any, moment: datetime, *, has_news: bool) -> None:
        ticks = row.paused_at is None and row.next_run is not None
        due, ahead = ticks and row.next_run <= moment, ticks and self._is_ahead(row, moment)
        can_start = row.waiting and (not row.running or row.spec["overlap"] == "allow")
        if not (due or ahead or has_news or can_start):
            return
        spec = ScheduleSpec.parse(**row.spec)
        roles = roles_for(self._database, spec.job)
        with self._database.write() as connection:
            if not schedules.swap(connection, row):
                return  # Another beat was first, or the schedule has been edited.
            if ahead:
                _go_back(connection, row, spec, moment)
            elif due:
                _fire(connection, row, spec, moment)
            elif has_news:
                _follow(connection, spec)
            started = self._start_waiting(connection, row, spec, roles)
        if ahead:
            self._set_back[stored_name(row.name)] = row.next_run, moment
            log.warning(
                "the clock has gone back, and the ticks with it", extra={"schedule": row.name}
            )
        for job_id in started:
            log.info("run started", extra={"schedule": row.name, "job": job_id})

    def _is_ahead(self, row: Any, moment: datetime) -> bool:
        """Another beat whose clock stays ahead fires the same ticks again, and is left to it."""
        tick, when = self._set_back.get(stored_name(row.name), (None, moment))
        if tick == row.next_run and abs(moment - when) < timedelta(hours=1):
            return False
        return row.ticked_at is not None and bool(row.ticked_at > moment + GRACE)

    def _start_waiting(
        self, connection: Connection, row: Any, spec: ScheduleSpec, roles: dict[str, Role]
    ) -> list[str]:
        unfinished = runs.unfinished(connection, row.name)
        is_idle = all(run.state == RunState.WAITING for run in unfinished)
        room = STARTS_AT_ONCE if spec.overlap == "allow" else int(is_idle)
        whole, started = whole_job(row, spec), list[str]()
        for run in unfinished:
            if run.state != RunState.WAITING or run.reason == runs.HELD or len(started) == room:
                continue
            job, undated, followed = on_day(whole, run.day), not is_dated(whole.inputs), None
            if spec.after is not None:
                upstream = days.find(connection, spec.after, run.day)
                if upstream is None or upstream.live_job is None:
                    why = f"{spec.after} has no answer for {run.day}"
                    runs.change(
                        connection, run.id, state=RunState.SKIPPED, reason=why, finished_at=now()
                    )
                    continue
                job = job.model_copy(update={"from_jobs": (spec.selection(upstream.job),)})
                undated, followed = upstream.undated, upstream.mark
            job_id = jobs.add(
                connection,
                job.model_copy(update={"name": f"{row.name} {run.day}"}),
                queue=queue_of(job.device),
                files=row.files,
                policy=limits(row, self._policy),
                schedule=row.name,
                roles=roles,
            )
            turn = days.draw_turn(connection, row.name, run.day, run.id, followed=followed)
            begun = {"job": job_id, "turn": turn, "revision": row.number, "undated": undated}
            runs.change(connection, run.id, state=RunState.RUNNING, **begun)
            started.append(job_id)
        return started


def whole_job(row: Any, spec: ScheduleSpec) -> JobSpec:
    """With its dataset's inputs, and their templates."""
    if row.dataset is None:
        return spec.job
    return DatasetSpec.parse(**row.dataset_spec).applied_to(spec.job)


def on_day(job: JobSpec, day: date) -> JobSpec:
    return job.model_copy(update={"inputs": expand(job.inputs, day, day), "day": day})


def limits(row: Any, own: AccessPolicy) -> AccessPolicy | None:
    """Those of the API that accepted the schedule, and of the one that accepted its dataset.

    Beat's `own` stand in for limits that an older release did not store, until an API starts.
    """
    parts = (row.confined, row.reach), (row.dataset_confined, row.dataset_reach)
    policy = narrowest(
        *(AccessPolicy(**stored) if stored else own for held, stored in parts if held)
    )
    return policy and policy.hiding(own.hidden)


def _fire(connection: Connection, row: Any, spec: ScheduleSpec, moment: datetime) -> None:
    table = Timetable(spec, row.next_run, row.next_day)
    entries = table.due(moment, unfinished=len(runs.unfinished(connection, row.name)))
    covered = [entry.first_day for entry in entries if entry.state == RunState.WAITING]
    if covered and is_dated(whole_job(row, spec).inputs):
        since = min(covered) - timedelta(days=spec.lookback)
        days.ask_to_look(connection, row.name, since)
        entries = [run for entry in entries for run in _by_day(connection, row.name, entry)]
    else:
        entries = [e if e.state.ended else replace(e, first_day=e.day) for e in entries]
    runs.add(connection, row.name, entries)
    moved = {"next_run": table.next_run, "next_day": table.next_day, "ticked_at": moment}
    schedules.change(connection, row.name, **moved)


def _by_day(connection: Connection, name: str, entry: NewRun) -> Iterator[NewRun]:
    """A run for the tick's day, and for each that it is owed. One with an answer is just listed."""
    if entry.state.ended:
        yield entry
        return
    known = days.between(connection, name, entry.first_day, entry.day)
    answered = {each.day for each in known if each.job}
    for day in date_templates.days(entry.first_day, entry.day)[:-1]:
        if day not in answered:
            yield NewRun("cron", None, day, day)
    yield replace(entry, first_day=entry.day)


def _go_back(connection: Connection, row: Any, spec: ScheduleSpec, moment: datetime) -> None:
    """The days that a clock which was ahead has covered are owed again. No answer is dropped."""
    table = Timetable.starting(spec, moment)
    first = runs.withdraw_ticks(connection, row.name, moment + GRACE)
    days.forget_unanswered(connection, row.name, after=day_of(spec, moment))
    moved = {"next_run": table.next_run, "next_day": min(first or row.next_day, row.next_day)}
    schedules.change(connection, row.name, ticked_at=moment, **moved)


def _follow(connection: Connection, spec: ScheduleSpec) -> None:
    """Upstream's news are this schedule's ticks, so they also try its failed days again."""
    wanted = set[date]()
    for day, mark in days.news(connection, spec.name):
        days.change(connection, spec.name, day, followed=mark)
        wanted.add(day)
    if wanted:
        recent = days.between(connection, spec.name, max(wanted) - timedelta(days=spec.lookback))
        wanted.update(each.day for each in recent if went_wrong(connection, each))
    unfinished = runs.unfinished(connection, spec.name)
    wanted -= {run.day for run in unfinished if run.state == RunState.WAITING}
    runs.add(connection, spec.name, [NewRun("after", None, day, day) for day in sorted(wanted)])
