"""Copies all tables between SQLite and PostgreSQL, so that a backup needs no `pg_dump`."""

from typing import Any

from sqlalchemy import JSON, Column, Connection, Text, TypeDecorator, cast, column, select, table
from sqlalchemy.types import NullType

from skerry.storage.db.database import Database
from skerry.storage.db.statements import run
from skerry.storage.tables import Base, BlobPieceRow, ValuePageRow, VectorBlockRow

_ROWS_AT_ONCE, _PIECES_AT_ONCE = 500, 16
_HEAVY = (BlobPieceRow.__table__, ValuePageRow.__table__, VectorBlockRow.__table__)
_KEYS = "job_keys"  # The one sequence that is not named for its table's `id`.


def copy(source: Database, target: Database) -> None:
    """Replace the target's rows with the source's as of one moment, in one transaction."""
    with source.read() as old, target.write() as new:
        to_postgresql = new.dialect.name == "postgresql"
        if not to_postgresql:
            run(old, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        run(new if to_postgresql else old, "SET LOCAL idle_in_transaction_session_timeout = 0")
        for each in reversed(Base.metadata.sorted_tables):
            new.execute(each.delete())
        for each in Base.metadata.sorted_tables:
            # JSON goes as its text, which keeps its keys' order and tells null from NULL.
            read = select(*(cast(c, Text) if _is_json(c) else c for c in each.columns))
            columns = (column(c.name, NullType() if _is_json(c) else c.type) for c in each.columns)
            adding, names = table(each.name, *columns).insert(), each.columns.keys()
            count = _PIECES_AT_ONCE if each in _HEAVY else _ROWS_AT_ONCE
            for rows in old.execute(read.execution_options(yield_per=count)).partitions():
                new.execute(adding, [dict(zip(names, row, strict=True)) for row in rows])
        (_sequences_to_postgresql if to_postgresql else _sequences_to_sqlite)(old, new)


def _is_json(of: Column[Any]) -> bool:
    return isinstance(of.type.impl if isinstance(of.type, TypeDecorator) else of.type, JSON)


def _sequences(connection: Connection) -> list[Any]:
    query = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()"
    return list(run(connection, query))


def _sequences_to_sqlite(old: Connection, new: Connection) -> None:
    """An id may be in use elsewhere than in its table: a commit takes one of a row's."""
    run(new, "DELETE FROM sqlite_sequence")
    for sequence, last in _sequences(old):
        name = sequence.removesuffix("_id_seq")
        run(new, "INSERT INTO sqlite_sequence VALUES (:name, :last)", name=name, last=last or 0)


def _sequences_to_postgresql(old: Connection, new: Connection) -> None:
    taken = {row.name: row.seq for row in run(old, "SELECT name, seq FROM sqlite_sequence")}
    for sequence, _ in _sequences(new):
        name = sequence.removesuffix("_id_seq")
        of, key = ("jobs", "key") if sequence == _KEYS else (name, "id")
        if of in Base.metadata.tables:
            highest = run(old, f'SELECT max("{key}") FROM {of}').scalar()
            if last := max(highest or 0, taken.get(name, 0)):
                run(new, "SELECT setval(CAST(:name AS regclass), :last)", name=sequence, last=last)
