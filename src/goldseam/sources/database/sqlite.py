"""Reads SQLite, where a column may hold values of any type whatever it declares."""

import re

import pyarrow as pa

from goldseam.sources.cursor_values import CursorType, CursorValue
from goldseam.sources.database.reader import Reader, ResultColumn
from goldseam.sources.database.statements import Statement, execute, spelled

# SQLite's own rules of affinity, in its order.
_AFFINITIES = {"INT": pa.int64(), "CHAR|CLOB|TEXT": pa.string(), "BLOB": pa.binary(), "REAL|FLOA|DOUB": pa.float64()}
_UNDECLARED_NAMES = (
    "SELECT c.name FROM main.sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' "
    "AND t.rootpage > 0 GROUP BY c.name HAVING max(c.type = '') AND NOT max(c.type LIKE '%BLOB%')"
)


class SqliteReader(Reader):
    """Takes each column's type from its declaration, so that it does not change with the values.

    SQLite has no decimals, dates or booleans. Columns that declare them, and computed ones, land as text.
    """

    def _source_statement(self, *, typed_dates: bool) -> Statement:
        return super()._source_statement(typed_dates=False)

    def _describe(self) -> list[ResultColumn]:
        self._declared = self._declarations()
        names = [entry[0] for entry in self._description()]
        return [
            ResultColumn(_as_selected(name, names), _type(kind))
            for name, kind in zip(names, self._declared, strict=True)
        ]

    def _declarations(self) -> list[str]:
        """Returns the declared types, which the driver does not tell but a view does. That lives outside the file."""
        execute(self._connection, ("DROP VIEW IF EXISTS temp._goldseam",))
        execute(self._connection, ("CREATE TEMP VIEW _goldseam AS ", spelled(self._statement, lambda _: "NULL")))
        columns = execute(self._connection, ("SELECT name, upper(type) FROM pragma_table_info('_goldseam')",)).all()
        # In newer versions, a view also says BLOB of a column that declares nothing.
        undeclared = set(execute(self._connection, (_UNDECLARED_NAMES,)).scalars())
        return ["" if kind == "BLOB" and name in undeclared else kind for name, kind in columns]

    def _cursor_type(self, position: int, start: CursorValue) -> pa.DataType:
        # Without text affinity, numbers compare as numbers and all text sorts above them, so none is passed over.
        compares_as_text = re.search("CHAR|CLOB|TEXT|^$", self._declared[position])
        return pa.string() if compares_as_text or start.kind is not CursorType.NUMBER else pa.int64()


def _type(declared: str) -> pa.DataType:
    return next((kind for pattern, kind in _AFFINITIES.items() if re.search(pattern, declared)), pa.string())


def _as_selected(name: str, names: list[str]) -> str:
    """Returns a column's name as the query gave it. A subquery renames a repeated `id` to `id:1`."""
    stem = re.sub(r":\d+$", "", name)
    return stem if stem.lower() in map(str.lower, names) else name
