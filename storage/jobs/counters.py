"""Counters that never fall, whatever becomes of the jobs that raised them.

A commit adds rows and changes none, so it waits for no other. Beat folds them into one for each
counter, which keeps reading them cheap.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, delete, func, select

from skerry.storage.db.bulk_insert import insert_stored
from skerry.storage.db.database import Database
from skerry.storage.tables import CounterRow

ITEMS, ISLAND_SECONDS, JOBS_ENDED = "items", "island_seconds", "jobs_ended"
_FOLDED_AT_ONCE = 20_000
# Amounts are whole millionths. Fractions summed in another order may come out a hair lower, which
# Prometheus would take for a reset.
_PARTS = 1_000_000
_KEY = (CounterRow.counter, CounterRow.device, CounterRow.label)
_FOLDED = (CounterRow.project, *_KEY)


def add(connection: Connection, job: Any, amounts: Mapping[tuple[str, str], float]) -> None:
    """Add to counters, by counter and label. A job of `skerry run` has no beat to fold them."""
    if job.queue is not None:
        _insert(
            connection,
            {
                (job.project, name, job.device, label): round(n * _PARTS)
                for (name, label), n in amounts.items()
            },
        )


def totals(database: Database) -> dict[tuple[str, str, str], float]:
    """By counter, device and label."""
    with database.read() as connection:
        rows = connection.execute(select(*_KEY, func.sum(CounterRow.millionths)).group_by(*_KEY))

        return {(name, device, label): int(n) / _PARTS for name, device, label, n in rows}


def fold(database: Database) -> None:
    with database.read() as connection:
        if (
            connection.scalar(
                select(1)
                .select_from(CounterRow)
                .group_by(*_FOLDED)
                .having(func.count() > 1)
                .limit(1)
            )
            is None
        ):
            return
    some = select(CounterRow.id).limit(_FOLDED_AT_ONCE).with_for_update(skip_locked=True)
    taken = (
        delete(CounterRow).where(CounterRow.id.in_(some)).returning(*_FOLDED, CounterRow.millionths)
    )
    sums: defaultdict[tuple[str, ...], int] = defaultdict(int)
    with database.write() as connection:
        for *key, amount in connection.execute(taken).all():
            sums[tuple(key)] += amount
        _insert(connection, sums)


def _insert(connection: Connection, amounts: Mapping[tuple[str, ...], int]) -> None:
    rows = [(*key, amount) for key, amount in amounts.items() if amount]
    insert_stored(
        connection, CounterRow, ("project", "counter", "device", "label", "millionths"), rows
    )
