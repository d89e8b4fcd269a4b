"""`parquet_date_fix`: finds dates before 1582-10-15, and refuses, nulls or converts them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from goldseam.codes import Code, LoadError, suggestion
from goldseam.config.names import column_names, normalize
from goldseam.config.read_options import DateFix
from goldseam.engines.arrow import text_scalar
from goldseam.formats.base import AUDIT_SCHEMA
from goldseam.formats.parquet.batches import Column, ParquetBatches, leaf_types
from goldseam.formats.values.arrow import is_list, is_moment, map_leaves
from goldseam.formats.values.text import EPOCH, day_ticks, decoded, exact_text, map_entries, ticks_of, within_years

GREGORIAN_START = date(1582, 10, 15)
# Spark also treats timestamps before this day as ambiguous.
MODERN = date(1900, 1, 1)

_SPARK = b"org.apache.spark."
_JULIAN_DAY_OF_1970 = 2_440_588
_ONLY_GREGORIAN = re.compile(r"parquet-cpp|parquet-rs|duckdb|polars|fastparquet|impala|clickhouse|parquet\.net", re.I)


class Calendar(StrEnum):
    JULIAN = "julian"
    GREGORIAN = "gregorian"
    UNKNOWN = "unknown"


def calendar_of(metadata: Mapping[bytes, bytes], writer: str, *, is_int96: bool) -> Calendar:
    """Returns a file's calendar, by its footer.

    Spark changed calendars in 3.0, and for INT96 in 3.1. It has recorded its version only since 2.4.6.
    """
    if version := re.match(rb"(\d+)\.(\d+)", metadata.get(_SPARK + b"version", b"")):
        changed_in, marker = ((3, 1), b"legacyINT96") if is_int96 else ((3, 0), b"legacyDateTime")
        is_old = (int(version[1]), int(version[2])) < changed_in or _SPARK + marker in metadata
        return Calendar.JULIAN if is_old else Calendar.GREGORIAN
    if hive := metadata.get(b"writer.date.proleptic"):
        return Calendar.GREGORIAN if hive == b"true" else Calendar.JULIAN
    came_from_spark = any(key.startswith(_SPARK) for key in metadata)
    return Calendar.GREGORIAN if _ONLY_GREGORIAN.match(writer) and not came_from_spark else Calendar.UNKNOWN


def rebased(days: int) -> int:
    """Converts a day since 1970 from the Julian calendar to the Gregorian, keeping its year, month and day.

    As in Spark, a 29 February that only the Julian calendar has becomes 1 March.
    """
    # Both counts start on 1 March, which puts the leap day at the end of the year.
    since_march = days + _JULIAN_DAY_OF_1970 - 1_721_118
    year = (4 * since_march + 3) // 1461
    day_of_year = since_march - 1461 * year // 4
    return 365 * year + year // 4 - year // 100 + year // 400 + day_of_year - 305 - EPOCH


@dataclass
class _Counts:
    """The numbers of ancient and of treated dates in one column."""

    ancient: int = 0
    treated: int = 0
    """Before the cutoff, in a column that the fix lists."""
    in_map_keys: bool = False


@dataclass(frozen=True)
class _Leaf:
    path: str
    values: pa.Array
    rows: pa.Array
    is_map_key: bool = False


class DateFixNeededError(LoadError):
    """A file has ancient dates that `parquet_date_fix` does not cover. `fix` is the value of that key that would."""

    def __init__(self, message: str, fix: dict[str, Any]) -> None:
        names = (name if _is_plain_yaml(name) else json.dumps(name, ensure_ascii=False) for name in fix["columns"])
        block = (
            "parquet_date_fix:\n"
            "  enabled: true\n"
            f"  columns: [{', '.join(names)}]\n"
            f'  cutoff_date: "{fix["cutoff_date"]}"\n'
            f'  action: "{fix["action"]}"'
        )
        super().__init__(Code.CFG_DATE_FIX, f"{message}\n{block}")
        self.fix = fix


class AncientDates:
    """One file's dates. Making it reads them, and raises CFG-DATE-FIX-01 unless the fix covers every ancient one."""

    def __init__(self, source: ParquetBatches, fix: DateFix | None, scratch: Path) -> None:
        self.all_modern = True
        """Whether every date lies in the years 1900 to 9999, on which all engines agree."""
        self.audit: Path | None = None
        self._source = source
        self._declared = fix
        self._fix = fix if fix and fix.enabled else None
        self._scratch = scratch
        self._writer: pq.ParquetWriter | None = None
        self._names = column_names(source.schema.names)
        self._counts = {
            position: _Counts()
            for position, field in enumerate(source.schema)
            if any(map(is_moment, leaf_types(field.type)))
        }
        self._listed = {normalize(name) for name in self._fix.columns} if self._fix else set()
        self._count()
        self._refuse_uncovered()
        self._refuse_untreatable()

    @property
    def has_work(self) -> bool:
        return any(found.treated for found in self._counts.values())

    def treat(self, position: int, column: Column, rows_before: int) -> pa.Array:
        if not (self._fix and position in self._counts and self._counts[position].treated):
            return column.values
        if self._fix.action == "KEEP":
            is_julian = self._calendar(position) == Calendar.JULIAN
            return map_leaves(column.values, _in_gregorian) if is_julian else column.values
        cutoff = self._fix.cutoff_date
        for leaf in _moments(column.values, self._names[position], rows_before):
            self._record(leaf, _before(leaf.values, cutoff), self._calendar(position))
        return map_leaves(column.values, lambda leaf: _nulled(leaf, cutoff))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def notes(self) -> Iterator[str]:
        if not self._fix:
            return
        file, dated = self._source.name, [self._names[position] for position in self._counts]
        for name in sorted(self._listed - set(dated)):
            yield f"{file} has no date or timestamp column '{name}' for parquet_date_fix.{suggestion(name, dated)}"
        if self._fix.action == "NULL":
            if nulled := {position: found.treated for position, found in self._counts.items() if found.treated}:
                yield f"{file}: nulled and audited the dates before {self._fix.cutoff_date}: {self._listing(nulled)}."
        elif converted := self._ancient_in(Calendar.JULIAN):
            yield f"{file}: converted dates from the Julian calendar: {self._listing(converted)}."

    def _count(self) -> None:
        for columns in self._source.read(list(self._counts)) if self._counts else ():
            for (position, found), column in zip(self._counts.items(), columns, strict=True):
                for leaf in _moments(column.values, self._names[position], 0):
                    self.all_modern &= within_years(leaf.values, MODERN.year, date.max.year)
                    found.ancient += _before(leaf.values, GREGORIAN_START).true_count
                    if self._fix and self._names[position] in self._listed:
                        treated = _before(leaf.values, self._fix.cutoff_date).true_count
                        found.treated += treated
                        found.in_map_keys |= leaf.is_map_key and treated > 0

    def _refuse_uncovered(self) -> None:
        uncovered = {
            position: found.ancient - found.treated
            for position, found in self._counts.items()
            if found.ancient > found.treated
        }
        if not uncovered:
            return
        if self._fix:
            advice = "The entity's parquet_date_fix does not cover them. Change it to:"
        else:
            advice = "To null them, with each one kept in the audit table, give the entity this block:"
        raise DateFixNeededError(
            f"{self._source.name} holds dates before {GREGORIAN_START}, which break Spark readers: "
            f"{self._listing(uncovered)}. {advice}",
            self._fix_covering([self._names[position] for position in uncovered]),
        )

    def _refuse_untreatable(self) -> None:
        file = self._source.name
        if self._fix and self._fix.action == "KEEP":
            if doubtful := self._ancient_in(Calendar.UNKNOWN):
                raise LoadError(
                    Code.CFG_DATE_FIX,
                    f"{file} does not say whether its dates before {GREGORIAN_START} are in the Julian or the "
                    f'Gregorian calendar, so action: "KEEP" could land them days off: {self._listing(doubtful)}. '
                    'Use action: "NULL", or have the file written by Spark 2.4.6 or later.',
                )
        elif keyed := {position: found.treated for position, found in self._counts.items() if found.in_map_keys}:
            raise LoadError(
                Code.CFG_DATE_FIX,
                f"{file} holds early dates as the keys of a map, which cannot be null: {self._listing(keyed)}. "
                'Use action: "KEEP".',
            )

    def _fix_covering(self, needed: Sequence[str]) -> dict[str, Any]:
        fix = self._declared
        return {
            "enabled": True,
            "columns": list(dict.fromkeys([*map(normalize, fix.columns if fix else ()), *needed])),
            "cutoff_date": str(fix.cutoff_date if fix and fix.cutoff_date >= GREGORIAN_START else MODERN),
            "action": fix.action if fix else "NULL",
        }

    def _ancient_in(self, calendar: Calendar) -> dict[int, int]:
        return {
            position: found.ancient
            for position, found in self._counts.items()
            if found.ancient and self._calendar(position) == calendar
        }

    def _calendar(self, position: int) -> Calendar:
        footer = self._source.metadata
        return calendar_of(footer.metadata or {}, footer.created_by or "", is_int96=self._source.is_int96(position))

    def _listing(self, counts: dict[int, int]) -> str:
        return ", ".join(f"{count:,} in {self._names[position]}" for position, count in counts.items())

    def _record(self, leaf: _Leaf, nulled: pa.Array, calendar: Calendar) -> None:
        if not nulled.true_count:
            return
        if self._writer is None:
            self.audit = self._scratch / "audit.parquet"
            self._writer = pq.ParquetWriter(self.audit, AUDIT_SCHEMA)
        columns = [
            pa.repeat(leaf.path, nulled.true_count),
            exact_text(leaf.values.filter(nulled)),
            pa.repeat(calendar.value, nulled.true_count),
            pc.binary_join_element_wise(self._source.name, leaf.rows.filter(nulled).cast(pa.string()), ":"),
        ]
        self._writer.write_batch(pa.record_batch(columns, schema=AUDIT_SCHEMA))


