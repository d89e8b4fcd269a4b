"""Oracle, through python-oracledb or cx_Oracle."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.sources.database.reader import Reader, ResultColumn

_TYPES = {
    "BINARY_DOUBLE": pa.float64(),
    "BINARY_FLOAT": pa.float64(),
    "BOOLEAN": pa.bool_(),
    # A DATE has a time of day.
    **dict.fromkeys(("DATE", "TIMESTAMP"), pa.timestamp("us")),
    **dict.fromkeys(("RAW", "LONG_RAW", "BLOB"), pa.binary()),
}
_ZONED = (
    "drops the time zone of the column {0}, so its times could be hours off. In a `query`, "
    "select TO_CHAR({0}, 'YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM') AS {0} in its place."
)
_HANDLE = "gives only a handle for the column {0}. In a `query`, select its parts as text, or leave it out."
_REFUSED = {
    **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), _ZONED),
    **dict.fromkeys(("OBJECT", "BFILE", "CURSOR"), _HANDLE),
}


class OracleReader(Reader):
    def _describe(self) -> list[ResultColumn]:
        driver: Any = self._connection.connection.dbapi_connection
        driver.outputtypehandler = partial(exact_numbers, driver.outputtypehandler)
        return super()._describe()

    @staticmethod
    def described(entries: Sequence[Sequence[Any]]) -> list[ResultColumn]:
        kinds = [_type_name(entry[1]) for entry in entries]
        named = list(zip(entries, kinds, strict=True))
        if faults := [f"Oracle's driver {_REFUSED[kind].format(each[0])}" for each, kind in named if kind in _REFUSED]:
            raise LoadError(Code.CFG_INVALID, " ".join(faults))
        return [
            ResultColumn.of_decimals(each[0], each[4], each[5])
            if kind == "NUMBER"
            else ResultColumn(each[0], _TYPES.get(kind, pa.string()))
            for each, kind in named
        ]


def exact_numbers(
    otherwise: Callable[..., Any], cursor: Any, name: str, kind: Any, size: int, precision: int, scale: int
) -> Any:
    """Fetches each NUMBER as a decimal. SQLAlchemy's handler rounds a FLOAT, or a NUMBER(p,-s), to a double."""
    if _type_name(kind) == "NUMBER":
        return cursor.var(Decimal, arraysize=cursor.arraysize)
    return otherwise(cursor, name, kind, size, precision, scale)


def _type_name(type_code: Any) -> str:
    return str(type_code.name).removeprefix("DB_TYPE_")
