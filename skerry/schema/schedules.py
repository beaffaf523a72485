"""Datasets and schedules: what a user asks for, and what Skerry reports."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from skerry._internal.validation import Strict, explain, quote, validated
from skerry.errors import UsageError
from skerry.schema.ages import parse_age
from skerry.schema.cron import check_cron, check_zone
from skerry.schema.date_templates import check_template, checked_day
from skerry.schema.job import JobSpec, Location, Names, anchor, anchor_model, file_of, label_file
from skerry.schema.selections import JobInput

GRACE = timedelta(minutes=5)  # A tick that is noticed any later was missed.
MAX_DAYS = 366  # Of one tick, and of one backfill.
_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(
            "must be up to 64 letters, digits, dots, dashes and underscores, starting with a "
            f"letter or a digit; got {quote(text)}"
        )
    return text


def _lookback(value: Any) -> int:
    found = re.fullmatch("([0-9]{1,3}) ?([dw]?)", str(value).strip())
    if found and (count := int(found[1]) * (7 if found[2] == "w" else 1)) <= MAX_DAYS:
        return count
    raise ValueError(f"must be from 0 to {MAX_DAYS} days, such as 7d or 2w; got {quote(value)}")


def _keep(value: Any) -> int | str | None:
    if value is None or (text := str(value).strip()) == "all":
        return None
    if re.fullmatch("[0-9]{1,6}", text) and int(text):
        return int(text)
    with suppress(ValueError):
        if parse_age(text):
            return text
    raise ValueError(
        "must be a number of runs from 1, or an age above 0 in s, m, h, d or w, such as 30d, "
        f"or all; got {quote(value)}"
    )


Keep = Annotated[int | str | None, BeforeValidator(_keep)]
Lookback = Annotated[int, BeforeValidator(_lookback, json_schema_input_type=int | str)]
Name = Annotated[str, AfterValidator(_name), Field(json_schema_extra={"pattern": _NAME})]
Day = Annotated[date, BeforeValidator(checked_day)]
Missed = Literal["skip", "latest", "all"]
Overlap = Literal["skip", "queue", "allow"]


class _Request(Strict):
    @classmethod
    def parse(cls, **fields: Any) -> Self:
        """A field that is None takes its default."""
        return validated(cls, fields)


class DatasetSpec(_Request):
    """A named set of inputs."""

    name: Name
    inputs: tuple[Annotated[Location, AfterValidator(check_template)], ...] = Field(
        min_length=1, max_length=1000, description="As a job's, with {date} or {date:%Y/%m/%d}."
    )
    include: Names = Field((), description="In folders and archives, only what these match.")
    exclude: Names = Field((), description="Nothing that one of these matches.")

    def anchored(self, folder: Path) -> Self:
        return self.model_copy(update={"inputs": tuple(anchor(i, folder) for i in self.inputs)})

    def applied_to(self, job: JobSpec) -> JobSpec:
        """The job on these inputs. Its own `include` holds only if the dataset has none."""
        patterns = {"include": self.include or job.include, "exclude": job.exclude + self.exclude}
        return job.model_copy(update={"inputs": self.inputs, **patterns})


class ScheduleSettings(_Request):
    """When a schedule runs, and on what. A change leaves alone those that it does not name."""

    cron: Annotated[str, Field(max_length=200), AfterValidator(check_cron)] | None = Field(
        None, description="Five fields, or six with the seconds first.", examples=["0 2 * * *"]
    )
    after: Name | None = Field(
        None, description="In place of `cron` and inputs: run on each day of this schedule."
    )
    label: Names = Field((), description="With `after`: only items with any of these labels.")
    min_score: float | None = Field(None, description="With `after`: only items that score this.")
    where: Names = Field((), description="With `after`: only items so, as in camera=north.")
    tz: Annotated[str, Field(max_length=100), AfterValidator(check_zone)] = Field(
        "UTC", description="The zone of the ticks and of the days.", examples=["Europe/Berlin"]
    )
    dataset: Name | None = Field(None, description="In place of the job's inputs.")
    days_ago: int = Field(1, ge=0, le=MAX_DAYS, description="The day covered: 1 is yesterday.")
    missed: Missed = Field("latest", description="Which of the ticks missed in downtime run.")
    overlap: Overlap = Field("skip", description="What a tick does while a run is unfinished.")
    settle_seconds: float = Field(
        60, ge=0, le=604_800, description="A file modified this recently waits for the next run."
    )
    lookback: Lookback = Field(
        7, description="How many earlier days each tick lists again, to run those that changed."
    )
    keep: Keep = Field(
        None,
        description="Delete the jobs of runs older than an age, or beyond a number of runs. "
        "One stays while it has the only result of a file that still exists.",
        examples=["30d", 10],
    )
    keep_strictly: bool = Field(False, description="Delete even such a job.")

    def given(self) -> dict[str, Any]:
        """Those that the caller named."""
        named = self.model_fields_set & ScheduleSettings.model_fields.keys()
        return {key: getattr(self, key) for key in named}


class ScheduleSpec(ScheduleSettings):
    """A job, and when to run it."""

    name: Name
    job: JobSpec = Field(description="Its inputs may have {date} or {date:%Y/%m/%d}.")

    @model_validator(mode="after")
    def _has_sound_templates(self) -> Self:
        if self.dataset is None:
            if len(self.job.inputs) > 1000:
                raise ValueError("job.inputs: a schedule takes at most 1,000; name their folder")
            for location in self.job.inputs:
                check_template(location)
        return self

    def check_whole(self) -> None:
        """What may be left out of one that replaces another must be there by now."""
        selects = self.label or self.where or self.min_score is not None
        has_inputs = self.job.inputs or self.dataset or self.after
        faults = {
            "a schedule needs `cron`, or `after`": not (self.cron or self.after),
            "give either `cron` or `after`": self.cron and self.after,
            "give either a `dataset` or `after`": self.dataset and self.after,
            "job.inputs: to run a schedule on another's rows, say `after`": self.job.from_jobs,
            "a schedule needs inputs or a dataset": not has_inputs,
            "`label`, `min_score` and `where` go with `after`": selects and not self.after,
            "`keep_strictly` goes with `keep`": self.keep_strictly and self.keep is None,
            "job.day: a schedule sets the day itself. Leave it out": self.job.day,
        }
        for fault, is_so in faults.items():
            if is_so:
                raise UsageError(fault)

    def selection(self, job_id: str) -> JobInput:
        """What it takes of a job of the schedule that it runs after."""
        chosen = {"label": list(self.label), "min_score": self.min_score, "where": list(self.where)}
        return validated(JobInput, {"job": job_id, **chosen})


class ScheduleChanges(ScheduleSettings):
    """What to change of a schedule. All else stays."""

    job: dict[str, Any] = Field(
        {},
        description="Keys of a job file. A mapping is merged into the job's. Null removes a key.",
        examples=[{"model": "/srv/models/better.onnx"}],
    )

    @classmethod
    def of(cls, changes: Mapping[str, Any]) -> Self:
        """From settings and a job's keys, side by side. None resets a setting."""
        known = ScheduleSettings.model_fields
        settings = {
            key: known[key].default if value is None else value
            for key, value in changes.items()
            if key in known
        }
        job = {key: value for key, value in changes.items() if key not in known}
        try:
            return cls.model_validate(settings | {"job": to_jsonable_python(job)})
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        except PydanticSerializationError as error:
            raise UsageError(f"{error}. To change the graph, add it with `replace`") from None

    def anchored(self, folder: Path) -> Self:
        """With absolute paths. What is malformed stays so, for the job's own check to name."""

        def placed(value: Any, key: str, how: Callable[[str, Path], str] = anchor) -> Any:
            if isinstance(value, list):
                return [placed(each, key, how) for each in value]
            if isinstance(value, dict) and isinstance(value.get(key), str):
                return value | {key: placed(value[key], key, how)}
            return how(value, folder) if isinstance(value, str) and value else value

        job = placed(self.job, "model", anchor_model)
        job = job | {key: placed(job[key], "to") for key in ("inputs", "export") if key in job}
        if isinstance(networks := job.get("networks"), dict):
            job["networks"] = {t: placed(n, "model", anchor_model) for t, n in networks.items()}
        if isinstance(values := job.get("values"), dict):
            job["values"] = {k: placed(v, "file") if file_of(v) else v for k, v in values.items()}
        if isinstance(options := job.get("options"), dict) and label_file(options.get("labels")):
            job["options"] = placed(options, "labels")
        return self.model_copy(update={"job": job})


