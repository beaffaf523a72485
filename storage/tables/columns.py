"""The base of all tables, and the types of their columns."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    DateTime,
    Dialect,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    event,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, MappedColumn, mapped_column

from skerry.access.projects import DEFAULT, current_project, stored_name
from skerry.storage.tables.encoding import Verbatim, storable

Json = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
Serial = BigInteger().with_variant(Integer(), "sqlite")
OrderedJson = JSON(none_as_null=True)  # JSONB would sort the keys.


class ExactJson(TypeDecorator[dict[str, Any]]):
    """JSON that comes back as it went in, even with a path that is not UTF-8."""

    impl = OrderedJson
    cache_ok = True

    def process_bind_param(self, value: dict[str, Any] | None, dialect: Dialect) -> Any:
        return None if value is None else Verbatim(value)


class AnyText(TypeDecorator[str]):
    """Text in which what a database would refuse is escaped."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else storable(value)


class OwnName(TypeDecorator[str]):
    """A name that is unique only within a project. It is stored behind the project's.

    Inside `acting` that does not show. A worker sees the stored name, and can pass it back.
    """

    impl = AnyText
    cache_ok = True

    def __init__(self, separator: str = "/") -> None:
        """No such name may hold the separator."""
        super().__init__()
        self.separator = separator

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and stored_name(value, self.separator)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.removeprefix(stored_name("", self.separator))


def project_column(*, primary_key: bool = False) -> MappedColumn[str]:
    """A table that has one is scoped by it (`db/scoping.py`), and new rows fill it in."""
    return mapped_column(default=current_project, server_default=DEFAULT, primary_key=primary_key)


# Sorted by code point on both databases, whatever the server's locale.
SourceName = AnyText().with_variant(AnyText(collation="C"), "postgresql")


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite by itself would return it without its zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {
        str: AnyText,
        float: Double,
        datetime: Moment,
        dict[str, Any]: Json,
        list[Any]: Json,
    }


@event.listens_for(Column, "before_parent_attach")
def _own_names(column: Column[Any], table: Any) -> None:
    """Each column with a schedule's or a dataset's name is an `OwnName`, so none can forget it."""
    if isinstance(table, Table) and table.metadata is Base.metadata:
        named = {f"{table.name}.{column.name}", *(k.target_fullname for k in column.foreign_keys)}
        if column.name in ("schedule", "dataset") or named & {"schedules.name", "datasets.name"}:
            column.type = OwnName()


def fill_pages(table: type[Base], *indexes: str) -> None:
    """Have PostgreSQL leave no spare room in indexes to which each job only appends."""

    def fill(_: Any, connection: Connection, **__: Any) -> None:
        for index in indexes if connection.dialect.name == "postgresql" else ():
            connection.exec_driver_sql(f"ALTER INDEX {index} SET (fillfactor = 100)")

    event.listen(table.__table__, "after_create", fill)
