"""What Skerry reports: jobs and result rows, as the API, the client and `--json` give them."""

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime
from enum import StrEnum
from numbers import Integral
from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator

from skerry._internal.validation import quote, suggest, validated
from skerry.errors import UsageError
from skerry.schema.detections import Detection, Role
from skerry.schema.events import Event

LONGEST_WAIT = 60  # The most seconds that a request may wait for its job.


class JobState(StrEnum):
    """Where a job stands. It may succeed though some items failed, but not if all did."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        """Whether the job is neither queued nor running."""
        return self not in (JobState.QUEUED, JobState.RUNNING)


class Counts(BaseModel):
    """A job's files and items so far."""

    sources: int = Field(description="Files found so far.")
    sources_done: int
    skipped: int = Field(description="Files passed over: not media, hidden or excluded.")
    ok: int = Field(description="Items that succeeded.")
    reused: int = Field(0, description="Of those, the ones copied from earlier jobs.")
    failed: int = Field(description="Items that failed.")


class ResolvedNetwork(BaseModel):
    """What the first worker fixed for the whole job."""

    model: str
    digest: str
    backend: str
    device: str
    precision: str
    calibration: str | None = Field(
        default=None,
        description="The digest of the int8 model that calibration made of it.",
        exclude_if=lambda digest: digest is None,
    )


class Timing(BaseModel):
    """Time spent on a job by all its workers together."""

    name: str = Field(description="An island, or `decode`.")
    backend: str | None
    seconds: float


class Worker(BaseModel):
    """A worker that is alive."""

    name: str
    device: str
    hardware: str
    cores: str = Field(description="Those that it uses, as in `--cpus`.")
    processes: int
    version: str
    started_at: datetime
    drained: bool = Field(default=False, description="Whether it has been told to take no work.")
    jobs: list[str] = Field(default=[], description="The ids of those that it is working on.")


class Queue(BaseModel):
    """The work that waits for one kind of device."""

    name: str
    waiting_jobs: int = Field(description="Jobs that no worker has started.")
    running_jobs: int
    waiting_chunks: int
    running_chunks: int
    oldest_wait_seconds: float | None = Field(
        description="The longest that a job with work left has gone without a worker taking any."
    )
    waiting_work_seconds: float = Field(
        default=0, description="How long one worker process would take for all that is left."
    )
    workers: int = Field(description="Those that are alive and not drained.")
    messages: int | None = Field(default=None, description="In Redis, if it can be reached.")


class Export(BaseModel):
    """How a job's `export` stands."""

    to: str
    state: Literal["waiting", "pending", "delivered", "superseded", "failed", "skipped"] = Field(
        description="It is waiting for the items, and then pending. superseded: a newer job's rows "
        "are there. skipped: the job ended with nothing to deliver."
    )
    attempts: int
    error: str | None = Field(description="Why the latest attempt failed.")
    delivered_at: datetime | None


