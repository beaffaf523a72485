"""The messages that tell of a job's end."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


class DeliveryRow(Base):
    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "job_id"), Index(None, "due"))

    id: Mapped[str] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"))
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    due: Mapped[float | None]  # On the database's clock. NULL once delivered or given up.
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    delivered_at: Mapped[datetime | None]
