"""Connections and transactions, on SQLite or PostgreSQL."""

import copy
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Insert,
    Update,
    create_engine,
    event,
    make_url,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import (
    ArgumentError,
    DatabaseError,
    DBAPIError,
    InterfaceError,
    OperationalError,
)
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from skerry._internal.files import private_database
from skerry.access.projects import across_projects, current_actor
from skerry.errors import DiskFullError, UnavailableError, UsageError, cause
from skerry.schema.settings import Settings
from skerry.storage.db import disk, scoping
from skerry.storage.db.write_queue import WriteQueue
from skerry.storage.migrations import is_current, upgrade
from skerry.storage.tables import Base, encoding

_BUSY_SECONDS = 60
# PostgreSQL ends a transaction whose client is silent for this long, which frees its locks.
IDLE_SECONDS = 5.0
# With these, a server that is cut off is noticed in seconds. The URL's own options win.
_LIBPQ_OPTIONS = {
    "application_name": "skerry",
    "client_encoding": "utf8",
    "connect_timeout": "4",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
# The SQLSTATEs of a transaction that idled too long, and of a standby after a failover.
_TRANSIENT_STATES = ("25P03", "25006")
_NO_PRIVILEGE, _DISK_FULL = "42501", "53100"
_AFTER_COMMIT = "after_commit"


class Database:
    """An open database whose tables are those of this release."""

    def __init__(self, url: str, *, prepare: bool = True) -> None:
        """Without `prepare` the database is left as it is, with whatever tables it has."""
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise UsageError("SKERRY_DATABASE_URL is not a URL such as sqlite:///file") from None
        if parsed.password is not None and "@" in f"{parsed.host}{parsed.database}":
            # The rest of the password would be taken for the host, and printed as such.
            raise UsageError("SKERRY_DATABASE_URL: write an @ in the password or the name as %40")
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        kind = parsed.get_backend_name()
        if kind not in ("sqlite", "postgresql", "postgres"):
            raise UsageError(f"the database must be SQLite or PostgreSQL, got {self.name}")
        self.file = _file_of(parsed) if kind == "sqlite" else None
        self._read_only = self.file is not None and _is_read_only(self.file)
        self._frugal = False
        if self.file and self._read_only:
            parsed = _for_reading(self.file)
        self._engine = _sqlite_engine(parsed) if kind == "sqlite" else _postgresql_engine(parsed)
        scoping.install(self._engine)
        self.dialect = self._engine.dialect
        self._needs_actor = False
        file = parsed.database if kind == "sqlite" and "uri" not in parsed.query else None
        self._queue = WriteQueue(file) if file and file != ":memory:" else None
        try:
            if prepare:
                if self.file:
                    if disk.is_full(self.file):
                        disk.Reserve(self.file).give_a_little()
                    private_database(self.file)
                self._prepare()
        except BaseException:
            self.close()
            raise

    def for_requests(self) -> Self:
        """The same, but it refuses a thread that has lost track of who is acting."""
        guarded = copy.copy(self)
        guarded._needs_actor = True
        return guarded

    def _connect(self) -> Connection:
        if self._needs_actor and current_actor() is None:
            raise RuntimeError("use the database inside `acting`, or else `across_projects`")
        return self._engine.connect()

    @across_projects()
    def _prepare(self) -> None:
        """A migration is for every row, whichever project's command comes first."""
        with self.read() as connection:
            current = is_current(connection, self.name)  # It refuses before anything is written.
            if connection.dialect.name == "sqlite":
                if not self._read_only:
                    _switch_to_wal(connection)
            elif not current and connection.scalar(text("SHOW server_encoding")) != "UTF8":
                raise UsageError(
                    f"the database {self.name} cannot hold every file name. Create it with "
                    "ENCODING 'UTF8'"
                )
        if not current:
            with self.write() as connection:
                upgrade(connection, self.name)

    @contextmanager
    def read(self, *, routine: bool = False) -> Iterator[Connection]:
        """For `routine`, see `write`."""
        with self._reporting(), self._connect() as connection:
            if self.dialect.name == "postgresql":
                _begin_on_postgresql(connection, routine=routine, writes=False)
            yield connection
            if routine:
                connection.commit()  # So that the session's list of statements is kept.

    @contextmanager
    def write(
        self, *, outlasts_machine: bool = True, routine: bool = False
    ) -> Iterator[Connection]:
        """A transaction. Keep it short: on SQLite it holds up every other writer.

        A lease need not outlast SQLite's machine, as its holder does not. Such a transaction does
        not wait for the disk; the next one that does takes it along.

        A `routine` transaction is one that each chunk needs. PostgreSQL plans its statements only
        once, so they must have fixed texts and find their rows by index. See also `unanswered`.
        """
        if self._read_only:
            raise UnavailableError(
                f"cannot change the database {self.name}: it or its folder is read-only. "
                "Make them writable, or work on a copy"
            )
        with self._reporting(), self._connect() as connection, ExitStack() as stack:
            stack.enter_context(_calling_afterwards(connection))
            if self._frugal:  # The log then starts anew after each commit, and does not grow.
                sqlite_driver: Any = connection.connection.driver_connection
                sqlite_driver.execute("PRAGMA wal_autocheckpoint = 1")
                stack.callback(sqlite_driver.execute, "PRAGMA wal_autocheckpoint = 1000")
            if self.dialect.name == "postgresql":
                _begin_on_postgresql(connection, routine=routine, writes=True)
                yield connection
                connection.commit()
                return
            if not outlasts_machine:
                driver: Any = connection.connection.driver_connection
                driver.execute("PRAGMA synchronous = NORMAL")
                stack.callback(driver.execute, "PRAGMA synchronous = FULL")
            if self._queue is not None:
                try:
                    stack.enter_context(self._queue.turn(_BUSY_SECONDS))
                except TimeoutError:
                    problem = f"cannot use the database {self.name}: database is locked"
                    raise UnavailableError(problem) from None
            stack.enter_context(connection.begin())
            # A transaction that reads first and writes later would fail instead of waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def shortage(self) -> str | None:
        """Why no work should be stored now. PostgreSQL does not tell how full its disk is."""
        if self.file is None or self._read_only:
            return None
        return disk.shortage(self.file, self._min_free_mb, self.reusable_bytes)

    def reusable_bytes(self) -> int:
        """What deleted rows have left free inside SQLite's file."""
        with self.read() as connection:
            query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
            return int(connection.exec_driver_sql(query).scalar_one())

    def require_room(self, *folders: Path) -> None:
        """Call it before taking on work that writes to the database and to these folders."""
        found = [self.shortage()]
        own = self.file and disk.nearest(self.file).stat().st_dev
        apart = (folder for folder in folders if disk.nearest(folder).stat().st_dev != own)
        found += [disk.shortage(folder, self._min_free_mb) for folder in apart]
        if problem := next(filter(None, found), None):
            raise DiskFullError(problem)
        self._frugal = False
        if self.file:
            disk.Reserve(self.file).keep(self._min_free_mb)

    def make_room(self) -> None:
        """Call it before writes that stop work or free space, which a full disk must not fail."""
        if self.file:
            self._frugal = disk.Reserve(self.file).give_up_if_needed()

    @cached_property
    def _min_free_mb(self) -> float | None:
        return Settings.load().min_free_mb

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeoutError as error:
            problem = "all the connections of this process are busy"
            raise UnavailableError(f"cannot use the database {self.name}: {problem}") from error
        except (DatabaseError, InterfaceError) as error:
            state = getattr(error.orig, "sqlstate", None)
            name = getattr(error.orig, "sqlite_errorname", "")
            failed_to_write = name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN"))
            if (
                state == _DISK_FULL
                or name == "SQLITE_FULL"
                or (failed_to_write and self.file and disk.is_full(self.file))
            ):
                problem = f"the disk of the database {self.name} is full. {disk.REMEDY}"
                raise DiskFullError(problem) from error
            if (
                type(error) is DatabaseError
                or isinstance(error, OperationalError | InterfaceError)
                or error.connection_invalidated
                or state in (*_TRANSIENT_STATES, _NO_PRIVILEGE)
            ):
                problem = cause(error.orig or error)
                raise UnavailableError(f"cannot use the database {self.name}: {problem}") from error
            raise

    def close(self) -> None:
        self._engine.dispose()


def after_commit(connection: Connection, call: Callable[[], object]) -> None:
    """Make a call once this transaction of `Database.write` is stored, and never if it is not."""
    connection.info[_AFTER_COMMIT].append(call)


@contextmanager
def _calling_afterwards(connection: Connection) -> Iterator[None]:
    calls: list[Callable[[], object]] = []
    connection.info[_AFTER_COMMIT] = calls
    yield
    for call in calls:
        call()


def _is_read_only(file: Path) -> bool:
    places = file, file.resolve().parent
    return os.access(file, os.R_OK) and not all(os.access(place, os.W_OK) for place in places)


def _for_reading(file: Path) -> URL:
    """With no log beside it nobody has it open, and SQLite must not try to make one."""
    has_log = Path(f"{file.resolve()}-wal").exists()
    query = {"uri": "true", "mode": "ro", "immutable": str(int(not has_log))}
    return URL.create("sqlite", database=file.absolute().as_uri(), query=query)


def _file_of(url: URL) -> Path | None:
    name = url.database or ""
    if "uri" in url.query:
        name = "" if url.query.get("mode") == "memory" else unquote(urlsplit(name).path)
    return None if name in ("", ":memory:") else Path(name)


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url.set(drivername="sqlite"),
        json_serializer=encoding.dumps,
        json_deserializer=encoding.loads,
        connect_args={"timeout": _BUSY_SECONDS},
    )
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _postgresql_engine(url: URL) -> Engine:
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import make_conninfo

        from skerry.storage.db.postgresql import Connection as Driver
    except ImportError:
        raise UnavailableError(
            "PostgreSQL needs a driver: pip install 'skerry[postgres]'"
        ) from None
    try:
        make_conninfo("", **dict.fromkeys(url.query, ""))
    except ProgrammingError as error:
        raise UsageError(f"SKERRY_DATABASE_URL: {cause(error)}") from None
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**_LIBPQ_OPTIONS, **url.query}),
        json_serializer=encoding.dumps,
        json_deserializer=encoding.loads,
        pool_size=2,  # A worker's process needs one for its work and one for its heartbeat.
        max_overflow=6,
        pool_timeout=10,
    )
    # A pooler such as PgBouncer gives each transaction another session, so nothing may rest on
    # one: no lock outlasts its transaction, and the driver prepares nothing by itself.
    event.listen(engine, "do_connect", lambda _, __, given, named: Driver.open(*given, **named))
    # Otherwise many rows go as a pipeline, and a client that freezes inside one never times out.
    engine.dialect.use_insertmanyvalues_wo_returning = True
    return engine