class Job(BaseModel):
    """A job as it stood when it was read. `Client.job` reads it anew."""

    id: str
    name: str
    state: JobState
    error: str | None = Field(description="Why the job as a whole failed.")
    notice: str | None = Field(description="Why the job is not advancing, if that is known.")
    warnings: list[str] = Field(
        [], description="What to know of its task's models, such as preprocessing that is assumed."
    )
    priority: int
    device: str
    local: bool = Field(description="Whether `skerry run` started it, outside the service.")
    project: str = Field("default", description="The project that owns it.")
    created_by: str | None = Field(
        None, description="Who made it: a token's name, `user:NAME` or `schedule:NAME`."
    )
    schedule: str | None = Field(None, description="The schedule that started it, if one did.")
    day: date | None = Field(None, description="The day that its rows belong to, if one is set.")
    task: str | None = Field(None, description="The ready task that it runs, if any.")
    model: str | None = Field(None, description="Its model as pinned. Commas part several.")
    exported: Export | None = Field(None, description="Whether its rows are delivered, and where.")
    metadata: dict[str, Any] = Field({}, description="As the caller gave it.")
    graph: str = Field(description="The graph's digest.")
    networks: dict[str, ResolvedNetwork]
    roles: dict[str, Role] = Field({}, description="What the outputs that have a role are.")
    counts: Counts
    timings: list[Timing]
    progress: float = Field(description="The share of the sources found so far that is done.")
    listed: bool = Field(description="Whether all sources have been found.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    seconds: float | None = Field(description="How long the job has run, in all its tries.")

    @property
    def is_complete(self) -> bool:
        """Whether it has ended with a row for each of its items, be that one of failure."""
        return self.state.ended and self.listed and self.counts.sources_done >= self.counts.sources


def metadata_condition(key: object, value: Any) -> str:
    """KEY=VALUE. Text stands for itself, and anything else for its JSON."""
    return f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"


class JobFilter(BaseModel):
    """Which jobs to list. A job must meet every condition that is given."""

    id: str | None = Field(default=None, description="The start of the id.")
    state: list[JobState] = Field(default=[], description="Any of these states.")
    name: str | None = Field(default=None, description="Exactly this name.")
    name_contains: str | None = Field(
        default=None, max_length=500, description="A part of the name, in any case."
    )
    device: str | None = None
    schedule: str | None = Field(default=None, description="Started by this schedule.")
    metadata: list[str] = Field(default=[], max_length=64, description="Each is KEY=VALUE.")
    since: datetime | None = Field(default=None, description="Created then or later.")
    until: datetime | None = Field(default=None, description="Created before then.")
    before: str | None = Field(default=None, description="The last id of the previous page.")

    @classmethod
    def parse(cls, **conditions: Any) -> Self:
        if isinstance(conditions.get("state"), str):
            conditions["state"] = [conditions["state"]]
        return validated(cls, conditions)

    @field_validator("id", "name", "name_contains", "device", "schedule", "before")
    @classmethod
    def _as_stored(cls, text: str | None) -> str | None:
        return text and text.encode(errors="backslashreplace").decode()

    @field_validator("metadata", mode="before")
    @classmethod
    def _as_conditions(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return [metadata_condition(*entry) for entry in given.items()]
        if isinstance(given, list) and any("=" not in str(each) for each in given):
            raise ValueError("must be KEY=VALUE, such as order=17")
        return given or []

    @field_validator("since", "until")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        if moment is None:
            return None
        if not 1 < moment.year < 9999:  # Another zone could take it out of the calendar.
            raise ValueError("the year must be from 2 to 9998")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class Result(BaseModel):
    """The row of one item: an image, a page or a sampled frame."""

    source: str = Field(description="The file's path or URL.")
    frame: int = Field(description="0 for an image; -1 where the source could not be read.")
    time: float | None = Field(description="Seconds since a video's first frame.")
    width: int | None
    height: int | None
    status: Literal["ok", "failed"]
    error: str | None
    outputs: dict[str, Any] | None = Field(
        description="The graph's outputs by name, unless it failed."
    )
    detections: list[Detection] = Field(description="What the outputs say, by their roles.")
    events: list[Event] = Field(
        [], description="What happened at lines and zones. Only a job that has any has this key."
    )
    columns: dict[str, Any] = Field(
        description="The fields of its path, and its manifest's columns."
    )
    metadata: dict[str, Any] = Field(description="How the result was made.")


class ResultFilter(BaseModel):
    """Which rows to give. One detection must have both the label and the score."""

    label: list[str] = Field(default=[], max_length=100, description="Any of these labels.")
    min_score: float | None = Field(default=None, allow_inf_nan=False)
    status: Literal["ok", "failed"] | None = None
    source: str | None = Field(default=None, description="Exactly this source.")
    cause: str | None = Field(default=None, description="A cause of failure, as in the summary.")
    where: list[str] = Field(
        default=[],
        max_length=100,
        description="COLUMN=VALUE. Each column must have one of the values given for it.",
    )

    @classmethod
    def parse(cls, **conditions: Any) -> Self:
        for name in conditions.keys() - cls.model_fields.keys():
            raise UsageError(f"there is no filter {quote(name)}{suggest(name, cls.model_fields)}")
        return validated(cls, conditions)

    def check(self, job: Job) -> None:
        """Refuse a filter for which the job has no output."""
        self.check_roles(job.roles, f"job {job.id}")

    def check_roles(self, roles: Mapping[str, str], job: str) -> None:
        for role, asked in (("labels", bool(self.label)), ("scores", self.min_score is not None)):
            if asked and role not in roles.values():
                raise UsageError(
                    f"no output of {job} has the role {role}, so there are none to filter "
                    f"by. Add `roles: {{OUTPUT: {role}}}` to the job file and run it again; "
                    "unchanged files are not computed anew"
                )

    def keeps(self, detection: Mapping[str, Any]) -> bool:
        if self.label and detection["label"] not in self.label:
            return False
        score = detection["score"]
        return self.min_score is None or (score is not None and score >= self.min_score)

    @property
    def wanted_columns(self) -> dict[str, list[str]]:
        wanted: dict[str, list[str]] = {}
        for column, _, value in (condition.partition("=") for condition in self.where):
            wanted.setdefault(column, []).append(value)
        return wanted

    @field_validator("where", mode="before")
    @classmethod
    def _as_conditions(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return [given] if isinstance(given, str) else given
        conditions = []
        for column, value in given.items():
            if not (values := value if isinstance(value, list | tuple | set) else [value]):
                raise ValueError(f"{quote(column)} needs at least one value")
            conditions += [f"{column}={cell_text(each)}" for each in values]
        return conditions

    @field_validator("where")
    @classmethod
    def _have_a_column(cls, conditions: list[str]) -> list[str]:
        tidy = []
        for condition in conditions:
            column, equals, value = _as_stored(condition).partition("=")
            if not (equals and column.strip()):
                raise ValueError(f"write COLUMN=VALUE, as in camera=north; got {quote(condition)}")
            tidy.append(f"{column.strip()}={value.strip()}")
        return tidy

    @field_validator("label", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> Any:
        labels = given if isinstance(given, list | tuple | set) else [given]
        return [_as_stored(str(x)) if isinstance(x, str | Integral) else x for x in labels]

    @field_validator("source", "cause", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return _as_stored(str(given)) if isinstance(given, str | PurePath) else given


def cell_text(cell: Any) -> str:
    """A column's value as `where` spells it. A missing one is empty."""
    if cell is None or isinstance(cell, str):
        return (cell or "").strip()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return json.dumps(cell) if isinstance(cell, bool | list | dict) else str(cell)


def _as_stored(text: str) -> str:
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


class ItemPlace(BaseModel):
    """A row, and the frames of its source that have rows. Null where there is none."""

    result: Result | None
    previous_frame: int | None
    next_frame: int | None
    first_frame: int | None
    last_frame: int | None


class LabelCount(BaseModel):
    """How often a label was found."""

    label: str
    count: int = Field(description="Detections, of which an item may have several.")


class FailureCount(BaseModel):
    """How many items failed for one cause."""

    cause: str = Field(description="The error without the file's name, and N for each figure.")
    count: int
    example: str = Field(description="A source that failed so.")


class Summary(BaseModel):
    """What a job has found so far, and why items failed."""

    labels: list[LabelCount] = Field(description="The 2,000 commonest, commonest first.")
    scores: list[int] = Field(description="Detections in 20 equal steps of score from 0 to 1.")
    failures: list[FailureCount] = Field(description="The 100 commonest, commonest first.")


class SkippedFile(BaseModel):
    """A file that a job's listing passed over."""

    source: str
    reason: str


class ResultPage(BaseModel):
    results: list[Result]
    cursor: str | None = Field(description="Pass it back to go on after this page.")
    more: bool = Field(description="Whether further rows are there already.")


class DetectionPage(BaseModel):
    """The detections of some items. Each of its two tables maps a column's name to its cells."""

    items: dict[str, list[Any]] = Field(
        description="Their `source`, `frame`, `time`, `columns`, and `count` of detections."
    )
    detections: dict[str, list[Any]] = Field(
        description="Item by item: `label`, `score`, `x`, `y`, `width`, `height` and any others."
    )
    cursor: str | None = Field(description="Pass it back for the next page. Null after the last.")


class Answer(Job):
    """A job that a request waited for, with its first rows if it ended in time."""

    results: list[Result] | None = Field(None, description="Absent unless the job has ended.")
    cursor: str | None = Field(None, description="For the page of rows after these.")
    more: bool = Field(False, description="Whether the job has further rows.")


class Delivery(BaseModel):
    """One message to a job's webhook."""

    id: str
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None = Field(description="Why the latest attempt failed.")
    created_at: datetime
    delivered_at: datetime | None


class Collected(BaseModel):
    """What a garbage collection removed or, in a dry run, would remove."""

    jobs: int
    artifacts: int
    uploads: int = Field(0, description="Uploaded media.")
    bytes: int = Field(description="The size of those artifacts and uploads.")
    database_bytes: int = Field(
        0, description="By how much the database shrank on disk. A dry run cannot tell, and says 0."
    )
    notice: str | None = Field(None, description="Why the database keeps unused space, if it does.")
    files: int = Field(description="The database's copies of models and value files.")
    provenance: int
    graphs: int
    spared_since: datetime = Field(description="Younger artifacts may be in use, and were kept.")
