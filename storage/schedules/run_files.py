"""What a schedule remembers of files from one run to the next."""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from skerry.storage.db.database import Database
from skerry.storage.tables import RunRow, ScheduleRow, SeenFileRow
from skerry.storage.tables.encoding import storable

ROWS_AT_ONCE = 2000


def note_listed(connection: Connection, job_id: str, listed: Mapping[str, str | None]) -> None:
    """Count the sources that a run's job has just gained, by their fingerprints."""
    if not listed or (schedule := _hold_schedule(connection, job_id)) is None:
        return
    versions = {_key(source): fingerprint for source, fingerprint in listed.items()}
    query = select(SeenFileRow).where(SeenFileRow.schedule == schedule)
    seen = connection.execute(query.where(SeenFileRow.key.in_(list(versions)))).all()
    same = {row.key for row in seen if row.fingerprint and row.fingerprint == versions[row.key]}
    # One that was stored without its time of change is judged by the rest, and gains it.
    alike = sum(
        (versions[row.key] or "").rpartition(":")[0] == row.fingerprint != "" for row in seen
    )
    rows = [
        {"schedule": schedule, "key": key, "fingerprint": versions[key]}
        for key in sorted(versions.keys() - same)  # In one order, or two runs could deadlock.
    ]
    _upsert(connection, rows)
    connection.execute(
        update(RunRow)
        .where(RunRow.job == job_id)
        .values(
            new=RunRow.new + len(versions) - len(seen),
            changed=RunRow.changed + len(seen) - len(same) - alike,
            unchanged=RunRow.unchanged + len(same) + alike,
        )
    )


def forget(database: Database, schedule: str, sources: Iterable[str]) -> None:
    """These have lost their last results. If they are listed again, they are new."""
    keys = map(_key, sources)
    while some := sorted(islice(keys, ROWS_AT_ONCE)):
        with database.write() as connection:
            theirs = SeenFileRow.schedule == schedule, SeenFileRow.key.in_(some)
            connection.execute(delete(SeenFileRow).where(*theirs))


def _hold_schedule(connection: Connection, job_id: str) -> str | None:
    """The name of the job's schedule, which nobody can remove until the transaction ends."""
    query = select(ScheduleRow.name).join(RunRow).where(RunRow.job == job_id)
    return connection.scalar(query.with_for_update(read=True, key_share=True, of=ScheduleRow))


def _key(source: str) -> str:
    return hashlib.sha256(storable(source).encode()).hexdigest()[:32]


def _upsert(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    new = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(SeenFileRow)
    newest = {"fingerprint": new.excluded.fingerprint}
    connection.execute(
        new.on_conflict_do_update(index_elements=["schedule", "key"], set_=newest), rows
    )
