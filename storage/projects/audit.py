"""Who changed what. An entry is written by the transaction that makes the change."""

from sqlalchemy import Connection, insert, select

from skerry.access.projects import actor_name, current_actor, current_project
from skerry.schema.projects import AuditEntry, AuditFilter
from skerry.storage.db.database import Database, now
from skerry.storage.tables import AuditRow

_ADD = insert(AuditRow).inline()


def note(
    connection: Connection,
    action: str,
    kind: str,
    subject: str,
    detail: str | None = None,
    *,
    project: str | None = None,
    actor: str | None = None,
) -> None:
    """By whoever is acting, in their project, unless others are given."""
    who = {"project": project or current_project(), "actor": actor or actor_name()}
    what = {"action": action, "kind": kind, "subject": subject, "detail": detail}
    connection.execute(_ADD, {"at": now(), **who, **what})
    if acting := current_actor():
        acting.noted.append(f"{action} {kind} {subject}")


def entries(database: Database, only: AuditFilter) -> list[AuditEntry]:
    """Newest first."""
    equal = only.model_dump(include={"actor", "action", "subject"}, exclude_none=True)
    query = select(AuditRow).filter_by(**equal).order_by(AuditRow.id.desc()).limit(only.limit)
    if only.since:
        query = query.where(AuditRow.at >= only.since)
    if only.before:
        query = query.where(AuditRow.id < only.before)
    with database.read() as connection:
        return [AuditEntry.model_validate(row) for row in connection.execute(query)]
