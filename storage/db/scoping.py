"""The one place that keeps projects apart: inside `acting`, every statement sees only one.

It works where SQLAlchemy turns a statement into SQL. A table that belongs to projects is read as
the subquery of the project's rows, and an UPDATE or DELETE of it gains the same condition. A
table's columns say whether it does, so a new one is covered unasked. Rows that go by a job's `key`
are covered through `jobs`, the only place to learn a key.

Outside `acting`, as in a worker, the SQL is as it was written.
"""

import re
from collections.abc import Hashable
from functools import cache
from typing import Any

from sqlalchemy import Delete, Engine, Table, Text, TextClause, Update, bindparam, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.util import LRUCache

from skerry.access.projects import scope, stored_name
from skerry.storage.tables import Base

# They are asked for at each execution, so all projects share one compiled statement.
_VALUES = {
    name: bindparam(name, type_=Text, callable_=value)
    for name, value in (("scope_project", scope), ("scope_prefix", lambda: stored_name("")))
}
_PLACEHOLDER = re.compile(rf":({'|'.join(_VALUES)})\b")
# In SQL that is written out, keywords are in capitals and an alias is not.
_READ = re.compile(r"(?<!DELETE )\b(FROM|JOIN) (\w+)\b(?!\()(?: (?:AS )?([a-z]\w*))?")
_CHANGED = re.compile(r"\b(?:UPDATE|DELETE FROM) (\w+)")


def _by_name(column: str) -> str:
    length = "length(:scope_prefix)"
    rest = f"substr({column}, {length} + 1)"
    return f"substr({column}, 1, {length}) = :scope_prefix AND replace({rest}, '/', '') = {rest}"


def _by_row(table: str, link: str) -> str:
    return f"EXISTS (SELECT 1 FROM {table} own WHERE {link} AND own.project = :scope_project)"


@cache
def condition(name: str) -> str | None:
    """SQL for whether a row of a table is the project's. None if all projects share the table."""
    if (table := Base.metadata.tables.get(name)) is None:
        return None
    if "project" in table.c:
        return f"{name}.project = :scope_project"
    if "job_id" in table.c and not table.c.job_id.nullable:
        return _by_row("jobs", f"own.id = {name}.job_id")
    if "schedule" in table.c and not table.c.schedule.nullable:
        return _by_name(f"{name}.schedule")
    sent = _by_row("blob_owners", "own.kind = blobs.kind AND own.digest = blobs.digest")
    return {
        "projects": "projects.name = :scope_project",
        "schedules": _by_name("schedules.name"),
        "datasets": _by_name("datasets.name"),
        "graphs": _by_row("graph_owners", "own.digest = graphs.digest"),
        "blobs": f"(blobs.kind = 'file' OR {sent})",  # No request can name a file by its digest.
    }.get(name)


def _own_rows(name: str, compiler: Any) -> str:
    sql = f"(SELECT * FROM {name} WHERE {condition(name)})"
    return _PLACEHOLDER.sub(lambda found: compiler.process(_VALUES[found[1]]), sql)


@compiles(Table)
def _table(table: Table, compiler: Any, **options: Any) -> str:
    is_read = options.get("asfrom") and not options.get("iscrud")
    plain: str = compiler.visit_table(table, **options)
    if not (is_read and scope() and condition(table.name)):
        return plain
    alias = options.get("enclosing_alias")
    is_aliased = alias is not None and alias.element is table
    return _own_rows(table.name, compiler) + ("" if is_aliased else f" AS {plain}")


@compiles(Update)
@compiles(Delete)
def _change(statement: Any, compiler: Any, **options: Any) -> str:
    if scope() and (own := condition(statement.table.name)):
        values = (_VALUES[name] for name in set(_PLACEHOLDER.findall(own)))
        statement = statement.where(text(f"({own})").bindparams(*values))
    visit = compiler.visit_update if statement.is_update else compiler.visit_delete
    return str(visit(statement, **options))


@compiles(TextClause)
def _text(clause: TextClause, compiler: Any, **options: Any) -> str:
    sql: str = compiler.visit_textclause(clause, **options)
    if not scope() or _PLACEHOLDER.search(clause.text):
        return sql
    if any(name in ("jobs", "schedules", "datasets") for name in _CHANGED.findall(sql)):
        raise RuntimeError(f"build this with update() or delete(), so that it is scoped: {sql}")

    def own(found: re.Match[str]) -> str:
        word, name, alias = found.groups()
        if condition(name) is None:
            return found[0]
        return f"{word} {_own_rows(name, compiler)} {alias or name}"

    return _READ.sub(own, sql)


class _Compiled(LRUCache[Hashable, Any]):
    """Keeps a statement's scoped form apart from its plain one."""

    def get(self, key: Hashable, default: Any = None) -> Any:
        return super().get((scope() is None, key), default)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        super().__setitem__((scope() is None, key), value)


def install(engine: Engine) -> None:
    engine.update_execution_options(compiled_cache=_Compiled(1000))
