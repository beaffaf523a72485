"""Sources, each stored once, and the jobs that list them. See `jobs/job_sources.py`."""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Index, and_, literal_column, text
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, OrderedJson, Serial, SourceName, fill_pages

# A job's sources are indexed by groups of entries, since PostgreSQL stores a repeated key once:
# 8 bytes a file, not 28. A query must spell the group just so.
ENTRY_GROUP = ">> 4"


class SourceEntryRow(Base):
    """A source as it was listed. It never changes, and all jobs that list it alike share it."""

    __tablename__ = "source_entries"
    __table_args__ = (Index(None, "source"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    source: Mapped[str] = mapped_column(SourceName)
    fingerprint: Mapped[str | None]  # Size and times, or ETag.
    unlisted: Mapped[bool]  # It stands for a folder or an archive that could not be listed.
    columns: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)  # Of all its rows.
    # The only frames to run, each with its columns.
    frames: Mapped[dict[str, Any] | None] = mapped_column(OrderedJson)


class JobSourceRow(Base):
    """Each night adds one for each file, so every byte of it and of its indexes counts."""

    __tablename__ = "job_sources"
    __table_args__ = (
        Index("ix_job_sources_entries", "job_key", text(f"(entry_id {ENTRY_GROUP})")),
        {"sqlite_with_rowid": False},
    )

    job_key: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    entry_id: Mapped[int] = mapped_column(BigInteger)
    address: Mapped[str | None]  # The URL to fetch, where `source` leaves out its secrets.
    split_as: Mapped[str | None]  # Of a video in segments: the version that they all have read.

    @classmethod
    def has_entry(cls, entry_id: Any) -> ColumnElement[bool]:
        shift, bits = ENTRY_GROUP.split()
        ours, its = (each.op(shift)(literal_column(bits)) for each in (cls.entry_id, entry_id))
        return and_(cls.entry_id == entry_id, ours.self_group() == its.self_group())


fill_pages(JobSourceRow, "pk_job_sources", "ix_job_sources_entries")


class SourceBlockRow(Base):
    """A job lists some entry of a block of ids. This spares `job_sources` an index by entry."""

    __tablename__ = "source_blocks"
    __table_args__ = (Index(None, "job_key"), {"sqlite_with_rowid": False})

    block: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    job_key: Mapped[int] = mapped_column(primary_key=True)
