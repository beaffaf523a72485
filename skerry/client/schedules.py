"""`client.datasets` and `client.schedules`."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from skerry.client.connection import LONG, Connection, segment
from skerry.client.job_keys import Location, describe
from skerry.client.uploading import for_service
from skerry.errors import UsageError
from skerry.schema.schedules import (
    Backfill,
    Dataset,
    DatasetSpec,
    Missed,
    Overlap,
    Run,
    RunRequest,
    Schedule,
    ScheduleSpec,
)
from skerry.worker.graph.builder import Graph

_JSON = {"Content-Type": "application/json"}


class Datasets:
    """Named sets of inputs, at paths and URLs that the service sees."""

    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def add(
        self,
        name: str,
        inputs: Location | Sequence[Location],
        *,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        replace: bool = False,
    ) -> Dataset:
        """An input may have `{date}` or `{date:%Y/%m/%d}` in it."""
        listed = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        spec = DatasetSpec.parse(name=name, inputs=listed, include=include, exclude=exclude)
        return self.save(spec, replace=replace)

    def save(self, spec: DatasetSpec, *, replace: bool = False) -> Dataset:
        """As `add`, for a dataset that is described already."""
        body = json.dumps(spec.anchored(Path.cwd()).model_dump())
        answer = self._request(
            "POST", "/v1/datasets", content=body, headers=_JSON, params={"replace": replace}
        )
        return Dataset.model_validate(answer)

    def get(self, name: str) -> Dataset:
        return Dataset.model_validate(self._request("GET", f"/v1/datasets/{segment(name)}"))

    def all(self) -> list[Dataset]:
        return [Dataset.model_validate(each) for each in self._request("GET", "/v1/datasets")]

    def remove(self, name: str) -> None:
        self._request("DELETE", f"/v1/datasets/{segment(name)}")


class Schedules:
    """Jobs that run at the ticks of a cron expression."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._request = connection, connection.request

    def add(
        self,
        name: str,
        job: Location | Graph | Mapping[str, Any],
        inputs: Location | Sequence[Location] | None = None,
        *,
        cron: str,
        tz: str | None = None,
        dataset: str | None = None,
        days_ago: int | None = None,
        missed: Missed | None = None,
        overlap: Overlap | None = None,
        settle_seconds: float | None = None,
        replace: bool = False,
    ) -> Schedule:
        """`job` is what `Client.submit` takes. Models are uploaded if need be, but never inputs."""
        if inputs and dataset:
            raise UsageError("give either inputs or a dataset")
        spec = ScheduleSpec.parse(
            name=name,
            job=describe(job, {"inputs": inputs}),
            cron=cron,
            tz=tz,
            dataset=dataset,
            days_ago=days_ago,
            missed=missed,
            overlap=overlap,
            settle_seconds=settle_seconds,
        )
        return self.save(spec, replace=replace)

    def save(self, spec: ScheduleSpec, *, replace: bool = False) -> Schedule:
        """As `add`, for a schedule that is described already."""
        job = for_service(self._connection, spec.job.anchored(Path.cwd()), inputs=False)
        body = json.dumps(spec.model_dump(exclude={"job"}) | {"job": job})
        options = {"headers": _JSON, "params": {"replace": replace}, "timeout": LONG}
        answer = self._request("POST", "/v1/schedules", content=body, **options)
        return Schedule.model_validate(answer)

    def get(self, name: str) -> Schedule:
        return Schedule.model_validate(self._request("GET", _route(name)))

    def all(self) -> list[Schedule]:
        return [Schedule.model_validate(each) for each in self._request("GET", "/v1/schedules")]

    def runs(self, name: str, limit: int = 100, before: int | None = None) -> list[Run]:
        """The history, newest first. For the next page, give the last run's id as `before`."""
        params = {"limit": limit} | ({} if before is None else {"before": before})
        answer = self._request("GET", f"{_route(name)}/runs", params=params)
        return [Run.model_validate(each) for each in answer]

    def run(self, name: str, run_id: int) -> Run:
        return Run.model_validate(self._request("GET", f"{_route(name)}/runs/{run_id}"))

    def wait(self, run: Run, timeout: float | None = None) -> Run:
        """The run once it has ended or, after `timeout` seconds, as it then stands."""
        if not isinstance(run, Run):
            raise UsageError(f"wait takes one run, got {type(run).__name__}")
        started = time.monotonic()
        while not (run := self.run(run.schedule, run.id)).state.ended:
            if timeout is not None and time.monotonic() - started >= timeout:
                break
            time.sleep(0.25)
        return run

    def pause(self, name: str) -> Schedule:
        """Stop the ticks, and drop the runs that wait."""
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/pause"))

    def resume(self, name: str) -> Schedule:
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/resume"))

    def run_now(self, name: str, day: date | str | None = None) -> Run:
        """Ask for a run, by default for the day that a tick would cover now."""
        body = RunRequest.parse(day=day).model_dump(mode="json")
        return Run.model_validate(self._request("POST", f"{_route(name)}/runs", json=body))

    def backfill(self, name: str, first: date | str, last: date | str | None = None) -> list[Run]:
        """Ask for one run for each day from `first` to `last`, which is included."""
        body = Backfill.parse(first=first, last=last).model_dump(mode="json")
        answer = self._request("POST", f"{_route(name)}/backfill", json=body)
        return [Run.model_validate(each) for each in answer]

    def remove(self, name: str) -> None:
        """Remove a schedule and its history. Its jobs stay."""
        self._request("DELETE", _route(name), timeout=LONG)


def _route(name: str) -> str:
    return f"/v1/schedules/{segment(name)}"
