"""Schedules. Whatever changes one, or adds to its runs, first locks it by raising its revision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from skerry._internal.validation import quote, suggest
from skerry.access.policy import AccessPolicy
from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.schema.export_formats import Destination
from skerry.schema.schedules import RunState, ScheduleSpec, is_name
from skerry.schema.selections import ExportSpec
from skerry.storage.blobs import graphs, references
from skerry.storage.blobs.files import JobFiles
from skerry.storage.blobs.references import Holder
from skerry.storage.db.database import Database, insert_new, now
from skerry.storage.projects import audit
from skerry.storage.schedules import datasets
from skerry.storage.tables import DatasetRow, HolderKind, RevisionRow, RunRow, ScheduleRow

_ITS_RUN = RunRow.schedule == ScheduleRow.name
_LAST_SUCCESS = (
    select(func.max(RunRow.finished_at))
    .where(RunRow.state == RunState.SUCCEEDED, _ITS_RUN)
    .scalar_subquery()
    .label("last_success")
)
# One that a pause holds has that as its reason.
_WAITING = exists().where(RunRow.state == RunState.WAITING, RunRow.reason.is_(None), _ITS_RUN)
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


@dataclass(frozen=True)
class Checked:
    """A revision that is ready to be stored. Its job's graph is the digest of `document`."""

    spec: ScheduleSpec
    document: str | None  # None if the graph is stored already.
    files: JobFiles
    policy: AccessPolicy | None
    asked: dict[str, Any] | None = None
    restores: int | None = None


def save(
    connection: Connection, new: Checked, start: tuple[datetime, date] | None, replaces: Any = None
) -> None:
    """`start` is the first tick and its day, and `replaces` the row that `new` was made from.

    A later revision keeps the history, the pause, and the days that are owed.
    """
    spec, (next_run, next_day) = new.spec, start or (None, None)
    revision: dict[str, Any] = {
        "spec": spec.model_dump(mode="json", exclude={"job"})
        | {"job": spec.job.model_dump(mode="json", exclude_defaults=True)},
        "graph_digest": spec.job.graph,
        "files": new.files or None,
        "confined": new.policy is not None,
        "reach": new.policy and new.policy.model_dump(mode="json"),
    }
    values = revision | {"dataset": spec.dataset, "upstream": spec.after, "number": 1}
    ticks = {"next_run": next_run, "next_day": next_day, "ticked_at": now()}
    if spec.dataset is not None:
        datasets.find(connection, spec.dataset, lock=True)
    _refuse_circle(connection, spec)
    _refuse_shared_export(connection, spec)
    if new.document is not None:
        graphs.add(connection, str(spec.job.graph), new.document)
    if replaces is None:
        adding = insert_new(connection, ScheduleRow)
        adding = adding.values(name=spec.name, created_at=now(), **values, **ticks)
        if connection.scalar(adding.returning(ScheduleRow.name)) is None:
            raise ConflictError(f"there is a schedule {spec.name} already. Say --replace")
    else:
        old = lock(connection, spec.name)
        if (old.number, old.created_at) != (replaces.number, replaces.created_at):
            raise ConflictError(f"the schedule {spec.name} has just been changed. Try again")
        if not new.restores and all(getattr(old, key) == revision[key] for key in revision):
            return
        if (old.spec["cron"], old.spec["tz"]) != (spec.cron, spec.tz):
            values |= ticks | {"next_day": next_day and min(old.next_day or next_day, next_day)}
        values["number"] = old.number + 1
        change(connection, spec.name, **values)
    action = "add" if replaces is None else "rollback" if new.restores else "update"
    audit.note(connection, action, "schedule", spec.name, f"revision {values['number']}")
    history = {"asked": new.asked, "restores": new.restores, "created_at": now()}
    connection.execute(
        insert(RevisionRow).values(
            schedule=spec.name, number=values["number"], **revision, **history
        )
    )
    holder = Holder(HolderKind.SCHEDULE, spec.name)
    needed = references.in_spec(revision["spec"]["job"], new.files)
    if replaces is None:
        references.replace(connection, holder, needed)
    else:  # Those of earlier revisions stay, for a rollback.
        references.add(connection, ((holder, blob) for blob in needed))


def _refuse_circle(connection: Connection, spec: ScheduleSpec) -> None:
    path, after = [spec.name], spec.after
    while after is not None:
        if after in path:
            raise UsageError(f"after: that would make a circle: {' after '.join([*path, after])}")
        path.append(after)
        after = lock(connection, after).upstream


def _refuse_shared_export(connection: Connection, spec: ScheduleSpec) -> None:
    if spec.job.export is None:
        return
    mine = _files_written(spec.job.export, spec.name)
    others = select(ScheduleRow.name, ScheduleRow.spec).where(~_named(spec.name))
    for name, other in connection.execute(others).all():
        export = other.get("job", {}).get("export")
        if export and mine & _files_written(ExportSpec.model_validate(export), name):
            raise ConflictError(
                f"export.to: the schedule {name} writes there, and each would replace the "
                "other's rows. Name a place of its own"
            )


def _files_written(export: ExportSpec, schedule: str) -> set[str]:
    """On two sample days. The schedule's name stands in for its jobs' ids, which none shares."""
    places = (export.filled(schedule, day).to for day in (date(2027, 1, 2), date(2027, 11, 22)))
    return {str(Destination.partition(place, export.format).path) for place in places}


def revisions(connection: Connection, name: str) -> Sequence[Any]:
    """Oldest first."""
    query = select(RevisionRow).where(RevisionRow.schedule == name).order_by(RevisionRow.number)
    return connection.execute(query).all()


def adopt_unclaimed(database: Database, policy: AccessPolicy) -> None:
    """Give these limits to the schedules and datasets that an API accepted without storing its."""
    with database.write() as connection:
        for table in (ScheduleRow, RevisionRow, DatasetRow):
            unclaimed = update(table).where(table.confined, table.reach.is_(None))
            connection.execute(unclaimed.values(reach=policy.model_dump()))


def find(connection: Connection, name: str) -> Any:
    if is_name(name) and (row := connection.execute(_REPORT.where(_named(name))).first()):
        return row
    known = connection.scalars(select(ScheduleRow.name).order_by(ScheduleRow.name))
    raise NotFoundError(f"there is no schedule {quote(name)}{suggest(name, known)}")


def every(connection: Connection) -> Sequence[Any]:
    return connection.execute(_REPORT).all()


def needing_attention(
    database: Database, moment: datetime, ahead: datetime, named: Collection[str]
) -> Sequence[Any]:
    """The `named`, and those that have a tick due, a run that waits, or a last tick `ahead`."""
    off_time = (ScheduleRow.next_run <= moment) | (ScheduleRow.ticked_at > ahead)
    wanted = ScheduleRow.paused_at.is_(None) & off_time | _WAITING | ScheduleRow.name.in_(named)
    with database.read() as connection:
        return connection.execute(_ATTENTION.where(wanted)).all()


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
        if follower := connection.scalar(select(ScheduleRow.name).filter_by(upstream=name)):
            raise ConflictError(
                f"{follower} runs after {name}. First: skerry schedule remove {follower}"
            )
        audit.note(connection, "remove", "schedule", name)
        connection.execute(delete(ScheduleRow).where(_named(name)))


def _named(name: str) -> Any:
    return ScheduleRow.name == name
