"""JSON records as text columns, with every number as it was written."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any

import pyarrow as pa

from goldseam.codes.errors import LoadError, suggestion
from goldseam.codes.registry import Code
from goldseam.formats.base import Part
from goldseam.formats.staging import MAX_COLUMNS, Stage
from goldseam.formats.values.dots import Dots
from goldseam.formats.values.text import bytes_text
from goldseam.sources.base import Request

MAX_DEPTH = 100
MAX_RECORD_CHARACTERS = 16_000_000
TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep, which is the limit"
TOO_LONG = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters, which is the limit"

_BATCH_VALUES = 250_000
_BATCH_ROWS = 20_000
_BATCH_CELLS = 25_000_000
_BATCH_CHARACTERS = 8_000_000
_LISTS = (list, tuple)
_NESTED = (dict, *_LISTS, Mapping)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Number(str):
    """A JSON number as it was written; also `NaN`, `Infinity` and `-Infinity`."""

    __slots__ = ()


class RepeatedKeys(dict[str, Any]):
    """An object that names a key more than once. `pairs` has every one."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


@dataclass(frozen=True)
class Broken:
    """Text that stands where a record should, and is not JSON."""

    text: str


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(TOO_DEEP)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else RepeatedKeys(pairs)


# Not strict: a raw tab or line break inside a string has only one reading.
DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object, strict=False
)


def parse_json(document: str | bytes) -> Any:
    """Numbers come back as `Number`, which is text. A failure is a `ValueError` whose text holds no values."""
    text = document.decode(json.detect_encoding(document)) if isinstance(document, bytes) else document
    try:
        return DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise TooDeep from None


def records_at(document: Any, path: str | None, name: str = "The document") -> list[Any]:
    """The records under a dotted path, or the document's own: a list's items, one object, or none for null."""
    steps = path_steps(path)
    while steps and document is not None:
        if isinstance(document, list) and steps[0].isdecimal() and int(steps[0]) < len(document):
            document, steps = document[int(steps[0])], steps[1:]
            continue
        keys = list(document) if isinstance(document, Mapping) else []
        key = next((key for key in keys if steps_after(key, steps) is not None), None)
        if key is None:
            raise no_records(name, path, steps[0], keys)
        if isinstance(document, RepeatedKeys) and sum(other == key for other, _ in document.pairs) > 1:
            raise repeated_step(name, key)
        document, steps = document[key], steps_after(key, steps) or []
    if document is None or isinstance(document, list):
        return document or []
    if isinstance(document, Mapping):
        return [document]
    raise not_records(name, path)


def path_steps(path: str | None) -> list[str]:
    dotted = re.sub(r"^\$(\.|$)|(\[\*?\]|\.\*)$", "", path or "")
    return re.sub(r"\[(\d+)\]", r".\1", dotted).removeprefix(".").split(".") if dotted else []


def steps_after(key: str, steps: list[str]) -> list[str] | None:
    """What is left of a path after `key`, which may itself hold dots; None if the path does not start with it."""
    own = key.split(".")
    return steps[len(own) :] if steps[: len(own)] == own else None


def no_records(name: str, path: str | None, step: str, keys: list[str]) -> LoadError:
    return LoadError(
        Code.RAW_SCHEMA,
        f"{name} has nothing under `records: {path}`: there is no key '{step}'.{suggestion(step, keys[:1000])}",
        f"The keys there are: {', '.join(keys[:50])}",
    )


def repeated_step(name: str, key: str) -> LoadError:
    return LoadError(Code.RAW_UNREADABLE, f"{name} has the key '{key}' twice, on the way to its records.")


def not_records(name: str, path: str | None) -> LoadError:
    where = f" under `records: {path}`" if path else ""
    return LoadError(Code.RAW_UNREADABLE, f"{name} holds a single value{where}, not a list of records or an object.")


