"""Jobs in this machine's database, and `skerry.load_job`.

A `Job` may live for as long as a notebook does, so each call opens the database and closes it.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from skerry._internal.browser import open_browser
from skerry._internal.terminal import say
from skerry._internal.validation import quote
from skerry.access.projects import DEFAULT, Actor, acting
from skerry.analysis import data_frames
from skerry.client import Client
from skerry.client.evaluating import Renames
from skerry.client.job import Job, Labels, artifact_name
from skerry.client.job_keys import Location
from skerry.client.search import Hits, duplicates_query
from skerry.errors import NotFoundError, UsageError
from skerry.scheduler.local.interruptions import end_interrupted
from skerry.schema.evaluations import Comparison, Evaluation, Scoring
from skerry.schema.export_formats import Destination
from skerry.schema.own_files import refuse_own_files
from skerry.schema.records import JobFilter, ResultFilter, Summary
from skerry.schema.search import Like, Search
from skerry.schema.settings import Settings
from skerry.schema.totals import Total, TotalsQuery
from skerry.storage.blobs import graphs
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import detection_pages, result_index, result_rows, totals
from skerry.worker.graph.builder import Graph, load_graph

if TYPE_CHECKING:
    import pandas


def load_job(job_id: str) -> Job:
    """Open a job that ran earlier, here or on the service at SKERRY_URL.

    Args:
        job_id: The job's id, or enough of its start to be unique.

    Returns:
        The job as it stands now.

    Raises:
        NotFoundError: No job has that id.
        UsageError: Several ids start so.

    Example:
        >>> skerry.load_job("3f9a").detections().label.value_counts()
    """
    settings = Settings.load()
    found = LocalStore(settings).starting_with(job_id)
    if settings.url and [job.id for job in found] != [job_id]:
        with Client() as client:
            found = list({job.id: job for job in (*found, *client.jobs(2, id=job_id))}.values())
    if not found:
        raise NotFoundError(f"there is no job {quote(job_id)}")
    if len(found) > 1:
        raise UsageError(f"{quote(job_id)} could be the job {found[0].id} or {found[1].id}")
    return found[0]


class LocalStore:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _opened(self) -> "closing[Database]":
        return closing(Database(self._settings.database()))

    def starting_with(self, job_id: str) -> list[Job]:
        """Up to two. As for a local command, there is only the project `default`."""
        with acting(Actor(DEFAULT)), self._opened() as database:
            end_interrupted(self._settings, database)
            return [
                Job._of(job, self) for job in jobs.latest(database, 2, JobFilter.parse(id=job_id))
            ]

    def results(self, job: str, /, **conditions: Any) -> Iterator[dict[str, Any]]:
        with self._opened() as database:
            yield from result_rows.stream(database, job, ResultFilter.parse(**conditions))

    def detections(self, job: str, /, **conditions: Any) -> "pandas.DataFrame":
        with self._opened() as database:
            pages = detection_pages.stream(database, job, ResultFilter.parse(**conditions))
            return data_frames.of_detections(pages)

    def summary(self, job: str, /) -> Summary:
        with self._opened() as database:
            return result_index.summary(database, job)

    def totals(self, job: str, /, **query: Any) -> list[Total]:
        with self._opened() as database:
            return totals.count(database, [jobs.get(database, job)], TotalsQuery.parse(**query))

    def export(
        self,
        job: str,
        path: Location,
        /,
        *,
        format: str | None,
        limit: int | None,
        truth: Location | None,
        rename: Renames,
        **conditions: Any,
    ) -> None:
        from skerry.scheduler.exports import saving

        only, destination = ResultFilter.parse(**conditions), Destination.checked(path, format)
        scoring = Scoring.for_export(truth, rename, destination.format.name, destination.local)
        if destination.local:
            refuse_own_files(destination.local)
        with self._opened() as database:
            saving.protect_files(database, job, destination)
            record = jobs.get(database, job)
            saving.save(self._settings, database, record, destination, only, limit, truth=scoring)

    def evaluate(
        self, job: str, /, truth: Location, *, label: Labels, rename: Renames, limit: int | None
    ) -> Evaluation:
        from skerry.scheduler.evaluation import stored

        with self._opened() as database:
            return stored.evaluate(database, job, Scoring.parse(truth, label, rename)).report(limit)

    def compare(
        self,
        a: str,
        b: str,
        /,
        truth: Location,
        *,
        label: Labels,
        rename: Renames,
        limit: int | None,
    ) -> Comparison:
        from skerry.scheduler.evaluation import stored

        with self._opened() as database:
            return stored.compare(database, a, b, Scoring.parse(truth, label, rename), limit)

    def search(self, job: str, text: str | None, /, *, like: Like | None, **more: Any) -> Hits:
        from skerry.local import search

        return search.in_job(self._settings, job, Search.parse(text, like, **more))

    def duplicates(self, job: str, /, **asked: Any) -> list[dict[str, Any]]:
        from skerry.local import search

        return search.groups(self._settings, job, duplicates_query(**asked))

    def artifact(self, output: Mapping[str, Any], /) -> bytes:
        file, _ = ArtifactStore(self._settings.artifact_root()).open(artifact_name(output))
        with file:
            return file.read()

    def graph(self, job: str, /) -> Graph:
        with self._opened() as database:
            return load_graph(graphs.document(database, jobs.get(database, job).graph))

    def open_page(self, job: str, /) -> None:
        from skerry.scheduler.service.viewer import serving

        with serving(self._settings, job, 0) as link, suppress(KeyboardInterrupt):
            say(f"Results are at this link, which works until you press Ctrl-C:\n{link}")
            open_browser(link)
            threading.Event().wait()
