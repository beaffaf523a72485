"""Keeps a worker process from taking work while a disk that it writes to is nearly full."""

import logging
import time
from contextlib import suppress

from skerry.errors import DiskFullError, UnavailableError
from skerry.schema.records import JobFilter, JobState
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import recovery

log = logging.getLogger(__name__)

_NOTICE_SECONDS = 10.0


class Room:
    def __init__(self, settings: Settings, database: Database, device: str) -> None:
        self._folders, self._database, self._device = settings.written_folders(), database, device
        self._told: float | None = None  # When jobs were last told of the pause.

    def is_enough(self, job_id: str = "") -> bool:
        """If not, that job or else the device's queued jobs are told why they wait."""
        try:
            self._database.require_room(*self._folders)
        except DiskFullError as error:
            if self._told is None and not job_id:  # `skerry run` shows its job's notice.
                log.warning("work is paused: %s", error)
            if self._told is None or time.monotonic() > self._told + _NOTICE_SECONDS:
                self._told = time.monotonic()
                with suppress(UnavailableError):
                    self._tell(job_id, f"paused: {error}")
            return False
        if self._told is not None:
            log.info("there is room on the disk again, so work goes on")
        self._told = None
        return True

    def _tell(self, job_id: str, notice: str) -> None:
        if self._database.shortage():  # Whoever reads a job sees that, with nothing written.
            return
        waiting = JobFilter.parse(state=[JobState.QUEUED, JobState.RUNNING], device=self._device)
        for job in jobs.latest(self._database, 100, waiting):
            if job.id == job_id or not (job_id or job.local):
                recovery.announce(self._database, job.id, notice)
