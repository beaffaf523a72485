"""Result rows, how they were made, and which of them later jobs may copy."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    UniqueConstraint,
    text,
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
    decode: Mapped[str | None]  # None counts as exact.
    decode_note: Mapped[str | None]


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
    detections: Mapped[list[Any] | None]  # Each is [label, score], and then its box if it has one.
    columns: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)
    decode_ms: Mapped[float | None]
    decoder: Mapped[str | None]  # None for the CPU's.
    decode_scale: Mapped[float | None]  # None for an image that was decoded whole.
    run_ms: Mapped[float | None]
    provenance_id: Mapped[str] = mapped_column(ForeignKey("provenance.id"))


class ResultTermRow(Base):
    """Says that a result has a status, a label or a cause. See `result_index`.

    It has no foreign keys, which would cost each commit a look-up for every entry.
    """

    __tablename__ = "result_terms"
    __table_args__ = (
        Index(
            "ix_result_terms_score",
            *("job_id", "part", "term", "score"),
            sqlite_where=text("score IS NOT NULL"),
            postgresql_where=text("score IS NOT NULL"),
        ),
        {"sqlite_with_rowid": False},
    )

    job_id: Mapped[str] = mapped_column(primary_key=True)
    part: Mapped[int] = mapped_column(primary_key=True)
    term: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    source: Mapped[str] = mapped_column(SourceName, primary_key=True)
    frame: Mapped[int] = mapped_column(primary_key=True)
    result_id: Mapped[int] = mapped_column(BigInteger)
    score: Mapped[float | None]  # The best among the detections that the term stands for.


class ResultCountRow(Base):
    """How often a job has met a label, a step of the scores or a cause of failure."""

    __tablename__ = "result_counts"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    term: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    name: Mapped[str]
    total: Mapped[int] = mapped_column(BigInteger)
    example: Mapped[str | None]


class ReusableRow(Base):
    """The latest job to finish a source, whole and without a failure, by a certain computation."""

    __tablename__ = "reusable"
    __table_args__ = (Index(None, "job_id"),)

    key: Mapped[str] = mapped_column(primary_key=True)  # Made of the computation and the source.
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    fingerprint: Mapped[str]
    items: Mapped[int]
    checksum: Mapped[str | None]
