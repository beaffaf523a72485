"""Where commands read jobs from: the service if there is one, else the database itself."""

from collections.abc import Iterator
from typing import Any, Protocol

from skerry.records import Job, SkippedFile
from skerry.settings import Settings


class Reader(Protocol):
    def job(self, job_id: str) -> Job: ...

    def jobs(self, limit: int) -> list[Job]: ...

    def results(self, job_id: str) -> Iterator[dict[str, Any]]: ...

    def skipped(self, job_id: str) -> Iterator[SkippedFile]: ...


def open_reader() -> Reader:
    settings = Settings.load()
    if settings.service_url():
        from skerry.client import Client

        return Client()
    from skerry.storage.reader import LocalReader

    return LocalReader(settings)
