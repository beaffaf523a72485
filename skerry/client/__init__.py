"""The Python client of the HTTP API."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Self, Unpack

from skerry._internal.terminal import console
from skerry.analysis.diff.findings import Diff, Rules
from skerry.analysis.diff.jobs import compare_jobs
from skerry.analysis.progress import follow
from skerry.client.connection import LONG, Connection, segment
from skerry.client.data_frames import data_frame, require_pandas
from skerry.client.job_keys import JobKeys, Location, describe, idempotency_headers
from skerry.client.overwrites import protect_files
from skerry.client.schedules import Datasets, Schedules
from skerry.client.uploading import Upload, for_service, with_graph
from skerry.errors import UnavailableError, UsageError
from skerry.schema.export_formats import Destination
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
from skerry.schema.schedules import JobRequest
from skerry.worker.graph.builder import Graph

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


class Client:
    """Talks to a Skerry service.

    The address and token default to SKERRY_URL and SKERRY_TOKEN, and then to those of the
    `skerry up` that runs on SKERRY_HOME.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(url, token)
        self._request = self._connection.request
        self.datasets = Datasets(self._connection)
        self.schedules = Schedules(self._connection)

    def submit(
        self,
        job: Location | Graph | Mapping[str, Any],
        inputs: Location | Sequence[Location] | None = None,
        *,
        dataset: str | None = None,
        day: date | str | None = None,
        upload: Upload = "auto",
        idempotency_key: str | None = None,
        quiet: bool = False,
        **keys: Unpack[JobKeys],
    ) -> Job:
        """Queue a job: a job file, a graph, its file or digest, or a dict with a job file's keys.

        `inputs` and the other keys replace what the job says. Files that the service does not see
        are uploaded, which is said on standard error unless `quiet`. Submitting the same job with
        the same `idempotency_key` again returns the first.

        A `dataset` of the service takes the place of the inputs, with `day` for its `{date}`.
        """
        changes = {"inputs": inputs, "dataset": dataset, "day": day, **keys}
        if dataset is not None and inputs is None:
            changes["inputs"] = ()
        spec = with_graph(describe(job, changes, JobRequest))
        headers = {"Content-Type": "application/json"}
        if idempotency_key is not None:
            headers |= idempotency_headers(idempotency_key, spec)
        body = for_service(self._connection, spec, upload, quiet=quiet)
        text = json.dumps(body, default=date.isoformat)
        answer = self._request("POST", "/v1/jobs", content=text, headers=headers)
        return Job.model_validate(answer)

    def job(self, job: Job | str) -> Job:
        return Job.model_validate(self._request("GET", _route(job)))

    def jobs(
        self,
        limit: int = 100,
        *,
        state: str | Sequence[str] | None = None,
        name: str | None = None,
        device: str | None = None,
        schedule: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        before: str | None = None,
    ) -> list[Job]:
        """The latest jobs that meet every condition, newest first.

        `since` and `until` bound the time of creation, in UTC if they have no zone. `before` is the
        id of the last job of the previous page.
        """
        params = JobFilter.parse(
            state=state,
            name=name,
            device=device,
            schedule=schedule,
            since=since,
            until=until,
            before=before,
        ).model_dump(mode="json", exclude_none=True)
        found: list[Job] = []
        while True:
            params["limit"] = min(limit - len(found), 1000)
            page = self._request("GET", "/v1/jobs", params=params)
            found += map(Job.model_validate, page)
            if len(page) < params["limit"] or len(found) >= limit:
                return found
            params["before"] = found[-1].id

    def artifact(self, output: Mapping[str, Any] | str) -> bytes:
        """The PNG or `.npy` file of an output that was too large for its row."""
        location = output.get("artifact") if isinstance(output, Mapping) else output
        if not isinstance(location, str):
            raise UsageError('this output is not an artifact, which has the key "artifact"')
        return self._connection.download(f"/v1/artifacts/{segment(location.rpartition('/')[2])}")

    def workers(self) -> list[Worker]:
        """The workers that are alive."""
        return [Worker.model_validate(worker) for worker in self._request("GET", "/v1/workers")]

    def queues(self) -> list[Queue]:
        """Each queue that has an unfinished job or a live worker."""
        return [Queue.model_validate(queue) for queue in self._request("GET", "/v1/queues")]

    def watch(self, job: Job | str) -> Iterator[Job]:
        """Yield the job as it advances, until it ends. Outlasts a restart of the service."""
        job = self.job(job)
        pause, seen, warned = 0.05, time.monotonic(), False
        while True:
            yield job
            if job.state.ended:
                return
            time.sleep(pause)
            pause = min(pause * 1.5, 0.5)
            try:
                job, seen = self.job(job), time.monotonic()
                warned = False
            except UnavailableError as error:
                if time.monotonic() - seen > 60:
                    raise
                if not warned:
                    log.warning("%s; trying again for a minute", error)
                warned = True
                self._connection.find_again()

    def wait(
        self,
        job: Job | str,
        timeout: float | None = None,
        *,
        progress: bool | Callable[[Job], object] | None = None,
    ) -> Job:
        """The job once it has ended or, after `timeout` seconds, as it then stands.

        By default a terminal shows a bar. If `progress` is true, a log gets a line now and then;
        if it is a function, that is called with the job at each look, the last included.
        """
        started = time.monotonic()

        def states() -> Iterator[Job]:
            for state in self.watch(job):
                if callable(progress):
                    progress(state)
                yield state
                if timeout is not None and time.monotonic() - started >= timeout:
                    return

        if progress is True or (progress is None and console(stderr=True).is_terminal):
            return follow(states())
        return deque(states(), maxlen=1)[0]

    def to_pandas(self, job: Job | str) -> "pandas.DataFrame":
        """The job's rows so far, with a column for each output and each column of a manifest."""
        require_pandas()
        graph = self._request("GET", f"/v1/graphs/{self.job(job).graph}")
        return data_frame(self.results(job), [output["name"] for output in graph["outputs"]])

    def results(
        self,
        job: Job | str,
        *,
        label: str | int | Sequence[str | int] | None = None,
        min_score: float | None = None,
        status: str | None = None,
        source: str | None = None,
        cause: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """The job's rows so far that meet every condition.

        One detection must have both a `label` and the `min_score`. Rows come whole.
        """
        only = ResultFilter.parse(
            label=label, min_score=min_score, status=status, source=source, cause=cause
        )
        params = only.model_dump(exclude_defaults=True) | {"limit": 1000}
        while True:
            page = self._request("GET", f"{_route(job)}/results", params=params)
            yield from page["results"]
            if not page["more"]:
                return
            params["cursor"] = page["cursor"]

    def export(
        self,
        job: Job | str,
        path: Location,
        *,
        format: str | None = None,
        limit: int | None = None,
        **conditions: Any,
    ) -> None:
        """Write the job's rows so far to a file or a folder, whole or not at all.

        `format` is needed where the extension does not tell it. The conditions are `results`'.
        A file that the job reads, a graph, a job file or a database is never written over.
        """
        only, destination = ResultFilter.parse(**conditions), Destination.checked(path, format)
        job_id = job.id if isinstance(job, Job) else job
        protect_files(self._connection, job_id, self.results(job), destination)
        params = only.model_dump(exclude_defaults=True) | {"format": destination.format.name}
        if limit is not None:
            params["limit"] = limit
        with closing(self._connection.stream(f"{_route(job)}/export", params)) as pieces:
            destination.save(pieces)

    def summary(self, job: Job | str) -> Summary:
        """Counts of the job's labels, scores and causes of failure so far."""
        return Summary.model_validate(self._request("GET", f"{_route(job)}/summary"))

    def diff(
        self,
        a: Job | str,
        b: Job | str,
        *,
        outputs: str | Sequence[str] | None = None,
        iou: float | None = None,
        tolerance: float | None = None,
        cosine: float | None = None,
        limit: int | None = 1000,
    ) -> Diff:
        """Where two ended jobs disagree, with the options and defaults of `skerry diff`.

        The report counts every item, and lists the first `limit` that differ.
        """
        rules = Rules.parse(outputs=outputs, iou=iou, tolerance=tolerance, cosine=cosine)
        return compare_jobs(self.job(a), self.job(b), self.results, rules, limit)

    def skipped(self, job: Job | str) -> Iterator[SkippedFile]:
        """The files that the job's listing passed over, and why."""
        params: dict[str, Any] = {"limit": 1000}
        while page := self._request("GET", f"{_route(job)}/skipped", params=params):
            yield from map(SkippedFile.model_validate, page)
            params["after"] = page[-1]["source"]

    def cancel(self, job: Job | str) -> Job:
        """Stop a job, and keep its finished rows."""
        return Job.model_validate(self._request("POST", f"{_route(job)}/cancel"))

    def retry(self, job: Job | str) -> Job:
        """Queue the items of an ended job that failed or never ran."""
        return Job.model_validate(self._request("POST", f"{_route(job)}/retry", timeout=LONG))

    def delete(self, job: Job | str) -> None:
        """Delete an ended job and its rows."""
        self._request("DELETE", _route(job), timeout=LONG)

    def gc(self, older_than: str | None = None, *, dry_run: bool = False) -> Collected:
        """Delete the jobs that ended longer ago than an age such as "30d", then all unused data."""
        params: dict[str, Any] = {"dry_run": dry_run}
        if older_than is not None:
            params["older_than"] = str(older_than).encode(errors="replace").decode()
        answer = self._request("POST", "/v1/gc", params=params, timeout=LONG)
        return Collected.model_validate(answer)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _route(job: Job | str) -> str:
    return f"/v1/jobs/{segment(job.id if isinstance(job, Job) else job)}"
