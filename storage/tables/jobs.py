"""Jobs, their compiled plans and webhook messages, and the workers that run them."""

from datetime import date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, Integer, Sequence, false
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Mapped, mapped_column
from sqlalchemy.sql.functions import FunctionElement

from skerry.storage.tables.columns import Base, ExactJson, OrderedJson, OwnName, project_column


class Secrets(StrEnum):
    """Which of a job's URLs may still be stored with their secrets."""

    ALL = "all"
    FOR_RETRY = "for_retry"


_KEYS = Sequence("job_keys", metadata=Base.metadata)


class _NextKey(FunctionElement[int]):
    type = Integer()
    inherit_cache = True


@compiles(_NextKey, "sqlite")
def _next_on_sqlite(*_: Any, **__: Any) -> str:
    return '(SELECT coalesce(max("key"), 0) + 1 FROM jobs)'


@compiles(_NextKey, "postgresql")
def _next_on_postgresql(*_: Any, **__: Any) -> str:
    return f"nextval('{_KEYS.name}')"


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "queue"),
        Index(None, "created_at"),
        Index(None, "project", "created_at"),
        Index(None, "secrets"),
        Index(None, "export_due"),
        Index(None, "key", unique=True),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    # Stands for it in the tables that have a row for each source.
    key: Mapped[int] = mapped_column(default=_NextKey(), server_default="0")
    project: Mapped[str] = project_column()
    created_by: Mapped[str | None]
    name: Mapped[str]
    state: Mapped[str]
    error: Mapped[str | None]
    notice: Mapped[str | None]
    crashes: Mapped[int] = mapped_column(default=0)
    priority: Mapped[int] = mapped_column(default=0)
    device: Mapped[str]
    idempotency_key: Mapped[str | None] = mapped_column(OwnName(" "), unique=True)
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
    commits: Mapped[int] = mapped_column(BigInteger, server_default="0")  # The last one's number.
    indexed: Mapped[int] = mapped_column(BigInteger, server_default="0")  # Rows it has ever had.
    awaited_until: Mapped[float | None]  # So long a request waits for it, on the database's clock.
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
    earlier_seconds: Mapped[float] = mapped_column(server_default="0")  # Run before its last retry.
    day: Mapped[date | None]
    model: Mapped[str | None]
    export_to: Mapped[str | None]  # With its templates filled in.
    export_turn: Mapped[int | None]  # Among the jobs that export there. A higher one is newer.
    export_state: Mapped[str | None]  # NULL until its items are done.
    export_attempts: Mapped[int] = mapped_column(server_default="0")
    export_due: Mapped[float | None]  # On the database's clock. NULL if no attempt is planned.
    export_error: Mapped[str | None]
    exported_at: Mapped[datetime | None]


class ExportPlaceRow(Base):
    """A place that jobs export to. It outlives them, so that an older one never writes there."""

    __tablename__ = "export_places"

    place: Mapped[str] = mapped_column(primary_key=True)
    drawn: Mapped[int] = mapped_column(server_default="0")  # The last turn that a job drew.
    begun: Mapped[int] = mapped_column(server_default="0")  # The last that may have written.
    delivered: Mapped[int] = mapped_column(server_default="0")  # The last that surely has.
    file: Mapped[str | None]  # What that one wrote.
    schedule: Mapped[str | None]  # And whose job it was.
    token: Mapped[int] = mapped_column(server_default="0")  # Of the lease on writing there.
    expires: Mapped[float] = mapped_column(server_default="0")


class JobTermRow(Base):
    """The hash of one entry of a job's metadata."""

    __tablename__ = "job_terms"
    __table_args__ = (Index(None, "term"),)

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    term: Mapped[str] = mapped_column(primary_key=True)


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queue: Mapped[str]
    device: Mapped[str]
    hardware: Mapped[str]
    cores: Mapped[str]
    processes: Mapped[int]
    drained: Mapped[bool] = mapped_column(server_default=false())
    version: Mapped[str]
    started_at: Mapped[datetime]
    seen: Mapped[float]  # Unix time on the database's clock.


class PlanRow(Base):
    """A job's graph, as a worker compiled it."""

    __tablename__ = "plans"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    networks: Mapped[str]  # Their hash. A retry may resolve them anew, and so needs a new plan.
    svg: Mapped[str]
    islands: Mapped[list[Any]]


class DeliveryRow(Base):
    """A message that tells of a job's end."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "job_id"), Index(None, "due"))

    id: Mapped[str] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"))
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    due: Mapped[float | None]  # On the database's clock. NULL once delivered or given up.
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    delivered_at: Mapped[datetime | None]
