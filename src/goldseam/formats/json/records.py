"""Stages JSON records as text columns, with every number as it was written."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from goldseam.engines.base import Engine
from goldseam.formats.base import Part, unreadable
from goldseam.formats.json.blocks import RecordBlock
from goldseam.formats.staging import MAX_COLUMNS, StagingWriter
from goldseam.formats.values.buffers import Integers, string_array, taken
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.values.json import Number, PastLimit, RepeatedKeys, json_text, value_text

MAX_RECORD_CHARACTERS = 16_000_000
TOO_LONG = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters, which is the limit"

_BATCH_VALUES = 250_000
_BATCH_ROWS = 20_000
_BATCH_CELLS = 25_000_000
_BATCH_CHARACTERS = 8_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Broken:
    """Text that stands where a record should, and is not JSON."""

    text: str


def stage_records(
    engine: Engine, folder: Path, name: str, records: Iterable[Any], line: Callable[[], int] | None = None
) -> Part:
    """Stages records as text columns, in the order in which their keys first appear.

    What cannot be a row goes whole to `_malformed`: a value that is not an object, an object that repeats a key, and
    one with half of a surrogate pair, which UTF-8 cannot store. `line` says where the latest record stands, for errors.
    A `RecordBlock` stands for all of its records.
    """
    with StagingWriter(engine, folder) as stage:
        table = TextTable()

        def flush() -> None:
            batch = table.take()
            stage.add(len(batch.rows), batch.columns, batch.malformed)

        for number, record in enumerate(records, 1):
            try:
                if type(record) is RecordBlock:
                    flush()
                    for batch in table.take_block(record):
                        stage.add(*batch)
                else:
                    table.add(record)
            except PastLimit as cause:
                place = f"line {line():,}" if line else f"record {number:,}"
                raise unreadable(f"{name}, {place}:", str(cause)) from None
            if table.is_full:
                flush()
        flush()
    header = tuple(table.positions)
    sparse = frozenset(place for place, key in enumerate(header) if key not in (table.common_keys or ()))
    return Part(name, header, stage.scan(len(header)), decimal_hints=table.decimal_hints, sparse=sparse)


Rows = tuple[int, dict[int, pa.Array], pa.Array | None]
"""A number of rows, their columns by position, and their `_malformed`."""


class TextBatch(NamedTuple):
    rows: list[dict[str, str | None]]
    columns: dict[int, pa.Array]
    """The same values, by position."""
    malformed: pa.Array | None


class TextTable:
    """Records waiting to become a batch of text, and the columns of all those seen so far."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        self.decimal_hints = defaultdict[int, DecimalHints](DecimalHints)
        self.common_keys: set[str] | None = None
        """The keys that every record taken so far has. None before the first."""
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

    @property
    def is_full(self) -> bool:
        return (
            self._characters > _BATCH_CHARACTERS
            or self._values > _BATCH_VALUES
            or len(self._rows) >= _BATCH_ROWS
            or len(self._rows) * len(self.positions) > _BATCH_CELLS
        )

    def take(self) -> TextBatch:
        rows, columns = self._rows, {}
        for key in set().union(*rows):
            position, values = self.positions[key], [row.get(key) for row in rows]
            columns[position] = texts = string_array(values)
            fractions = [value for value in values if type(value) is Number and "." in value]
            self.decimal_hints[position] |= DecimalHints.of(texts, fractions)
        self._narrow_common_keys(columns)
        malformed = string_array([*map(self._malformed.get, range(len(rows)))]) if self._malformed else None
        self._rows, self._malformed, self._characters, self._values = [], {}, 0, 0
        return TextBatch(rows, columns, malformed)

    def take_block(self, block: RecordBlock) -> Iterator[Rows]:
        """Yields a block's decoded rows, with its other records in their places. The table must be empty."""
        unseen, done, places = deque(block.columns), 0, list[int]()
        for place, record in block.others:
            while unseen and block.columns[unseen[0]].first_row < place:
                self._add_keys([unseen.popleft()])
            self.add(record)
            places.append(place)
            if self.is_full:
                yield from self._merged(block, done, place, places)
                done, places = place, []
        self._add_keys(unseen)
        yield from self._merged(block, done, block.rows, places)
        for key, column in block.columns.items():
            self.decimal_hints[self.positions[key]] |= column.hints
        if block.rows:
            whole = {key for key, column in block.columns.items() if not column.is_sparse}
            self.common_keys = whole if self.common_keys is None else self.common_keys & whole

    def _merged(self, block: RecordBlock, start: int, end: int, places: list[int]) -> Iterator[Rows]:
        """Yields a block's rows from `start` to `end`. Each waiting record goes before the row at its place."""
        others, count = self.take(), end - start
        keys = block.columns.keys() & self.positions.keys()
        decoded = {self.positions[key]: block.columns[key].texts[start:end] for key in keys}
        order = np.insert(np.arange(count), np.array(places, int) - start, count + np.arange(len(places)))
        step = _BATCH_CELLS // max(len(self.positions), 1)
        for at in range(0, len(order), step):
            rows = order[at : at + step]
            if not places:
                yield len(rows), {position: texts[at : at + step] for position, texts in decoded.items()}, None
                continue
            columns = {
                position: _interleaved(decoded.get(position), others.columns.get(position), count, rows)
                for position in sorted(decoded.keys() | others.columns.keys())
            }
            yield len(rows), columns, others.malformed and _interleaved(None, others.malformed, count, rows)

    def _narrow_common_keys(self, columns: Mapping[int, pa.Array]) -> None:
        if not (records := list(filter(None, self._rows))):
            return
        if self.common_keys is None:
            self.common_keys = set(records[0])
        # Counts nearly always settle it, which spares a pass over the records.
        if self._values < len(records) * len(self.positions):
            filled = {place for place, texts in columns.items() if len(texts) - texts.null_count == len(records)}
            unsure = [key for key in self.common_keys if self.positions[key] not in filled]
            self.common_keys -= {key for key in unsure if not all(key in record for record in records)}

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
        self._add_keys(named)
        return named

    def _add_keys(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.positions.setdefault(key, len(self.positions))
        if len(self.positions) > MAX_COLUMNS:
            raise PastLimit(f"the records have more than {MAX_COLUMNS:,} different keys, which is the limit on columns")

    def _count(self, text: str) -> None:
        if len(text) > MAX_RECORD_CHARACTERS:
            raise PastLimit(TOO_LONG)
        self._characters += len(text)


def _interleaved(first: pa.Array | None, second: pa.Array | None, count: int, rows: Integers) -> pa.Array:
    """Returns these rows of two arrays laid end to end, of which the first has `count`. A missing one is null."""
    if first is None:
        return taken(second, rows - count)
    if second is None:
        return taken(first, np.where(rows < count, rows, -1))
    return taken(pa.concat_arrays([first, second]), rows)
