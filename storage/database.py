"""Connections and transactions, on SQLite or PostgreSQL."""

import functools
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Double, Insert, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError, InterfaceError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from skerry.errors import UnavailableError, UsageError, cause
from skerry.storage.migrations import upgrade
from skerry.storage.tables import Base

_BUSY_SECONDS = 60


class Database:
    """An open database whose tables are those of this release."""

    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise UsageError("SKERRY_DATABASE_URL is not a URL such as sqlite:///file") from None
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        is_sqlite = parsed.get_backend_name() == "sqlite"
        if not is_sqlite and parsed.get_backend_name() != "postgresql":
            raise UsageError(f"the database must be SQLite or PostgreSQL, got {self.name}")
        try:
            self._engine = create_engine(
                parsed,
                json_serializer=functools.partial(json.dumps, allow_nan=False),
                pool_pre_ping=not is_sqlite,
                connect_args={"timeout": _BUSY_SECONDS} if is_sqlite else {},
            )
        except ImportError as error:
            raise UnavailableError(f"{self.name} needs a driver: {error}") from None
        if is_sqlite:
            event.listen(self._engine, "connect", _set_up_sqlite)
        upgrade(self)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._reporting(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. Keep it short: on SQLite it holds up every other writer."""
        with self._reporting(), self._engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                # A transaction that reads first and writes later would fail instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (DatabaseError, InterfaceError) as error:
            if type(error) is DatabaseError or isinstance(error, OperationalError | InterfaceError):
                problem = cause(error.orig or error)
                raise UnavailableError(f"cannot use the database {self.name}: {problem}") from error
            raise

    def close(self) -> None:
        self._engine.dispose()


def _set_up_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `write` begins transactions itself.
    connection.execute("PRAGMA foreign_keys = ON")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # Processes that create the file together collide here, and SQLite does not wait.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def insert_new(connection: Connection, table: type[Base]) -> Insert:
    """An INSERT that passes over rows which are there already."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def now() -> datetime:
    return datetime.now(UTC)


class Clock(FunctionElement[float]):
    """Unix time on the database's clock. Leases use it, since the clocks of hosts disagree."""

    type = Double()
    inherit_cache = True


@compiles(Clock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Clock, "postgresql")
def _postgresql_clock(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