class Rollback(_Request):
    to: int | None = Field(
        None, ge=1, le=2**31 - 1, description="By default, the revision before the one in force."
    )
    rerun: bool = Field(True, description="Run again the days that later revisions computed.")


class DayRange(_Request):
    first: Day | None = None
    last: Day | None = Field(None, description="Included.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first and self.last and self.last < self.first:
            raise ValueError(f"the last day, {self.last}, is before the first, {self.first}")
        return self


class JobRequest(JobSpec):
    """A job as it is submitted: on inputs of its own, or on a dataset."""

    dataset: Name | None = Field(None, description="In place of `inputs`.")
    day: Day | None = Field(None, description="What the dataset's {date} stands for.")

    @model_validator(mode="after")
    def _has_one_kind_of_inputs(self) -> Self:
        if self.dataset is not None and (self.inputs or self.from_jobs):
            raise ValueError("give either `inputs` or a `dataset`")
        if self.dataset is None and self.day is not None and self.export is None:
            raise ValueError("`day` goes with a `dataset` or an `export`")
        return self

    def job(self) -> JobSpec:
        return JobSpec.model_construct(**{key: getattr(self, key) for key in JobSpec.model_fields})


class RunRequest(_Request):
    day: Day | None = Field(None, description="By default, the day that a tick would cover now.")


class Backfill(_Request):
    first: Day
    last: Day | None = Field(None, description="Included. By default, the same as `first`.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not 0 <= ((self.last or self.first) - self.first).days < MAX_DAYS:
            raise ValueError(f"`last` must be from 0 to {MAX_DAYS - 1} days after `first`")
        return self


class Dataset(BaseModel):
    """A named set of inputs, as the service stores it."""

    name: str
    inputs: list[str]
    include: list[str]
    exclude: list[str]
    schedules: list[str] = Field(description="Those that use it.")
    created_at: datetime


class RunState(StrEnum):
    """Where a schedule's run stands. One that is `empty` found no files to run on.

    One that ends as `warning` has an answer, but falls short of what was expected.
    """

    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    WARNING = "warning"
    EMPTY = "empty"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        """Whether the run is neither waiting nor running."""
        return self not in (RunState.WAITING, RunState.RUNNING)


class RunCounts(BaseModel):
    """The files that a run listed, and what became of their items."""

    new: int = Field(description="Files that no earlier run of the schedule listed.")
    changed: int = Field(description="Files that differ from when they were last listed.")
    unchanged: int = Field(description="The other files.")
    deferred: int = Field(description="Files still being written, which the day's next run takes.")
    ok: int = Field(description="Items that succeeded.")
    reused: int = Field(description="Of those, the ones copied from earlier jobs.")
    failed: int = Field(description="Items that failed.")


class Run(BaseModel):
    """An entry in a schedule's history."""

    id: int
    schedule: str
    trigger: Literal["cron", "manual", "backfill", "lookback", "after", "rollback"]
    tick: datetime | None = Field(description="When it was due, if it is for a tick's own day.")
    first_day: date = Field(description="Earlier than `day` in an entry for several days.")
    day: date
    state: RunState
    reason: str | None = Field(description="Why it was skipped or failed, or what it lacked.")
    job: str | None = Field(description="The id of its job, which may since have been deleted.")
    job_deleted: bool = Field(False, description="Whether that job has been deleted.")
    kept_for: str | None = Field(
        None, description="If its job outlasts `keep`: a file whose only result it has."
    )
    revision: int | None = Field(None, description="The schedule's, when the run started.")
    counts: RunCounts
    created_at: datetime
    finished_at: datetime | None


class ScheduleDay(BaseModel):
    """A day that a schedule has covered."""

    day: date
    job: str | None = Field(description="Its current answer, if it has one.")
    revision: int | None = Field(description="The revision that computed that.")
    model: str | None = Field(description="And the model.")
    run: int | None = Field(description="Its latest run, which need not be the answer's.")
    state: RunState = Field(description="That run's.")
    reason: str | None = Field(description="That run's.")
    late: int = Field(0, description="The files that came or changed late, if that is why it ran.")
    export: str | None = Field(None, description="Where its answer is delivered.")
    delivered: bool = Field(False, description="Whether it has been.")


class Revision(BaseModel):
    """A schedule as it was added, or as a change left it."""

    number: int
    changes: list[str] = Field(description="How it differs from the one before.")
    restores: int | None = Field(description="The revision that a rollback went back to.")
    graph: str = Field(description="The graph's digest.")
    models: dict[str, str] = Field(description="By tag.")
    model_digests: dict[str, str] = Field(description="By tag, of the stored copies of files.")
    created_at: datetime


class Upcoming(BaseModel):
    """A tick to come, and what it will cover if none before it is skipped."""

    tick: datetime
    first_day: date
    day: date
    inputs: list[str] = Field(description="The first 20.")


class Schedule(BaseModel):
    """A schedule as it stood when it was read."""

    name: str
    revision: int = Field(1, description="The number of the one in force.")
    cron: str | None
    after: str | None = Field(None, description="The schedule whose days it runs on.")
    label: list[str] = []
    min_score: float | None = None
    where: list[str] = []
    tz: str
    dataset: str | None
    inputs: list[str] = Field(description="Its own or its dataset's, with their templates.")
    graph: str = Field(description="The graph's digest.")
    task: str | None = Field(None, description="The task that the graph was made from, if any.")
    options: dict[str, Any] = Field({}, description="That task's.")
    models: dict[str, str] = Field({}, description="By tag. One on the hub is pinned to a commit.")
    model_digests: dict[str, str] = Field({}, description="By tag, of the stored copies of files.")
    export: str | None = Field(None, description="Where its days are delivered.")
    expect: dict[str, Any] = Field({}, description="The job's.")
    lookback: int = Field(7, description="In days.")
    days_ago: int
    missed: Missed
    overlap: Overlap
    settle_seconds: float
    keep: int | str | None = Field(None, description="An age, or a number of runs. None keeps all.")
    keep_strictly: bool = False
    paused: bool
    notice: str | None = Field(description="Why it is not firing, if that is known.")
    upcoming: list[Upcoming]
    last_run: Run | None
    last_success: datetime | None
    created_at: datetime
