"""`client.datasets` and `client.schedules`."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Unpack

from skerry.client.connection import LONG, Connection, segment
from skerry.client.job_keys import JobKeys, Location, describe
from skerry.client.schedule_changes import changes_for_service
from skerry.client.schedule_results import ScheduleResults
from skerry.client.search import ScheduleSearches
from skerry.client.uploading import for_service
from skerry.errors import UsageError
from skerry.schema.schedules import (
    Backfill,
    Dataset,
    DatasetSpec,
    DayRange,
    Missed,
    Overlap,
    Revision,
    Rollback,
    Run,
    RunRequest,
    Schedule,
    ScheduleChanges,
    ScheduleDay,
    ScheduleSpec,
)
from skerry.worker.graph.builder import Graph

_JSON = {"Content-Type": "application/json"}


class Datasets:
    """`client.datasets`: named sets of inputs, at paths and URLs that the service sees."""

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
        """Name a set of inputs.

        Args:
            name: Up to 64 letters, digits, dots, dashes and underscores.
            inputs: As a job's. Each may have `{date}` or `{date:%Y/%m/%d}` in it.
            include: In folders and archives, only what these patterns match.
            exclude: Nothing that one of these patterns matches.
            replace: Replace a dataset of this name.

        Returns:
            The stored dataset.

        Raises:
            UsageError: An argument is not valid.
            PolicyError: The service does not allow an input.
            ConflictError: The name is taken, and `replace` is false.

        Example:
            >>> client.datasets.add("gate", "s3://cameras/gate/{date}/", include="*.jpg")
        """
        listed = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        spec = DatasetSpec.parse(name=name, inputs=listed, include=include, exclude=exclude)
        return self.save(spec, replace=replace)

    def save(self, spec: DatasetSpec, *, replace: bool = False) -> Dataset:
        """As `add`, for a dataset that is described already.

        Args:
            spec: The arguments of `add`, validated.
            replace: Replace a dataset of its name.

        Returns:
            The stored dataset.
        """
        body = json.dumps(spec.anchored(Path.cwd()).model_dump())
        answer = self._request(
            "POST", "/v1/datasets", content=body, headers=_JSON, params={"replace": replace}
        )
        return Dataset.model_validate(answer)

    def get(self, name: str) -> Dataset:
        """Look up a dataset.

        Args:
            name: The dataset's name.

        Returns:
            The dataset, and the schedules that use it.

        Raises:
            NotFoundError: There is no such dataset.
        """
        return Dataset.model_validate(self._request("GET", f"/v1/datasets/{segment(name)}"))

    def all(self) -> list[Dataset]:
        """List the datasets.

        Returns:
            Every dataset of the service.
        """
        return [Dataset.model_validate(each) for each in self._request("GET", "/v1/datasets")]

    def remove(self, name: str) -> None:
        """Remove a dataset. Its files stay.

        Args:
            name: The dataset's name.

        Raises:
            NotFoundError: There is no such dataset.
            ConflictError: A schedule uses it.
        """
        self._request("DELETE", f"/v1/datasets/{segment(name)}")


class Schedules(ScheduleResults, ScheduleSearches):
    """`client.schedules`: jobs that run at the ticks of a cron expression."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._request = connection, connection.request

    def add(  # type: ignore[misc]  # Here `name` is the schedule's, and not the job's key.
        self,
        name: str,
        job: Location | Graph | Mapping[str, Any],
        inputs: Location | Sequence[Location] | None = None,
        *,
        cron: str | None = None,
        after: str | None = None,
        label: str | Sequence[str] | None = None,
        min_score: float | None = None,
        where: str | Sequence[str] | None = None,
        lookback: int | str | None = None,
        tz: str | None = None,
        dataset: str | None = None,
        days_ago: int | None = None,
        missed: Missed | None = None,
        overlap: Overlap | None = None,
        settle_seconds: float | None = None,
        keep: int | str | None = None,
        keep_strictly: bool | None = None,
        replace: bool = False,
        **keys: Unpack[JobKeys],
    ) -> Schedule:
        """Check a job, pin its graph and models, and run it at each tick.

        Models are uploaded if the service does not see them, but inputs never are.

        Args:
            name: Up to 64 letters, digits, dots, dashes and underscores.
            job: What `Client.submit` takes.
            inputs: In place of the job's. Each may have `{date}` or `{date:%Y/%m/%d}` in it.
            cron: Five fields, or six with the seconds first.
            after: In place of `cron` and inputs: run on each day that this schedule answers.
            label: With `after`, only items with this label, or any of these.
            min_score: With `after`, only items that score this or more.
            where: With `after`, only items with these columns, such as "camera=north".
            lookback: How many earlier days each tick lists again. By default "7d".
            tz: The zone of the ticks and days, such as "Europe/Berlin". By default UTC.
            dataset: The name of a dataset, in place of inputs.
            days_ago: The day for `{date}`: 0 is today. By default 1, yesterday.
            missed: Which ticks missed in downtime run: "skip", "latest" (the default) or "all".
            overlap: What a tick does while a run is unfinished: "skip" (the default), "queue" or
                "allow".
            settle_seconds: A file modified this recently waits for the next run. By default 60.
            keep: Delete the jobs of runs older than an age, such as "30d", or beyond a number of
                runs. One stays while it has the only result of a file that still exists.
            keep_strictly: Delete even such a job.
            replace: Replace a schedule of this name. Its history stays, and so do the settings
                that are not given.
            **keys: A job file's keys, such as `model` or `options`, in place of the job's.

        Returns:
            The stored schedule, with its next ticks.

        Raises:
            UsageError: An argument or the job is not valid.
            NotFoundError: There is no such dataset.
            ConflictError: The name is taken, and `replace` is false.

        Example:
            >>> client.schedules.add("nightly", "job.yaml", dataset="gate", cron="0 2 * * *")
        """
        if inputs and (dataset or after):
            raise UsageError(f"give either inputs or {'a dataset' if dataset else '`after`'}")
        spec = ScheduleSpec.parse(
            name=name,
            job=describe(job, {"inputs": inputs, **keys}),
            cron=cron,
            after=after,
            label=label,
            min_score=min_score,
            where=where,
            lookback=lookback,
            tz=tz,
            dataset=dataset,
            days_ago=days_ago,
            missed=missed,
            overlap=overlap,
            settle_seconds=settle_seconds,
            keep=keep,
            keep_strictly=keep_strictly,
        )
        return self.save(spec, replace=replace)

    def save(self, spec: ScheduleSpec, *, replace: bool = False) -> Schedule:
        """As `add`, for a schedule that is described already.

        Args:
            spec: The arguments of `add`, validated.
            replace: Replace a schedule of its name.

        Returns:
            The stored schedule.
        """
        job = for_service(self._connection, spec.job.anchored(Path.cwd()), inputs=False)
        body = json.dumps(spec.given() | {"name": spec.name, "job": job})
        options = {"headers": _JSON, "params": {"replace": replace}, "timeout": LONG}
        answer = self._request("POST", "/v1/schedules", content=body, **options)
        return Schedule.model_validate(answer)

    def update(self, name: str, **changes: Any) -> Schedule:
        """Change some of a schedule. All else stays, and so do the answers of earlier days.

        Args:
            name: The schedule's name.
            **changes: Settings as for `add`, `inputs`, and a job file's keys. A mapping, such as
                `options`, is merged into the job's. None removes a key or resets a setting.

        Returns:
            The schedule, at its new revision.

        Raises:
            NotFoundError: There is no such schedule.
            UsageError: A change is not valid.

        Example:
            >>> client.schedules.update("nightly", model="better.onnx")
        """
        return self.revise(name, ScheduleChanges.of(changes))

    def revise(self, name: str, changes: ScheduleChanges) -> Schedule:
        """As `update`, for changes that are described already.

        Args:
            name: The schedule's name.
            changes: The arguments of `update`, validated.

        Returns:
            The schedule, at its new revision.
        """
        job = changes_for_service(self._connection, changes.anchored(Path.cwd()).job)
        body = json.dumps(changes.given() | {"job": job})
        answer = self._request("PATCH", _route(name), content=body, headers=_JSON, timeout=LONG)
        return Schedule.model_validate(answer)

    def history(self, name: str) -> list[Revision]:
        """List a schedule's revisions.

        Args:
            name: The schedule's name.

        Returns:
            Each with its models and what it changed, newest first.

        Raises:
            NotFoundError: There is no such schedule.
        """
        answer = self._request("GET", f"{_route(name)}/revisions")
        return [Revision.model_validate(each) for each in answer]

    def rollback(self, name: str, to: int | None = None, *, rerun: bool = True) -> Schedule:
        """Go back to an earlier revision, with the models that it pinned.

        Args:
            name: The schedule's name.
            to: The revision's number. By default, that before the one in force.
            rerun: Run again the days that later revisions computed in another way.

        Returns:
            The schedule, at a new revision that equals the old.

        Raises:
            NotFoundError: There is no such schedule or revision.
            ConflictError: There is no earlier revision.
        """
        body = Rollback.parse(to=to, rerun=rerun).model_dump()
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/rollback", json=body))

    def days(
        self, name: str, first: date | str | None = None, last: date | str | None = None
    ) -> list[ScheduleDay]:
        """List the days that a schedule has covered.

        Args:
            name: The schedule's name.
            first: The first day to list, such as "2026-03-01".
            last: The last, which is included.

        Returns:
            Each with the job that is its current answer, oldest first.

        Raises:
            NotFoundError: There is no such schedule.
        """
        span = DayRange.parse(first=first, last=last).model_dump(mode="json", exclude_none=True)
        answer = self._request("GET", f"{_route(name)}/days", params=span)
        return [ScheduleDay.model_validate(each) for each in answer]

    def cancel(self, name: str) -> Schedule:
        """Drop the runs that wait, such as a backfill's. A job that has started goes on.

        Args:
            name: The schedule's name.

        Returns:
            The schedule.

        Raises:
            NotFoundError: There is no such schedule.
        """
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/cancel"))

    def get(self, name: str) -> Schedule:
        """Look up a schedule.

        Args:
            name: The schedule's name.

        Returns:
            The schedule, with its next ticks and its last run.

        Raises:
            NotFoundError: There is no such schedule.
        """
        return Schedule.model_validate(self._request("GET", _route(name)))

    def all(self) -> list[Schedule]:
        """List the schedules.

        Returns:
            Every schedule of the service.
        """
        return [Schedule.model_validate(each) for each in self._request("GET", "/v1/schedules")]

    def runs(self, name: str, limit: int = 100, before: int | None = None) -> list[Run]:
        """Read a schedule's history.

        Args:
            name: The schedule's name.
            limit: The most runs to return.
            before: The id of the last run of the previous page.

        Returns:
            The runs, newest first.

        Raises:
            NotFoundError: There is no such schedule.
        """
        params = {"limit": limit} | ({} if before is None else {"before": before})
        answer = self._request("GET", f"{_route(name)}/runs", params=params)
        return [Run.model_validate(each) for each in answer]

    def run(self, name: str, run_id: int) -> Run:
        """Look up a run. `run_now` starts one.

        Args:
            name: The schedule's name.
            run_id: The run's `id`.

        Returns:
            The run as it stands now.

        Raises:
            NotFoundError: There is no such schedule or run.
        """
        return Run.model_validate(self._request("GET", f"{_route(name)}/runs/{run_id}"))

    def wait(self, run: Run, timeout: float | None = None) -> Run:
        """Wait for a run to end.

        Args:
            run: One run, as `run_now` returns it.
            timeout: The most seconds to wait. By default there is no limit.

        Returns:
            The run as it ended or, after the timeout, as it then stands.

        Raises:
            NotFoundError: The schedule has been removed.
        """
        if not isinstance(run, Run):
            raise UsageError(f"wait takes one run, got {type(run).__name__}")
        started = time.monotonic()
        while not (run := self.run(run.schedule, run.id)).state.ended:
            if timeout is not None and time.monotonic() - started >= timeout:
                break
            time.sleep(0.25)
        return run

    def pause(self, name: str) -> Schedule:
        """Stop the ticks, and hold the runs that wait. A job that has started goes on.

        Args:
            name: The schedule's name.

        Returns:
            The paused schedule.

        Raises:
            NotFoundError: There is no such schedule.
        """
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/pause"))

    def resume(self, name: str) -> Schedule:
        """Go on with the next tick. The days of the pause are left for `backfill`.

        Args:
            name: The schedule's name.

        Returns:
            The schedule, with its next ticks.

        Raises:
            NotFoundError: There is no such schedule.
        """
        return Schedule.model_validate(self._request("POST", f"{_route(name)}/resume"))

    def run_now(self, name: str, day: date | str | None = None) -> Run:
        """Ask for a run outside the ticks.

        Args:
            name: The schedule's name.
            day: The day for `{date}`. By default, the one that a tick would cover now.

        Returns:
            The run, which has not ended yet.

        Raises:
            NotFoundError: There is no such schedule.
            ConflictError: Too many runs are waiting.

        Example:
            >>> client.schedules.wait(client.schedules.run_now("nightly")).counts.new
        """
        body = RunRequest.parse(day=day).model_dump(mode="json")
        return Run.model_validate(self._request("POST", f"{_route(name)}/runs", json=body))

    def backfill(self, name: str, first: date | str, last: date | str | None = None) -> list[Run]:
        """Ask for one run for each of some days.

        Args:
            name: The schedule's name.
            first: The first day, such as "2026-03-01".
            last: The last day, which is included. By default, the same as `first`.

        Returns:
            A run for each day.

        Raises:
            NotFoundError: There is no such schedule.
            UsageError: The days are out of order, or more than 366.
            ConflictError: The inputs have no `{date}`, or too many runs are waiting.
        """
        body = Backfill.parse(first=first, last=last).model_dump(mode="json")
        answer = self._request("POST", f"{_route(name)}/backfill", json=body)
        return [Run.model_validate(each) for each in answer]

    def remove(self, name: str) -> None:
        """Remove a schedule and its history. Its jobs stay.

        Args:
            name: The schedule's name.

        Raises:
            NotFoundError: There is no such schedule.
        """
        self._request("DELETE", _route(name), timeout=LONG)


def _route(name: str) -> str:
    return f"/v1/schedules/{segment(name)}"
