"""The int8 models that jobs run."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson


class CalibrationRow(Base):
    __tablename__ = "calibrations"
    __table_args__ = (Index(None, "recipe"),)

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    recipe: Mapped[str] = mapped_column(primary_key=True)  # All that decides it but the sample.
    models: Mapped[dict[str, Any]] = mapped_column(ExactJson)  # By tag, `digest` and `files`.
    sample: Mapped[dict[str, Any]] = mapped_column(ExactJson)  # Each source's fingerprint.
    sources: Mapped[int]  # How many the sample was drawn from.
    made_at: Mapped[datetime]  # A job that takes over another's calibration keeps its time.
