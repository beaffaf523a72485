"""Content that is stored by its digest: graphs, files, and what clients have uploaded."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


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


class UploadRow(Base):
    __tablename__ = "uploads"

    digest: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    complete: Mapped[bool] = mapped_column(default=False)
    used: Mapped[float]  # When a client last sent or asked for it, as a Unix time.


class ModelRow(Base):
    __tablename__ = "models"

    digest: Mapped[str] = mapped_column(primary_key=True)
    parts: Mapped[dict[str, Any]]  # The digest in `files` of each of its files, by name.
    used: Mapped[float]  # When a client last sent or asked for it, as a Unix time.
