"""Decodes a value of Kafka Connect's JSON by its schema, which is where a decimal's scale and a time's unit are."""

import binascii
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

from goldseam.batch import UNAVAILABLE
from goldseam.config.contract import NUMBERS, TIMES, Column
from goldseam.formats.values.json import Number, value_text

# As a column of text, of bytes or of hstore has it, and then a list of numbers.
_PLACEHOLDERS = (
    UNAVAILABLE,
    b64encode(UNAVAILABLE.encode()).decode(),
    UNAVAILABLE.encode().hex(),
    f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}',
)
_AS_NUMBERS = [str(code) for code in UNAVAILABLE.encode()]
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_DATES = (f"{_CONNECT}Date", f"{_DEBEZIUM}Date")
_PLACES = {"": 3, "Micro": 6, "Nano": 9}
_TIMESTAMPS = {f"{_CONNECT}Timestamp": 3} | {f"{_DEBEZIUM}{unit}Timestamp": each for unit, each in _PLACES.items()}
_TIMES_OF_DAY = {f"{_CONNECT}Time": 3} | {f"{_DEBEZIUM}{unit}Time": each for unit, each in _PLACES.items()}
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)")
_READS_AS_NUMBER = re.compile(r"\+?[0-9]+(?:[eE]\+?[0-9]+)?|Infinity")
_WIDEST_SCALE = 1000

COMMIT_TIME = {"name": f"{_DEBEZIUM}Timestamp"}
"""The schema of `source.ts_ms`, which an event gives only as a number."""


class Kind(StrEnum):
    """What a decoded text stands for."""

    TEXT = "text"
    NUMBER = "number"
    TIME = "time"
    ENCODED = "encoded"
    """It cannot be read without a schema."""
    EITHER = "either"
    """Digits that are also base64. They are encoded if other values of their column are."""
    UNCHANGED = "unchanged"


class Value(NamedTuple):
    text: str | None
    kind: Kind = Kind.TEXT


def is_unavailable(value: Any) -> bool:
    """Tells whether a value is Debezium's placeholder for a large one that did not change, and was not sent."""
    if isinstance(value, list):
        return value == _AS_NUMBERS or (len(value) == 1 and is_unavailable(value[0]))
    if isinstance(value, dict):
        return value == {UNAVAILABLE: UNAVAILABLE}
    return value in _PLACEHOLDERS


def decode(value: Any, schema: Mapping[str, Any] | None, column: Column) -> Value:
    """Returns the text that a contract's column is to read. Nothing that a schema would say is guessed."""
    if value is None:
        return Value(None)
    if is_unavailable(value):
        return Value(None, Kind.UNCHANGED)
    try:
        if isinstance(value, dict) and value.keys() == {"scale", "value"} and (schema is None or _is_decimal(schema)):
            return _decimal(value["value"], value["scale"])
        found = _without_schema(value, column) if schema is None else _by_schema(value, schema, column)
    except (ValueError, TypeError, KeyError, OverflowError, binascii.Error):
        # It is out of range, as an infinite date is. The brackets keep a parser from reading it as something else.
        found = Value(value_text(value), Kind.ENCODED) if schema is None else Value(f"<{value_text(value)}>")
        found = None if column.kind == "string" else found
    return found or Value(value_text(value), Kind.NUMBER if isinstance(value, Number) else Kind.TEXT)


def _is_decimal(schema: Mapping[str, Any]) -> bool:
    return schema.get("name") == "io.debezium.data.VariableScaleDecimal"


def _by_schema(value: Any, schema: Mapping[str, Any], column: Column) -> Value | None:
    name = schema.get("name")
    if name == f"{_CONNECT}Decimal" and type(value) is str:
        return _decimal(value, schema["parameters"]["scale"])
    if not isinstance(value, Number) or column.kind in NUMBERS:
        return None
    if name in _DATES:
        return _day(value)
    if name in _TIMESTAMPS:
        seconds, fraction = _split(value, _TIMESTAMPS[name])
        zone = "Z" if schema is COMMIT_TIME else ""
        return Value(f"{(_EPOCH + timedelta(seconds=seconds)).isoformat(' ')}{fraction}{zone}", Kind.TIME)
    if name in _TIMES_OF_DAY:
        # MySQL's TIME is a duration, which may be negative or longer than a day.
        seconds, fraction = _split(value.removeprefix("-"), _TIMES_OF_DAY[name])
        sign = "-" * value.startswith("-")
        return Value(f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}")
    return None


def _without_schema(value: Any, column: Column) -> Value | None:
    if column.kind in TIMES and isinstance(value, Number) and not column.formats:
        # A date is always a count of days, where a timestamp has one of three units.
        return _day(value) if column.kind == "date" else Value(value, Kind.ENCODED)
    if (
        column.kind in NUMBERS
        and type(value) is str
        and _BASE64.fullmatch(value)
        and value not in (column.null_values or ())
    ):
        return Value(value, Kind.EITHER if _READS_AS_NUMBER.fullmatch(value) else Kind.ENCODED)
    return None


def _decimal(encoded: Any, scale: Any) -> Value:
    if abs(places := int(scale)) > _WIDEST_SCALE:
        raise ValueError(scale)
    unscaled = int.from_bytes(b64decode(encoded, validate=True), signed=True)
    return Value(f"{Decimal(f'{unscaled}e{-places}'):f}", Kind.NUMBER)


def _day(days: str) -> Value:
    return Value((date(1970, 1, 1) + timedelta(days=int(days))).isoformat(), Kind.TIME)


def _split(count: str, places: int) -> tuple[int, str]:
    """Returns a count of small units as whole seconds, and the text of the fraction."""
    seconds, rest = divmod(int(count), 10**places)
    return seconds, f".{rest:0{places}}".rstrip("0").rstrip(".")
