"""The rows of a table that differ from those of an earlier version."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from goldseam.codes import GoldseamError
from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.engines.dialect import Dialect
from goldseam.lake.lake import open_table
from goldseam.lake.table import DataFile, LogEntry, Table, storage_errors

SURPLUS = "_surplus"
"""In `differing_rows`: how many more times the row is there after than before."""
TOUCHED = "touched"
"""In a commit's stamp: a row was only copied, unless it agrees in the columns `by` with a row of one of `batches`."""


class NotComparableError(GoldseamError):
    """The earlier version is not to be had. The message is a clause that says why."""


@dataclass(frozen=True)
class FileChanges:
    """The files whose rows have left a table, and those whose rows have come. A row may be in both."""

    before: Table
    removed: Sequence[DataFile] = ()
    added: Sequence[DataFile] = ()
    touched: tuple[Sequence[str], Collection[str]] | None = None
    """The columns and the batches of `TOUCHED`, if every commit names them."""

    def sides(self, engine: Engine, table: Table) -> tuple[Relation, Relation, int]:
        """Returns the rows of the removed files and of the added ones that may differ, and about how many they are."""
        sql, files = engine.dialect, (self.removed, self.added)
        removed, added = (table.relation(engine, each) for each in files)
        if self.touched is None or not self.removed:
            return removed, added, sum(file.rows or 0 for each in files for file in each)
        by, batches = self.touched
        is_own = sql.is_in("_batch_id", sorted(batches))
        keys = engine.stage(
            " UNION ".join(f"SELECT {sql.names(by)} FROM {rows} AS r WHERE {is_own}" for rows in (removed, added))
        )
        removed, added = (
            f"(SELECT r.* FROM {rows} AS r SEMI JOIN {keys} AS k ON {sql.same(by, 'r', 'k')})"
            for rows in (removed, added)
        )
        return removed, added, 2 * count_rows(engine, keys)


def digest_of_files(table: Table) -> str:
    """Tells a version from another of the same number, as a table has after it was restored from a backup."""
    return hashlib.sha256("\n".join(sorted(file.path for file in table.files)).encode()).hexdigest()[:16]


def earlier_version(table: Table, table_id: str, version: int, digest: str | None) -> Table:
    """Opens the table as it was once read. Its data files may be gone."""
    if table.id != table_id:
        raise NotComparableError(f"{table.name} was replaced by another table")
    if version < table.version and table.log_entry(version) is None:
        raise NotComparableError(f"the log of {table.name} no longer goes back to the version that was last read")
    before = _at(table, version) if version <= table.version else None
    if before is None or digest not in (None, digest_of_files(before)):
        raise NotComparableError(f"{table.name} no longer has the version that was last read")
    return before


def changed_files(before: Table, table: Table) -> FileChanges:
    """Returns what the commits since `before` changed. Compaction is passed over, so its files are not read."""
    entries = list(table.log(after=before.version))[::-1]
    if len(entries) < table.version - before.version:
        raise NotComparableError(f"the log of {table.name} no longer goes back to the version that was last read")
    if before.schema != table.schema or before.partition_by != table.partition_by:
        raise NotComparableError(f"the columns of {table.name} have changed")
    stretches, start = [], None
    for entry in entries:
        if entry.changes_rows:
            start = entry.version - 1 if start is None else start
        elif start is not None and entry.of_kind("add", "remove"):
            stretches.append((start, entry.version - 1))
            start = None
    stretches += [] if start is None else [(start, table.version)]
    balance, files = Counter[str](), dict[str, DataFile]()
    for version, sign in (pair for first, last in stretches for pair in ((first, -1), (last, 1))):
        then = before if version == before.version else _at(table, version)
        if not then.is_sum_of_its_files:
            raise NotComparableError(f"{table.name} has changed, and uses Delta features that hide which rows did")
        if then.schema != table.schema or then.partition_by != table.partition_by:
            raise NotComparableError(f"the columns of {table.name} have changed")
        files |= {file.path: file for file in then.files}
        balance.update(dict.fromkeys((file.path for file in then.files), sign))
    removed, added = ([files[path] for path in side.elements()] for side in (-balance, +balance))
    require_files(table, [*removed, *added])
    return FileChanges(before, removed, added, _touched([each for each in entries if each.changes_rows]))


def _touched(entries: Sequence[LogEntry]) -> tuple[Sequence[str], Collection[str]] | None:
    said = [(entry.stamp or {}).get(TOUCHED) or {} for entry in entries]
    if not said or not all(each and each["by"] == said[0]["by"] for each in said):
        return None
    # A batch that came and went leaves no row to show its keys, and the rows that came back were checked anew.
    if len(said) > 1 and any(each["removes"] for each in said):
        return None
    return said[0]["by"], {batch for each in said for batch in each["batches"]}


def require_files(table: Table, files: Sequence[DataFile]) -> None:
    with storage_errors(table.name):
        if table.folder.missing([file.path for file in files]):
            raise NotComparableError(f"files of {table.name} that have since been replaced were vacuumed")


def differing_rows(sql: Dialect, schema: pa.Schema, before: Relation, after: Relation) -> str:
    """Returns a query for each distinct row that is not equally often in both, with `SURPLUS`."""
    names, keys, shown = [*map(sql.name, schema.names)], [], []
    for name, field in zip(names, schema, strict=True):
        is_nested = pa.types.is_nested(field.type)
        keys.append(sql.as_text(f"r.{name}", field.type) if is_nested else f"r.{name}")
        shown.append(f"first(r.{name}) AS {name}" if is_nested else f"r.{name}")
        if pa.types.is_floating(field.type):
            # Grouping takes -0.0 for 0.0, and SQL can tell them apart.
            keys.append(f"CASE WHEN r.{name} = 0 THEN {sql.cast(f'r.{name}', pa.string())} END")
    sides = (
        f"SELECT {', '.join([*names, f'{sign} AS _sign'])} FROM {rows} AS s"
        for rows, sign in ((before, -1), (after, 1))
    )
    groups = f" GROUP BY {', '.join(keys)}" if keys else ""
    selected = ", ".join([*shown, f"CAST(sum(_sign) AS BIGINT) AS {SURPLUS}"])
    return f"SELECT {selected} FROM ({' UNION ALL '.join(sides)}) AS r{groups} HAVING sum(_sign) <> 0"


def _at(table: Table, version: int) -> Table:
    found = table if version == table.version else open_table(table.name, table.folder, table.options, version)
    if found is None:
        raise NotComparableError(f"{table.name} was deleted")
    return found
