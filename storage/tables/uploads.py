"""What clients have uploaded. `used` is when one last sent or asked for it, as a Unix time."""

from typing import Any

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


class UploadRow(Base):
    __tablename__ = "uploads"

    digest: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    complete: Mapped[bool] = mapped_column(default=False)
    used: Mapped[float]


class ModelRow(Base):
    __tablename__ = "models"

    digest: Mapped[str] = mapped_column(primary_key=True)
    parts: Mapped[dict[str, Any]]  # The digest in `files` of each of its files, by name.
    used: Mapped[float]
