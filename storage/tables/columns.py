"""The base of all tables, and the types of their columns."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Connection,
    DateTime,
    Dialect,
    Double,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    event,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase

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


def fill_pages(table: type[Base], *indexes: str) -> None:
    """Have PostgreSQL leave no spare room in indexes to which each job only appends."""

    def fill(_: Any, connection: Connection, **__: Any) -> None:
        for index in indexes if connection.dialect.name == "postgresql" else ():
            connection.exec_driver_sql(f"ALTER INDEX {index} SET (fillfactor = 100)")

    event.listen(table.__table__, "after_create", fill)
