"""What Skerry reports of projects: their limits, uploads and audit trail."""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator

from skerry._internal.validation import validated


class Project(BaseModel, from_attributes=True):
    """A project and its limits. Where one is null, the service's own holds."""

    name: str
    roots: list[str] | None = Field(description="The folders that its jobs may read.")
    hosts: list[str] | None = Field(description="The hosts and buckets that they may reach.")
    export_roots: list[str] | None = Field(description="Where they may export to.")
    max_priority: int | None = Field(description="The highest priority that they may have.")
    upload_room_mb: float | None = Field(description="For all its uploaded media and models.")
    uploaded_bytes: int = Field(0, description="How much of that room is taken.")
    created_at: datetime


class AuditEntry(BaseModel, from_attributes=True):
    """Something that somebody changed."""

    id: int
    at: datetime
    project: str
    actor: str = Field(description="A token's name, `user:NAME`, `schedule:NAME` or `service:...`.")
    action: str = Field(description="A verb, such as `submit`, `cancel` or `delete`.")
    kind: str = Field(description="Such as `job`, `schedule`, `upload` or `token`.")
    subject: str = Field(description="Its id, name or digest.")
    detail: str | None


class AuditFilter(BaseModel):
    """Which entries to list. An entry must meet every condition that is given."""

    actor: str | None = None
    action: str | None = None
    subject: str | None = None
    since: datetime | None = Field(default=None, description="With no zone, it is in UTC.")
    before: int | None = Field(
        default=None, ge=1, le=2**53, description="The last id of the previous page."
    )
    limit: int = Field(default=100, ge=1, le=1000)

    @classmethod
    def parse(cls, **conditions: Any) -> Self:
        return validated(cls, conditions)

    @field_validator("since")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        if moment is None:
            return None
        if not 1 < moment.year < 9999:  # Another zone could take it out of the calendar.
            raise ValueError("the year must be from 2 to 9998")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class StoredUpload(BaseModel, from_attributes=True):
    """A file or a model that takes up some of a project's room."""

    digest: str
    kind: str = Field(description="`upload` for media, or `model`.")
    size: int
    created_at: datetime


class Erased(BaseModel):
    """What went with an upload."""

    digest: str
    jobs: list[str] = Field(description="The jobs that lost rows. They keep their others.")
    rows: int
    artifacts: int
