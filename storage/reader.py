"""Reads and manages jobs straight in the database, as the client does through a service."""

import time
from collections.abc import Iterator
from typing import Any

from skerry.access.projects import DEFAULT, Actor, acting
from skerry.schema.projects import AuditEntry, AuditFilter, Erased, Project, StoredUpload
from skerry.schema.records import (
    Collected,
    Job,
    JobFilter,
    Queue,
    ResultFilter,
    SkippedFile,
    Summary,
    Worker,
)
from skerry.schema.settings import Settings
from skerry.schema.totals import Total, TotalsQuery
from skerry.storage.blobs import uploads
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.gc import collection, deletion, erasure
from skerry.storage.jobs import jobs, workers
from skerry.storage.monitoring import queues
from skerry.storage.projects import audit, projects
from skerry.storage.queue import control, planning
from skerry.storage.results import result_index, result_rows, totals


class LocalReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.database = Database(settings.database())

    def job(self, job_id: str) -> Job:
        return jobs.get(self.database, job_id)

    def jobs(self, limit: int, **conditions: Any) -> list[Job]:
        return jobs.latest(self.database, limit, JobFilter.parse(**conditions))

    def workers(self) -> list[Worker]:
        return workers.alive(self.database)

    def drain_workers(self, name: str) -> list[Worker]:
        return workers.set_drained(self.database, name, True)

    def resume_workers(self, name: str) -> list[Worker]:
        return workers.set_drained(self.database, name, False)

    def queues(self) -> list[Queue]:
        return queues.overview(self.database)

    def results(self, job_id: str, **conditions: Any) -> Iterator[dict[str, Any]]:
        return result_rows.stream(self.database, job_id, ResultFilter.parse(**conditions))

    def summary(self, job_id: str) -> Summary:
        return result_index.summary(self.database, job_id)

    def totals(self, job_id: str, **query: Any) -> list[Total]:
        return totals.count(self.database, [self.job(job_id)], TotalsQuery.parse(**query))

    def skipped(self, job_id: str) -> Iterator[SkippedFile]:
        after = ""
        while page := planning.skipped_page(self.database, job_id, after, 1000):
            yield from page
            after = page[-1].source

    def watch(self, job_id: str) -> Iterator[Job]:
        while not (job := self.job(job_id)).state.ended:
            yield job
            time.sleep(0.25)
        yield job

    def cancel(self, job_id: str) -> Job:
        return control.cancel(self.database, job_id)

    def delete(self, job_id: str) -> None:
        self.database.make_room()
        deletion.delete_job(self.database, job_id)

    def gc(self, older_than: str | None, *, dry_run: bool, compact: bool = False) -> Collected:
        self.database.make_room()
        store = ArtifactStore(self._settings.artifact_root())
        return collection.collect(
            self.database, store, older_than, dry_run=dry_run, compact=compact
        )


class LocalProject:
    """As the client's `OwnProject`. With no name, the audit trail is that of all projects."""

    def __init__(self, settings: Settings, database: Database, name: str | None) -> None:
        self._settings, self._database, self._actor = settings, database, Actor(name)
        self._project = projects.get(database, name or DEFAULT)

    def limits(self) -> Project:
        return self._project

    def audit(self, **conditions: Any) -> list[AuditEntry]:
        with acting(self._actor):
            return audit.entries(self._database, AuditFilter.parse(**conditions))

    def uploads(self) -> list[StoredUpload]:
        with acting(self._actor):
            return uploads.listed(self._database, "", None)

    def erase(self, upload: str) -> Erased:
        with acting(self._actor):
            store = ArtifactStore(self._settings.artifact_root())
            return erasure.erase(self._database, store, upload)
