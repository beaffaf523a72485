"""SQL of a fixed text for both databases, where the exact shape of a query decides its cost."""

import json
import re
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, CursorResult, TextClause, text

_LIST = re.compile(r"IN :(\w+)\[(\w+)\]")
_LOCK = re.compile(r" FOR (UPDATE|KEY SHARE)( SKIP LOCKED)?")
# Ends a subquery that the planner must run as it is written, rather than merge with its query.
AS_WRITTEN = f"LIMIT {2**62}"


def run(connection: Connection, sql: str, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
    """`IN :name[type]` takes a list as one value. SQLite, with its one writer, locks no rows."""
    dialect = connection.dialect.name
    if dialect == "sqlite":
        values = {k: json.dumps(v) if isinstance(v, list) else v for k, v in values.items()}
    return connection.execute(_for_dialect(dialect, sql), values)


@lru_cache(maxsize=256)
def _for_dialect(dialect: str, sql: str) -> TextClause:
    if dialect == "sqlite":
        return text(_LOCK.sub("", _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql)))
    return text(_LIST.sub(r"= ANY(CAST(:\1 AS \2[]))", sql))


def by_index(connection: Connection) -> None:
    """Have this transaction find and order rows by indexes.

    PostgreSQL's statistics take a young job to be tiny, so it would read all of it for each page.
    The penalties on the other ways would have each query compiled, unless that is off too.
    """
    if connection.dialect.name == "postgresql":
        names = ("enable_sort", "enable_seqscan", "enable_bitmapscan", "jit")
        run(connection, "SELECT " + ", ".join(f"set_config('{n}', 'off', true)" for n in names))
