"""Reads a query's result from any database. PostgreSQL, MySQL, SQLite and Oracle refine it."""

import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Self

import pyarrow as pa
from sqlalchemy import Connection

from goldseam.codes import Code, LoadError
from goldseam.config.names import column_names, normalize
from goldseam.formats.staging import positions_of
from goldseam.formats.values.arrow import Unfit
from goldseam.formats.values.origin import Origin
from goldseam.formats.values.python import text_array, typed_array
from goldseam.sources.cursor_values import CursorType, CursorValue
from goldseam.sources.database import statements
from goldseam.sources.database.config import SqlEntity
from goldseam.sources.database.statements import Bound, Rows, Statement, execute, quoted, selecting

Batches = Generator[pa.RecordBatch, None, None]
Chunks = Generator[Sequence[Sequence[Any]], None, None]
"""Some rows at a time, as columns."""

_FIRST_CHUNK_ROWS = 64
_CHUNK_BYTES = 16 * 2**20
_BYTES_PER_VALUE = 64
# pyodbc describes a column by its values' class. It says `str` of any that SQLAlchemy converts, as a datetimeoffset.
_BY_CLASS = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}


@dataclass(frozen=True)
class ResultColumn:
    name: str
    type: pa.DataType | None = None
    """None where only the driver's values can tell."""
    precision: int | None = None
    scale: int | None = None

    @classmethod
    def of_decimals(cls, name: str, precision: int | None, scale: int | None) -> Self:
        """Returns a column of decimals. It is text where no decimal of Delta's holds all that it may."""
        return cls(name, cls(name, None, precision, scale).decimal or pa.string())

    @property
    def decimal(self) -> pa.DataType | None:
        """Returns the type that holds the column's decimals, if it declares one that Delta has."""
        precision, scale = self.precision or 0, -1 if self.scale is None else self.scale
        return pa.decimal128(precision, scale) if 0 <= scale <= precision and 0 < precision <= 38 else None


