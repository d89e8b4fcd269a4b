"""Which rows of an incremental source are new, and how far it has now been read.

A watermark is kept as text, but compared by what it spells: a number, a moment, or other text. A row whose cursor
cannot be compared with it is always read, since the loader drops repeats but could never notice a gap.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from enum import StrEnum
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.codes import Code, LoadError, suggestion
from goldseam.config.names import normalize
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.values.arrow import is_moment
from goldseam.formats.values.json import value_text
from goldseam.formats.values.text import decoded, exact_text, within_years
from goldseam.sources.base import SourceContext

_NUMBER = re.compile(r"-?\d+(\.\d+)?|-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)( ?[Zz]| UTC| ?[+-]\d[\d:]*)?)?", re.ASCII)
# Dates in other spellings and random UUIDs do not sort in the order in which they were made.
_UNORDERED = re.compile(
    r"^\d{1,4}([/.-])\d{1,2}\1\d{1,4}(?!\d)|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ,.-]+\d"
    r"|^[\da-f]{8}-[\da-f]{4}-[1-5][\da-f]{3}-[\da-f]{4}-[\da-f]{12}$|^[+-]?(nan|inf|infinity)$",
    re.IGNORECASE,
)
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_EXACT = Context(prec=MAX_PREC)


class CursorType(StrEnum):
    NUMBER = "number"
    MOMENT = "date or timestamp"
    TEXT = "text"


@dataclass(frozen=True)
class CursorValue:
    """One cursor value."""

    kind: CursorType
    rank: Any
    """What orders values of one kind: a `Decimal`, a `datetime` with a zone, or text by length and then spelling."""
    text: str


def cursor_value(value: Any) -> CursorValue | None:
    """Reads what a value spells. Returns None for one that has no order."""
    text = "" if value is None else (value if isinstance(value, str) else value_text(value)).strip()
    if iso := _ISO.fullmatch(text):
        zone = (iso[3] or "Z").strip().upper().replace("UTC", "Z")
        try:
            return CursorValue(
                CursorType.MOMENT, datetime.fromisoformat(f"{text[:10]}T{iso[2] or '00:00'}{zone}"), text
            )
        except ValueError:
            return None
    if _NUMBER.fullmatch(text):
        return CursorValue(CursorType.NUMBER, Decimal(text), text)
    # Length first, so that INV-9 comes before INV-10.
    return CursorValue(CursorType.TEXT, (len(text), text), text) if text and not _UNORDERED.search(text) else None


class Cursor:
    """Filters one read of an incremental entity, and learns its next watermark on the way."""

    def __init__(self, context: SourceContext, watermark: str | None) -> None:
        self.column = context.spec.entity.cursor or ""
        self._lookback = context.spec.entity.lookback
        self._now = context.now
        self._stored = watermark
        self._watermark = cursor_value(watermark)
        self._greatest: dict[CursorType, CursorValue] = {}
        self._seen: Counter[CursorType | None] = Counter()
        if watermark and self._watermark is None:
            raise LoadError(
                Code.CFG_INVALID,
                f"The stored cursor of {context.spec.task} is not a number or an ISO date or timestamp.",
                f"The stored cursor is {watermark!r}.",
                next_command=f"goldseam reset-cursor {context.spec.task} --to VALUE",
            )
        self.start = self._less_lookback(self._watermark) if self._watermark else None
        """The least value to read; None reads everything."""

    def new_batches(self, source: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yields the rows to read of each batch. Raises at the end if none of them had the cursor's column."""
        names: dict[str, None] = {}
        for batch in batches:
            names |= dict.fromkeys(batch.schema.names)
            position = _find(self.column, batch.schema.names)
            if position is None:
                self._see(None, batch.num_rows)
            yield batch if position is None else self.filter(batch, position)
        if names:
            cursor_position(source, self.column, list(names))

    def new_records(self, source: str, records: Iterable[Any]) -> Iterator[Any]:
        """Yields the JSON records to read. Raises at the end if none of them had the cursor's field."""
        keys: list[str] = []
        found = False
        for record in records:
            value = self._value_in(record) if isinstance(record, dict) else ABSENT
            found = found or value is not ABSENT
            if not found and isinstance(record, dict):
                keys = list(record)
            if self.takes(None if value is ABSENT or isinstance(value, dict | list) else value):
                yield record
        if keys and not found:
            cursor_position(source, self.column, keys)

    def takes(self, sent: Any) -> bool:
        """Says whether to read a row with this cursor value."""
        value = cursor_value(sent)
        self._see(value, 1)
        return value is None or not self._is_old(value)

    def filter(self, batch: pa.RecordBatch, position: int) -> pa.RecordBatch:
        """Returns the rows to read of a batch whose cursor is at `position`."""
        values = _comparable(batch.column(position))
        if not pa.types.is_string(values.type):
            least, greatest = map(cursor_value, pc.min_max(values).as_py().values())
            if least and greatest and self._is_old(least) == self._is_old(greatest):
                self._see(greatest, len(values) - values.null_count)
                self._see(None, values.null_count)
                return batch.filter(values.is_null()) if self._is_old(least) else batch
        return batch.filter(pa.array(map(self.takes, values.to_pylist()), pa.bool_()))

    def watermark(self) -> str | None:
        """Returns the greater of the stored watermark and the greatest value read."""
        latest = self._latest()
        if latest is None:
            return self._stored
        # A lookback that does not fit this cursor should fail the first run, not the second.
        self._less_lookback(latest)
        return latest.text

    def notes(self) -> tuple[str, ...]:
        latest = self._latest()
        notes = []
        if unordered := self._seen.total() - (self._seen[latest.kind] if latest else 0):
            notes.append(
                f"The cursor '{self.column}' is null or has no order in {unordered:,} of the rows, "
                "so each run reads those again."
            )
        if latest and self._watermark and latest.kind != self._watermark.kind:
            notes.append(f"The stored cursor was not of the source's kind ({latest.kind}), so every row was read.")
        if latest and latest.kind is CursorType.MOMENT and latest.rank > self._now.astimezone(UTC) + timedelta(days=1):
            notes.append(
                f"The cursor '{self.column}' has reached a time in the future, and rows stamped before it will be "
                "passed over. Correct the source's row, then run `goldseam reset-cursor`."
            )
        return tuple(notes)

    def _value_in(self, record: dict[str, Any]) -> Any:
        """Finds the cursor by the field's own name, a dotted path, or its name in bronze."""
        value = record[self.column] if self.column in record else value_at(record, self.column)
        if value is ABSENT and (position := _find(self.column, list(record))) is not None:
            return list(record.values())[position]
        return value

    def _see(self, value: CursorValue | None, rows: int) -> None:
        self._seen[value.kind if value else None] += rows
        if value and (value.kind not in self._greatest or value.rank > self._greatest[value.kind].rank):
            self._greatest[value.kind] = value

    def _is_old(self, value: CursorValue) -> bool:
        return self.start is not None and value.kind is self.start.kind and value.rank < self.start.rank

    def _latest(self) -> CursorValue | None:
        """Returns the greatest value of the stored kind, or else of the commonest. So a stray `n/a` never wins."""
        stored = self._watermark
        if stored and stored.kind in self._greatest:
            return max(stored, self._greatest[stored.kind], key=lambda each: each.rank)
        kinds = [kind for kind in self._greatest if not (stored and kind is CursorType.TEXT)]
        return self._greatest[max(kinds, key=self._seen.__getitem__)] if kinds else stored

    def _less_lookback(self, value: CursorValue) -> CursorValue:
        lookback = self._lookback
        if not lookback:
            return value
        if value.kind is CursorType.NUMBER and isinstance(lookback, int):
            number = _EXACT.subtract(value.rank, lookback)
            return CursorValue(value.kind, number, f"{number:f}")
        if value.kind is CursorType.MOMENT and isinstance(lookback, timedelta):
            moment = value.rank - lookback if value.rank - _EARLIEST > lookback + timedelta(days=1) else _EARLIEST
            return cursor_value(_spelled_like(value.text, moment)) or value
        advice = {
            CursorType.NUMBER: "Give a number.",
            CursorType.MOMENT: "Give a duration, such as 15m.",
            CursorType.TEXT: "Remove it.",
        }
        raise LoadError(
            Code.CFG_INVALID, f"`lookback` does not fit the cursor '{self.column}' ({value.kind}). {advice[value.kind]}"
        )


