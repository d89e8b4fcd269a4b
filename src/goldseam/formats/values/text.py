"""Writes typed Arrow values as exact text: ISO for times, JSON for nested values, UTF-8 or hex for bytes."""

import uuid
from collections.abc import Callable, Iterator
from datetime import MAXYEAR, MINYEAR, date, time
from decimal import Decimal
from itertools import islice
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

EPOCH = date(1970, 1, 1).toordinal()
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_PER_DAY = 86_400

_DAYS_IN_400_YEARS = 146_097
_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

types = pa.types


def exact_text(array: pa.Array) -> pa.Array:
    array = decoded(array)
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        is_uuid = kind.extension_name == "arrow.uuid"
        return _each(array.storage, lambda raw: str(uuid.UUID(bytes=raw))) if is_uuid else exact_text(array.storage)
    if types.is_nested(kind):
        return pa.array(_json_texts(array), pa.string())
    if types.is_timestamp(kind) or types.is_date(kind):
        return _moments(array)
    if types.is_time(kind):
        return _without_spare_zeros(array.cast(pa.string()))
    if types.is_duration(kind):
        return _each(array.view(pa.int64()), lambda ticks: f"PT{_seconds(ticks, kind.unit)}S")
    if types.is_interval(kind):
        return _each(array, lambda span: f"P{span.months}M{span.days}DT{_seconds(span.nanoseconds, 'ns')}S")
    if types.is_decimal(kind):
        return _each(array, lambda number: f"{number:f}")
    if _is_bytes(kind):
        return _each(array, bytes_text)
    return (array.cast(pa.float32()) if types.is_float16(kind) else array).cast(pa.string())


def decoded(array: pa.Array) -> pa.Array:
    if types.is_dictionary(array.type):
        return array.dictionary_decode()
    return pc.run_end_decode(array) if types.is_run_end_encoded(array.type) else array


def map_entries(array: pa.Array) -> pa.Array:
    """Returns a map as a list of (key, value) structs, for which Arrow has more functions."""
    return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))


def bytes_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.hex()


def civil_date(days: int) -> tuple[int, int, int]:
    """Returns the Gregorian year, month and day of a count of days since 1970, however far away."""
    cycles, ordinal = divmod(days + EPOCH - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(ordinal + 1)
    return day.year + 400 * cycles, day.month, day.day


def date_text(year: int, month: int, day: int) -> str:
    return f"{'-' if year < 0 else ''}{abs(year):04}-{month:02}-{day:02}"


def clock_text(ticks: int, unit: str) -> str:
    """Writes a time of day that is given in ticks since midnight."""
    seconds, fraction = divmod(ticks, _TICKS_PER_SECOND[unit])
    clock = time(seconds // 3600, seconds // 60 % 60, seconds % 60).isoformat()
    return clock + _seconds(fraction, unit)[1:]


def day_ticks(kind: pa.DataType) -> int:
    """Returns how many of a date or timestamp type's stored units make a day."""
    if types.is_date32(kind):
        return 1
    return SECONDS_PER_DAY * _TICKS_PER_SECOND["ms" if types.is_date64(kind) else kind.unit]


def ticks_of(array: pa.Array) -> pa.Array:
    """Returns dates or timestamps as the integers that store them."""
    return array.view(pa.int32()).cast(pa.int64()) if types.is_date32(array.type) else array.view(pa.int64())


def within_years(array: pa.Array, first: int = MINYEAR, last: int = MAXYEAR) -> bool:
    """Tells whether every date or timestamp lies in these years; by default, those that Python can spell."""
    low, high = pc.min_max(ticks_of(array)).as_py().values()
    per_day = day_ticks(array.type)
    return low is None or (civil_date(low // per_day)[0] >= first and civil_date(high // per_day)[0] <= last)


def _moments(array: pa.Array) -> pa.Array:
    kind = array.type
    is_timestamp = types.is_timestamp(kind)
    if within_years(array):
        text = _without_spare_zeros((array.view(pa.timestamp(kind.unit)) if is_timestamp else array).cast(pa.string()))
    else:

        def far_away(ticks: int) -> str:
            days, rest = divmod(ticks, day_ticks(kind))
            return date_text(*civil_date(days)) + (f" {clock_text(rest, kind.unit)}" if is_timestamp else "")

        text = _each(ticks_of(array), far_away)
    return pc.binary_join_element_wise(text, "+00", "") if is_timestamp and kind.tz else text


def _without_spare_zeros(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")


def _seconds(ticks: int, unit: str) -> str:
    return f"{Decimal(ticks) / _TICKS_PER_SECOND[unit]:f}"


def _each(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], pa.string())


def _is_bytes(kind: pa.DataType) -> bool:
    tests = (types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary)
    return any(test(kind) for test in tests)


def _json_texts(array: pa.Array) -> list[str | None]:
    array = decoded(array)
    kind = array.type
    if types.is_union(kind):
        return [_json_texts(pa.array([value.value]))[0] if value.is_valid else None for value in array]
    if types.is_struct(kind):
        names = [encode_basestring(field.name) for field in kind]
        members = list(zip(names, map(_json_texts, array.flatten()), strict=True))
        return [
            "{" + ",".join(f"{key}:{texts[row] or 'null'}" for key, texts in members) + "}" if valid else None
            for row, valid in enumerate(array.is_valid().to_pylist())
        ]
    if types.is_map(kind):
        entries = map_entries(array)
        keys, items = entries.flatten().flatten()
        pairs = zip(exact_text(keys).to_pylist(), _json_texts(items), strict=True)
        return _grouped(entries, (f"{encode_basestring(key)}:{item or 'null'}" for key, item in pairs), "{}")
    if types.is_nested(kind):
        return _grouped(array, (item or "null" for item in _json_texts(array.flatten())), "[]")
    bare = any(test(kind) for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean))
    return [
        None if text is None else _NOT_FINITE.get(text, text) if bare else encode_basestring(text)
        for text in exact_text(array).to_pylist()
    ]


def _grouped(lists: pa.Array, items: Iterator[str], brackets: str) -> list[str | None]:
    return [
        None if length is None else brackets[0] + ",".join(islice(items, length)) + brackets[1]
        for length in pc.list_value_length(lists).to_pylist()
    ]
