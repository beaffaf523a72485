"""What one stage of a graph with state hands to the next. These are no public rows."""

from sqlalchemy import BigInteger, Index, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, Serial, SourceName


class ValueSetRow(Base):
    """The values of one stage for one source. It goes with its last link."""

    __tablename__ = "value_sets"
    __table_args__ = (Index(None, "source"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    source: Mapped[str] = mapped_column(SourceName)
    stage: Mapped[str]
    key: Mapped[str]  # The hash of all that decides them, but for the file.
    code: Mapped[str]  # The digest of the whole graph's, as in a row's provenance.
    offered: Mapped[bool]  # Any job may link to it. It is whole; only a pure stage's has failures.
    fingerprint: Mapped[str | None]  # The file's version when its stages were queued.
    checksum: Mapped[str | None]
    ok: Mapped[int]  # Frames.
    failed: Mapped[int]  # Frames, and stretches that could not be read.
    fault: Mapped[str | None]  # Why the earliest of those could not.
    fault_time: Mapped[float | None]


class ValuePageRow(Base):
    """Some frames that follow each other, as compressed lines of JSON."""

    __tablename__ = "value_pages"

    set_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    last_frame: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class ValueLinkRow(Base):
    """A job computes a set of values, or has taken it."""

    __tablename__ = "value_links"
    __table_args__ = (Index(None, "set_id"),)

    job_key: Mapped[int] = mapped_column(primary_key=True)
    set_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
