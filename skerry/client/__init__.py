"""The Python client of the HTTP API."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from skerry.client.connection import LONG, Connection, segment
from skerry.errors import UnavailableError, UsageError
from skerry.records import Collected, Job, JobFilter, Queue, SkippedFile, Worker
from skerry.spec import JobSpec, Network
from skerry.validation import check_idempotency_key
from skerry.worker.graph.builder import Graph, load_graph

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]


class Client:
    """Talks to a Skerry service.

    The address and token default to SKERRY_URL and SKERRY_TOKEN, and then to those of the
    `skerry up` that runs on SKERRY_HOME.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(url, token)
        self._request = self._connection.request

    def submit(
        self,
        job: Location | Graph | Mapping[str, Any],
        inputs: Location | Sequence[Location] | None = None,
        *,
        networks: Mapping[str, Network | Location] | None = None,
        values: Mapping[str, Any] | None = None,
        device: str | None = None,
        name: str | None = None,
        idempotency_key: str | None = None,
        force: bool | None = None,
    ) -> Job:
        """Queue a job: a job file, a graph or its file, or a dict with a job file's keys.

        The other arguments replace what the job says. Submitting the same job with the same
        `idempotency_key` again returns the first.
        """
        if isinstance(job, Graph):
            fields: dict[str, Any] = {"graph": json.loads(job.to_json())}
        else:
            fields = dict(job if isinstance(job, Mapping) else JobSpec.load(Path(job)))
        given = {
            "inputs": inputs,
            "networks": networks,
            "values": values,
            "device": device,
            "force": force,
            "name": name,
        }
        fields |= {key: value for key, value in given.items() if value is not None}
        spec = JobSpec.parse(fields).anchored(Path.cwd())
        body = spec.model_dump(exclude_defaults=True)
        if isinstance(spec.graph, str) and not spec.graph.startswith("sha256:"):
            body["graph"] = json.loads(load_graph(spec.graph).to_json())
        headers = {"Content-Type": "application/json"}
        if idempotency_key is not None:
            headers["Idempotency-Key"] = check_idempotency_key(idempotency_key)
        answer = self._request("POST", "/v1/jobs", content=json.dumps(body), headers=headers)
        return Job.model_validate(answer)

    def job(self, job_id: str) -> Job:
        return Job.model_validate(self._request("GET", _route(job_id)))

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

    def watch(self, job_id: str) -> Iterator[Job]:
        """Yield the job as it advances, until it ends. Outlasts a restart of the service."""
        job = self.job(job_id)
        pause, seen, warned = 0.05, time.monotonic(), False
        while True:
            yield job
            if job.state.ended:
                return
            time.sleep(pause)
            pause = min(pause * 1.2, 0.5)
            try:
                job, seen = self.job(job_id), time.monotonic()
                warned = False
            except UnavailableError as error:
                if time.monotonic() - seen > 60:
                    raise
                if not warned:
                    log.warning("%s; trying again for a minute", error)
                warned = True
                self._connection.find_again()

    def wait(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it has ended or, after `timeout` seconds, as it then stands."""
        started = time.monotonic()
        for job in self.watch(job_id):
            if timeout is not None and time.monotonic() - started >= timeout:
                return job
        return job

    def results(self, job_id: str) -> Iterator[dict[str, Any]]:
        """The job's rows so far."""
        params: dict[str, Any] = {"limit": 1000}
        while True:
            page = self._request("GET", f"{_route(job_id)}/results", params=params)
            yield from page["results"]
            if not page["more"]:
                return
            params["cursor"] = page["cursor"]

    def skipped(self, job_id: str) -> Iterator[SkippedFile]:
        """The files that the job's listing passed over, and why."""
        params: dict[str, Any] = {"limit": 1000}
        while page := self._request("GET", f"{_route(job_id)}/skipped", params=params):
            yield from map(SkippedFile.model_validate, page)
            params["after"] = page[-1]["source"]

    def cancel(self, job_id: str) -> Job:
        """Stop a job, and keep its finished rows."""
        return Job.model_validate(self._request("POST", f"{_route(job_id)}/cancel"))

    def retry(self, job_id: str) -> Job:
        """Queue the items of an ended job that failed or never ran."""
        return Job.model_validate(self._request("POST", f"{_route(job_id)}/retry", timeout=LONG))

    def delete(self, job_id: str) -> None:
        """Delete an ended job and its rows."""
        self._request("DELETE", _route(job_id), timeout=LONG)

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


def _route(job_id: str) -> str:
    return f"/v1/jobs/{segment(job_id)}"
