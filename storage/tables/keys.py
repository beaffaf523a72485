"""The keys of the hashes that all machines of a fleet must compute alike."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


class HashKeyRow(Base):
    __tablename__ = "hash_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[str]
    created_at: Mapped[datetime]
