"""Deletes the jobs of runs that are older than their schedule keeps.

It reads and deletes a page at a time. Any number of beats may do so at once, and die at any point.
"""

import logging
import math
from datetime import datetime, timedelta
from typing import Any

from skerry.access.policy import confined
from skerry.schema.schedules import GRACE
from skerry.storage.db.background import surviving
from skerry.storage.db.database import Database
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs, runs
from skerry.storage.schedules import expiry, run_files, schedules
from skerry.worker.interface.inputs import absence_test

log = logging.getLogger(__name__)

LOOK_AGAIN = timedelta(hours=1)  # At a job that was kept for a file.
DISTRUST_SECONDS = 3600  # Of a clock that has jumped.


class ClockWatch:
    """A clock that is wrong for a moment must not age jobs by a month, as they would be gone."""

    def __init__(self) -> None:
        self._offset: float | None = None
        self._trusted_from = -math.inf

    def trusts(self, moment: datetime, monotonic: float) -> bool:
        offset = moment.timestamp() - monotonic
        if self._offset is not None and abs(offset - self._offset) > GRACE.total_seconds():
            self._trusted_from = monotonic + DISTRUST_SECONDS
        self._offset = offset
        return monotonic >= self._trusted_from


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._looked: dict[str, datetime] = {}  # When each such job was last looked at.

    def apply(self, moment: datetime) -> None:
        self._looked = {job: at for job, at in self._looked.items() if moment - at < LOOK_AGAIN}
        with self._database.read() as connection:
            every = schedules.every(connection)
        for row in every:
            if row.spec.get("keep") is not None:
                with surviving("retention", schedule=row.name):
                    self._apply_to(row, moment)

    def _apply_to(self, row: Any, moment: datetime) -> None:
        with self._database.read() as connection:
            due = expiry.expired(connection, row.name, row.spec["keep"], moment)
        for old in due:
            if not old.deleted and not row.spec.get("keep_strictly"):
                if old.job in self._looked:
                    continue
                if (source := self._needed_for(row, old)) is not None:
                    self._looked[old.job] = moment
                    self._note(old, source)
                    continue
            with self._database.read() as connection:
                if schedules.find(connection, row.name).spec != row.spec:
                    return  # It may keep more now.
            self._database.make_room()
            self._note(old, None)
            run_files.forget(self._database, row.name, expiry.only_results(self._database, old))
            # A job that has been retried meanwhile has ended later, or not at all.
            unchanged = old.finished_at + timedelta(microseconds=1)
            if deletion.remove(self._database, old.job, unchanged):
                log.info("expired job deleted", extra={"schedule": row.name, "job": old.job})

    def _needed_for(self, row: Any, old: Any) -> str | None:
        """A file that may still exist, and whose only result this run has."""
        with confined(jobs.policy_of(self._database, old.job)):
            is_gone = absence_test((row.dataset_spec or row.spec["job"]).get("inputs", ()))
            sources = expiry.only_results(self._database, old)
            return next((source for source in sources if not is_gone(source)), None)

    def _note(self, old: Any, source: str | None) -> None:
        if old.kept_for != source:
            with self._database.write() as connection:
                runs.change(connection, old.id, kept_for=source)
