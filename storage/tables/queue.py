"""The chunks that workers lease, and what workers note about a job."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson, Serial, SourceName


class ChunkState(StrEnum):
    PENDING = "pending"
    WAITING = "waiting"  # For an earlier stage of its source.
    RUNNING = "running"
    DONE = "done"


class SkippedRow(Base):
    __tablename__ = "skipped"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    source: Mapped[str] = mapped_column(SourceName, primary_key=True)
    reason: Mapped[str]


class ChunkRow(Base):
    """The sources numbered from `start` up to but not including `stop`, or a segment of one.

    It has no foreign key, by which each claim would share a lock on the job's row.
    """

    __tablename__ = "chunks"
    __table_args__ = (
        Index(None, "job_id", "state", "start", "id"),
        {"sqlite_autoincrement": True},  # An old lease must not fit a new chunk.
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    job_id: Mapped[str]
    start: Mapped[int]
    stop: Mapped[int]
    numbers: Mapped[list[Any] | None]  # If it holds only some of them, as after a retry.
    gaps: Mapped[int] = mapped_column(server_default="0")  # How many it then leaves out.
    segment: Mapped[dict[str, Any] | None]
    share: Mapped[float] = mapped_column(default=1.0)  # How much of its video a segment is.
    next_frame: Mapped[int] = mapped_column(default=0)  # A segment's earlier frames have rows.
    state: Mapped[str] = mapped_column(default=ChunkState.PENDING)
    token: Mapped[int] = mapped_column(default=0)  # The fencing token: rises with each claim.
    worker: Mapped[str | None]
    lease_expires: Mapped[float | None]  # Unix time on the database's clock.
    deaths: Mapped[int] = mapped_column(default=0)  # How many processes died holding it.
    suspects: Mapped[dict[str, Any] | None]  # What they were working on.
    expiries: Mapped[int] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)  # How often a transient error put it off.
    not_before: Mapped[float] = mapped_column(default=0.0)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    timings: Mapped[dict[str, Any] | None]


class TurnRow(Base):
    """When a worker last took a chunk of a job. It is apart so that claims do not lock the job."""

    __tablename__ = "turns"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    served: Mapped[float]  # Unix time on the database's clock.


class DeclineRow(Base):
    """A worker that could not load a job."""

    __tablename__ = "declines"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    worker: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[float]  # When it may try again, on the database's clock.


class CalibrationRow(Base):
    """The int8 models that a job runs."""

    __tablename__ = "calibrations"
    __table_args__ = (Index(None, "recipe"),)

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    recipe: Mapped[str] = mapped_column(primary_key=True)  # All that decides it but the sample.
    models: Mapped[dict[str, Any]] = mapped_column(ExactJson)  # By tag, `digest` and `files`.
    sample: Mapped[dict[str, Any]] = mapped_column(ExactJson)  # Each source's fingerprint.
    sources: Mapped[int]  # How many the sample was drawn from.
    made_at: Mapped[datetime]  # A job that takes over another's calibration keeps its time.
