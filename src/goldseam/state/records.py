"""What the store's tables are declared with, and `Records`, which reads and writes a dataclass as a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, date, datetime
from importlib import import_module
from types import NoneType
from typing import Any, Generic, TypeVar, cast, get_args

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Table, select
from sqlalchemy.schema import SchemaItem

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

Query = sa.Select[*tuple[Any, ...]]

# SQLite numbers rows by itself only in an INTEGER key.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Instant(sa.TypeDecorator[datetime]):
    """A timestamp that is stored in UTC and read back with its zone, which SQLite would drop."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], datetime | None] | None:
        """Parses SQLite's text in one step. That is several times as quick, and a tick reads thousands."""
        usual = super().result_processor(dialect, coltype)
        if dialect.name != "sqlite" or usual is None:
            return usual
        return lambda text: datetime.fromisoformat(text + "Z") if text and text[-7] == "." else usual(text)


def storable(text: str) -> str:
    """Returns text with what a store refuses escaped: a NUL for PostgreSQL, and a lone surrogate for any."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def select_fields(kind: type, table: Table) -> Query:
    """Returns a query for the columns that are the fields of a dataclass, in its order."""
    return select(*(table.c[each.name] for each in fields(kind)))


_COLUMN_TYPES: dict[type, Any] = {
    str: sa.String,
    int: sa.Integer,
    float: sa.Float,
    bool: sa.Boolean,
    date: sa.Date,
    datetime: Instant,
}

R = TypeVar("R")


class Records(Generic[R]):
    """A table that is declared by a dataclass: a column for each field, nullable where the field may be None.

    The primary key is the fields in `key`, or a `serial` column that the database numbers, which need not be a field.
    Fields in `text` get TEXT and those in `big` BIGINT; sequences and mappings are stored as JSON.
    """

    def __init__(
        self,
        kind: type[R],
        name: str,
        *more: SchemaItem,
        key: Sequence[str] = (),
        serial: str | None = None,
        text: Sequence[str] = (),
        big: Sequence[str] = (),
        indexed: Sequence[str] = (),
    ) -> None:
        own = fields(cast(Any, kind))
        columns: list[Column[Any]] = [Column(serial, Serial, primary_key=True)] if serial else []
        for each in (each for each in own if each.name != serial):
            is_optional = NoneType in get_args(each.type)
            usual = _COLUMN_TYPES.get(_bare_type(each.type), sa.JSON(none_as_null=is_optional))
            stored = sa.Text if each.name in text else sa.BigInteger if each.name in big else usual
            columns.append(Column(each.name, stored, primary_key=each.name in key, nullable=is_optional))
        self.table = Table(name, metadata, *columns, *more, *(sa.Index(None, each) for each in indexed))
        self.c = self.table.c
        self._kind, self._serial, self._query = kind, serial, select_fields(kind, self.table)
        self._by_keyword = any(each.kw_only for each in own)
        self._statements: dict[object, Any] = {}

    def where(self, *conditions: Any, **equal: Any) -> Query:
        """Returns a query for `read`."""
        return self._query.where(*conditions).filter_by(**equal)

    def read(self, connection: Connection, query: Query, parameters: Mapping[str, Any] | None = None) -> list[R]:
        rows = connection.execute(query, parameters).all()
        return [self._kind(**row._asdict()) for row in rows] if self._by_keyword else [self._kind(*row) for row in rows]

    def find(self, connection: Connection, *conditions: Any, **equal: Any) -> list[R]:
        """Returns the matching records in the order of their key."""
        query, parameters = self._matching(self._in_order, conditions, equal)
        return self.read(connection, query, parameters)

    def get(self, connection: Connection, **key: Any) -> R | None:
        return next(iter(self.find(connection, **key)), None)

    def count(self, connection: Connection, *conditions: Any) -> int:
        return connection.execute(select(sa.func.count()).select_from(self.table).where(*conditions)).scalar_one()

    def values(self, record: R) -> dict[str, Any]:
        """Returns a record's columns, without the number that the database gives it."""
        return {name: value for name, value in vars(record).items() if name != self._serial}

    def insert(self, connection: Connection, *records: R) -> None:
        if records:
            connection.execute(self.table.insert(), [*map(self.values, records)])

    def add(self, connection: Connection, *records: R) -> None:
        """Inserts the records whose key is new, and leaves the others as they are stored."""
        if records:
            # Only the dialect in use, since PostgreSQL's takes long to import.
            insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(self.table)
            connection.execute(insert.on_conflict_do_nothing(), [*map(self.values, records)])

    def update(self, connection: Connection, record: R, **values: Any) -> bool:
        """Sets these columns of a record's row, or with none given, all of them. Returns whether it has a row."""
        key = {column.name: getattr(record, column.name) for column in self.table.primary_key}
        statement, parameters = self._matching(self.table.update, (), key)
        return bool(connection.execute(statement, (values or self.values(record)) | parameters).rowcount)

    def save(self, connection: Connection, *records: R) -> None:
        """Updates each record's row, or inserts it."""
        # An upsert would be compiled anew each time, and most records are there already.
        for record in records:
            if not self.update(connection, record):
                self.add(connection, record)

    def change(self, connection: Connection, values: dict[str, Any], *conditions: Any, **equal: Any) -> bool:
        """Sets columns of the matching rows, and returns whether there were any."""
        matching = self.table.update().where(*conditions).filter_by(**equal)
        return bool(connection.execute(matching.values(values)).rowcount)

    def remove(self, connection: Connection, *conditions: Any, **equal: Any) -> int:
        """Deletes the matching rows, and returns their number."""
        return int(connection.execute(*self._matching(self.table.delete, conditions, equal)).rowcount)

    def _in_order(self) -> Query:
        return self._query.order_by(*self.table.primary_key)

    def _matching(
        self, verb: Callable[[], Any], conditions: Sequence[Any], equal: Mapping[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """Returns a statement on the matching rows, and its parameters. It is kept, since it is slow to build."""
        # These stay in the text, where a partial index can match them.
        literal = {name: value for name, value in equal.items() if value is None or isinstance(value, bool)}
        if (statement := self._statements.get(shape := (verb, *equal, *literal.items()))) is None:
            marks: dict[str, Any] = {name: literal.get(name, sa.bindparam(f"wanted_{name}")) for name in equal}
            statement = self._statements[shape] = verb().filter_by(**marks)
        parameters = {f"wanted_{name}": value for name, value in equal.items() if name not in literal}
        return statement.where(*conditions) if conditions else statement, parameters


def _bare_type(annotation: Any) -> Any:
    """Returns `X` for `X | None`."""
    return get_args(annotation)[0] if NoneType in get_args(annotation) else annotation
