"""Selects a table's rows by their values, and finds the files that may hold them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.table import Bounds, DataFile, Table

Match = Mapping[str, Collection[Any]]
"""Rows in which each of these columns has one of its listed values."""

_KEYS_WITH_BOUNDS = (pa.int32(), pa.int64(), pa.string(), pa.date32())


@dataclass(frozen=True)
class Selection:
    """The rows of a table that fit any of `matches`."""

    table: Table
    matches: Sequence[Match]

    def condition(self, sql: Dialect, of: str = "") -> str:
        tests = (
            " AND ".join(sql.is_in(sql.names([column], of), values) for column, values in match.items())
            for match in self.matches
        )
        return f"coalesce({' OR '.join(f'({test})' for test in tests) or 'FALSE'}, FALSE)"

    def files(self) -> tuple[list[DataFile], list[DataFile]]:
        """Returns the files whose statistics show only these rows, and those that may hold some."""
        bounds = {column: self.table.bounds(column) for column in {name for match in self.matches for name in match}}
        whole, mixed = [], []
        for index, file in enumerate(self.table.files):
            tests = [[(bounds[column][index], values) for column, values in match.items()] for match in self.matches]
            if any(all(_is_only(*pair) for pair in test) for test in tests):
                whole.append(file)
            elif any(all(_may_hold(*pair) for pair in test) for test in tests):
                mixed.append(file)
        return whole, mixed

    def relation(self, engine: Engine) -> Relation:
        whole, mixed = self.files()
        rows = self.table.relation(engine, whole + mixed)
        return f"(SELECT * FROM {rows} AS t WHERE {self.condition(engine.dialect)})" if mixed else rows

    def removal(self, engine: Engine) -> tuple[list[DataFile], list[StagedFile]]:
        """Returns the files to remove, and the staged files that keep their other rows."""
        whole, mixed = self.files()
        condition = self.condition(engine.dialect)
        if mixed:
            rows = self.table.relation(engine, mixed, with_file=True)
            mixed = [mixed[at] for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {rows} AS t WHERE {condition}")]
        if not mixed:
            return whole, []
        others = f"SELECT * FROM {self.table.relation(engine, mixed)} AS t WHERE NOT {condition}"
        return whole + mixed, stage_files(engine, others, Layout(self.table.schema, self.table.partition_by))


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


def _is_only(bounds: Bounds, values: Collection[Any]) -> bool:
    return bounds.nulls == 0 and bounds.low is not None and bounds.low == bounds.high and bounds.low in values


def _may_hold(bounds: Bounds, values: Collection[Any]) -> bool:
    return any(overlaps(bounds, value, value) for value in values)


def overlaps(bounds: Bounds, low: Any, high: Any) -> bool:
    return bounds.low is None or bounds.high is None or bool(bounds.low <= high and low <= bounds.high)
