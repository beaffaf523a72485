"""Reads jobs straight from the database, as the client reads them from a service."""

from collections.abc import Iterator
from typing import Any

from skerry.records import Job, SkippedFile
from skerry.settings import Settings
from skerry.storage import jobs, planning, results
from skerry.storage.database import Database


class LocalReader:
    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings.database())

    def job(self, job_id: str) -> Job:
        return jobs.get(self.database, job_id)

    def jobs(self, limit: int) -> list[Job]:
        return jobs.latest(self.database, limit)

    def results(self, job_id: str) -> Iterator[dict[str, Any]]:
        return results.stream(self.database, job_id)

    def skipped(self, job_id: str) -> Iterator[SkippedFile]:
        after = ""
        while page := planning.skipped_page(self.database, job_id, after, 1000):
            yield from page
            after = page[-1].source
