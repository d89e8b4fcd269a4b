"""The bronze types of MySQL's columns, from what the protocol declares, and their values from the driver's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from enum import Enum, auto
from typing import Any

import pyarrow as pa

from goldseam.engines.types import TIMESTAMP
from goldseam.formats.values.arrow import is_moment
from goldseam.sources.database.reader import ResultColumn

# The protocol's numbers for types.
_DECIMALS, _INTEGERS, _STRINGS = (0, 246), (1, 2, 3, 8, 9, 13), (15, 249, 250, 251, 252, 253, 254)
_FLOAT, _DOUBLE, _TIMESTAMP, _BIGINT, _DATE, _TIME, _DATETIME, _BIT, _GEOMETRY = 4, 5, 7, 8, 10, 11, 12, 16, 255
_TYPES = {
    **dict.fromkeys(_INTEGERS, pa.int64()),
    **dict.fromkeys((_FLOAT, _DOUBLE), pa.float64()),
    _TIMESTAMP: TIMESTAMP,
    _DATE: pa.date32(),
    _DATETIME: pa.timestamp("us"),
    _GEOMETRY: pa.binary(),
}
_UNSIGNED_LONG = pa.decimal128(20, 0)
_UNSIGNED_FLAG, _BINARY_FLAG, _BINARY_CHARSET = 32, 128, 63
# The scale of a FLOAT that declares none.
_NO_SCALE = 31
_EPOCH = datetime.fromisoformat("1970-01-01")
_ZERO_DATE = re.compile(r"0000-00-00[ 0:.]*")


class Form(Enum):
    """What has to be done to a column's values."""

    PLAIN = auto()
    TIMESTAMP = auto()
    FLOAT = auto()
    TIME = auto()
    BITS = auto()


@dataclass(frozen=True)
class MysqlColumn:
    result: ResultColumn
    form: Form = Form.PLAIN

    @property
    def is_dated(self) -> bool:
        return self.result.type is not None and is_moment(self.result.type)

    def selected(self, reference: str) -> str:
        """Returns the column's SQL. The server sends a TIMESTAMP as its clock time, and six digits of a FLOAT."""
        if self.form is Form.TIMESTAMP:
            return f"CONCAT({reference}, '/', COALESCE(FLOOR(UNIX_TIMESTAMP({reference})), 0))"
        return f"{reference} + 0e0" if self.form is Form.FLOAT else reference

    def restored(self, values: Sequence[Any]) -> Sequence[Any]:
        """Returns the values from the form in which they were selected and sent."""
        if self.form is Form.PLAIN:
            return values
        if self.form is Form.FLOAT:
            # By way of its shortest decimal: 0.1, not 0.10000000149.
            return list(pa.array(values, pa.float32()).cast(pa.string()).cast(pa.float64()).to_pylist())
        restore = _moment if self.form is Form.TIMESTAMP else self._clock if self.form is Form.TIME else self._number
        return [None if value is None else restore(value) for value in values]

    def continuing(self, landed: pa.Array) -> "MysqlColumn":
        """Returns the column as Goldseam 0.1.0 read it, if bronze has it so. A table never mixes two spellings."""
        text = "".join(landed.to_pylist()) if landed.type == pa.string() else ""
        if self.form is Form.TIME and text.startswith("PT"):
            return MysqlColumn(self.result)
        if self.is_dated and is_zero_date(text):
            return MysqlColumn(ResultColumn(self.result.name, pa.string()), self.form)
        if self.form is Form.BITS and (landed.type == pa.binary() or not re.fullmatch(r"true|false|\d*", text)):
            return MysqlColumn(ResultColumn(self.result.name, pa.binary()))
        return self

    def _clock(self, time: timedelta) -> str:
        """Spells a TIME as the server does. It may be negative, or longer than a day."""
        minutes, seconds = divmod(abs(time) // timedelta(seconds=1), 60)
        fraction = f".{abs(time).microseconds:06}"[: 1 + self.result.scale] if self.result.scale else ""
        return f"{'-' * (time < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"

    def _number(self, bits: bytes | int) -> int:
        number = bits if isinstance(bits, int) else int.from_bytes(bits)
        return bool(number) if self.result.type == pa.bool_() else number


def mysql_columns(cursor: Any) -> list[MysqlColumn]:
    """Returns a result's columns. The DB-API has no place for flags and character sets, so each driver has its own."""
    entries = cursor.description
    if fields := getattr(getattr(cursor, "_result", None), "fields", None):
        return [_column(entry, each.flags, each.charsetnr) for entry, each in zip(entries, fields, strict=True)]
    flags = getattr(cursor, "description_flags", None) or [entry[7] if len(entry) > 7 else 0 for entry in entries]
    return [_column(entry, each, None) for entry, each in zip(entries, flags, strict=True)]


def is_zero_date(value: Any) -> bool:
    return isinstance(value, str) and _ZERO_DATE.fullmatch(value) is not None


def _column(entry: Sequence[Any], flags: int, charset: int | None) -> MysqlColumn:
    name, code, _, _, length, scale = entry[:6]
    is_unsigned = bool(flags & _UNSIGNED_FLAG)
    if code in _DECIMALS:
        # The length counts the point and the sign.
        return MysqlColumn(ResultColumn.of_decimals(name, length and length - (scale > 0) - (not is_unsigned), scale))
    if code == _BIT:
        kind = pa.bool_() if length == 1 else _UNSIGNED_LONG if length in (64, None) else pa.int64()
        return MysqlColumn(ResultColumn(name, kind), Form.BITS)
    if code == _TIME:
        return MysqlColumn(ResultColumn(name, pa.string(), scale=6 if scale is None else scale), Form.TIME)
    if code in _STRINGS and charset is None:
        # Text with a binary collation has this flag too, so only the values can tell.
        return MysqlColumn(ResultColumn(name, None if flags & _BINARY_FLAG or not flags else pa.string()))
    kind = pa.binary() if code in _STRINGS and charset == _BINARY_CHARSET else _TYPES.get(code, pa.string())
    is_rounded = code == _FLOAT and (scale is None or scale >= _NO_SCALE)
    form = Form.TIMESTAMP if code == _TIMESTAMP else Form.FLOAT if is_rounded else Form.PLAIN
    return MysqlColumn(ResultColumn(name, _UNSIGNED_LONG if code == _BIGINT and is_unsigned else kind), form)


def _moment(selected: str) -> datetime | str:
    """Gives the server's clock time the offset that it had then. A zero date stays text, as in other columns."""
    clock, epoch = selected.split("/")
    if clock.startswith("0000"):
        return clock
    local = datetime.fromisoformat(clock)
    return local.replace(tzinfo=timezone(local.replace(microsecond=0) - _EPOCH - timedelta(seconds=int(epoch))))
