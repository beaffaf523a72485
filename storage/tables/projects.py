"""Projects, what they own of the content that is stored once, and their audit trail."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, ForeignKeyConstraint, Index
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, ExactJson, Serial, project_column


class ProjectRow(Base):
    """`default` exists without a row, and gets one with the first other project."""

    __tablename__ = "projects"

    name: Mapped[str] = mapped_column(primary_key=True)
    limits: Mapped[dict[str, Any]] = mapped_column(ExactJson)  # Those that the operator has set.
    served: Mapped[float] = mapped_column(server_default="0")  # See `queue/shares.py`.
    created_at: Mapped[datetime]


class GraphOwnerRow(Base):
    __tablename__ = "graph_owners"

    digest: Mapped[str] = mapped_column(
        ForeignKey("graphs.digest", ondelete="CASCADE"), primary_key=True
    )
    project: Mapped[str] = project_column(primary_key=True)


class BlobOwnerRow(Base):
    """A project has sent the bytes of an upload or a model."""

    __tablename__ = "blob_owners"
    __table_args__ = (
        ForeignKeyConstraint(
            ["kind", "digest"], ["blobs.kind", "blobs.digest"], ondelete="CASCADE"
        ),
        Index(None, "project", "digest", "size"),
    )

    kind: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    project: Mapped[str] = project_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    created_at: Mapped[datetime]


class AuditRow(Base):
    """It outlives its subject, so it holds ids and no file's name."""

    __tablename__ = "audit"
    __table_args__ = (Index(None, "project", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    at: Mapped[datetime]
    project: Mapped[str] = project_column()
    actor: Mapped[str]
    action: Mapped[str]
    kind: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str | None]
