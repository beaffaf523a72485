"""Lists earlier days again, and runs those that have changed or failed.

A tick only marks the days, since a listing may be slow. Any number of beats may then look, and die
at any point.
"""

import logging
import threading
from contextvars import copy_context
from functools import partial
from typing import Any

from skerry.access.policy import AccessPolicy, confined
from skerry.access.projects import stored_name
from skerry.errors import SkerryError
from skerry.scheduler.jobs.day_listing import DayListing
from skerry.scheduler.schedules.firing import limits, on_day, whole_job
from skerry.schema.date_templates import is_dated
from skerry.schema.schedules import ScheduleSpec
from skerry.storage.db.background import surviving
from skerry.storage.db.database import Database
from skerry.storage.jobs import days, runs
from skerry.storage.jobs.runs import NewRun
from skerry.storage.schedules import schedules
from skerry.storage.schedules.mishaps import went_wrong

log = logging.getLogger(__name__)


class Lookback:
    def __init__(self, database: Database, policy: AccessPolicy) -> None:
        self._database, self._policy = database, policy
        self._threads: dict[str, threading.Thread] = {}

    def start_due(self) -> None:
        """A thread for each schedule, so that a mount that hangs holds up no other."""
        self._threads = {name: each for name, each in self._threads.items() if each.is_alive()}
        for name in self._due():
            if (key := stored_name(name)) not in self._threads:
                in_project = partial(copy_context().run, self._look, name)
                self._threads[key] = threading.Thread(target=in_project, daemon=True)
                self._threads[key].start()

    def apply(self) -> None:
        """Look at all that is due, in this thread."""
        for name in self._due():
            self._look(name)

    def _due(self) -> list[str]:
        with self._database.read() as connection:
            return list(days.schedules_to_look_at(connection))

    def _look(self, name: str) -> None:
        with surviving("the lookback", schedule=name):
            with self._database.read() as connection:
                row, marked = schedules.find(connection, name), days.to_look_at(connection, name)
            for day in marked:
                # A run that has not ended may have listed before a file came, so it is owed a look.
                is_running = day.state == "running"
                again, owed = (False, True) if is_running else self._decide(row, day)
                with self._database.write() as connection:
                    is_paused = schedules.lock(connection, name).paused_at is not None
                    if is_paused or not days.end_look(connection, day, owed=owed):
                        continue
                    if again and all(r.day != day.day for r in runs.unfinished(connection, name)):
                        runs.add(connection, name, [NewRun("lookback", None, day.day, day.day)])

    def _decide(self, row: Any, day: Any) -> tuple[bool, bool]:
        """Whether to run the day again, and whether to look at it at the next tick however old."""
        spec = ScheduleSpec.parse(**row.spec)
        job = whole_job(row, spec)
        if not is_dated(job.inputs):
            return False, False
        with self._database.read() as connection:
            is_wrong = went_wrong(connection, day)
        listing = DayListing(self._database, on_day(job, day.day), job.inputs, spec.settle_seconds)
        try:
            with confined(limits(row, self._policy)):
                for _ in listing.entries():
                    pass
                is_changed = listing.digest != day.listing
                if is_changed or is_wrong or day.owed:
                    listing.check_mounts(row.name, day.day)
        except (SkerryError, OSError) as error:
            # The tick's own run raises the alarm. This day keeps its answer until it can be read.
            log.warning("cannot look at %s: %s", day.day, error, extra={"schedule": row.name})
            return False, True
        # With no listing to compare with, a day that has no files now is left as it is.
        is_changed &= bool(day.listing or listing.files)
        return is_changed or is_wrong, bool(listing.deferred or listing.lost)
