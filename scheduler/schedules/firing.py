"""Beat's step for schedules: records the ticks that are due, and gives waiting runs their jobs."""

import logging
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from skerry.access.policy import AccessPolicy, narrowest
from skerry.errors import UnavailableError, cause
from skerry.scheduler.jobs.submission import roles_for
from skerry.scheduler.schedules.ticks import Timetable
from skerry.schema.date_templates import expand
from skerry.schema.detections import Role
from skerry.schema.schedules import DatasetSpec, RunState, ScheduleSpec
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, runs
from skerry.storage.schedules import schedules
from skerry.worker.interface.broker import queue_of

log = logging.getLogger(__name__)

STARTS_AT_ONCE = 20  # Keeps the transaction short. The others start at beat's next tick.
AFTER_A_FAULT = timedelta(minutes=1)


class Firing:
    def __init__(self, database: Database, policy: AccessPolicy) -> None:
        self._database, self._policy = database, policy
        self._faulty: dict[str, tuple[int, datetime]] = {}  # The revision, and when to try again.

    def tick(self, moment: datetime) -> None:
        for row in schedules.needing_attention(self._database, moment):
            revision, retry_at = self._faulty.get(row.name, (None, moment))
            if revision == row.revision and moment < retry_at:
                continue
            try:
                self._attend(row, moment)
            except UnavailableError:
                raise
            except Exception as error:
                log.exception("schedule %s cannot fire: %s", row.name, cause(error))
                self._faulty[row.name] = row.revision, moment + AFTER_A_FAULT

    def _attend(self, row: Any, moment: datetime) -> None:
        due = row.paused_at is None and row.next_run <= moment
        if not due and row.running and row.spec["overlap"] != "allow":
            return
        spec = ScheduleSpec.parse(**row.spec)
        roles = roles_for(self._database, spec.job)
        with self._database.write() as connection:
            if not schedules.swap(connection, row):
                return  # Another beat was first, or the schedule has been edited.
            if due:
                table = Timetable(spec, row.next_run, row.next_day)
                new = table.due(moment, unfinished=len(runs.unfinished(connection, row.name)))
                runs.add(connection, row.name, new)
                schedules.change(
                    connection, row.name, next_run=table.next_run, next_day=table.next_day
                )
            started = self._start_waiting(connection, row, spec, roles)
        for job_id in started:
            log.info("run started", extra={"schedule": row.name, "job": job_id})

    def _limits(self, row: Any) -> AccessPolicy | None:
        """Those of the API that accepted the schedule, and of the one that accepted its dataset.

        Beat's own stand in for limits that an older release did not store, until an API starts.
        """
        parts = (row.confined, row.reach), (row.dataset_confined, row.dataset_reach)
        limits = [
            AccessPolicy(**stored) if stored else self._policy for held, stored in parts if held
        ]
        policy = narrowest(*limits)
        return policy and policy.hiding(self._policy.hidden)

    def _start_waiting(
        self, connection: Connection, row: Any, spec: ScheduleSpec, roles: dict[str, Role]
    ) -> list[str]:
        unfinished = runs.unfinished(connection, row.name)
        waiting = [run for run in unfinished if run.state == RunState.WAITING]
        room = STARTS_AT_ONCE if spec.overlap == "allow" else int(len(waiting) == len(unfinished))
        job = spec.job
        if row.dataset is not None:
            job = DatasetSpec.parse(**row.dataset_spec).applied_to(job)
        started = []
        for run in waiting[:room]:
            inputs = expand(job.inputs, run.first_day, run.day)
            job_id = jobs.add(
                connection,
                job.model_copy(update={"name": f"{row.name} {run.day}", "inputs": inputs}),
                queue=queue_of(job.device),
                files=row.files,
                policy=self._limits(row),
                schedule=row.name,
                roles=roles,
            )
            runs.change(connection, run.id, state=RunState.RUNNING, job=job_id)
            started.append(job_id)
        return started