class Reader:
    def __init__(
        self, connection: Connection, entity: SqlEntity, day: date, landed_sample: Callable[[str], pa.Array | None]
    ) -> None:
        self.name = entity.name_on(day)
        self.notes: list[str] = []
        self.faults: dict[str, str] = {}
        """By column, why its type cannot hold the values that have been read."""
        self.types: list[pa.DataType | None] = []
        """The types that the columns declare, once it is open."""
        self._landed_sample = landed_sample
        self._connection = connection
        self._entity = entity
        self._day = day
        self._statement = self._source_statement(typed_dates=True)
        self._running: Rows | None = None
        self._columns: list[ResultColumn] = []

    def open(self) -> list[str]:
        """Describes the result, and returns its column names."""
        self._columns = self._describe()
        self.types = [column.type for column in self._columns]
        names = [column.name for column in self._columns]
        self._titles = _titles(names)
        for position in positions_of(self._entity.as_text, names):
            self._columns[position] = ResultColumn(names[position], pa.string())
        return names

    def may_hide_rows(self) -> bool:
        """Tells whether the database says that it filters the rows for this account. Ask once it is open."""
        return False

    def limit(self, rows: int) -> None:
        """Asks only for so many rows."""
        self._statement = statements.limited(self._statement, rows, self._connection.dialect)

    def narrow(self, position: int, start: CursorValue) -> None:
        """Asks only for the rows whose cursor may be at or after `start`. The loader makes the exact cut."""
        column = self._reference(position)
        kind = self._cursor_type(position, start)
        if pa.types.is_string(kind) and start.kind is CursorType.MOMENT:
            # Zones and separators keep ISO text from sorting by time, but not by more than two days.
            day = max(start.rank.date(), date(1, 1, 3)) - timedelta(days=2)
            self._where(position, (f"NOT ({column} LIKE '____-__-__%' AND {column} < ", Bound(day.isoformat()), ")"))
        elif pa.types.is_binary(kind) and start.kind is CursorType.BINARY and start.text.startswith("0x"):
            # Bytes sort as numbers only among those of one length.
            length = "DATALENGTH" if self._connection.dialect.name == "mssql" else "LENGTH"
            raw = start.rank.to_bytes((len(start.text) - 1) // 2)
            self._where(position, (f"{column} >= ", Bound(raw), f" OR {length}({column}) <> {len(raw)}"))
        elif (least := _least_value(kind, start)) is not None:
            self._where(position, (f"{column} >= ", Bound(least)))

    def project(self, header: Sequence[str], wanted: Collection[str]) -> None:
        """Asks only for the columns that bronze knows by these names, if the source has any."""
        titles, dialect = _titles(header), self._connection.dialect
        places = [place for place, name in enumerate(column_names(header)) if name in wanted]
        named = (f"{self._reference(place)} AS {quoted(titles[place], dialect)}" for place in places)
        if places:
            self._statement = self._selecting(", ".join(named))
            self.open()

    def batches(self) -> Batches:
        """Yields the rows. There is at least one batch, so that an empty result still has its types.

        After a value that does not fit, it reads on, and then raises for all such columns at once.
        """
        with closing(self._chunks()) as chunks:
            yield from (batch for batch in map(self._batch, chunks) if not self.faults)
        if self.faults:
            raise _unfit_columns(self.name, self.faults)

    @staticmethod
    def described(entries: Sequence[Sequence[Any]]) -> list[ResultColumn]:
        """Returns the columns of a DB-API cursor's `description`."""
        return [
            ResultColumn.of_decimals(name, precision, scale)
            if kind is Decimal
            else ResultColumn(name, _BY_CLASS.get(kind) if isinstance(kind, type) else None, precision, scale)
            for name, kind, _, _, precision, scale, *_ in entries
        ]

    def _chunks(self) -> Chunks:
        with self._running or execute(self._connection, self._final_statement(), stream=True) as result:
            yield from _fetched(result, len(self._columns))

    def _batch(self, chunk: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        arrays, fields = [], []
        for position, (column, values) in enumerate(zip(self._columns, chunk, strict=True)):
            try:
                array = self._array(column, values)
            except Unfit as fault:
                self.faults.setdefault(self._titles[position], str(fault))
                array = pa.nulls(len(values))
            arrays.append(array)
            origin = self._origin(position, values, array) if array.type == pa.string() else None
            fields.append(origin.field(column.name) if origin else pa.field(column.name, array.type))
        return pa.record_batch(arrays, pa.schema(fields))

    def _origin(self, position: int, values: Sequence[Any], texts: pa.Array) -> Origin:
        """Returns what a column's values were before they became text."""
        return Origin.of_values(values, texts)

    def _source_statement(self, *, typed_dates: bool) -> Statement:
        query, dialect = self._entity.query, self._connection.dialect
        if query:
            return tuple(statements.query_pieces(query, dialect.name, self._day, typed=typed_dates))
        return statements.table_statement(self.name, dialect)

    def _describe(self) -> list[ResultColumn]:
        """Returns the columns. A snapshot's query runs as written: SQL Server has no WITH or ORDER BY in a subquery."""
        if self._entity.cursor:
            return self.described(self._description())
        self._running = self._run()
        return self.described(self._running.cursor.description)

    def _run(self) -> Rows:
        result = execute(self._connection, self._statement, stream=True)
        if not result.returns_rows:
            raise LoadError(Code.CFG_INVALID, "`query` returns no rows. Give a SELECT.")
        return result

    def _description(self) -> list[Sequence[Any]]:
        with execute(self._connection, (*selecting("*", self._statement), " WHERE 1 = 0")) as result:
            return list(result.cursor.description)

    def _reference(self, position: int) -> str:
        return f"q.{quoted(self._columns[position].name, self._connection.dialect)}"

    def _cursor_type(self, position: int, start: CursorValue) -> pa.DataType:
        if (declared := self.types[position]) and declared != pa.string():
            return declared
        greatest = execute(self._connection, self._selecting(f"MAX({self._reference(position)})")).scalar()
        return pa.int64() if isinstance(greatest, int | Decimal) else typed_array([greatest]).type

    def _where(self, position: int, test: Statement) -> None:
        self._statement = (*self._selecting("*"), " WHERE ", *test, f" OR {self._reference(position)} IS NULL")

    def _selecting(self, columns: str) -> Statement:
        return selecting(columns, self._statement)

    def _final_statement(self) -> Statement:
        return self._statement

    def _array(self, column: ResultColumn, values: Sequence[Any]) -> pa.Array:
        if column.type is not None:
            return text_array(values) if column.type == pa.string() else typed_array(values, column.type)
        if any(isinstance(value, Decimal) for value in values):
            return typed_array(values, column.decimal) if column.decimal else text_array(values)
        return typed_array(values)


def _titles(header: Sequence[str]) -> list[str]:
    """Returns the names, with bronze's for one that has no letter or digit, and so goes by its place."""
    return [title if normalize(title) else name for title, name in zip(header, column_names(header), strict=True)]


def _unfit_columns(source: str, faults: Mapping[str, str]) -> LoadError:
    each = "; ".join(f"the column '{title}' {fault}" for title, fault in faults.items())
    them = "it" if len(faults) == 1 else "them"
    advice = f"To land {them} exactly, as text, add `as_text: [{', '.join(map(normalize, faults))}]`."
    return LoadError(Code.RAW_SCHEMA, f"{source}: {each}. {advice}")


def _least_value(kind: pa.DataType, start: CursorValue) -> int | date | None:
    """Returns a value of the column's own type that is not above `start`, so that an index on it can be used."""
    types = pa.types
    if start.kind is CursorType.NUMBER and (
        types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    ):
        # A float's shortest spelling may lie a little above its value.
        least: int = math.floor(start.rank - (abs(start.rank) / 10**6 if types.is_floating(kind) else 0))
        return least if abs(least) < 2**63 else None
    if start.kind is not CursorType.MOMENT or not 1 < start.rank.year < 9999:
        return None
    # In whole seconds, since SQL Server's driver rounds a `datetime` up from what the server compares.
    moment: datetime = start.rank.astimezone(UTC).replace(microsecond=0)
    if types.is_timestamp(kind):
        return moment if kind.tz else moment.replace(tzinfo=None)
    return moment.date() if types.is_date(kind) else None


def _fetched(result: Rows, width: int) -> Iterator[list[Sequence[Any]]]:
    """Yields chunks of rows as columns. They grow towards a size in memory, however large the rows are."""
    yield [()] * width
    size = _FIRST_CHUNK_ROWS
    while rows := result.fetchmany(size):
        yield list(zip(*rows, strict=True))
        sample = rows[:: max(len(rows) // _FIRST_CHUNK_ROWS, 1)]
        text = sum(len(value) for row in sample for value in row if isinstance(value, str | bytes))
        row_bytes = text // len(sample) + (width + 1) * _BYTES_PER_VALUE
        size = max(min(_CHUNK_BYTES // row_bytes, size * 4), 1)
