"""Jobs, their graphs and files, and the chunks that workers lease."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    LargeBinary,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson, OrderedJson, Serial, SourceName


class ChunkState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"


class Secrets(StrEnum):
    """Which of a job's URLs may still be stored with their secrets."""

    ALL = "all"
    FOR_RETRY = "for_retry"


class GraphRow(Base):
    __tablename__ = "graphs"

    digest: Mapped[str] = mapped_column(primary_key=True)
    document: Mapped[str]
    created_at: Mapped[datetime]
    registered: Mapped[float | None]  # When a client last sent it by itself, as a Unix time.


class FileRow(Base):
    __tablename__ = "files"

    digest: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    complete: Mapped[bool] = mapped_column(default=False)
    used: Mapped[float]  # When a submission last wanted it, on the database's clock.


class FilePieceRow(Base):
    __tablename__ = "file_pieces"

    digest: Mapped[str] = mapped_column(
        ForeignKey("files.digest", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "queue"),
        Index(None, "created_at"),
        Index(None, "secrets"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    state: Mapped[str]
    error: Mapped[str | None]
    notice: Mapped[str | None]
    crashes: Mapped[int] = mapped_column(default=0)
    priority: Mapped[int] = mapped_column(default=0)
    served: Mapped[float] = mapped_column(default=0.0)  # When a worker last took a chunk of it.
    device: Mapped[str]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str | None]  # Of the job that came with the key.
    schedule: Mapped[str | None]  # The name of the schedule that started it.
    retries: Mapped[int] = mapped_column(default=0)
    deleted: Mapped[bool] = mapped_column(default=False)  # Its rows are on their way out.
    queue: Mapped[str | None]  # NULL for a job of `skerry run`, which the service leaves alone.
    graph_digest: Mapped[str] = mapped_column(ForeignKey("graphs.digest"))
    spec: Mapped[dict[str, Any]] = mapped_column(ExactJson)
    files: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # See files.JobFiles.
    reach: Mapped[dict[str, Any] | None] = mapped_column(ExactJson)  # NULL sets no limits.
    secrets: Mapped[str | None]  # One of `Secrets`. NULL if it has none.
    networks: Mapped[dict[str, Any] | None]  # As the first worker resolved them.
    roles: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)
    parts: Mapped[list[Any] | None]  # The first result id in each part of its index.
    indexed: Mapped[int] = mapped_column(BigInteger, server_default="0")  # Rows ever filed there.
    listed: Mapped[bool] = mapped_column(default=False)
    listing_expires: Mapped[float] = mapped_column(default=0.0)
    # Kept in step by each commit, so that status costs the same for a job of any size.
    sources: Mapped[int] = mapped_column(default=0)
    sources_done: Mapped[int] = mapped_column(default=0)
    work_done: Mapped[float] = mapped_column(default=0.0)  # Sources, and parts of videos.
    skipped: Mapped[int] = mapped_column(default=0)
    ok: Mapped[int] = mapped_column(BigInteger, default=0)
    failed: Mapped[int] = mapped_column(BigInteger, default=0)
    reused: Mapped[int] = mapped_column(BigInteger, default=0)  # Among `ok`.
    timings: Mapped[list[Any] | None]
    seconds_per_source: Mapped[float | None]
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class SourceRow(Base):
    __tablename__ = "sources"
    __table_args__ = (UniqueConstraint("job_id", "source"),)

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    source: Mapped[str] = mapped_column(SourceName)
    columns: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)
    address: Mapped[str | None]  # The URL to fetch, where `source` leaves out its secrets.
    fingerprint: Mapped[str | None]  # Size and times, or ETag: as listed, then as read.
    split_as: Mapped[str | None]  # Of a video in segments: the version that they all have read.


class SkippedRow(Base):
    __tablename__ = "skipped"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    source: Mapped[str] = mapped_column(SourceName, primary_key=True)
    reason: Mapped[str]


class ChunkRow(Base):
    """The sources numbered from `start` up to but not including `stop`, or a segment of one."""

    __tablename__ = "chunks"
    __table_args__ = (
        Index(None, "job_id", "state", "start"),
        Index(None, "state", "lease_expires"),
        {"sqlite_autoincrement": True},  # An old lease must not fit a new chunk.
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"))
    start: Mapped[int]
    stop: Mapped[int]
    segment: Mapped[dict[str, Any] | None]
    share: Mapped[float] = mapped_column(default=1.0)  # How much of its video a segment is.
    next_frame: Mapped[int] = mapped_column(default=0)  # A segment's earlier frames have rows.
    state: Mapped[str] = mapped_column(default=ChunkState.PENDING)
    token: Mapped[int] = mapped_column(default=0)  # The fencing token: rises with each claim.
    worker: Mapped[str | None]
    lease_expires: Mapped[float | None]  # Unix time on the database's clock.
    deaths: Mapped[int] = mapped_column(default=0)  # How many processes died holding it.
    suspects: Mapped[dict[str, Any] | None]  # What they had in hand.
    expiries: Mapped[int] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)  # How often a transient error put it off.
    not_before: Mapped[float] = mapped_column(default=0.0)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    timings: Mapped[dict[str, Any] | None]


class ChecksumRow(Base):
    """Of the local files that a chunk read. One row for them all keeps its commit short."""

    __tablename__ = "checksums"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    chunk_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    stop: Mapped[int]
    checksums: Mapped[str]  # One for each source, between commas. Empty where there is none.


class DeclineRow(Base):
    """A worker that could not load a job."""

    __tablename__ = "declines"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    worker: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[float]  # When it may try again, on the database's clock.


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queue: Mapped[str]
    device: Mapped[str]
    hardware: Mapped[str]
    cores: Mapped[str]
    processes: Mapped[int]
    version: Mapped[str]
    started_at: Mapped[datetime]
    seen: Mapped[float]  # Unix time on the database's clock.
