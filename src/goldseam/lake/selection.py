"""Selects a table's rows by their values, and finds the files that may hold them."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.engines.arrow import text_scalar
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.table import Bounds, DataFile, Table

Match = Mapping[str, Collection[Any]]
"""Rows in which each of these columns has one of its listed values."""

# DuckDB compares each row with each value of a list, where it looks a relation's values up.
_MOST_LISTED = 100
_KEYS_WITH_BOUNDS = (pa.int32(), pa.int64(), pa.string(), pa.date32())


@dataclass(frozen=True)
class Selection:
    """The rows of a table that fit any of `matches`."""

    table: Table
    matches: Sequence[Match]

    def condition(self, sql: Dialect, of: str = "") -> str:
        return self._any_match(lambda column, values: sql.is_in(sql.names([column], of), values))

    def files(self) -> tuple[list[DataFile], list[DataFile]]:
        """Returns the files whose statistics show only these rows, and those that may hold some."""
        whole, holders = set[str](), set[str]()
        for match in self.matches:
            files, mixed = self.table.files, set[str]()
            for column, values in match.items():
                ordered, bounded = sorted(values), zip(files, self.table.bounds(column, files), strict=True)
                found = [(file, bounds) for file, bounds in bounded if ordered and _may_hold(bounds, ordered)]
                files = [file for file, _ in found]
                mixed.update(file.path for file, bounds in found if not _has_one_value(bounds))
            holders.update(file.path for file in files)
            whole.update(file.path for file in files if file.path not in mixed)
        files = [file for file in self.table.files if file.path in holders]
        return [file for file in files if file.path in whole], [file for file in files if file.path not in whole]

    def relation(self, engine: Engine) -> Relation:
        whole, mixed = self.files()
        rows = self.table.relation(engine, whole + mixed)
        return f"(SELECT * FROM {rows} AS t WHERE {self._filter(engine)})" if mixed else rows

    def removal(self, engine: Engine) -> tuple[list[DataFile], list[StagedFile]]:
        """Returns the files to remove, and the staged files that keep their other rows."""
        whole, mixed = self.files()
        if not mixed:
            return whole, []
        rows, condition = self.table.relation(engine, mixed, with_file=True), self._filter(engine)
        mixed = [mixed[at] for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {rows} AS t WHERE {condition}")]
        if not mixed:
            return whole, []
        others = f"SELECT * FROM {self.table.relation(engine, mixed)} AS t WHERE NOT {condition}"
        return whole + mixed, stage_files(engine, others, Layout(self.table.schema, self.table.partition_by))

    def _filter(self, engine: Engine) -> str:
        """Returns `condition` for a WHERE clause, with long lists as subqueries."""
        sql = engine.dialect

        def is_in(column: str, values: Collection[Any]) -> str:
            if len(values) <= _MOST_LISTED:
                return sql.is_in(sql.name(column), values)
            array = _array(values, self.table.schema.field(column).type)
            listed = engine.stream_in(pa.Table.from_arrays([array], ["_listed"]).to_reader())
            return f"{sql.name(column)} IN (SELECT _listed FROM {listed} AS l)"

        return self._any_match(is_in)

    def _any_match(self, is_in: Callable[[str, Collection[Any]], str]) -> str:
        tests = (" AND ".join(is_in(*pair) for pair in match.items()) for match in self.matches)
        return f"coalesce({' OR '.join(f'({test})' for test in tests) or 'FALSE'}, FALSE)"


def files_with_keys(engine: Engine, table: Table, rows: Relation, columns: Sequence[str]) -> list[DataFile]:
    """Returns the files that may share these columns' values with `rows`. Bounds say nothing of nulls: allow none."""
    names, files = [name for name in columns if table.schema.field(name).type in _KEYS_WITH_BOUNDS], table.files
    if not names or len(files) < 2:
        return files
    ranges = ", ".join(f"min({name}), max({name})" for name in map(engine.dialect.name, names))
    [limits] = engine.rows(f"SELECT {ranges} FROM {rows} AS i")
    if limits[0] is None:
        return []
    tests = [
        [overlaps(bounds, low, high) for bounds in table.bounds(name)]
        for name, low, high in zip(names, limits[::2], limits[1::2], strict=True)
    ]
    return [file for file, *verdicts in zip(files, *tests, strict=True) if all(verdicts)]


def paths_between(table: Table, column: str, low: Any, high: Any) -> set[str]:
    """Returns the files in which a column may be null, or lie in a range. An end that is None is open."""
    return {
        file.path
        for file, bounds in zip(table.files, table.bounds(column), strict=True)
        if bounds.nulls != 0
        or overlaps(bounds, bounds.low if low is None else low, bounds.high if high is None else high)
    }


def _array(values: Collection[Any], kind: pa.DataType) -> pa.Array:
    """Makes an array without `pa.array`, which would import pandas. No UTF-8 text holds the byte between the values."""
    joined = text_scalar(b"\xff".join(str(value).encode() for value in values))
    return pc.split_pattern(joined, b"\xff").values.cast(pa.string()).cast(kind)


def _has_one_value(bounds: Bounds) -> bool:
    return bounds.nulls == 0 and bounds.low is not None and bounds.low == bounds.high


def _may_hold(bounds: Bounds, ordered: Sequence[Any]) -> bool:
    if bounds.low is None or bounds.high is None:
        return True
    first = bisect_left(ordered, bounds.low)
    return first < len(ordered) and bool(ordered[first] <= bounds.high)


def overlaps(bounds: Bounds, low: Any, high: Any) -> bool:
    return bounds.low is None or bounds.high is None or bool(bounds.low <= high and low <= bounds.high)
