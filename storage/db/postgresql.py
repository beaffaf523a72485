"""The driver's connection, made cheap for the transactions that a fleet repeats all day.

Most of what a small statement costs PostgreSQL is planning it and waking up for it. So a *routine*
transaction runs prepared statements, and sends those whose answer nobody reads with the next one.

A pooler such as PgBouncer gives each transaction another session, so its client remembers nothing
about one. A statement is named by its hash, each session lists those that it has in a setting of
its own, and a transaction reads that list as it begins. A connection that has a session to itself
is spared that round trip, and keeps the routine's settings from one transaction to the next.

Statements travel together as one simple query, never as a pipeline: the server does not time out a
client that freezes inside a pipeline.
"""

import hashlib
import re
import selectors
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.errors import InvalidSqlStatementName
from psycopg.pq import TransactionStatus
from psycopg.sql import Literal

_LIST = "skerry.prepared"
# A plan is made once, perhaps while the tables are empty, and must suit them at any size. Only a
# plain index scan marks the entries of dead rows, which the queue leaves behind at a great rate.
_PLANNING = {
    "plan_cache_mode": "force_generic_plan",
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "jit"), "off"),
    **dict.fromkeys(("enable_hashjoin", "enable_mergejoin"), "off"),
}
_IDLE_LIMIT = "idle_in_transaction_session_timeout"
# A statement with more parameters lists values, and is unlikely to come again in that length.
MOST_PARAMETERS = 48
MOST_STATEMENTS = 128  # In a session, where each takes some tens of kilobytes.
_PREFIX = "skerry_"
_PLANNED = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b")
# The server infers the other types. It would take a float beside a whole number to be whole too.
_TYPES = {bool: "boolean", int: "bigint", float: "double precision"}


