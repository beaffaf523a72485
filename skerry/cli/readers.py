"""Where commands find jobs, datasets and schedules: the service if any, else the database."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from skerry._internal.terminal import say

if TYPE_CHECKING:
    from skerry.client import schedules as remote
    from skerry.scheduler.schedules import managing
    from skerry.schema.records import Collected, Job, Queue, SkippedFile, Summary, Worker
    from skerry.schema.totals import Total


class Reader(Protocol):
    def job(self, job_id: str, /) -> Job: ...

    def jobs(
        self,
        limit: int,
        *,
        state: Sequence[str] | None = None,
        name: str | None = None,
        device: str | None = None,
        schedule: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: str | None = None,
    ) -> Sequence[Job]: ...

    def workers(self) -> list[Worker]: ...

    def drain_workers(self, name: str, /) -> list[Worker]: ...

    def resume_workers(self, name: str, /) -> list[Worker]: ...

    def queues(self) -> list[Queue]: ...

    def results(
        self,
        job_id: str,
        /,
        *,
        label: str | int | Sequence[str | int] | None = None,
        min_score: float | None = None,
        status: str | None = None,
        source: str | None = None,
        cause: str | None = None,
    ) -> Iterator[dict[str, Any]]: ...

    def summary(self, job_id: str, /) -> Summary: ...

    def totals(self, job_id: str, /) -> list[Total]: ...

    def skipped(self, job_id: str, /) -> Iterator[SkippedFile]: ...

    def watch(self, job_id: str, /) -> Iterator[Job]: ...

    def cancel(self, job_id: str, /) -> Job: ...

    def retry(self, job_id: str, /) -> Job: ...

    def delete(self, job_id: str, /) -> None: ...

    def gc(self, older_than: str | None, *, dry_run: bool, compact: bool) -> Collected: ...


def open_reader() -> Reader:
    from skerry.schema.settings import Settings

    settings = Settings.load()
    if settings.service_url():
        from skerry.client import Client

        return Client()
    from skerry.scheduler.local.interruptions import end_interrupted
    from skerry.storage.reader import LocalReader

    class Direct(LocalReader):
        def retry(self, job_id: str) -> Job:
            from skerry.scheduler.jobs import submission  # It reads models, which storage cannot.

            return submission.retry(self.database, job_id)

    reader = Direct(settings)
    end_interrupted(settings, reader.database)  # With no beat, nobody else would.
    return reader


def open_datasets() -> remote.Datasets | managing.Datasets:
    from skerry.schema.settings import Settings

    settings = Settings.load()
    if settings.service_url():
        from skerry.client import Client

        return Client().datasets
    from skerry.scheduler.schedules.managing import Datasets
    from skerry.storage.db.database import Database

    return Datasets(Database(settings.database()))


def open_schedules(*, quiet: bool = False) -> remote.Schedules | managing.Schedules:
    from skerry.schema.settings import Settings

    settings = Settings.load()
    if settings.service_url():
        from skerry.client import Client

        return Client().schedules
    from skerry.scheduler.schedules.managing import Schedules
    from skerry.storage.db.database import Database

    if not quiet:
        say("No service is known here. Runs start only while `skerry up` or `skerry beat` runs.")
    return Schedules(Database(settings.database()))
