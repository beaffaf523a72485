"""The graphs of jobs, as workers compiled them."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base


class PlanRow(Base):
    __tablename__ = "plans"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    networks: Mapped[str]  # Their hash. A retry may resolve them anew, and so needs a new plan.
    svg: Mapped[str]
    islands: Mapped[list[Any]]