class Connection(psycopg.Connection[Any]):
    """It begins no transaction itself, so that BEGIN can travel with other statements."""

    routine = False  # Whether the present transaction is.
    deferring = False
    commits_next = False
    unsent: list[bytes]
    _known: set[str]  # The statements that the session has.
    _own_session: bool
    _settings: Mapping[str, object]  # Those that it has left on a session of its own.

    @classmethod
    def open(cls, *arguments: Any, **options: Any) -> Self:
        opened = cls.connect(
            *arguments, **options, autocommit=True, prepare_threshold=None, cursor_factory=_Cursor
        )
        opened.unsent, opened._known, opened._settings = [], set(), {}
        # A pooler makes up the process id that it tells its client.
        process = opened.execute("SELECT pg_backend_pid()").fetchone()
        opened._own_session = process == (opened.info.backend_pid,)
        return opened

    def opening(self, *, routine: bool, idle_ms: int | None) -> str | None:
        """What to run before `begun`, if anything. Without `idle_ms` the transaction only reads."""
        limit = {} if idle_ms is None else {_IDLE_LIMIT: idle_ms}
        if routine and self._own_session:
            wanted = {**self._settings, **_PLANNING, **limit}
            if wanted == self._settings and self._is_quiet():
                return None
            self._settings = wanted
            return "; ".join(f"SET {name} = {value}" for name, value in wanted.items())
        statements = ["BEGIN"]
        if self._settings:  # In a transaction of their own, or a rollback would bring them back.
            statements += [*(f"RESET {name}" for name in self._settings), "COMMIT", "BEGIN"]
            self._settings = {}
        local = {**_PLANNING, **limit} if routine else limit
        statements += [f"SET LOCAL {name} = {value}" for name, value in local.items()]
        return "; ".join(statements + [f"SELECT current_setting('{_LIST}', true)"] * routine)

    def begun(self, listed: str | None, *, routine: bool, writes: bool) -> None:
        """`listed` is the answer to the `opening`, if it has one."""
        self.routine = routine
        if routine and not self._own_session:
            self._known = set((listed or "").split())
        elif routine and writes:
            self.unsent = [b"BEGIN"]

    def _is_quiet(self) -> bool:
        """An idle connection has something to read only if it is closed, or about to be."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.fileno(), selectors.EVENT_READ)
            return not selector.select(0)

    def commit(self) -> None:
        try:
            if self.unsent:
                _Cursor(self).send(b"COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self.rollback()
            raise
        self.routine = self.commits_next = False
        super().commit()

    def rollback(self) -> None:
        self.routine, self.commits_next, self.unsent = False, False, []
        super().rollback()

    def spelled(self, sql: str, values: Mapping[str, Any] | None) -> bytes:
        """A statement with its values, as the call of a prepared one if it can be."""
        if values is not None and len(values) <= MOST_PARAMETERS and _PLANNED.match(sql):
            types = tuple(_TYPES.get(type(value), "unknown") for value in values.values())
            name, preparation = _preparation(sql, tuple(values), types)
            if self._has(name, preparation):
                given = b",".join(Literal(value).as_bytes(self) for value in values.values())
                return f"EXECUTE {_PREFIX}{name}".encode() + (given and b"(%s)" % given)
        return psycopg.ClientCursor(self).mogrify(sql, values).encode()

    def _has(self, name: str, preparation: str) -> bool:
        """Prepares it if there is room. The list may lack it: a rollback undoes only the list."""
        if name not in self._known and len(self._known) < MOST_STATEMENTS:
            cursor = psycopg.Cursor(self)
            names = [row[0] for row in cursor.execute("SELECT name FROM pg_prepared_statements")]
            ours = {each.removeprefix(_PREFIX) for each in names if each.startswith(_PREFIX)}
            listing = f"SET {_LIST} = {Literal(' '.join({name, *ours})).as_string(self)}"
            cursor.execute((listing if name in ours else f"{preparation}; {listing}").encode())
            self._known = {name, *ours}
        return name in self._known

    def forget_statements(self) -> None:
        """Something has run DEALLOCATE ALL, as a pooler may, which leaves the list standing."""
        self._known = set()
        failed = self.info.transaction_status == TransactionStatus.INERROR
        psycopg.Cursor(self).execute(f"{'ROLLBACK;' * failed} RESET {_LIST}".encode())


class _Cursor(psycopg.Cursor[Any]):
    connection: Connection

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection = self.connection
        if not connection.routine:
            return super().execute(query, params, **options)._at_last_answer()
        statement = connection.spelled(query, {} if params == () else params)
        if connection.deferring:
            connection.unsent.append(statement)
        elif connection.commits_next:
            connection.routine = connection.commits_next = False
            self.send(statement, then_commit=True)
        else:
            self.send(statement)
        return self

    def executemany(self, query: Any, params_seq: Any, **options: Any) -> None:
        if self.connection.unsent:
            self.send()
        super().executemany(query, params_seq, **options)

    def send(self, *last: bytes, then_commit: bool = False) -> None:
        """Send all that waits, in one round trip. The cursor then holds the last one's answer."""
        connection = self.connection
        statements, connection.unsent = [*connection.unsent, *last], []
        try:
            super().execute(b";".join(statements + [b"COMMIT"] * then_commit))
        except InvalidSqlStatementName as error:
            connection.forget_statements()
            raise psycopg.OperationalError(str(error)) from error
        for _ in statements[1:]:
            self.nextset()

    def _at_last_answer(self) -> Self:
        while self.nextset():
            pass
        return self


@lru_cache(maxsize=4 * MOST_STATEMENTS)
def _preparation(sql: str, keys: tuple[str, ...], types: tuple[str, ...]) -> tuple[str, str]:
    """The statement's name, and the command that prepares it."""
    numbered = sql % {key: f"${number}" for number, key in enumerate(keys, 1)}
    definition = f"({', '.join(types)}) AS {numbered}" if types else f"AS {numbered}"
    name = hashlib.sha256(definition.encode()).hexdigest()[:16]
    return name, f"PREPARE {_PREFIX}{name} {definition}"
