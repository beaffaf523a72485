"""Datasets, schedules, their runs, and what they remember of files."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson, OrderedJson, Serial, SourceName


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
    tick: Mapped[datetime | None]  # NULL for a run that someone asked for.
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


class SeenFileRow(Base):
    """The version of a file that a schedule last listed, which tells new from changed."""

    __tablename__ = "seen_files"

    schedule: Mapped[str] = mapped_column(_of_a_schedule(), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)  # The hash of the source.
    fingerprint: Mapped[str | None]


class DeferredFileRow(Base):
    """A file that was still being written. It stays until a run that took it has succeeded."""

    __tablename__ = "deferred_files"

    schedule: Mapped[str] = mapped_column(_of_a_schedule(), primary_key=True)
    source: Mapped[str] = mapped_column(SourceName, primary_key=True)
    columns: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)
    taken_by: Mapped[str | None]  # A job's id.
