"""MySQL and MariaDB."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from goldseam.codes.phrases import listed
from goldseam.config.names import column_names
from goldseam.formats.values.arrow import Unfit, is_moment
from goldseam.sources.cursor_values import CursorType, CursorValue
from goldseam.sources.database.mysql_types import Form, is_zero_date, mysql_columns
from goldseam.sources.database.reader import Batches, Reader, ResultColumn
from goldseam.sources.database.statements import Bound, Statement, execute, quoted, selecting

_ALL_ROWS = 2**64 - 1
_LONGEST_CLOCK_CHANGE = 7200


class MysqlReader(Reader):
    """Leaves the session in the server's time zone, since the user's query may count on it."""

    def narrow(self, position: int, start: CursorValue) -> None:
        if self._sent[position].form is not Form.TIMESTAMP or start.kind is not CursorType.MOMENT:
            super().narrow(position, start)
        elif _LONGEST_CLOCK_CHANGE < (seconds := int(start.rank.timestamp())) < 2**31:
            # Only the clock time can use an index, and only the epoch never goes back.
            column, early = self._reference(position), seconds - _LONGEST_CLOCK_CHANGE
            by_clock = (f"{column} >= FROM_UNIXTIME(", Bound(early), ")")
            self._where(position, (*by_clock, f" AND UNIX_TIMESTAMP({column}) >= ", Bound(seconds)))

    def batches(self) -> Batches:
        self._with_zeros: set[str] = set()
        yield from super().batches()
        if self._with_zeros:
            columns = listed(sorted(self._with_zeros), 10)
            self.notes.append(f"Zero dates in {columns} landed as null. `as_text` would keep them as they are.")

    def _describe(self) -> list[ResultColumn]:
        execute(self._connection, ("SET sql_select_limit = 0",))
        with self._run() as result:
            self._sent = mysql_columns(result.cursor)
        # Not the default, with which a server may cut every result short.
        execute(self._connection, (f"SET sql_select_limit = {_ALL_ROWS}",))
        names = [each.result.name for each in self._sent]
        for position, (column, name) in enumerate(zip(self._sent, column_names(names), strict=True)):
            was_other = column.form in (Form.TIME, Form.BITS) or column.is_dated
            if was_other and (landed := self._landed_sample(name)) is not None:
                self._sent[position] = column.continuing(landed)
        self._names_repeat = len({*map(str.lower, names)}) < len(names)
        return [each.result for each in self._sent]

    def _reference(self, position: int) -> str:
        name = f"c{position}" if self._names_repeat else self._columns[position].name
        return f"q.{quoted(name, self._connection.dialect)}"

    def _selecting(self, columns: str) -> Statement:
        if not self._names_repeat:
            return super()._selecting(columns)
        names = ", ".join(f"c{position}" for position in range(len(self._columns)))
        return selecting(columns, (f"WITH named ({names}) AS (", *self._statement, "\n) SELECT * FROM named"))

    def _where(self, position: int, test: Statement) -> None:
        """Also takes the rows with a zero date, which has no order either."""
        zero = f" OR {self._reference(position)} = 0" if self._sent[position].is_dated else ""
        super()._where(position, (*test, zero))

    def _final_statement(self) -> Statement:
        references = [self._reference(position) for position in range(len(self._sent))]
        selected = [column.selected(each) for column, each in zip(self._sent, references, strict=True)]
        return self._statement if selected == references else self._selecting(", ".join(selected))

    def _batch(self, chunk: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        return super()._batch([column.restored(values) for column, values in zip(self._sent, chunk, strict=True)])

    def _array(self, column: ResultColumn, values: Sequence[Any]) -> pa.Array:
        # The driver leaves as text what is no day of the calendar.
        if column.type and is_moment(column.type) and str in map(type, values):
            if any(isinstance(value, str) and not is_zero_date(value) for value in values):
                raise Unfit("holds dates that are in no calendar, such as one with the month 00")
            values = [None if isinstance(value, str) else value for value in values]
            self._with_zeros.add(column.name)
        return super()._array(column, values)
