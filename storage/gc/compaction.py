"""Gives the space of deleted rows back to the file system.

SQLite moves pages off the end of its file, a few at a time. That needs a map of the pages, which a
database of the first release gains by being written anew. PostgreSQL only cuts off empty ends, so a
table with much unused space is written anew too. A rewrite holds up other work. Unless it is asked
for, it happens only if it is short and no job is active.
"""

import shutil
import time
from pathlib import Path
from typing import Any

from sqlalchemy import exists, select

from skerry._internal.caches import size_of
from skerry.access.projects import across_projects
from skerry.errors import DiskFullError
from skerry.storage.db.database import Database
from skerry.storage.db.statements import run
from skerry.storage.jobs import jobs
from skerry.storage.tables import Base, JobRow

PAGES_AT_ONCE = 256  # The log of one step must fit a full disk's reserve.
SHORT_REWRITE = 512 * 2**20  # Some seconds' worth.
LEAST_GAIN = 256 * 2**10  # Of a rewrite that nobody asked for.
_INCREMENTAL = 2
_STAYS = "The database keeps unused space, which new rows will fill"
_NO_ROOM = f"{_STAYS}: there is no room to write it anew."
_PATIENCE_MS = 1000  # For readers of SQLite's log. Writers wait meanwhile.

_OURS = "c.relname IN :names[text] AND c.relkind = 'r' AND pg_table_is_visible(c.oid)"
_WIDTH = (
    "(SELECT coalesce(sum(s.avg_width * (1 - s.null_frac)), 0) FROM pg_stats s "
    "JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = s.attname "
    "WHERE s.schemaname = n.nspname AND s.tablename = c.relname {})"
)
# What the rows need, by the statistics: in the heap, in each index, and in pieces of large values.
_NEEDED = (
    f"greatest(c.reltuples, 0) * (32 + {_WIDTH.format('')} + (SELECT coalesce(sum(20 + "
    f"{_WIDTH.format('AND a.attnum = ANY(i.indkey)')}), 0) FROM pg_index i "
    "WHERE i.indrelid = c.oid)) + coalesce((SELECT greatest(t.reltuples, 0) * 2048 "
    "FROM pg_class t WHERE t.oid = c.reltoastrelid), 0)"
)
_TABLES = (
    f"SELECT c.relname AS name, pg_total_relation_size(c.oid) AS size, {_NEEDED} AS needed, "
    "pg_has_role(c.relowner, 'USAGE') AS owned, pg_relation_filenode(c.oid) AS file "
    f"FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {_OURS}"
)


def size(database: Database) -> int:
    """On disk: SQLite's file and log, or the tables and indexes in PostgreSQL."""
    if database.dialect.name == "sqlite":
        file = database.file
        return sum(size_of(Path(f"{file.resolve()}{end}")) for end in ("", "-wal")) if file else 0
    with database.read() as connection:
        query = f"SELECT sum(pg_total_relation_size(c.oid)) FROM pg_class c WHERE {_OURS}"
        return int(run(connection, query, names=list(Base.metadata.tables)).scalar_one())


def shrink(database: Database, *, rewrite: bool) -> str | None:
    """Returns why some unused space stays, if it does."""
    try:
        if database.dialect.name == "postgresql":
            return _shrink_postgresql(database, rewrite=rewrite)
        return _shrink_sqlite(database, database.file, rewrite=rewrite) if database.file else None
    except DiskFullError:
        return _NO_ROOM


def _objection(database: Database, needed: float) -> str | None:
    """To a rewrite that nobody asked for."""
    with across_projects(), database.read() as connection:
        active = connection.scalar(select(exists().where(JobRow.state.in_(jobs.ACTIVE))))
    if not active and needed <= SHORT_REWRITE:
        return None
    why = "jobs are active" if active else "it is large"
    return f"{_STAYS}: {why}. `skerry gc --compact` frees it, and holds up other work meanwhile."


def _shrink_sqlite(database: Database, file: Path, *, rewrite: bool) -> str | None:
    with database.read() as connection:
        query = "SELECT auto_vacuum, page_count * page_size FROM "
        query += "pragma_auto_vacuum, pragma_page_count, pragma_page_size"
        mode, whole = connection.exec_driver_sql(query).one()
    unused, notice = database.reusable_bytes(), None
    if mode == _INCREMENTAL:
        _move_pages(database)
    if rewrite or (mode != _INCREMENTAL and unused >= LEAST_GAIN):
        needed = whole - unused
        if shutil.disk_usage(file).free < 2 * needed + LEAST_GAIN:  # A copy, and then its log.
            notice = _NO_ROOM
        elif rewrite or not (notice := _objection(database, needed)):
            with database.read() as connection:
                connection.exec_driver_sql(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
                connection.exec_driver_sql("VACUUM")
    if not empty_log(database) and (unused >= LEAST_GAIN or rewrite):
        return notice or "The database is being read. The next `skerry gc` frees the rest."
    return notice


def _move_pages(database: Database) -> None:
    left = database.reusable_bytes()
    while left:
        with database.write() as connection:
            started = time.monotonic()
            for _ in range(PAGES_AT_ONCE):  # Some versions of the driver run only its first step.
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
            left = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        time.sleep(time.monotonic() - started)  # The other writers' turn.


def empty_log(database: Database) -> bool:
    """The file shrinks only as the log is written back."""
    with database.read() as connection:
        usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PATIENCE_MS}").close()
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}").close()


def _shrink_postgresql(database: Database, *, rewrite: bool) -> str | None:
    tables = _tables(database)
    if not all(table.owned for table in tables.values()):
        return f"{_STAYS}: only the role that owns its tables may shrink them."
    _vacuum(database, "ANALYZE, SKIP_LOCKED", ", ".join(tables))
    notice = None
    for table in sorted(_tables(database).values(), key=lambda each: each.needed):
        # An index that has grown in random order is a third empty, and would soon be again.
        if table.size - table.needed * (1 if rewrite else 2) < LEAST_GAIN:
            continue
        if not rewrite and (objection := _objection(database, table.needed)):
            notice = objection
            continue
        # To wait in line for the lock would hold up all who come after.
        _vacuum(database, "FULL" if rewrite else "FULL, SKIP_LOCKED", table.name)
        if _tables(database)[table.name].file == table.file:
            notice = f"{_STAYS}: the table {table.name} is in use."
    return notice


def _tables(database: Database) -> dict[str, Any]:
    with database.read() as connection:
        return {row.name: row for row in run(connection, _TABLES, names=list(Base.metadata.tables))}


def _vacuum(database: Database, options: str, tables: str) -> None:
    with database.read() as connection:
        connection.commit()  # It runs in no transaction, and the driver begins none by itself.
        connection.exec_driver_sql(f"VACUUM ({options}) {tables}")
