"""Inserts of many rows. SQLAlchemy's binding of each would cost more than the insert.

PostgreSQL gets one statement with one parameter. A client that froze inside a COPY would keep its
locks.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection

from skerry.storage.db.statements import run
from skerry.storage.tables import Base
from skerry.storage.tables.encoding import dumps

# The rows in one statement of SQLite's. After each, its driver must win the GIL back, while it
# holds the write lock. The sizes are few, so that the statements stay compiled.
_GROUPS = (128, 16, 1)


def new_ids(connection: Connection, table: type[Base], count: int) -> Sequence[int]:
    """Take rising ids from a table's sequence, for rows that refer to each other."""
    if not count:
        return ()
    name = table.__tablename__
    if connection.dialect.name != "sqlite":
        taken = f"SELECT nextval('{name}_id_seq') FROM generate_series(1, :count)"
        return sorted(run(connection, taken, count=count).scalars())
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
    *,
    json_columns: int = 0,
) -> int:
    """Insert, in order, values that are as stored already. Returns how many rows were written.

    The last `json_columns` hold the text of their JSON.
    """
    if not rows:
        return 0
    on_sqlite = connection.dialect.name == "sqlite"
    encoded = _in_groups(rows) if on_sqlite else _as_json(names, rows, json_columns)
    return _send(connection, table.__tablename__, names, encoded, conflict)


def _in_groups(rows: Sequence[tuple[Any, ...]]) -> list[tuple[int, list[tuple[Any, ...]]]]:
    """For each size of group, the values of such groups. The rows keep their order."""
    grouped, start = [], 0
    for size in _GROUPS:
        firsts = range(start, len(rows) - size + 1, size)
        if groups := [tuple(chain.from_iterable(rows[n : n + size])) for n in firsts]:
            grouped.append((size, groups))
            start += size * len(groups)
    return grouped


def _as_json(names: Sequence[str], rows: Sequence[tuple[Any, ...]], encoded: int) -> str:
    if not encoded:
        return dumps([dict(zip(names, row, strict=True)) for row in rows])
    plain, last = names[:-encoded], names[-encoded:]
    objects = (
        dumps(dict(zip(plain, row, strict=False)))[:-1]
        + "".join(f', "{n}": {v}' for n, v in zip(last, row[-encoded:], strict=True) if v)
        for row in rows
    )
    return "[" + "}, ".join(objects) + "}]"


def _send(
    connection: Connection, table: str, names: Sequence[str], encoded: Any, conflict: str
) -> int:
    columns = ", ".join(f'"{name}"' for name in names)
    into = f"INSERT INTO {table} ({columns})"
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(names))
        written = 0
        for size, groups in encoded:
            sql = f"{into} VALUES {', '.join([f'({marks})'] * size)} {conflict}"
            written += connection.exec_driver_sql(sql, groups).rowcount
        return written
    unpacked = f"json_populate_recordset(CAST(NULL AS {table}), CAST(:rows AS json))"
    statement = f"{into} SELECT {columns} FROM {unpacked} {conflict}"
    return run(connection, statement, rows=encoded).rowcount