def json_text(value: Any, depth: int = 0) -> str:
    """Compact JSON, with numbers as they were written and repeated keys kept."""
    if isinstance(value, str):
        return value if isinstance(value, Number) else encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, _NESTED):
        if depth >= MAX_DEPTH:
            raise TooDeep
        if isinstance(value, _LISTS):
            return "[" + ",".join([json_text(item, depth + 1) for item in value]) + "]"
        pairs = value.pairs if isinstance(value, RepeatedKeys) else value.items()
        members = [f"{encode_basestring(str(key))}:{json_text(item, depth + 1)}" for key, item in pairs]
        return "{" + ",".join(members) + "}"
    text = value_text(value)
    return text if isinstance(value, int | float | Decimal) else encode_basestring(text)


def value_text(value: Any) -> str:
    """A record's value as it lands."""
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


def stage_records(
    request: Request, folder: Path, name: str, records: Iterable[Any], line: Callable[[], int] | None = None
) -> Part:
    """Stages records as text columns, in the order in which their keys first appear.

    What cannot be a row goes whole to `_malformed`: a value that is not an object, an object that repeats a key, and
    one with half of a surrogate pair, which UTF-8 cannot store. `line` says where the latest record stands, for errors.
    """
    with Stage(request, folder) as stage:
        table = _TextTable(stage)
        for number, record in enumerate(records, 1):
            try:
                table.add(record)
            except (TooDeep, _PastLimit) as cause:
                place = f"line {line():,}" if line else f"record {number:,}"
                raise LoadError(Code.RAW_UNREADABLE, f"{name}, {place}: {cause}.") from None
        table.flush()
    return Part(name, tuple(table.positions), stage.scan(len(table.positions)), dots=table.dots)


class _PastLimit(Exception):
    pass


class _TextTable:
    def __init__(self, stage: Stage) -> None:
        self.positions: dict[str, int] = {}
        self.dots = defaultdict[int, Dots](Dots)
        self._stage = stage
        self._rows: list[dict[str, str | None]] = []
        self._malformed: dict[int, str] = {}
        self._characters = self._values = 0

    def add(self, record: Any) -> None:
        row = self._row(record)
        if row is None:
            text = record.text if isinstance(record, Broken) else json_text(record)
            self._count(text)
            self._malformed[len(self._rows)] = _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)
        self._rows.append(row or {})
        self._values += len(self._rows[-1])
        if (
            self._characters > _BATCH_CHARACTERS
            or self._values > _BATCH_VALUES
            or len(self._rows) >= _BATCH_ROWS
            or len(self._rows) * len(self.positions) > _BATCH_CELLS
        ):
            self.flush()

    def flush(self) -> None:
        rows, columns = self._rows, {}
        for key in set().union(*rows):
            position, values = self.positions[key], [row.get(key) for row in rows]
            columns[position] = texts = pa.array(values, pa.string())
            fractions = [value for value in values if type(value) is Number and "." in value]
            self.dots[position] |= Dots.seen(texts, fractions) | Dots.seen_inside(texts)
        malformed = pa.array(map(self._malformed.get, range(len(rows))), pa.string()) if self._malformed else None
        self._stage.add(len(rows), columns, malformed)
        self._rows, self._malformed, self._characters, self._values = [], {}, 0, 0

    def _row(self, record: Any) -> dict[str, str | None] | None:
        if type(record) is not dict and (isinstance(record, RepeatedKeys) or not isinstance(record, Mapping)):
            return None
        row = {
            key: value if value is None or isinstance(value, str) else value_text(value)
            for key, value in record.items()
        }
        text = "".join(filter(None, row.values()))
        if not text.isascii() and _SURROGATE.search(text):
            return None
        self._count(text)
        return row if row.keys() <= self.positions.keys() else self._with_new_keys(row)

    def _with_new_keys(self, row: Mapping[Any, str | None]) -> dict[str, str | None] | None:
        named = {str(key): value for key, value in row.items()}
        if len(named) < len(row) or _SURROGATE.search("".join(named)):
            return None
        for key in named:
            self.positions.setdefault(key, len(self.positions))
        if len(self.positions) > MAX_COLUMNS:
            raise _PastLimit(
                f"the records have more than {MAX_COLUMNS:,} different keys, which is the limit on columns"
            )
        return named

    def _count(self, text: str) -> None:
        if len(text) > MAX_RECORD_CHARACTERS:
            raise _PastLimit(TOO_LONG)
        self._characters += len(text)
