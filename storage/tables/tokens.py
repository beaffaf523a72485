"""The API's tokens, and the keys of hashes."""

from datetime import datetime

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, project_column


class TokenRow(Base):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    project: Mapped[str] = project_column()
    role: Mapped[str] = mapped_column(server_default="read")
    expires_at: Mapped[datetime | None]
    owner: Mapped[bool] = mapped_column(server_default=false())  # The service made it for itself.
    created_at: Mapped[datetime]


class HashKeyRow(Base):
    """The key of a hash that all machines of a fleet must compute alike."""

    __tablename__ = "hash_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[str]
    created_at: Mapped[datetime]
