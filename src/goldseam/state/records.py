"""What every table of the store is declared with."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from importlib import import_module
from typing import Any, Generic, TypeVar, cast

from sqlalchemy import (
    BigInteger,
    Connection,
    DateTime,
    Dialect,
    Integer,
    MetaData,
    Select,
    Table,
    TypeDecorator,
    select,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only in an INTEGER key.
Serial = BigInteger().with_variant(Integer(), "sqlite")


class Instant(TypeDecorator[datetime]):
    """Stored in UTC, and read back with its zone, which SQLite would drop."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[Any], datetime | None] | None:
        """SQLite keeps text. Reading it in one step is several times as quick, and a tick reads thousands."""
        usual = super().result_processor(dialect, coltype)
        if dialect.name != "sqlite" or usual is None:
            return usual
        return lambda text: datetime.fromisoformat(text + "Z") if text and text[-7] == "." else usual(text)


R = TypeVar("R")


@dataclass(frozen=True)
class Records(Generic[R]):
    kind: Callable[..., R]
    table: Table

    def find(self, connection: Connection, *conditions: Any, **equal: Any) -> list[R]:
        """In the order of their key."""
        query = select(*(self.table.c[each.name] for each in fields(cast(Any, self.kind))))
        query = query.where(*conditions).filter_by(**equal).order_by(*self.table.primary_key)
        return [self.kind(*row) for row in connection.execute(query).all()]

    def get(self, connection: Connection, **key: Any) -> R | None:
        return next(iter(self.find(connection, **key)), None)

    def save(self, connection: Connection, *records: R) -> None:
        # An upsert would be compiled anew each time, and most records are there already.
        for values in map(vars, records):
            key = [column == values[column.name] for column in self.table.primary_key]
            if not connection.execute(self.table.update().where(*key), values).rowcount:
                connection.execute(self._insert(connection).on_conflict_do_nothing(), values)

    def add(self, connection: Connection, *records: R) -> None:
        """Leaves those that are there already as they are."""
        if records:
            connection.execute(self._insert(connection).on_conflict_do_nothing(), [*map(vars, records)])

    def change(self, connection: Connection, values: dict[str, Any], **equal: Any) -> bool:
        return bool(connection.execute(self.table.update().filter_by(**equal).values(values)).rowcount)

    def remove(self, connection: Connection, *conditions: Any, **equal: Any) -> None:
        connection.execute(self.table.delete().where(*conditions).filter_by(**equal))

    def _insert(self, connection: Connection) -> Any:
        # Only the dialect in use, since PostgreSQL's takes long to import.
        return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(self.table)


def query_for(kind: type, table: Table) -> Select[*tuple[Any, ...]]:
    return select(*(table.c[each.name] for each in fields(kind)))
