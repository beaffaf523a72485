"""Projects and their limits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, func, select, update

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy
from skerry.access.projects import (
    DEFAULT,
    Actor,
    across_projects,
    acting,
    check_name,
    current_project,
    project_in,
)
from skerry.errors import ConflictError, NotFoundError, TooLargeError
from skerry.schema.projects import Project
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.projects import audit
from skerry.storage.tables import (
    BlobOwnerRow,
    DatasetRow,
    JobRow,
    ProjectRow,
    RevisionRow,
    ScheduleRow,
)

LIMITS = ("roots", "hosts", "export_roots", "max_priority", "upload_room_mb")
Limits = Mapping[str, Any]  # Those of `LIMITS` that are set.

_UPLOADED = select(func.coalesce(func.sum(BlobOwnerRow.size), 0))


def ensure(connection: Connection, name: str) -> bool:
    """Returns whether the project is new."""
    alike = select(ProjectRow.name).where(func.lower(ProjectRow.name) == name.lower())
    known = DEFAULT if name.lower() == DEFAULT else connection.scalar(alike)
    if known not in (None, check_name("project", name)):  # Each has a folder for its uploads.
        raise ConflictError(f"there is a project {known}, which differs from {name} only in case")
    rows = [{"name": each, "limits": {}, "created_at": now()} for each in sorted({DEFAULT, name})]
    connection.execute(insert_new(connection, ProjectRow), rows)
    if known is None:
        audit.note(connection, "create", "project", name, project=name)
    return known is None


def change(database: Database, name: str, limits: Limits) -> bool:
    """Set limits, or with None go back to the service's. Returns whether the project is new.

    The project's schedules and datasets are held to those that are set from their next job on.
    """
    with database.write() as connection:
        is_new = ensure(connection, name)
        this = ProjectRow.name == name
        old = connection.execute(select(ProjectRow.limits).where(this).with_for_update())
        kept = {k: v for k, v in {**old.scalar_one(), **limits}.items() if v is not None}
        connection.execute(update(ProjectRow).where(this).values(limits=kept))
        if limits:
            detail = ", ".join(f"{key}={_shown(value)}" for key, value in limits.items())
            audit.note(connection, "set", "project", name, detail, project=name)
        with acting(Actor(name)):
            for table in (ScheduleRow, RevisionRow, DatasetRow):  # A rollback must not undo it.
                _hold(connection, table, _of_a_policy(kept))
    return is_new


def _hold(connection: Connection, table: Any, limits: Limits) -> None:
    key = table.__table__.primary_key
    held = select(table.reach, *key).where(table.reach.is_not(None))
    for policy, *values in connection.execute(held.with_for_update()).all():
        this = (column == value for column, value in zip(key, values, strict=True))
        connection.execute(update(table).where(*this).values(reach=policy | limits))


def _shown(value: Any) -> str:
    return " ".join(value) if isinstance(value, list) else "unset" if value is None else str(value)


def held_to(service: AccessPolicy, project: str, limits: Limits) -> AccessPolicy:
    """The service's policy, with a project's own limits in place of its."""
    own = _of_a_policy(limits) | {"project": project}
    return AccessPolicy.model_validate(service.model_dump() | own)


def _of_a_policy(limits: Limits) -> dict[str, Any]:
    return {key: value for key, value in limits.items() if key in AccessPolicy.model_fields}


def listed(database: Database) -> list[Project]:
    """By name."""
    uploaded = _UPLOADED.where(BlobOwnerRow.project == ProjectRow.name).scalar_subquery()
    with database.read() as connection:
        rows = connection.execute(select(ProjectRow, uploaded.label("uploaded")))
        found = [_record(row.name, row.limits, row.uploaded, row.created_at) for row in rows]
        found = found or [_record(DEFAULT, {}, connection.scalar(_UPLOADED) or 0, now())]
    return sorted(found, key=lambda project: project.name)


def _record(name: str, limits: Limits, uploaded: int, created_at: Any) -> Project:
    given = {key: limits.get(key) for key in LIMITS}
    return Project(name=name, uploaded_bytes=uploaded, created_at=created_at, **given)


def get(database: Database, name: str) -> Project:
    found = {project.name: project for project in listed(database)}
    if name not in found:
        raise NotFoundError(f"there is no project {quote(name)}{suggest(name, found)}")
    return found[name]


def require_room(connection: Connection, size: int, digest: str = "") -> None:
    """Refuse an upload for which the acting project has no room. Others of its uploads wait."""
    project = current_project()
    this = select(ProjectRow.limits).where(ProjectRow.name == project)
    if (room := (connection.scalar(this) or {}).get("upload_room_mb")) is None:
        return
    connection.execute(this.with_for_update(key_share=True))
    others = _UPLOADED.where(BlobOwnerRow.project == project, BlobOwnerRow.digest != digest)
    if (taken := int(connection.scalar(others) or 0)) + size > room * 2**20:
        raise TooLargeError(
            f"the project {project} has {room:g} MB of room for uploads, of which "
            f"{taken / 2**20:.3g} are taken, and this one has {size / 2**20:.3g}. Free some with "
            "`skerry uploads delete`, or ask the operator for more"
        )


def with_schedules(database: Database) -> list[Actor]:
    """Beat, as it acts in each project that has a schedule."""
    with across_projects(), database.read() as connection:
        names = set(map(project_in, connection.scalars(select(ScheduleRow.name))))
    return [Actor(name, "service:beat") for name in sorted(names)]


@contextmanager
def acting_for(database: Database, job_id: str) -> Iterator[None]:
    """See only what a job's project has, while working for that job."""
    with database.read() as connection:
        project = connection.scalar(select(JobRow.project).where(JobRow.id == job_id))
    with acting(Actor(project or current_project(), f"job:{job_id}")):
        yield
