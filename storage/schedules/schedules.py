"""Schedules. Whatever changes one, or adds to its runs, first locks it by raising its revision."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, delete, exists, func, select, update

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy
from skerry.errors import ConflictError, NotFoundError
from skerry.schema.schedules import RunState, ScheduleSpec, is_name
from skerry.storage.blobs import graphs, references
from skerry.storage.blobs.files import JobFiles
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.schedules import datasets
from skerry.storage.tables import DatasetRow, HolderKind, RunRow, ScheduleRow

_ITS_RUN = RunRow.schedule == ScheduleRow.name
_LAST_SUCCESS = (
    select(func.max(RunRow.finished_at))
    .where(RunRow.state == RunState.SUCCEEDED, _ITS_RUN)
    .scalar_subquery()
    .label("last_success")
)
_WAITING = exists().where(RunRow.state == RunState.WAITING, _ITS_RUN)
_RUNNING = exists().where(RunRow.state == RunState.RUNNING, _ITS_RUN)
_WHOLE = (
    select(
        ScheduleRow,
        DatasetRow.spec.label("dataset_spec"),
        DatasetRow.confined.label("dataset_confined"),
        DatasetRow.reach.label("dataset_reach"),
    )
    .outerjoin(DatasetRow, DatasetRow.name == ScheduleRow.dataset)
    .order_by(ScheduleRow.name)
)
_REPORT = _WHOLE.add_columns(_LAST_SUCCESS)
_ATTENTION = _WHOLE.add_columns(_WAITING.label("waiting"), _RUNNING.label("running"))


def save(
    database: Database,
    spec: ScheduleSpec,
    document: str,
    files: JobFiles,
    start: tuple[datetime, date],
    *,
    policy: AccessPolicy | None,
    replace: bool,
) -> None:
    """Store a checked schedule, whose graph is the digest of `document`.

    `start` is its first tick and that tick's day. One that replaces another keeps the history, the
    pause, and the days that are owed.
    """
    values: dict[str, Any] = {
        "spec": spec.model_dump(mode="json", exclude={"job"})
        | {"job": spec.job.model_dump(mode="json", exclude_defaults=True)},
        "dataset": spec.dataset,
        "graph_digest": spec.job.graph,
        "files": files or None,
        "confined": policy is not None,
        "reach": policy and policy.model_dump(),
    }
    with database.write() as connection:
        if spec.dataset is not None:
            datasets.find(connection, spec.dataset, lock=True)
        graphs.add(connection, str(spec.job.graph), document)
        new = insert_new(connection, ScheduleRow).values(
            name=spec.name, next_run=start[0], next_day=start[1], created_at=now(), **values
        )
        if connection.scalar(new.returning(ScheduleRow.name)) is None:
            if not replace:
                raise ConflictError(f"there is a schedule {spec.name} already. Say --replace")
            old = lock(connection, spec.name)
            if (old.spec["cron"], old.spec["tz"]) != (spec.cron, spec.tz):
                values |= {"next_run": start[0], "next_day": min(old.next_day, start[1])}
            change(connection, spec.name, **values)
        needed = references.in_spec(values["spec"]["job"], files)
        references.replace(connection, Holder(HolderKind.SCHEDULE, spec.name), needed)


def adopt_unclaimed(database: Database, policy: AccessPolicy) -> None:
    """Give these limits to the schedules and datasets that an API accepted without storing its."""
    with database.write() as connection:
        for table in (ScheduleRow, DatasetRow):
            unclaimed = update(table).where(table.confined, table.reach.is_(None))
            connection.execute(unclaimed.values(reach=policy.model_dump()))


def find(connection: Connection, name: str) -> Any:
    if is_name(name) and (row := connection.execute(_REPORT.where(_named(name))).first()):
        return row
    known = connection.scalars(select(ScheduleRow.name).order_by(ScheduleRow.name))
    raise NotFoundError(f"there is no schedule {quote(name)}{suggest(name, known)}")


def every(connection: Connection) -> Sequence[Any]:
    return connection.execute(_REPORT).all()


def needing_attention(database: Database, moment: datetime) -> Sequence[Any]:
    """Those that have a tick due, or a run that waits."""
    due = ScheduleRow.paused_at.is_(None) & (ScheduleRow.next_run <= moment)
    with database.read() as connection:
        return connection.execute(_ATTENTION.where(due | _WAITING)).all()


def swap(connection: Connection, seen: Any) -> bool:
    """Lock a schedule, unless anyone has changed it since its row was read."""
    same = (ScheduleRow.revision == seen.revision, ScheduleRow.created_at == seen.created_at)
    raising = update(ScheduleRow).where(_named(seen.name), *same).values(revision=seen.revision + 1)
    return connection.execute(raising).rowcount == 1


def lock(connection: Connection, name: str) -> Any:
    if is_name(name):
        change(connection, name, revision=ScheduleRow.revision + 1)
    return find(connection, name)


def change(connection: Connection, name: str, /, **values: Any) -> None:
    connection.execute(update(ScheduleRow).where(_named(name)).values(**values))


def remove(database: Database, name: str) -> None:
    """Its history goes with it. Its jobs stay."""
    with database.write() as connection:
        lock(connection, name)
        connection.execute(delete(ScheduleRow).where(_named(name)))


def _named(name: str) -> Any:
    return ScheduleRow.name == name