def _begin_on_postgresql(connection: Connection, *, routine: bool, writes: bool) -> None:
    """This also finds out whether the server has closed a connection that lay in the pool."""

    def begin() -> None:
        driver: Any = connection.connection.driver_connection
        idle_ms, listed = round(IDLE_SECONDS * 1000) if writes else None, None
        if opening := driver.opening(routine=routine, idle_ms=idle_ms):
            answer = connection.exec_driver_sql(opening)
            listed = answer.scalar() if answer.returns_rows else None
        else:
            connection.begin()
        driver.begun(listed, routine=routine, writes=writes)

    try:
        begin()
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        connection.rollback()
        begin()


def commit_with_next(connection: Connection) -> None:
    """The next statement is this routine write's last, so the COMMIT may travel with it."""
    if connection.dialect.name == "postgresql":
        driver: Any = connection.connection.driver_connection
        driver.commits_next = True


@contextmanager
def unanswered(connection: Connection) -> Iterator[None]:
    """The statements in here may wait for the next one outside, or for the commit.

    So they give no rows and no count, and their errors may come later. In a routine transaction on
    PostgreSQL that saves a round trip for each, and a lock that they take is not held across one.
    """
    if connection.dialect.name == "sqlite":
        yield
        return
    driver: Any = connection.connection.driver_connection
    before, driver.deferring = driver.deferring, True
    try:
        yield
    finally:
        driver.deferring = before


