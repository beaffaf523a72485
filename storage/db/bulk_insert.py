"""Inserts of many rows. SQLAlchemy's binding of each would cost more than the insert.

PostgreSQL gets one statement, with an array for each column. A client that froze inside a COPY
would keep its locks.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql

from skerry.storage.db.statements import run
from skerry.storage.tables import Base
from skerry.storage.tables.encoding import storable

# The rows in one statement of SQLite's. After each, its driver must win the GIL back, while it
# holds the write lock. The sizes are few, so that the statements stay compiled.
_GROUPS = (128, 16, 1)


def taking_ids(table: type[Base]) -> str:
    """PostgreSQL's expression for an array of `:count` new ids."""
    return f"ARRAY(SELECT nextval('{table.__tablename__}_id_seq') FROM generate_series(1, :count))"


def new_ids(connection: Connection, table: type[Base], count: int) -> Sequence[int]:
    """Take rising ids from a table's sequence, for rows that refer to each other."""
    if not count:
        return ()
    name = table.__tablename__
    if connection.dialect.name != "sqlite":
        return sorted(run(connection, f"SELECT {taking_ids(table)}", count=count).scalar_one())
    raised = "UPDATE sqlite_sequence SET seq = seq + :count WHERE name = :name RETURNING seq"
    last = run(connection, raised, name=name, count=count).scalar()
    if last is None:
        run(connection, "INSERT INTO sqlite_sequence VALUES (:name, :last)", name=name, last=count)
        last = count
    return range(last - count + 1, last + 1)


def insert_stored(
    connection: Connection,
    table: type[Base],
    names: Sequence[str],
    rows: list[tuple[Any, ...]],
    conflict: str = "",
) -> int:
    """Insert, in order, values that are as stored already. Returns how many rows were written.

    A column of JSON is given its text.
    """
    if not rows:
        return 0
    columns = ", ".join(f'"{name}"' for name in names)
    into = f"INSERT INTO {table.__tablename__} ({columns})"
    if connection.dialect.name != "sqlite":
        arrays = {f"c{n}": _array(values) for n, values in enumerate(zip(*rows, strict=True))}
        unpacked = _unpacking(table, tuple(names))
        return run(connection, f"{into} SELECT {unpacked} {conflict}", **arrays).rowcount
    marks = ", ".join("?" * len(names))
    written = 0
    for size, groups in _in_groups(rows):
        sql = f"{into} VALUES {', '.join([f'({marks})'] * size)} {conflict}"
        written += connection.exec_driver_sql(sql, groups).rowcount
    return written


def _in_groups(rows: Sequence[tuple[Any, ...]]) -> list[tuple[int, list[tuple[Any, ...]]]]:
    """For each size of group, the values of such groups. The rows keep their order."""
    grouped, start = [], 0
    for size in _GROUPS:
        firsts = range(start, len(rows) - size + 1, size)
        if groups := [tuple(chain.from_iterable(rows[n : n + size])) for n in firsts]:
            grouped.append((size, groups))
            start += size * len(groups)
    return grouped


@cache
def _unpacking(table: type[Base], names: tuple[str, ...]) -> str:
    """The arrays are read in step, and an empty one gives NULL in each row."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    types = (table.__table__.c[name].type.compile(dialect).split(" COLLATE")[0] for name in names)
    return ", ".join(f"unnest(CAST(:c{n} AS {kind}[]))" for n, kind in enumerate(types))


def _array(values: Sequence[Any]) -> str:
    """As PostgreSQL spells one. The driver's own way takes several times as long."""
    if all(value is None for value in values):
        return "{}"
    return f"{{{','.join(map(_element, values))}}}"


def _element(value: Any) -> str:
    if isinstance(value, str):
        escaped = storable(value).replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'
    return "NULL" if value is None or not math.isfinite(value) else str(value)
