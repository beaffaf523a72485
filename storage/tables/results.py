"""Result rows, each stored once, and the links by which jobs have them.

They have no foreign keys, which would cost each commit a look-up for every row, and each night an
index. Locks keep the references whole: see `gc/set_removal.py`.
"""

from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, LargeBinary, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, OrderedJson, Serial, SourceName, fill_pages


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


class ResultSetRow(Base):
    """The rows of one source. Until it has a `key`, it belongs to one job, which may add to it.

    With a key its rows never change, and any job may link to it. It goes with its last link.
    """

    __tablename__ = "result_sets"
    __table_args__ = (Index(None, "source"),)

    id: Mapped[int] = mapped_column(Serial, primary_key=True, autoincrement=False)  # Its 1st row's.
    original_id: Mapped[int | None] = mapped_column(BigInteger)  # The set it reads by other roles.
    items: Mapped[int]
    failed: Mapped[int]  # Among `items`.
    has_artifacts: Mapped[bool]  # Whether its outputs may name one, so that reuse must read them.
    source: Mapped[str] = mapped_column(SourceName)
    key: Mapped[str | None]  # The hash of all that decides its outputs, but for the file.
    fingerprint: Mapped[str | None]  # The file's version, as read or last found to be the same.
    checksum: Mapped[str | None]
    roles: Mapped[str]  # The hash of those by which its detections were read.
    # What a link adds to its job's counts: `labels`, and the steps of `scores`.
    counts: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)


class ResultRow(Base):
    __tablename__ = "result_rows"
    __table_args__ = (
        UniqueConstraint("set_id", "frame"),
        Index(None, "commit_id"),
        Index(None, "provenance_id"),
        Index(
            "ix_result_rows_events",
            *("set_id", "frame"),
            sqlite_where=text("events IS NOT NULL"),
            postgresql_where=text("events IS NOT NULL"),
        ),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    set_id: Mapped[int] = mapped_column(BigInteger)
    commit_id: Mapped[int | None] = mapped_column(BigInteger)  # The one that computed it.
    frame: Mapped[int]
    size: Mapped[int]  # Of `outputs` as JSON, or of its packed vector.
    time: Mapped[float | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    decode_ms: Mapped[float | None]
    decode_scale: Mapped[float | None]  # None for an image that was decoded whole.
    run_ms: Mapped[float | None]
    decoder: Mapped[str | None]  # None for the CPU's.
    provenance_id: Mapped[str]
    status: Mapped[str]
    error: Mapped[str | None]
    # The large columns come last, as SQLite reads a row from its start.
    events: Mapped[list[Any] | None]  # Each is [name, kind, label, track, dwell]. Never empty.
    # Each is [label, score], then the four numbers of its box if it has one, then its track if any.
    detections: Mapped[list[Any] | None]
    outputs: Mapped[dict[str, Any] | None]
    vector_block: Mapped[int | None] = mapped_column(BigInteger)  # Then `outputs` refers to it.


class VectorBlockRow(Base):
    """The vectors of some rows of one commit. See `results/vector_blocks.py`."""

    __tablename__ = "vector_blocks"

    id: Mapped[int] = mapped_column(Serial, primary_key=True, autoincrement=False)  # Its 1st row's.
    length: Mapped[int]  # Of each vector.
    row_ids: Mapped[bytes] = mapped_column(LargeBinary)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class ResultLinkRow(Base):
    """Gives a job the rows of a set. Each night adds one for each file, so every byte counts."""

    __tablename__ = "result_links"
    __table_args__ = (
        Index(
            None,
            "commit_id",
            sqlite_where=text("commit_id IS NOT NULL"),
            postgresql_where=text("commit_id IS NOT NULL"),
        ),
        {"sqlite_with_rowid": False},
    )

    job_key: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int]  # The source's, in `job_sources`.
    set_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    # The commit that linked a finished set. None if the job computes it: each row then has its own.
    commit_id: Mapped[int | None] = mapped_column(BigInteger)
    item_shift: Mapped[int | None] = mapped_column(BigInteger)  # Keeps a migrated `item_id`.


fill_pages(ResultLinkRow, "pk_result_links")


class CommitRow(Base):
    """A transaction that gave a job rows. A job's commits become visible in order of `number`."""

    __tablename__ = "commits"
    __table_args__ = (UniqueConstraint("job_key", "number"),)

    id: Mapped[int] = mapped_column(Serial, primary_key=True, autoincrement=False)
    number: Mapped[int] = mapped_column(BigInteger)
    items: Mapped[int] = mapped_column(BigInteger)
    job_key: Mapped[int]


class ResultTermRow(Base):
    """Says that a row has a status, a label or a cause. See `result_index`."""

    __tablename__ = "result_terms"
    __table_args__ = (
        Index(
            "ix_result_terms_score",
            *("part", "term", "score"),
            sqlite_where=text("score IS NOT NULL"),
            postgresql_where=text("score IS NOT NULL"),
        ),
        {"sqlite_with_rowid": False},
    )

    part: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    term: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    source: Mapped[str] = mapped_column(SourceName, primary_key=True)
    frame: Mapped[int] = mapped_column(primary_key=True)
    set_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    row_id: Mapped[int] = mapped_column(BigInteger)
    score: Mapped[float | None]  # The best among the detections that the term stands for.


class JobPartRow(Base):
    """A job has sets in a part of the index, within these bounds."""

    __tablename__ = "job_parts"
    __table_args__ = (Index(None, "part"), {"sqlite_with_rowid": False})

    job_key: Mapped[int] = mapped_column(primary_key=True)
    part: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    slot: Mapped[int] = mapped_column(primary_key=True)  # Commits in two slots share no row.
    items: Mapped[int] = mapped_column(BigInteger)
    first_commit: Mapped[int] = mapped_column(BigInteger)
    last_commit: Mapped[int] = mapped_column(BigInteger)
    first_source: Mapped[str] = mapped_column(SourceName)
    last_source: Mapped[str] = mapped_column(SourceName)


class ResultCountRow(Base):
    """How often a job has met a label, a step of the scores or a cause: the sum of its slots."""

    __tablename__ = "result_counts"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    term: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    slot: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    total: Mapped[int] = mapped_column(BigInteger)
    example: Mapped[str | None]