def _set_up_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `write` begins transactions itself.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # Removed secrets must not linger in pages.
    # In KiB. A commit that outgrows the cache writes its pages to the log more than once.
    connection.execute("PRAGMA cache_size = -16384")


def _switch_to_wal(connection: Connection) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            # So that `gc` can shrink the file in steps. It must be said before the first page.
            if not connection.exec_driver_sql("PRAGMA page_count").scalar_one():
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL").close()
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            return
        except OperationalError as error:
            # Processes that create the file together collide here, and SQLite does not wait.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def insert_new(connection: Connection, table: type[Base]) -> Insert:
    """An INSERT that passes over rows which are there already."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def update_one(
    connection: Connection, statement: Update, which: Mapping[str, Any], values: Mapping[str, Any]
) -> bool:
    """Returns whether a row changed. Unless a value is SQL, the statement is not built anew."""
    if any(isinstance(value, ColumnElement) for value in values.values()):
        return connection.execute(statement.values(**values), which).rowcount == 1
    return connection.execute(statement, {**which, **values}).rowcount == 1


def follow_indexes(connection: Connection) -> None:
    """Have this transaction take its order from indexes.

    PostgreSQL's statistics take a young job to be tiny, so it would sort all of it for each page.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL enable_sort = off")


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
    return "date_part('epoch', clock_timestamp())"


class UnixTime(FunctionElement[float]):
    """The Unix time of a column of moments."""

    type = Double()
    inherit_cache = True


@compiles(UnixTime, "sqlite")
def _sqlite_unix_time(element: UnixTime, compiler: Any, **options: Any) -> str:
    return f"((julianday({compiler.process(element.clauses, **options)}) - 2440587.5) * 86400.0)"


@compiles(UnixTime, "postgresql")
def _postgresql_unix_time(element: UnixTime, compiler: Any, **options: Any) -> str:
    return f"date_part('epoch', {compiler.process(element.clauses, **options)})"
