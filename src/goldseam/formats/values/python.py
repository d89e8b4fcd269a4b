"""Converts a column of Python values to an Arrow array, and refuses any that would change.

Arrow's own inference would cut 2.5 to 2 in an integer column, turn text into bytes, and give decimals another scale in
every chunk.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import pyarrow as pa

from goldseam.engines.types import TIMESTAMP, type_name
from goldseam.formats.values.arrow import NANOSECONDS, Unfit
from goldseam.formats.values.json import PastLimit, json_text, value_text

# Python's decimals declare no scale. A fixed one keeps the column's type from run to run; it is also Spark's choice.
_ANY_DECIMAL = pa.decimal128(38, 18)

_NONE = type(None)
_TYPES = {
    _NONE: pa.null(),
    str: pa.string(),
    bytes: pa.binary(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    Decimal: _ANY_DECIMAL,
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}


def plain_value(value: Any) -> Any:
    """Returns a value that Arrow has a type for, or else its text. The result is immutable, so it can be kept."""
    if type(value) in _TYPES:
        return value
    if isinstance(value, Enum):
        return plain_value(value.value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas
        return None
    if isinstance(value, datetime | date | Decimal):
        return _builtin(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, pa.Scalar):
        return plain_value(value.as_py())
    if type(value).__module__ == "numpy":
        # Its tolist() would give a nanosecond timestamp as an integer.
        return str(value) if value.dtype.kind in "mM" else plain_value(value.tolist())
    return _text(value)


def _builtin(value: datetime | date | Decimal) -> datetime | date | Decimal | str:
    if isinstance(value, Decimal):
        return Decimal(value)
    if not isinstance(value, datetime):
        return date(value.year, value.month, value.day)
    return (
        _Nanoseconds(value.isoformat()) if getattr(value, "nanosecond", 0) else datetime.combine(value, value.timetz())
    )


class _Nanoseconds(str):
    """A timestamp that is finer than Python's own."""


def _text(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"PT{Decimal(value // timedelta(microseconds=1)) / 10**6:f}S"
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    try:
        return json_text(value) if isinstance(value, list | tuple | Mapping) else str(value_text(value))
    except PastLimit as cause:
        raise Unfit(f"holds a value whose {cause}") from None


def typed_array(values: Sequence[Any], declared: pa.DataType | None = None) -> pa.Array:
    """Returns an array of the values' own type, or of the one that the source declares if that holds them."""
    classes = set(map(type, values)) - {_NONE}
    if not classes <= _TYPES.keys():
        values = [value if type(value) is _Nanoseconds else plain_value(value) for value in values]
        classes = set(map(type, values)) - {_NONE}
    if _Nanoseconds in classes:
        raise Unfit(NANOSECONDS)
    kind = _inferred(classes, values) if declared is None else declared
    if strays := [found for found in classes if not _holds(kind, found)]:
        raise Unfit(f"is declared as {type_name(kind)}, but holds {_names(strays)} values")
    try:
        return pa.array(values, kind)
    except UnicodeError:
        raise Unfit("holds text that is not valid Unicode") from None
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        raise Unfit(f"holds values that {type_name(kind)} cannot hold exactly") from None


def text_array(values: Sequence[Any]) -> pa.Array:
    return typed_array([value if type(value) in (str, _NONE) else _spelled(value) for value in values], pa.string())


def _spelled(value: Any) -> str | None:
    value = plain_value(value)
    if isinstance(value, float):
        # Never with an exponent, so that a contract can read it as a decimal.
        return f"{Decimal(json.dumps(value)):f}"
    return None if value is None else str(value_text(value))


def _inferred(classes: set[type], values: Sequence[Any]) -> pa.DataType:
    if classes in ({int, float}, {int, Decimal}):
        classes = classes - {int}
    if len(classes) > 1:
        raise Unfit(f"mixes {_names(list(classes))} values")
    if classes == {datetime}:
        zoned = {value.utcoffset() is not None for value in values if value is not None}
        if len(zoned) > 1:
            raise Unfit("mixes timestamps with and without a time zone")
        return TIMESTAMP if zoned.pop() else _TYPES[datetime]
    return _TYPES[next(iter(classes), _NONE)]


def _holds(kind: pa.DataType, found: type) -> bool:
    types = pa.types
    if found is int:
        return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))
    families = {float: types.is_floating, Decimal: types.is_decimal, datetime: types.is_timestamp}
    return bool(families[found](kind) if found in families else kind == _TYPES[found])


def _names(classes: list[type]) -> str:
    return " and ".join(sorted(type_name(_TYPES[found]).partition("(")[0].partition("[")[0] for found in classes))
