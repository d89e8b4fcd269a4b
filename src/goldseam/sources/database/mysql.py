"""MySQL and MariaDB, which send a TIMESTAMP as the session's clock time, and a FLOAT with only six digits."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

import pyarrow as pa

from goldseam.engines.types import TIMESTAMP
from goldseam.sources.cursor_values import CursorType, CursorValue
from goldseam.sources.database.reader import Reader, ResultColumn, described
from goldseam.sources.database.statements import Bound, Statement, execute, quoted, selecting

# The protocol's numbers for types, and its scale for a FLOAT that declares none.
_FLOAT, _DOUBLE, _TIMESTAMP, _DATE, _DATETIME = 4, 5, 7, 10, 12
_NO_SCALE = 31
_MOMENTS = {_TIMESTAMP: TIMESTAMP, _DATE: pa.date32(), _DATETIME: pa.timestamp("us")}
_ALL_ROWS = 2**64 - 1
_LONGEST_CLOCK_CHANGE = 7200
_EPOCH = datetime.fromisoformat("1970-01-01")


class MysqlReader(Reader):
    """Leaves the session in the server's time zone, since the user's query may count on it."""

    def narrow(self, position: int, start: CursorValue) -> None:
        if self._types[position] != _TIMESTAMP or start.kind is not CursorType.MOMENT:
            super().narrow(position, start)
        elif _LONGEST_CLOCK_CHANGE < (seconds := int(start.rank.timestamp())) < 2**31:
            # Only the clock time can use an index, and only the epoch never goes back.
            column, early = self._reference(position), seconds - _LONGEST_CLOCK_CHANGE
            by_clock = (f"{column} >= FROM_UNIXTIME(", Bound(early), ")")
            self._where(position, (*by_clock, f" AND UNIX_TIMESTAMP({column}) >= ", Bound(seconds)))

    def _describe(self) -> list[ResultColumn]:
        execute(self._connection, ("SET sql_select_limit = 0",))
        with self._run() as result:
            entries: list[Sequence[Any]] = list(result.cursor.description)
        # Not the default, with which a server may cut every result short.
        execute(self._connection, (f"SET sql_select_limit = {_ALL_ROWS}",))
        self._types: list[int] = [_DOUBLE if each[1] == _FLOAT and each[5] < _NO_SCALE else each[1] for each in entries]
        self._names_repeat = len({each[0].lower() for each in entries}) < len(entries)
        return [described(entry) for entry in entries]

    def _reference(self, position: int) -> str:
        name = f"c{position}" if self._names_repeat else self._columns[position].name
        return f"q.{quoted(name, self._connection.dialect)}"

    def _selecting(self, columns: str) -> Statement:
        if not self._names_repeat:
            return super()._selecting(columns)
        names = ", ".join(f"c{position}" for position in range(len(self._columns)))
        return selecting(columns, (f"WITH named ({names}) AS (", *self._statement, "\n) SELECT * FROM named"))

    def _cursor_type(self, position: int, start: CursorValue) -> pa.DataType:
        return _MOMENTS.get(self._types[position]) or super()._cursor_type(position, start)

    def _where(self, position: int, test: Statement) -> None:
        """Also takes the rows with a zero date, which has no order either."""
        zero = f" OR {self._reference(position)} = 0" if self._types[position] in _MOMENTS else ""
        super()._where(position, (*test, zero))

    def _final_statement(self) -> Statement:
        if not {_TIMESTAMP, _FLOAT}.intersection(self._types):
            return self._statement
        forms = {_TIMESTAMP: "CONCAT({0}, '/', COALESCE(FLOOR(UNIX_TIMESTAMP({0})), 0))", _FLOAT: "{0} + 0e0"}
        columns = (forms.get(kind, "{0}").format(self._reference(at)) for at, kind in enumerate(self._types))
        return self._selecting(", ".join(columns))

    def _batch(self, chunk: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        columns = zip(self._types, chunk, strict=True)
        return super()._batch([_restored(kind, values) for kind, values in columns])


def _restored(kind: int, values: Sequence[Any]) -> Sequence[Any]:
    """Returns a column's values from the form in which they were selected."""
    if kind == _TIMESTAMP:
        return [None if value is None else _moment(*value.split("/")) for value in values]
    if kind == _FLOAT:
        # By way of its shortest decimal: 0.1, not 0.10000000149.
        return list(pa.array(values, pa.float32()).cast(pa.string()).cast(pa.float64()).to_pylist())
    return values


def _moment(clock: str, epoch: str) -> datetime | str:
    """Gives the server's clock time the offset that it had then. A zero date stays text, as in other columns."""
    if clock.startswith("0000"):
        return clock
    local = datetime.fromisoformat(clock)
    return local.replace(tzinfo=timezone(local.replace(microsecond=0) - _EPOCH - timedelta(seconds=int(epoch))))
