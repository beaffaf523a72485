"""Datasets and schedules: what a user asks for, and what Skerry reports."""

import re
from contextlib import suppress
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    model_validator,
)

from skerry._internal.validation import Strict, quote, validated
from skerry.schema.ages import parse_age
from skerry.schema.cron import check_cron, check_zone
from skerry.schema.date_templates import check_template
from skerry.schema.job import JobSpec, Location, Names, anchor

MAX_DAYS = 366  # Of one run, and of one backfill.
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


def _day(value: Any) -> date:
    """Pydantic would take a number for a Unix time."""
    if not re.fullmatch(r"(19[7-9]|2\d\d)\d-\d\d-\d\d", str(value)):
        raise ValueError(f"must be a day such as 2026-03-29, got {quote(value)}")
    return date.fromisoformat(str(value))


def _keep(value: Any) -> int | str:
    text = str(value).strip()
    if re.fullmatch("[0-9]{1,6}", text) and int(text):
        return int(text)
    with suppress(ValueError):
        if parse_age(text):
            return text
    raise ValueError(
        "must be a number of runs from 1, or an age above 0 in s, m, h, d or w, such as 30d; "
        f"got {quote(value)}"
    )


Keep = Annotated[int | str, BeforeValidator(_keep)]
Name = Annotated[str, AfterValidator(_name), Field(json_schema_extra={"pattern": _NAME})]
Day = Annotated[date, BeforeValidator(_day)]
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


class ScheduleSpec(_Request):
    """A job, and when to run it."""

    name: Name
    job: JobSpec = Field(description="Its inputs may have {date} or {date:%Y/%m/%d}.")
    cron: Annotated[str, Field(max_length=200), AfterValidator(check_cron)] = Field(
        description="Five fields, or six with the seconds first.", examples=["0 2 * * *"]
    )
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
    keep: Keep | None = Field(
        None,
        description="Delete the jobs of runs older than an age, or beyond a number of runs. "
        "One stays while it has the only result of a file that still exists.",
        examples=["30d", 10],
    )
    keep_strictly: bool = Field(False, description="Delete even such a job.")

    @model_validator(mode="after")
    def _strictness_has_a_limit(self) -> Self:
        if self.keep_strictly and self.keep is None:
            raise ValueError("`keep_strictly` goes with `keep`")
        return self

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        if self.dataset is None and not self.job.inputs:
            raise ValueError("a schedule needs inputs or a dataset")
        if self.dataset is None:
            if len(self.job.inputs) > 1000:
                raise ValueError("job.inputs: a schedule takes at most 1,000; name their folder")
            for location in self.job.inputs:
                check_template(location)
        return self


class JobRequest(JobSpec):
    """A job as it is submitted: on inputs of its own, or on a dataset."""

    dataset: Name | None = Field(None, description="In place of `inputs`.")
    day: Day | None = Field(None, description="What the dataset's {date} stands for.")

    @model_validator(mode="after")
    def _has_one_kind_of_inputs(self) -> Self:
        if self.dataset is not None and self.inputs:
            raise ValueError("give either `inputs` or a `dataset`")
        if self.dataset is None and self.day is not None:
            raise ValueError("`day` goes with a `dataset`")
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
    """Where a schedule's run stands. One that is `empty` found no files to run on."""

    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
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
    deferred: int = Field(description="Files still being written, and left for the next run.")
    ok: int = Field(description="Items that succeeded.")
    reused: int = Field(description="Of those, the ones copied from earlier jobs.")
    failed: int = Field(description="Items that failed.")


class Run(BaseModel):
    """An entry in a schedule's history."""

    id: int
    schedule: str
    trigger: Literal["cron", "manual", "backfill"]
    tick: datetime | None = Field(description="When it was due, if cron triggered it.")
    first_day: date = Field(description="Earlier than `day` if it makes up for other days too.")
    day: date
    state: RunState
    reason: str | None = Field(description="Why it was skipped or failed, or what it lacked.")
    job: str | None = Field(description="The id of its job, which may since have been deleted.")
    kept_for: str | None = Field(
        None, description="If its job outlasts `keep`: a file whose only result it has."
    )
    counts: RunCounts
    created_at: datetime
    finished_at: datetime | None


class Upcoming(BaseModel):
    """A tick to come, and what it will cover if none before it is skipped."""

    tick: datetime
    first_day: date
    day: date
    inputs: list[str] = Field(description="The first 20.")


class Schedule(BaseModel):
    """A schedule as it stood when it was read."""

    name: str
    cron: str
    tz: str
    dataset: str | None
    inputs: list[str] = Field(description="Its own or its dataset's, with their templates.")
    graph: str = Field(description="The graph's digest.")
    task: str | None = Field(None, description="The task that the graph was made from, if any.")
    options: dict[str, Any] = Field({}, description="That task's.")
    models: dict[str, str] = Field({}, description="By tag. One on the hub is pinned to a commit.")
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
