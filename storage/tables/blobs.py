"""Content that is stored by its digest: graphs, blobs, and who refers to each blob."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, ForeignKeyConstraint, Index, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


class GraphRow(Base):
    __tablename__ = "graphs"

    digest: Mapped[str] = mapped_column(primary_key=True)
    document: Mapped[str]
    created_at: Mapped[datetime]
    registered: Mapped[float | None]  # When a client last sent it by itself, as a Unix time.


class BlobKind(StrEnum):
    FILE = "file"  # Of a model or a value. It is in the database, which every worker can reach.
    MODEL = "model"  # An uploaded one. It has no bytes of its own, only `parts`.
    UPLOAD = "upload"  # Media, under the artifact root.
    ARTIFACT = "artifact"  # There too. Workers store it unasked, so it is only ever referred to.


class HolderKind(StrEnum):
    JOB = "job"
    CALIBRATION = "calibration"  # All the models that workers made for the job of that name.
    SCHEDULE = "schedule"
    DATASET = "dataset"
    MODEL = "model"
    SOURCE = "source"
    RESULT_SET = "result_set"


class BlobRow(Base):
    __tablename__ = "blobs"

    kind: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    complete: Mapped[bool] = mapped_column(default=False)
    used: Mapped[float]  # When it was last stored or asked for, on the database's clock.
    parts: Mapped[dict[str, Any] | None]  # Of a model: the digest of each of its files, by name.


class BlobPieceRow(Base):
    __tablename__ = "blob_pieces"
    __table_args__ = (
        ForeignKeyConstraint(
            ["kind", "digest"], ["blobs.kind", "blobs.digest"], ondelete="CASCADE"
        ),
    )

    kind: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class ReferenceRow(Base):
    """Something needs a blob. See `blobs/references.py`."""

    __tablename__ = "blob_references"
    __table_args__ = (Index(None, "digest"), {"sqlite_with_rowid": False})

    holder: Mapped[str] = mapped_column(primary_key=True)  # A `HolderKind`.
    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
