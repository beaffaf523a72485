"""Named sets of inputs."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, delete, select, update

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy
from skerry.access.urls import is_remote, redacted
from skerry.errors import ConflictError, NotFoundError
from skerry.schema.schedules import Dataset, DatasetSpec, is_name
from skerry.storage.blobs import references
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.projects import audit
from skerry.storage.tables import DatasetRow, HolderKind, ScheduleRow
from skerry.storage.tables.encoding import storable


def save(
    database: Database, spec: DatasetSpec, *, policy: AccessPolicy | None, replace: bool
) -> Dataset:
    values: dict[str, Any] = {
        "spec": spec.model_dump(mode="json"),
        "confined": policy is not None,
        "reach": policy and policy.model_dump(),
    }
    with database.write() as connection:
        new = insert_new(connection, DatasetRow).values(name=spec.name, created_at=now(), **values)
        if is_known := connection.scalar(new.returning(DatasetRow.name)) is None:
            if not replace:
                raise ConflictError(f"there is a dataset {spec.name} already. Say --replace")
            connection.execute(update(DatasetRow).filter_by(name=spec.name).values(**values))
        audit.note(connection, "replace" if is_known else "add", "dataset", spec.name)
        needed = references.in_spec(values["spec"])
        references.replace(connection, Holder(HolderKind.DATASET, spec.name), needed)
        return _record(connection, find(connection, spec.name))


def find(connection: Connection, name: str, *, lock: bool = False) -> Any:
    query = select(DatasetRow).where(DatasetRow.name == name)
    if is_name(name) and (
        row := connection.execute(query.with_for_update() if lock else query).first()
    ):
        return row
    known = connection.scalars(select(DatasetRow.name).order_by(DatasetRow.name))
    raise NotFoundError(f"there is no dataset {quote(name)}{suggest(name, known)}")


def get(database: Database, name: str) -> Dataset:
    with database.read() as connection:
        return _record(connection, find(connection, name))


def every(database: Database) -> list[Dataset]:
    with database.read() as connection:
        rows = connection.execute(select(DatasetRow).order_by(DatasetRow.name)).all()
        return [_record(connection, row) for row in rows]


def remove(database: Database, name: str) -> None:
    with database.write() as connection:
        if users := _record(connection, find(connection, name, lock=True)).schedules:
            raise ConflictError(
                f"the dataset {name} is in use. First: skerry schedule remove {users[0]}"
            )
        connection.execute(delete(DatasetRow).where(DatasetRow.name == name))
        audit.note(connection, "remove", "dataset", name)


def shown(inputs: Iterable[str]) -> list[str]:
    """Without the secrets that a URL may hold."""
    return [storable(redacted(each) if is_remote(each) else each) for each in inputs]


def _record(connection: Connection, row: Any) -> Dataset:
    users = select(ScheduleRow.name).filter_by(dataset=row.name).order_by(ScheduleRow.name)
    return Dataset(
        **row.spec | {"inputs": shown(row.spec["inputs"])},
        schedules=list(connection.scalars(users)),
        created_at=row.created_at,
    )
