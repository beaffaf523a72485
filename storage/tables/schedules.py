"""Datasets, schedules, their revisions, runs and days, and what they remember of files."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson, OwnName, Serial


def _of_a_schedule() -> ForeignKey:
    return ForeignKey("schedules.name", ondelete="CASCADE")


class DatasetRow(Base):
    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    spec: Mapped[dict[str, Any]] = mapped_column(ExactJson)
    confined: Mapped[bool]  # It came through the API.
    reach: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # That API's limits.
    created_at: Mapped[datetime]


class ScheduleRow(Base):
    __tablename__ = "schedules"

    name: Mapped[str] = mapped_column(primary_key=True)
    spec: Mapped[dict[str, Any]] = mapped_column(ExactJson)
    dataset: Mapped[str | None] = mapped_column(ForeignKey("datasets.name"))
    graph_digest: Mapped[str] = mapped_column(ForeignKey("graphs.digest"))
    files: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # See files.JobFiles.
    confined: Mapped[bool]  # It came through the API.
    reach: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # That API's limits.
    paused_at: Mapped[datetime | None]
    next_run: Mapped[datetime | None]  # It stands still during a pause.
    next_day: Mapped[date | None]  # The first day that no tick has covered to its end.
    revision: Mapped[int] = mapped_column(BigInteger, default=0)  # Rises with each change.
    created_at: Mapped[datetime]
    upstream: Mapped[str | None] = mapped_column(OwnName)  # The schedule that it runs after.
    number: Mapped[int] = mapped_column(server_default="1")  # Of its newest `RevisionRow`.
    ticked_at: Mapped[datetime | None]  # What the clock said when `next_run` was set.


class RevisionRow(Base):
    """A schedule as a user once left it. The columns are those of `ScheduleRow`."""

    __tablename__ = "schedule_revisions"

    schedule: Mapped[str] = mapped_column(_of_a_schedule(), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    spec: Mapped[dict[str, Any]] = mapped_column(ExactJson)
    asked: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # A task's job, unresolved.
    graph_digest: Mapped[str] = mapped_column(ForeignKey("graphs.digest"))
    files: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)
    confined: Mapped[bool]
    reach: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)
    restores: Mapped[int | None]  # The revision that a rollback went back to.
    created_at: Mapped[datetime]


class RunRow(Base):
    __tablename__ = "runs"
    __table_args__ = (
        UniqueConstraint("schedule", "tick"),
        Index(None, "schedule", "id"),
        Index(None, "state", "schedule", "finished_at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    schedule: Mapped[str] = mapped_column(_of_a_schedule())
    trigger: Mapped[str]
    tick: Mapped[datetime | None]  # NULL unless it is for a tick's own day.
    first_day: Mapped[date]
    day: Mapped[date]
    state: Mapped[str]
    reason: Mapped[str | None]
    # Not `job_id`: rows with that column are deleted with their job.
    job: Mapped[str | None] = mapped_column(unique=True)
    new: Mapped[int] = mapped_column(default=0)
    changed: Mapped[int] = mapped_column(default=0)
    unchanged: Mapped[int] = mapped_column(default=0)
    deferred: Mapped[int] = mapped_column(default=0)
    ok: Mapped[int] = mapped_column(BigInteger, default=0)
    reused: Mapped[int] = mapped_column(BigInteger, default=0)
    failed: Mapped[int] = mapped_column(BigInteger, default=0)
    gaps: Mapped[str | None]  # The inputs in which listing found nothing.
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]
    kept_for: Mapped[str | None]  # A source whose only result keeps the job past the retention.
    revision: Mapped[int | None]  # The schedule's, when the run started.
    turn: Mapped[int] = mapped_column(server_default="0")  # Among the runs of its day.
    undated: Mapped[bool] = mapped_column(server_default=false())  # Its inputs have no {date}.
    listing: Mapped[str | None]  # The hash of its files and their versions.
    tallies: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # Files by field and value.
    lost: Mapped[str | None]  # The inputs that look unmounted.
    emptied: Mapped[bool] = mapped_column(server_default=false())  # Its day's files were deleted.
    detections: Mapped[int | None] = mapped_column(BigInteger)  # NULL unless it was good.


class DayRow(Base):
    """A day that a schedule has covered."""

    __tablename__ = "schedule_days"

    schedule: Mapped[str] = mapped_column(_of_a_schedule(), primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    job: Mapped[str | None]  # Its current answer, which may since have been deleted.
    answer_run: Mapped[int | None] = mapped_column(BigInteger)
    answer_turn: Mapped[int] = mapped_column(server_default="0")
    answered_at: Mapped[datetime | None]
    undated: Mapped[bool] = mapped_column(server_default=false())  # As the run of its answer.
    mark: Mapped[str | None]  # It changes whenever the answer does.
    followed: Mapped[str | None]  # The last `mark` of upstream's day that has had its run.
    last_run: Mapped[int | None] = mapped_column(BigInteger)  # The last that started.
    turns: Mapped[int] = mapped_column(server_default="0")
    look: Mapped[bool] = mapped_column(server_default=false())  # It is to be listed again now.
    owed: Mapped[bool] = mapped_column(server_default=false())  # And at each tick, however old.


class SeenFileRow(Base):
    """The version of a file that a schedule last listed, which tells new from changed."""

    __tablename__ = "seen_files"

    schedule: Mapped[str] = mapped_column(_of_a_schedule(), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)  # The hash of the source.
    fingerprint: Mapped[str | None]
