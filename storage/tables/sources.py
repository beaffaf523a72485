"""Sources, each stored once, and the jobs that list them. See `jobs/job_sources.py`."""

from typing import Any

from sqlalchemy import BigInteger, Index
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, OrderedJson, Serial, SourceName, fill_pages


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
    __table_args__ = (Index(None, "job_key", "entry_id"), {"sqlite_with_rowid": False})

    job_key: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    entry_id: Mapped[int] = mapped_column(BigInteger)
    address: Mapped[str | None]  # The URL to fetch, where `source` leaves out its secrets.
    split_as: Mapped[str | None]  # Of a video in segments: the version that they all have read.


fill_pages(JobSourceRow, "pk_job_sources", "ix_job_sources_job_key_entry_id")


class SourceBlockRow(Base):
    """A job lists some entry of a block of ids. This spares `job_sources` an index by entry."""

    __tablename__ = "source_blocks"
    __table_args__ = (Index(None, "job_key"), {"sqlite_with_rowid": False})

    block: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    job_key: Mapped[int] = mapped_column(primary_key=True)
