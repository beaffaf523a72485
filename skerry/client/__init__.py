"""The Python client of the HTTP API."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from skerry._internal.browser import open_browser, page_link
from skerry._internal.terminal import say
from skerry._internal.validation import check_idempotency_key
from skerry.analysis import data_frames
from skerry.analysis.diff.findings import Diff, Rules
from skerry.analysis.diff.jobs import compare_jobs
from skerry.analysis.progress import followed
from skerry.client import asking, evaluating
from skerry.client.connection import LONG, Connection, segment
from skerry.client.evaluating import Renames
from skerry.client.job import Job, Labels, Where, artifact_name
from skerry.client.job_keys import Inputs, JobKeys, Location, describe, idempotency_headers
from skerry.client.overwrites import protect_files
from skerry.client.projects import OwnProject
from skerry.client.schedules import Datasets, Schedules
from skerry.client.search import JobSearches
from skerry.client.uploading import Upload, for_service, with_graph
from skerry.errors import UnavailableError
from skerry.schema import records
from skerry.schema.evaluations import Comparison, Evaluation, Scoring
from skerry.schema.export_formats import Destination
from skerry.schema.records import (
    Answer,
    Collected,
    JobFilter,
    Queue,
    ResultFilter,
    SkippedFile,
    Summary,
    Worker,
)
from skerry.schema.schedules import JobRequest
from skerry.schema.totals import Total, TotalsQuery
from skerry.worker.graph.builder import Graph, load_graph

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


class Client(JobSearches):
    """Talks to a Skerry service. As a context manager, it closes its connections at the end.

    `client.datasets` and `client.schedules` manage those, and `client.project` has the limits,
    audit trail and uploads of the token's project. Besides the errors that it lists, any
    call raises `UnavailableError` if the service does not answer, and `AccessError` if the token is
    wrong. One that changes something raises `ForbiddenError` if the token's role is too low.

    Args:
        url: The service's address. By default SKERRY_URL, or else that of the `skerry up` that runs
            on SKERRY_HOME.
        token: By default SKERRY_TOKEN or, for a service on this machine, its own token.

    Raises:
        UnavailableError: No address is given, and no service runs on SKERRY_HOME.
        UsageError: The address is not an HTTP URL.

    Example:
        >>> with skerry.Client() as client:
        ...     job = client.wait(client.submit("job.yaml", "photos/"))
        ...     client.export(job, "results.csv")
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(url, token)
        self._request = self._connection.request
        self.datasets = Datasets(self._connection)
        self.schedules = Schedules(self._connection)
        self.project = OwnProject(self._connection)

    def _job(self, answer: Any) -> Job:
        return Job._of(records.Job.model_validate(answer), self)

    def submit(
        self,
        job: Location | Graph | Mapping[str, Any],
        inputs: Inputs | None = None,
        *,
        dataset: str | None = None,
        day: date | str | None = None,
        upload: Upload = "auto",
        idempotency_key: str | None = None,
        quiet: bool = False,
        **keys: Unpack[JobKeys],
    ) -> Job:
        """Queue a job, after uploading the files that the service does not see.

        Args:
            job: A task's name, a job file, a dict with its keys, or a graph: itself, its file or
                its digest.
            inputs: Files, folders, globs, manifests, URLs or a DataFrame, in place of the job's.
                The items of an earlier job are `{"job": ID, "label": "face"}`.
            dataset: The name of a dataset of the service, in place of inputs.
            day: What the dataset's `{date}` stands for.
            upload: "auto" sends what the service does not see, "always" every local file, and
                "never" nothing.
            idempotency_key: Submitting the same job with the same key again returns the first.
            quiet: Do not announce uploads on standard error.
            **keys: A job file's keys, such as `model` or `options`, in place of the job's.

        Returns:
            The job, which has usually not started yet.

        Raises:
            JobError: A key, an input or a network is wrong.
            GraphError: The graph is malformed.
            PolicyError: The job names a path, a host or an option that the service does not allow.
            ConflictError: The idempotency key belongs to a different job.
            TooLargeError: An upload is larger than the service allows.

        Example:
            >>> client.submit("detect", "photos/", options={"only": ["person"]})
            >>> client.submit(graph, "photos/", networks={"classifier": "resnet18.onnx"})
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
        return self._job(answer)

    def ask(
        self,
        job: Location | Graph | Mapping[str, Any],
        media: asking.Media | Sequence[asking.Media],
        *,
        wait: float = 5,
        idempotency_key: str | None = None,
        **keys: Unpack[JobKeys],
    ) -> Answer:
        """Upload a few files, run a job on them and get its rows, in one request.

        Args:
            job: As for `submit`.
            media: A file's path or an image's bytes, or a list of those.
            wait: The most seconds to wait for the rows, up to 60.
            idempotency_key: Asking the same with the same key again gives the first job.
            **keys: A job file's keys, such as `options` or `metadata`.

        Returns:
            The job. Its `results` are None if time ran out, and the job then goes on.

        Raises:
            JobError: A key, a file or a network is wrong.
            UsageError: A file cannot be read.

        Example:
            >>> client.ask("detect", "photo.jpg").results[0].detections
        """
        spec = with_graph(describe(job, {**keys, "inputs": ()}, JobRequest))
        body = for_service(self._connection, spec, quiet=True)
        headers = {}
        if idempotency_key is not None:
            headers["Idempotency-Key"] = check_idempotency_key(idempotency_key)
        return asking.ask(self._connection, body, media, wait, headers)

    def job(self, job: Job | str) -> Job:
        """Look up a job.

        Args:
            job: The job, or its id.

        Returns:
            The job as it stands now.

        Raises:
            NotFoundError: There is no such job.
        """
        return self._job(self._request("GET", _route(job)))

    def jobs(
        self,
        limit: int = 100,
        *,
        id: str | None = None,
        state: str | Sequence[str] | None = None,
        name: str | None = None,
        name_contains: str | None = None,
        device: str | None = None,
        schedule: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        before: str | None = None,
    ) -> list[Job]:
        """List the latest jobs that meet every condition.

        Args:
            limit: The most to return.
            id: The start of the job's id.
            state: A state, such as "failed", or any of several.
            name: Exactly this name.
            name_contains: A part of the name, in any case.
            device: Only jobs for this device.
            schedule: Only jobs that this schedule started.
            metadata: Only jobs whose metadata has each of these entries.
            since: Created then or later. A time with no zone is in UTC.
            until: Created before then.
            before: The id of the last job of the previous page.

        Returns:
            The jobs, newest first.

        Raises:
            UsageError: A condition is not valid.
        """
        params = JobFilter.parse(
            id=id,
            state=state,
            name=name,
            name_contains=name_contains,
            device=device,
            schedule=schedule,
            metadata=metadata,
            since=since,
            until=until,
            before=before,
        ).model_dump(mode="json", exclude_none=True)
        found: list[Job] = []
        while True:
            params["limit"] = min(limit - len(found), 1000)
            page = self._request("GET", "/v1/jobs", params=params)
            found += map(self._job, page)
            if len(page) < params["limit"] or len(found) >= limit:
                return found
            params["before"] = found[-1].id

    def artifact(self, output: Mapping[str, Any] | str) -> bytes:
        """Download an output that was too large for its row.

        Args:
            output: The output as its row has it, or the value of its key "artifact".

        Returns:
            The content of a PNG or `.npy` file.

        Raises:
            UsageError: The output is not an artifact.
            NotFoundError: The service has no such artifact.

        Example:
            >>> Path("mask.png").write_bytes(client.artifact(row["outputs"]["mask"]))
        """
        return self._connection.download(f"/v1/artifacts/{segment(artifact_name(output))}")

    def graph(self, job: Job | str) -> Graph:
        """Fetch the graph that a job runs.

        Args:
            job: The job, or its id.

        Returns:
            The graph. For a task, that is the one which it resolved to.

        Raises:
            NotFoundError: There is no such job.
        """
        return load_graph(self._connection.download(f"/v1/graphs/{self.job(job).graph}"))

    def open_page(self, job: Job | str) -> None:
        """Open the service's web page at a job, and say its link. The page asks for a token.

        Args:
            job: The job, or its id.

        Raises:
            NotFoundError: There is no such job.
        """
        say(link := page_link(self._connection.url, job=self.job(job).id))
        open_browser(link)

    def workers(self) -> list[Worker]:
        """List the workers.

        Returns:
            Those that are alive.
        """
        return [Worker.model_validate(worker) for worker in self._request("GET", "/v1/workers")]

    def drain_workers(self, name: str) -> list[Worker]:
        """Have workers hand their work back and take no more.

        Args:
            name: A worker's name, or a host's for all its workers.

        Returns:
            Those workers. One is idle once its `jobs` are empty.

        Raises:
            NotFoundError: No live worker has that name or host.
        """
        answer = self._request("POST", f"/v1/workers/{segment(name)}/drain")
        return [Worker.model_validate(worker) for worker in answer]

    def resume_workers(self, name: str) -> list[Worker]:
        """Have drained workers take work again.

        Args:
            name: A worker's name, or a host's for all its workers.

        Returns:
            Those workers.

        Raises:
            NotFoundError: No live worker has that name or host.
        """
        answer = self._request("POST", f"/v1/workers/{segment(name)}/resume")
        return [Worker.model_validate(worker) for worker in answer]

    def queues(self) -> list[Queue]:
        """Count the work that waits for each kind of device.

        Returns:
            Each queue that has an unfinished job or a live worker.
        """
        return [Queue.model_validate(queue) for queue in self._request("GET", "/v1/queues")]

    def watch(self, job: Job | str) -> Iterator[Job]:
        """Follow a job to its end, even across a restart of the service.

        Args:
            job: The job, or its id.

        Yields:
            The job at least twice a second, and last as it ended.

        Raises:
            NotFoundError: There is no such job.
            UnavailableError: The service has not answered for a minute.
        """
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
        """Wait for a job to end. One that fails raises nothing: see its `state` and `error`.

        Args:
            job: The job, or its id.
            timeout: The most seconds to wait. By default there is no limit.
            progress: By default a terminal or a notebook shows a bar. True also gives a log a line
                now and then, and False shows nothing. A function is called with each state of the
                job, the last included.

        Returns:
            The job as it ended or, after the timeout, as it then stands.

        Raises:
            NotFoundError: There is no such job.
        """
        started = time.monotonic()

        def states() -> Iterator[Job]:
            for state in self.watch(job):
                yield state
                if timeout is not None and time.monotonic() - started >= timeout:
                    return

        return followed(states(), progress)

    def to_pandas(self, job: Job | str) -> "pandas.DataFrame":
        """Read a job's rows so far into a table.

        Args:
            job: The job, or its id.

        Returns:
            What `Job.to_pandas` does.

        Raises:
            NotFoundError: There is no such job.
            UnavailableError: pandas is not installed.
        """
        return self.job(job).to_pandas()

    def detections(
        self,
        job: Job | str,
        *,
        label: Labels = None,
        min_score: float | None = None,
        where: Where = (),
    ) -> "pandas.DataFrame":
        """Read what a job has found so far into a table.

        Args:
            job: The job, or its id.
            label: Only detections with this label, or any of several.
            min_score: Only those that score this or more.
            where: Only those of items with these columns, such as `{"camera": "north"}`.

        Returns:
            What `Job.detections` does.

        Raises:
            NotFoundError: There is no such job.
            UnavailableError: pandas is not installed.
        """
        only = ResultFilter.parse(label=label, min_score=min_score, where=where)

        def pages() -> Iterator[Any]:
            params = only.model_dump(exclude_defaults=True)
            while params.get("cursor", True):
                yield (page := self._request("GET", f"{_route(job)}/detections", params=params))
                params["cursor"] = page["cursor"]

        return data_frames.of_detections(pages())

    def results(
        self,
        job: Job | str,
        *,
        label: str | int | Sequence[str | int] | None = None,
        min_score: float | None = None,
        status: str | None = None,
        source: str | None = None,
        cause: str | None = None,
        where: Mapping[str, Any] | Sequence[str] | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Read the job's rows so far that meet every condition.

        Args:
            job: The job, or its id.
            label: Only items with this label, or any of several.
            min_score: Only items with a detection that scores this or more. With `label`, one
                detection must have both.
            status: "ok" or "failed".
            source: Only the items of this file, spelled as the rows spell it.
            cause: Only the items that failed so, spelled as `summary` spells it.
            where: Only the items whose columns have these values, as in `{"camera": "north"}`. A
                list stands for any of its values.

        Yields:
            Each row whole, as a dict with the fields of `Result`.

        Raises:
            NotFoundError: There is no such job.
            UsageError: A condition is not valid, or the job has no labels or scores to filter by.

        Example:
            >>> for row in client.results(job, label="cat", min_score=0.8):
            ...     print(row["source"], row["detections"])
        """
        only = ResultFilter.parse(
            label=label, min_score=min_score, status=status, source=source, cause=cause, where=where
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
        truth: Location | None = None,
        rename: Renames = None,
        **conditions: Any,
    ) -> None:
        """Write the job's rows so far to a file or a folder, whole or not at all.

        Args:
            job: The job, or its id.
            path: Where to write: on this machine or, with its credentials, in a bucket.
            format: As `skerry results --format` takes it, where the extension does not tell.
            limit: The most rows to write.
            truth: For "coco", a COCO file whose image and category ids to write.
            rename: What that file calls the job's labels.
            **conditions: Those of `results`.

        Raises:
            NotFoundError: There is no such job.
            UsageError: The format is unknown or does not suit the job, or the path is a file that
                the job reads, a graph, a job file or a database.

        Example:
            >>> client.export(job, "boxes.json", format="coco", min_score=0.5)
        """
        only, destination = ResultFilter.parse(**conditions), Destination.checked(path, format)
        scoring = Scoring.for_export(truth, rename, destination.format.name, destination.local)
        job_id = job.id if isinstance(job, records.Job) else job
        protect_files(self._connection, job_id, self.results(job), destination)
        params = only.model_dump(exclude_defaults=True) | {"format": destination.format.name}
        if limit is not None:
            params["limit"] = limit
        route = f"{_route(job)}/export"
        with closing(evaluating.export(self._connection, route, params, scoring)) as pieces:
            destination.save(pieces)

    def summary(self, job: Job | str) -> Summary:
        """Count what a job has found so far.

        Args:
            job: The job, or its id.

        Returns:
            Its labels, scores and causes of failure.

        Raises:
            NotFoundError: There is no such job.
        """
        return Summary.model_validate(self._request("GET", f"{_route(job)}/summary"))

    def totals(
        self,
        job: Job | str,
        *,
        per: str | timedelta | None = None,
        by: str | Sequence[str] = (),
        of: Literal["events", "detections"] | None = None,
        **conditions: Any,
    ) -> list[Total]:
        """Count a job's events so far by name, kind and label, or else its detections by label.

        Args:
            job: The job, or its id.
            per: Split into periods of this length, such as "15m", from the start of each video.
            by: Split by a column or by several, such as "camera", or by "source" or "day".
            of: "events" or "detections". By default the events, if there is a line or a zone.
            **conditions: Those of `results`. `label` and `min_score` choose what is counted.

        Returns:
            A dict for each total that is not 0, with the fields of `Total`.

        Raises:
            NotFoundError: There is no such job.
            UsageError: The job has nothing to count or no such column, or there would be over
                100,000 totals.
        """
        query = TotalsQuery.parse(per=per, by=by, of=of, **conditions)
        params = query.model_dump(exclude_defaults=True)
        return list(self._request("GET", f"{_route(job)}/totals", params=params, timeout=LONG))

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
        """Find where two ended jobs disagree, as `skerry diff` does.

        Args:
            a: The job to compare against, or its id.
            b: The new job, or its id.
            outputs: Compare only these outputs.
            iou: Boxes that overlap less have moved. By default 0.7.
            tolerance: How far numbers may differ; above 1, as a share. By default 0.05.
            cosine: Embeddings that are less alike differ. By default 0.99.
            limit: How many differing items to list, or None for all.

        Returns:
            A report that counts every item, and lists the first that differ.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: A job has not ended.
            UsageError: The jobs have no item or no output in common.

        Example:
            >>> client.diff(exact, fast).agreement
        """
        rules = Rules.parse(outputs=outputs, iou=iou, tolerance=tolerance, cosine=cosine)
        return compare_jobs(self.job(a), self.job(b), self.results, rules, limit)

    def evaluate(
        self,
        job: Job | str,
        truth: Location,
        *,
        label: Labels = None,
        rename: Renames = None,
        limit: int | None = 20,
    ) -> Evaluation:
        """Score an ended job. A truth on this machine is read here, and any other by the service.

        Args:
            job: The job, or its id.
            truth: A COCO file, a YOLO data.yaml, a MOT gt.txt, or a folder or .zip with one. Or
                one of the job's columns, or "folders" for the folder that each file is in.
            label: Score only this class, or these.
            rename: What the truth calls the job's labels, as in `{"tv": "monitor"}`.
            limit: How many of the worst items to list, or None for all with an error.

        Returns:
            What `Job.evaluate` does.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: It has not ended.
            PolicyError: The service may not read the truth.
            UsageError: The truth cannot be read, matches nothing, or is ambiguous.
        """
        scoring = Scoring.parse(truth, label, rename)
        return evaluating.evaluate(self._connection, self.results, self.job(job), scoring, limit)

    def compare(
        self,
        a: Job | str,
        b: Job | str,
        truth: Location,
        *,
        label: Labels = None,
        rename: Renames = None,
        limit: int | None = 20,
    ) -> Comparison:
        """Find which of two ended jobs is closer to the truth, as `skerry diff --truth` does.

        Args:
            a: The job to compare against, or its id.
            b: The new job, or its id.
            truth: As for `evaluate`.
            label: As for `evaluate`.
            rename: As for `evaluate`.
            limit: How many changed items to list, or None for all.

        Returns:
            What `Job.compare` does.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: A job has not ended.
            UsageError: As for `evaluate`, or the jobs have no labelled item in common.
        """
        scoring, both = Scoring.parse(truth, label, rename), (self.job(a), self.job(b))
        return evaluating.compare(self._connection, self.results, *both, scoring, limit)

    def skipped(self, job: Job | str) -> Iterator[SkippedFile]:
        """List the files that the job passed over.

        Args:
            job: The job, or its id.

        Yields:
            Each file, with the reason.

        Raises:
            NotFoundError: There is no such job.
        """
        params: dict[str, Any] = {"limit": 1000}
        while page := self._request("GET", f"{_route(job)}/skipped", params=params):
            yield from map(SkippedFile.model_validate, page)
            params["after"] = page[-1]["source"]

    def cancel(self, job: Job | str) -> Job:
        """Stop a job, and keep its finished rows.

        Args:
            job: The job, or its id.

        Returns:
            The cancelled job.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: It has succeeded or failed already.
        """
        return self._job(self._request("POST", f"{_route(job)}/cancel"))

    def retry(self, job: Job | str) -> Job:
        """Queue the items of an ended job that failed or never ran.

        Args:
            job: The job, or its id.

        Returns:
            The same job, as it stands now.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: It has not ended, or `skerry run` started it.
        """
        return self._job(self._request("POST", f"{_route(job)}/retry", timeout=LONG))

    def delete(self, job: Job | str) -> None:
        """Delete an ended job and its rows. `gc` then frees its artifacts.

        Args:
            job: The job, or its id.

        Raises:
            NotFoundError: There is no such job.
            ConflictError: It has not ended.
        """
        self._request("DELETE", _route(job), timeout=LONG)

    def gc(
        self, older_than: str | None = None, *, dry_run: bool = False, compact: bool = False
    ) -> Collected:
        """Remove the artifacts, uploads and records that no job refers to.

        Args:
            older_than: First delete the jobs that ended longer ago than this, such as "30d".
            dry_run: Count, and remove nothing.
            compact: Write the database anew to free all it can, even if that holds up other work.

        Returns:
            What was removed, or would be.

        Raises:
            UsageError: The age is not a number with one of s, m, h, d or w.
        """
        params: dict[str, Any] = {"dry_run": dry_run, "compact": compact}
        if older_than is not None:
            params["older_than"] = str(older_than).encode(errors="replace").decode()
        answer = self._request("POST", "/v1/gc", params=params, timeout=LONG)
        return Collected.model_validate(answer)

    def close(self) -> None:
        """Close the connections. Jobs go on, and a later call connects again."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _route(job: Job | str) -> str:
    return f"/v1/jobs/{segment(job.id if isinstance(job, records.Job) else job)}"
