"""Parses and writes JSON, with every number as it was written."""

import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from goldseam.formats.values.text import bytes_text

MAX_DEPTH = 100
TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep, which is the limit"

_LISTS = (list, tuple)
_NESTED = (dict, *_LISTS, Mapping)


class Number(str):
    """A JSON number as it was written; also `NaN`, `Infinity` and `-Infinity`."""

    __slots__ = ()


class RepeatedKeys(dict[str, Any]):
    """An object that names a key more than once. `pairs` has every one."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class PastLimit(ValueError):
    """JSON that is too deep, too long or too wide. The text says which, and holds no values."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else RepeatedKeys(pairs)


# Not strict: a raw tab or line break inside a string has only one reading.
DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object, strict=False
)


def parse_json(document: str | bytes) -> Any:
    """Parses JSON, with each number as a `Number`. A failure is a `ValueError` whose text holds no values."""
    text = document.decode(json.detect_encoding(document)) if isinstance(document, bytes) else document
    try:
        return DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise PastLimit(TOO_DEEP) from None


def json_text(value: Any, depth: int = 0) -> str:
    """Writes compact JSON, with numbers as they were written and repeated keys kept."""
    if isinstance(value, str):
        return value if isinstance(value, Number) else encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, _NESTED):
        if depth >= MAX_DEPTH:
            raise PastLimit(TOO_DEEP)
        if isinstance(value, _LISTS):
            return "[" + ",".join([json_text(item, depth + 1) for item in value]) + "]"
        pairs = value.pairs if isinstance(value, RepeatedKeys) else value.items()
        members = [f"{encode_basestring(str(key))}:{json_text(item, depth + 1)}" for key, item in pairs]
        return "{" + ",".join(members) + "}"
    text = value_text(value)
    return text if isinstance(value, int | float | Decimal) else encode_basestring(text)


def value_text(value: Any) -> str:
    """Returns the text that a record's value lands as."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, _NESTED):
        return json_text(value, 1)
    if isinstance(value, float):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    return bytes_text(value) if isinstance(value, bytes) else str(value)
