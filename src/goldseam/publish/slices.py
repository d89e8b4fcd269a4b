"""`incremental_by`: a set of a table's slices, the files that may hold them, and the rewrite that replaces them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.dialect import Dialect
from goldseam.lake.compaction import small_files
from goldseam.lake.selection import overlaps
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.table import Bounds, DataFile, Table

_MOST_RANGES = 64


@dataclass(frozen=True)
class Extent:
    """Where one column's values lie, in few enough ranges to test against each file's statistics."""

    ranges: Sequence[tuple[Any, Any]]
    has_null: bool

    def may_meet(self, bounds: Bounds) -> bool:
        return (self.has_null and bounds.nulls != 0) or any(overlaps(bounds, *each) for each in self.ranges)

    def condition(self, sql: Dialect, value: str) -> str:
        """Returns a test of constants that all the values pass, with which an engine can skip row groups."""
        test = "FALSE"
        if self.ranges:
            test = f"{value} BETWEEN {sql.literal(self.ranges[0][0])} AND {sql.literal(self.ranges[-1][1])}"
            if all(low == high for low, high in self.ranges):
                test += f" AND {sql.is_in(value, (low for low, _ in self.ranges))}"
        return f"(({test}) OR {value} IS NULL)" if self.has_null else test


@dataclass(frozen=True)
class Slices:
    by: pa.Schema
    values: Relation
    """A row for each slice."""
    count: int
    extents: Sequence[Extent]

    @classmethod
    def of(cls, engine: Engine, by: pa.Schema, query: str) -> "Slices":
        """Takes the slices from a query for their columns, which may repeat them."""
        values = engine.stage(f"SELECT DISTINCT {engine.dialect.names(by.names)} FROM ({query}) AS q")
        return cls(by, values, count_rows(engine, values), [_extent(engine, values, name) for name in by.names])

    def rows_among(self, sql: Dialect, rows: Relation) -> Relation:
        tests = (each.condition(sql, sql.name(name)) for name, each in zip(self.by.names, self.extents, strict=True))
        near = f"(SELECT * FROM {rows} AS r WHERE {' AND '.join(tests)})"
        return f"(SELECT r.* FROM {near} AS r SEMI JOIN {self.values} AS s ON {sql.same(self.by.names, 'r', 's')})"

    def rows_outside(self, sql: Dialect, rows: Relation) -> Relation:
        return f"(SELECT r.* FROM {rows} AS r ANTI JOIN {self.values} AS s ON {sql.same(self.by.names, 'r', 's')})"

    def held_by(self, engine: Engine, table: Table) -> tuple[list[DataFile], int]:
        """Returns the table's files that have rows of these slices, and how many of the slices it has."""
        tests = (map(each.may_meet, table.bounds(name)) for name, each in zip(self.by.names, self.extents, strict=True))
        files = [file for file, *verdicts in zip(table.files, *tests, strict=True) if all(verdicts)]
        if not files:
            return [], 0
        sql = engine.dialect
        rows = self.rows_among(sql, table.relation(engine, files, with_file=True))
        held = engine.stage(f"SELECT DISTINCT _file, {sql.names(self.by.names)} FROM {rows} AS r")
        holders = [files[place] for (place,) in engine.rows(f"SELECT DISTINCT _file FROM {held}")]
        return holders, count_slices(engine, held, self.by.names)

    def removal(
        self, engine: Engine, table: Table, layout: Layout, holders: Sequence[DataFile], added: Sequence[StagedFile]
    ) -> tuple[list[DataFile], list[StagedFile]]:
        """Returns the files to remove, which are `holders` and any to fold, and staged files with their other rows."""
        remove = [*holders, *_files_to_fold(table, holders, added)]
        others = self.rows_outside(engine.dialect, table.relation(engine, remove))
        return remove, stage_files(engine, f"SELECT * FROM {others} AS r", layout) if remove else []


def count_slices(engine: Engine, rows: Relation, by: Sequence[str]) -> int:
    return count_rows(engine, f"(SELECT DISTINCT {engine.dialect.names(by)} FROM {rows} AS r)")


def _files_to_fold(table: Table, removed: Sequence[DataFile], added: Sequence[StagedFile]) -> list[DataFile]:
    """Returns the small files of the partitions that are written, once they outnumber those by enough."""
    written = {tuple(file.partition[name] for name in table.partition_by) for file in added}
    elsewhere = [
        file for file in table.files if tuple(file.partition[name] for name in table.partition_by) not in written
    ]
    small = small_files(table, [*removed, *elsewhere])
    return small if len(small) > 2 * len(written) else []


def _extent(engine: Engine, values: Relation, column: str) -> Extent:
    distinct = f"(SELECT DISTINCT {engine.dialect.name(column)} AS v FROM {values} AS s)"
    tiled = f"SELECT v, ntile({_MOST_RANGES}) OVER (PARTITION BY v IS NULL ORDER BY v) AS tile FROM {distinct} AS d"
    found = engine.rows(f"SELECT min(v), max(v) FROM ({tiled}) AS t GROUP BY v IS NULL, tile ORDER BY 1")
    ranges = [(low, high) for low, high in found if low is not None]
    return Extent(ranges, len(ranges) < len(found))
