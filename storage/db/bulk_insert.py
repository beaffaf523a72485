"""Inserts of many rows. SQLAlchemy's binding of each would cost more than the insert.

PostgreSQL gets one statement with one parameter. A client that froze inside a COPY would keep its
locks.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Dialect, text

from skerry.storage.tables import Base
from skerry.storage.tables.encoding import dumps

# The rows in one statement of SQLite's. After each, its driver must win the GIL back, while it
# holds the write lock. The sizes are few, so that the statements stay compiled.
_GROUPS = (128, 16, 1)


class Batch:
    """Rows that are encoded ahead of their transaction, so that it holds its lock only briefly."""

    def __init__(
        self, dialect: Dialect, table: type[Base], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        """Each column has a value for each row, and holds only what JSON can."""
        self._table, self._names = table.__tablename__, list(columns)
        self._encoded: Any
        if dialect.name == "sqlite":
            bound = (stored(dialect, table, name, values) for name, values in columns.items())
            self._encoded = _in_groups(list(zip(*bound, strict=True)))
        else:
            self._encoded = _as_json(self._names, list(zip(*columns.values(), strict=True)))

    def insert(self, connection: Connection) -> None:
        _send(connection, self._table, self._names, self._encoded, "")


def stored(dialect: Dialect, table: type[Base], name: str, values: Sequence[Any]) -> Sequence[Any]:
    """The values of a column as SQLite takes them."""
    bind = table.__table__.c[name].type.dialect_impl(dialect).bind_processor(dialect)
    if bind is None or not values:
        return values
    first = values[0]
    if all(value is first for value in values):
        return [bind(first)] * len(values)
    return list(map(bind, values))


def insert_stored(
    connection: Connection,
    table: type[Base],
    names: Sequence[str],
    rows: list[tuple[Any, ...]],
    conflict: str = "",
) -> int:
    """Insert, in order, values that are as stored already. Returns how many rows were written."""
    if not rows:
        return 0
    encoded = _in_groups(rows) if connection.dialect.name == "sqlite" else _as_json(names, rows)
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


def _as_json(names: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> str:
    return dumps([dict(zip(names, row, strict=True)) for row in rows])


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
    statement = text(f"{into} SELECT {columns} FROM {unpacked} {conflict}")
    return connection.execute(statement, {"rows": encoded}).rowcount