def _is_plain_yaml(name: str) -> bool:
    return name[0].isalpha() and name not in ("null", "true", "false")


def _moments(column: pa.Array, name: str, rows_before: int) -> Iterator[_Leaf]:
    return _descend(_Leaf(name, column, pa.arange(rows_before + 1, rows_before + len(column) + 1)))


def _descend(at: _Leaf) -> Iterator[_Leaf]:
    """Yields the dates and timestamps inside a column, each with the number of its row."""
    values = decoded(at.values)
    kind = values.type
    if is_moment(kind):
        yield _Leaf(at.path, values, at.rows, at.is_map_key)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            yield from _descend(_Leaf(f"{at.path}.{field.name}", child, at.rows))
    elif pa.types.is_map(kind):
        entries = map_entries(values)
        rows = at.rows.take(pc.list_parent_indices(entries))
        keys, items = entries.flatten().flatten()
        yield from _descend(_Leaf(f"{at.path}.key", keys, rows, is_map_key=True))
        yield from _descend(_Leaf(f"{at.path}.value", items, rows))
    elif is_list(kind):
        present = values.is_valid()
        lists = values.filter(present)
        rows = at.rows.filter(present).take(pc.list_parent_indices(lists))
        yield from _descend(_Leaf(at.path, lists.flatten(), rows))


def _before(moments: pa.Array, day: date) -> pa.Array:
    ticks = (day.toordinal() - EPOCH) * day_ticks(moments.type)
    # Nanosecond timestamps span only 1677 to 2262, so the day may lie beyond what they can hold.
    limit = text_scalar(str(max(-(2**63), min(ticks, 2**63 - 1)))).cast(pa.int64())
    return pc.and_kleene(pc.less(ticks_of(moments), limit), moments.is_valid())


def _nulled(leaf: pa.Array, cutoff: date) -> pa.Array:
    return pc.if_else(_before(leaf, cutoff), pa.scalar(None, leaf.type), leaf) if is_moment(leaf.type) else leaf


def _in_gregorian(leaf: pa.Array) -> pa.Array:
    if not is_moment(leaf.type):
        return leaf
    ancient, per_day = _before(leaf, GREGORIAN_START), day_ticks(leaf.type)
    moments = (divmod(ticks, per_day) for ticks in ticks_of(leaf.filter(ancient)).to_pylist())
    return pc.replace_with_mask(
        leaf, ancient, pa.array([rebased(day) * per_day + rest for day, rest in moments], leaf.type)
    )
