"""The driver's connection, made cheap for the transactions that a fleet repeats all day.

Most of what a small statement costs PostgreSQL is planning it and waking up for it. So a *routine*
transaction runs prepared statements, and sends those whose answer nobody reads with the next one.

A pooler such as PgBouncer gives each transaction another session, so a client can remember nothing
about one. Instead a statement is named by its hash, each session lists those that it has in a
setting of its own, and a transaction reads that list as it begins.

Statements travel together as one simple query, never as a pipeline: the server does not time out a
client that freezes inside a pipeline.
"""

import hashlib
import re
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
ROUTINE = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; "
    "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off; "
    "SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; "
    f"SELECT current_setting('{_LIST}', true)"
)
# A statement with more parameters lists values, and is unlikely to come again in that length.
MOST_PARAMETERS = 48
MOST_STATEMENTS = 128  # In a session, where each takes some tens of kilobytes.
_PREFIX = "skerry_"
_PLANNED = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b")
# The server infers the other types. It would take a float beside a whole number to be whole too.
_TYPES = {bool: "boolean", int: "bigint", float: "double precision"}


class Connection(psycopg.Connection[Any]):
    """It begins no transaction itself, so that BEGIN can travel with other statements."""

    prepared: set[str] | None = None  # What the session has. None outside a routine transaction.
    deferring = False
    unsent: list[bytes]

    @classmethod
    def open(cls, *arguments: Any, **options: Any) -> Self:
        opened = cls.connect(
            *arguments, **options, autocommit=True, prepare_threshold=None, cursor_factory=_Cursor
        )
        opened.unsent = []
        return opened

    def begin_routine(self, listed: str | None) -> None:
        """`listed` is the answer to `ROUTINE`."""
        self.prepared = set((listed or "").split())

    def commit(self) -> None:
        try:
            if self.unsent:
                _Cursor(self).send(b"COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self.rollback()
            raise
        self.prepared = None
        super().commit()

    def rollback(self) -> None:
        self.prepared, self.unsent = None, []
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
        assert self.prepared is not None
        if name not in self.prepared and len(self.prepared) < MOST_STATEMENTS:
            cursor = psycopg.Cursor(self)
            names = [row[0] for row in cursor.execute("SELECT name FROM pg_prepared_statements")]
            ours = {each.removeprefix(_PREFIX) for each in names if each.startswith(_PREFIX)}
            listing = f"SET {_LIST} = {Literal(' '.join({name, *ours})).as_string(self)}"
            cursor.execute((listing if name in ours else f"{preparation}; {listing}").encode())
            self.prepared = {name, *ours}
        return name in self.prepared


class _Cursor(psycopg.Cursor[Any]):
    connection: Connection

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection = self.connection
        if connection.prepared is None:
            return super().execute(query, params, **options)._at_last_answer()
        statement = connection.spelled(query, {} if params == () else params)
        if connection.deferring:
            connection.unsent.append(statement)
        else:
            self.send(statement)
        return self

    def executemany(self, query: Any, params_seq: Any, **options: Any) -> None:
        if self.connection.unsent:
            self.send()
        super().executemany(query, params_seq, **options)

    def send(self, *last: bytes) -> None:
        """Send all that waits, in one round trip. The cursor then holds the last answer."""
        connection = self.connection
        statements, connection.unsent = [*connection.unsent, *last], []
        try:
            super().execute(b";".join(statements))
        except InvalidSqlStatementName as error:  # A pooler ran DEALLOCATE ALL, and kept the list.
            if connection.info.transaction_status == TransactionStatus.INERROR:
                super().execute(f"ROLLBACK; RESET {_LIST}".encode())
            raise psycopg.OperationalError(str(error)) from error
        self._at_last_answer()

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
