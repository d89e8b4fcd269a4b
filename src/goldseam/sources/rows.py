"""Gathers the dicts that a source yields into typed Arrow batches."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.formats.staging import SPARSE, check_width, positions_of, unfit_column
from goldseam.formats.values.arrow import Unfit
from goldseam.formats.values.origin import Origin
from goldseam.formats.values.python import plain_value, text_array, typed_array

_CHUNK_CELLS = 200_000
_CHUNK_CHARACTERS = 16_000_000


def as_batches(name: str, items: Iterable[Any], as_text: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yields dicts and Arrow batches as batches alone, in their order."""
    rows = _Rows(name, as_text)
    for item in items:
        if isinstance(item, pa.RecordBatch):
            yield from rows.drain()
            yield item
        else:
            rows.add(item)
            if rows.is_full:
                yield from rows.drain()
    yield from rows.drain()


class _Rows:
    """Dicts waiting to become a batch. Their values are copied, since a source may fill one dict again and again."""

    def __init__(self, name: str, as_text: Sequence[str]) -> None:
        self._as_text = as_text
        self._name = name
        self._keys: dict[Any, None] = {}
        self._rows: list[dict[Any, Any]] = []
        self._characters = 0

    @property
    def is_full(self) -> bool:
        return len(self._rows) * (len(self._keys) + 1) >= _CHUNK_CELLS or self._characters >= _CHUNK_CHARACTERS

    def add(self, record: Mapping[Any, Any]) -> None:
        row = {}
        for key, value in record.items():
            try:
                row[key] = value = plain_value(value)
            except Unfit as fault:
                raise LoadError(Code.RAW_UNREADABLE, f"{self._name}: the column '{key}' {fault}.") from None
            if isinstance(value, str | bytes):
                self._characters += len(value)
        if not row.keys() <= self._keys.keys():
            self._keys |= dict.fromkeys(row)
            check_width(self._name, len(self._keys))
        self._rows.append(row)

    def drain(self) -> Iterator[pa.RecordBatch]:
        if not self._rows:
            return
        names = [str(key) for key in self._keys]
        textual = positions_of(self._as_text, names)
        arrays, fields = [], []
        for position, key in enumerate(self._keys):
            values = [row.get(key) for row in self._rows]
            try:
                arrays.append(text_array(values) if position in textual else typed_array(values))
            except Unfit as fault:
                raise unfit_column(self._name, names[position], str(fault)) from None
            name, array = names[position], arrays[-1]
            fields.append(Origin.of_values(values, array).field(name) if position in textual else (name, array.type))
        short = [row for row in self._rows if len(row) < len(names)]
        lacked = [str(key) for key in self._keys if not all(key in row for row in short)]
        count, self._rows, self._characters = len(self._rows), [], 0
        yield (
            pa.record_batch(arrays, pa.schema(fields, {SPARSE: json.dumps(lacked)}))
            if arrays
            else pa.record_batch([pa.nulls(count)], [""]).select([])
        )
