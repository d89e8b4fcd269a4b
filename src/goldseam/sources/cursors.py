"""Which rows of an incremental source are new, and how far it has now been read.

To read a row again is harmless, since the pipeline drops repeats, but it could never notice a gap. So a row whose
cursor cannot be compared is always read, a value that lies too far ahead never becomes the watermark, and a watermark
that does not fit the source is given up.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.codes import Code, LoadError, suggestion
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.config.specs import EntitySpec
from goldseam.formats.json.paths import ABSENT, value_at
from goldseam.formats.values.arrow import is_moment
from goldseam.formats.values.text import decoded, exact_text, within_years
from goldseam.sources.base import SourceContext
from goldseam.sources.cursor_values import MOST_OUTLIERS, CursorType, CursorValue, below_outliers, cursor_value

_NUMERIC = (CursorType.NUMBER, CursorType.BINARY)
_ADVICE = {CursorType.MOMENT: "Give a duration, such as 15m.", CursorType.TEXT: "Remove it."}


class Cursor:
    """Filters one read of an incremental entity, and learns its next watermark on the way.

    A watermark that `was_reset` is the user's word, and is kept even where it does not fit the source.
    """

    def __init__(self, context: SourceContext, watermark: str | None, was_reset: bool = False) -> None:
        self.column = context.spec.entity.cursor or ""
        self._task = context.spec.task
        self._lookback = context.spec.entity.lookback
        self._now = context.now.astimezone(UTC)
        self._clock = _least_clock_time(self._now, declared_zone(context.spec, self.column) or "UTC")
        self._stored = cursor_value(watermark)
        self._was_reset = was_reset
        self._notes: list[Note] = []
        if watermark and self._stored is None:
            raise LoadError(
                Code.CFG_INVALID,
                f"The stored cursor of {self._task} is not a number or an ISO date or timestamp.",
                f"The stored cursor is {watermark!r}.",
                next_command=f"goldseam reset-cursor {self._task} --to VALUE",
            )
        self._begin(self._stored)
        if self._stored and not was_reset and self._is_future(self._stored):
            self._give_up("lay in the future")
        # Goldseam 0.1.0 stored bytes as text, and ordered them as text.
        elif watermark and "\0" in watermark:
            self._give_up("was binary, and kept as text")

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
        if value and not self._is_future(value):
            self._keep(value)
        return value is None or not self._is_old(value)

    def filter(self, batch: pa.RecordBatch, position: int) -> pa.RecordBatch:
        """Returns the rows to read of a batch whose cursor is at `position`."""
        values = _comparable(batch.column(position))
        if values.type not in (pa.string(), pa.large_binary()):
            least, greatest = map(cursor_value, pc.min_max(values).as_py().values())
            if least and greatest and self._is_old(least) == self._is_old(greatest):
                self._see(greatest, len(values) - values.null_count)
                self._see(None, values.null_count)
                for value in filter(None, map(cursor_value, self._highest_of(values, greatest))):
                    self._keep(value)
                return batch.filter(values.is_null()) if self._is_old(least) else batch
        return batch.filter(pa.array(map(self.takes, values.to_pylist()), pa.bool_()))

    def start_over(self, *, expects_watermark: bool) -> bool:
        """Gives the watermark up if the read has shown that it does not fit. Says whether to read it all again.

        Only some sources can be expected to send the watermark's own row: an API may send just what follows it.
        """
        mark = self._watermark
        if mark is None or self._was_reset:
            return False
        # Text may be a stray `n/a`.
        others = [kind for kind, _ in self._greatest if kind is not CursorType.TEXT]
        if others and (mark.kind, mark.zoneless) not in self._greatest:
            return self._give_up("was of another type than the source's values")
        own = [value for value in self._greatest.values() if value.kind is mark.kind]
        if all(value.rank < mark.rank for value in own) and (expects_watermark or any(map(self._is_old, own))):
            return self._give_up("was beyond every row of the source")
        return False

    def watermark(self) -> str | None:
        """Returns the greatest value that is neither in the future nor an outlier, or else the stored watermark."""
        latest = self._latest()
        # A lookback that does not fit this cursor should fail the first run, not the second.
        if sample := latest or next(iter(self._greatest.values()), None):
            self._less_lookback(sample)
        return latest.text if latest else None

    def notes(self) -> tuple[Note, ...]:
        latest, notes = self._latest(), list(self._notes)
        kind = latest.kind if latest else CursorType.MOMENT
        if unordered := self._seen.total() - self._seen[kind]:
            notes.append(
                f"The cursor '{self.column}' is null or has no order in {unordered:,} of the rows, "
                "so each run reads those again."
            )
        if latest and self._watermark and not self._compares(self._watermark, latest):
            notes.append(f"The stored cursor was not of the source's kind ({latest.kind}), so every row was read.")
        if any(each.kind is kind and (not latest or each.rank > latest.rank) for each in self._greatest.values()):
            notes.append(
                f"The cursor '{self.column}' is in the future or far above the rest in some rows. "
                "The watermark stays below them, so each run reads those again."
            )
        if self._was_reset and latest and latest.kind is CursorType.MOMENT and (latest.rank - self._now).days > 0:
            message = f"The cursor '{self.column}' was reset to the future, so new rows are passed over."
            notes.append(Doubt(f"{message} Set it again with `goldseam reset-cursor {self._task} --to VALUE`."))
        return tuple(notes)

    def _begin(self, watermark: CursorValue | None) -> None:
        self._watermark = watermark
        self.start = self._less_lookback(watermark) if watermark else None
        """The least value to read; None reads everything."""
        self._seen: Counter[CursorType | None] = Counter()
        self._greatest: dict[tuple[CursorType, bool], CursorValue] = {}
        # A heap for each kind, of the values that may become the watermark.
        self._highest: defaultdict[CursorType, list[tuple[Any, int, CursorValue]]] = defaultdict(list)
        self._arrivals = count()

    def _give_up(self, why: str) -> bool:
        self._notes.append(f"The stored cursor {why}, so the source was read from the start.")
        self._begin(None)
        return True

    def _value_in(self, record: dict[str, Any]) -> Any:
        """Finds the cursor by the field's own name, a dotted path, or its name in bronze."""
        value = record[self.column] if self.column in record else value_at(record, self.column)
        if value is ABSENT and (position := _find(self.column, list(record))) is not None:
            return list(record.values())[position]
        return value

    def _see(self, value: CursorValue | None, rows: int) -> None:
        self._seen[value.kind if value else None] += rows
        if value and value.rank >= self._greatest.get((value.kind, value.zoneless), value).rank:
            self._greatest[value.kind, value.zoneless] = value

    def _keep(self, value: CursorValue) -> None:
        """Keeps the latest moment, and enough of any other kind's greatest values to tell the outliers among them."""
        heap = self._highest[value.kind]
        is_full = len(heap) > (0 if value.kind is CursorType.MOMENT else MOST_OUTLIERS)
        (heapq.heappushpop if is_full else heapq.heappush)(heap, (value.rank, next(self._arrivals), value))

    def _highest_of(self, values: pa.Array, greatest: CursorValue) -> list[Any]:
        """Returns those of a batch's numbers or moments that `_keep` could want."""
        if greatest.kind is CursorType.NUMBER:
            return list(values.take(pc.top_k_unstable(values, MOST_OUTLIERS + 1)).to_pylist())
        present = pa.scalar(self._clock if greatest.zoneless else self._now).cast(values.type)
        return [pc.max(values.filter(pc.less_equal(values, present))).as_py()]

    def _is_future(self, value: CursorValue) -> bool:
        return value.kind is CursorType.MOMENT and value.rank > (self._clock if value.zoneless else self._now)

    def _compares(self, mark: CursorValue, value: CursorValue) -> bool:
        return value.kind is mark.kind or (self._was_reset and value.kind in _NUMERIC and mark.kind in _NUMERIC)

    def _is_old(self, value: CursorValue) -> bool:
        return self.start is not None and self._compares(self.start, value) and value.rank < self.start.rank

    def _latest(self) -> CursorValue | None:
        """Returns the next watermark: of the stored kind, or else of the commonest. So a stray `n/a` never wins."""
        mark = self._watermark
        kinds = [kind for kind, _ in self._greatest if not (mark and kind is CursorType.TEXT)]
        if mark and (self._seen[mark.kind] or not kinds):
            kind = mark.kind
        elif kinds:
            kind = max(kinds, key=self._seen.__getitem__)
        else:
            # An empty source says nothing against a watermark, and is asked again next time.
            return self._stored
        values = [value for _, _, value in self._highest[kind]]
        if mark and (mark.kind is kind or (values and self._compares(mark, values[0]))):
            values = [value for value in values if value.rank >= mark.rank]
            values = [mark, *values] if mark.kind is kind or not values else values
        if kind is CursorType.MOMENT or not values:
            return values[-1] if values else None
        return below_outliers(values, self._now)

    def _less_lookback(self, value: CursorValue) -> CursorValue:
        if earlier := (value.less(self._lookback) if self._lookback else value):
            return earlier
        advice = _ADVICE.get(value.kind, "Give a number.")
        raise LoadError(
            Code.CFG_INVALID, f"`lookback` does not fit the cursor '{self.column}' ({value.kind}). {advice}"
        )


def declared_zone(spec: EntitySpec, source: str) -> str | None:
    """Returns the zone in which the contract reads a source column's clock times, if it declares one."""
    if spec.contract is None:
        return None
    readers = (each for each in spec.contract.columns.values() if normalize(source) in map(normalize, each.sources))
    return next(readers, spec.contract).timezone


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


def _least_clock_time(now: datetime, zone: str) -> datetime:
    """Returns the earliest time that a clock in `zone` shows from now on, as if in UTC. It may soon go back."""
    offsets = ((now + timedelta(hours=ahead)).astimezone(ZoneInfo(zone)).utcoffset() for ahead in (0, 2))
    return now + min(offset or timedelta() for offset in offsets)


def _comparable(array: pa.Array) -> pa.Array:
    """Returns numbers, moments and bytes in types that Python can hold, and anything else as text."""
    array = decoded(array)
    kind, types = array.type, pa.types
    if is_moment(kind) and within_years(array):
        return array.cast(
            pa.timestamp("us", kind.tz and "UTC") if types.is_timestamp(kind) else pa.date32(), safe=False
        )
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    return array if types.is_integer(kind) or types.is_decimal(kind) else exact_text(array)