def cursor_position(source: str, column: str, names: Sequence[str]) -> int:
    """Returns the position of the cursor's column among a source's, or raises."""
    position = _find(column, names)
    if position is None:
        raise LoadError(Code.RAW_SCHEMA, f"{source} has no column '{column}', its cursor.{suggestion(column, names)}")
    return position


def _find(column: str, names: Sequence[str]) -> int | None:
    if column in names:
        return names.index(column)
    matches = [position for position, name in enumerate(names) if normalize(name) == normalize(column)]
    if len(matches) > 1:
        raise LoadError(Code.RAW_SCHEMA, f"`cursor: {column}` matches {len(matches)} columns. Spell it exactly.")
    return matches[0] if matches else None


def _spelled_like(model: str, moment: datetime) -> str:
    """Writes a moment as `model` is written, since an API takes its own spelling. Lost digits only make it earlier."""
    iso = _ISO.fullmatch(model)
    if iso is None or iso[2] is None:
        return moment.date().isoformat()
    clock = moment.time().isoformat("microseconds").ljust(len(iso[2]), "0")[: len(iso[2])]
    return f"{moment.date()}{iso[1]}{clock}{iso[3] or ''}"


def _comparable(array: pa.Array) -> pa.Array:
    """Returns numbers and moments in types that Python can hold, and anything else as text."""
    array = decoded(array)
    kind = array.type
    if is_moment(kind) and within_years(array):
        return array.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False) if pa.types.is_timestamp(kind) else array
    return array if pa.types.is_integer(kind) or pa.types.is_decimal(kind) else exact_text(array)
