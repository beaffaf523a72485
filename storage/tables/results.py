"""Result rows, how they were made, and which of them later jobs may copy."""

from typing import Any

from sqlalchemy import (
    ForeignKey,
    Index,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, OrderedJson, Serial, SourceName


class ProvenanceRow(Base):
    """How some results were made. Its id is the hash of the rest."""

    __tablename__ = "provenance"

    id: Mapped[str] = mapped_column(primary_key=True)
    graph_digest: Mapped[str] = mapped_column(ForeignKey("graphs.digest"))
    deserialized: Mapped[bool]
    device: Mapped[str]
    worker: Mapped[str]
    networks: Mapped[dict[str, Any]]
    libraries: Mapped[dict[str, Any]]
    output_names: Mapped[list[Any] | None]  # In the graph's order, which JSONB does not keep.


class ResultRow(Base):
    __tablename__ = "results"
    __table_args__ = (
        UniqueConstraint("job_id", "source", "frame"),
        Index(None, "job_id", "id"),
        Index(None, "provenance_id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)  # In commit order within a job.
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"))
    source: Mapped[str] = mapped_column(SourceName)
    frame: Mapped[int]
    time: Mapped[float | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    status: Mapped[str]
    error: Mapped[str | None]
    outputs: Mapped[dict[str, Any] | None]
    columns: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)
    decode_ms: Mapped[float | None]
    run_ms: Mapped[float | None]
    provenance_id: Mapped[str] = mapped_column(ForeignKey("provenance.id"))


class ReusableRow(Base):
    """The latest job to finish a source, whole and without a failure, by a certain recipe."""

    __tablename__ = "reusable"
    __table_args__ = (Index(None, "job_id"),)

    key: Mapped[str] = mapped_column(primary_key=True)  # The hash of the recipe and the source.
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    fingerprint: Mapped[str]
    items: Mapped[int]
