"""Data files that an engine has written for a table, and that no commit names yet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.codes import Code, LoadError
from goldseam.engines.base import Embedded, Engine, ParquetFile, ParquetScan, Relation
from goldseam.lake.table import storage_errors
from goldseam.storage.base import Entry, Folder, in_parallel

MAX_PARTITIONS = 10_000

_PART = "_part"
_UNSAFE_TYPES = (float, bytes, datetime, list, dict)
_USUAL_FOOTER_BYTES = 65_536


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()
    sort_by: tuple[str, ...] = ()
    """Keeps each value of these columns in few files, where there are no partitions."""

    @property
    def stored(self) -> pa.Schema:
        """The columns in a data file. Partition values are in the log."""
        return pa.schema([field for field in self.schema if field.name not in self.partition_by])


@dataclass(frozen=True)
class StagedFile:
    location: str
    size: int
    footer: pq.FileMetaData
    partition: Mapping[str, Any]


def row_count(staged: Sequence[StagedFile]) -> int:
    return sum(file.footer.num_rows for file in staged)


def staged_relation(engine: Engine, staged: Sequence[StagedFile], schema: pa.Schema) -> Relation:
    return engine.scan(ParquetScan(tuple(ParquetFile(file.location, file.partition) for file in staged), schema))


def stage_files(
    engine: Engine, query: str, layout: Layout, constants: Mapping[str, Any] | None = None
) -> list[StagedFile]:
    """Writes a query's rows in the layout's types. `constants` are columns known to have one value throughout."""
    sql, constants = engine.dialect, constants or {}
    columns = ", ".join(f"{sql.cast('r.' + sql.name(f.name), f.type)} AS {sql.name(f.name)}" for f in layout.stored)
    if set(layout.partition_by) <= set(constants):
        folder = engine.write(f"SELECT {columns} FROM ({query}) AS r", sort_by=layout.sort_by)
        return _files_in(folder, "", {name: constants[name] for name in layout.partition_by})
    # Folders are named by a number, since engines differ in how they spell values in paths.
    rows, names = engine.stage(query), sql.names(layout.partition_by)
    numbered = f"SELECT {names}, row_number() OVER (ORDER BY {names}) AS {_PART}"
    parts = engine.stage(f"{numbered} FROM (SELECT DISTINCT {names} FROM {rows}) AS distinct_values")
    found = engine.rows(f"SELECT * FROM {parts} LIMIT {MAX_PARTITIONS + 1}")
    partitions = {number: dict(zip(layout.partition_by, values, strict=True)) for *values, number in found}
    require_usable_partitions(list(partitions.values()))
    joined = f"FROM {rows} AS r JOIN {parts} AS p ON {sql.same(layout.partition_by, 'r', 'p')}"
    folder = engine.write(f"SELECT {columns}, p.{_PART} {joined}", split_by=_PART)
    engine.drop(rows, parts)
    return [file for number, values in partitions.items() for file in _files_in(folder, f"{_PART}={number}", values)]


def on_disk(engine: Engine, query: str, schema: pa.Schema) -> Relation:
    """Runs a query once, and keeps its rows in scratch files. Wide rows in memory would crowd out the next query."""
    return staged_relation(engine, stage_files(engine, query, Layout(schema)), schema)


def stage_apart(engine: Engine, rows: Relation, schema: pa.Schema, condition: str | None) -> list[StagedFile]:
    """Writes rows. Those that meet a condition get files of their own, which statistics can then rule out."""
    filters = [f" WHERE {condition}", f" WHERE NOT ({condition})"] if condition else [""]
    return [
        file for each in filters for file in stage_files(engine, f"SELECT * FROM {rows} AS r{each}", Layout(schema))
    ]


def stage_arrow(engine: Embedded, batches: Iterable[pa.RecordBatch], partition: Mapping[str, Any]) -> list[StagedFile]:
    """Writes batches that have a layout's stored columns already."""
    return _files_in(engine.write_batches(batches), "", partition)


def require_usable_partitions(partitions: Sequence[Mapping[str, Any]]) -> None:
    if len(partitions) > MAX_PARTITIONS:
        message = f"partition_by gives more than {MAX_PARTITIONS:,} partitions. Choose columns with fewer values."
        raise LoadError(Code.CFG_PARTITION_FIX, message)
    for name, value in (item for values in partitions for item in values.items()):
        if value in ("", "__HIVE_DEFAULT_PARTITION__"):
            fault = "holds an empty string, which Delta readers cannot tell from null"
        elif isinstance(value, _UNSAFE_TYPES):
            fault = "has a type that readers spell differently"
        else:
            continue
        raise LoadError(Code.CFG_PARTITION_FIX, f"The partition column {name} {fault}. Take it out of partition_by.")


def _files_in(folder: Folder, prefix: str, partition: Mapping[str, Any]) -> list[StagedFile]:
    with storage_errors("The scratch folder"):
        entries = [entry for entry in folder.walk(prefix) if entry.path.endswith(".parquet")]
        staged = in_parallel(
            lambda file: StagedFile(folder.uri(file.path), file.size, _footer(folder, file), partition), entries
        )
    return [file for file in staged if file.footer.num_rows]


def _footer(folder: Folder, file: Entry) -> pq.FileMetaData:
    """Reads a Parquet file's footer. The file ends with it, its length, and four letters."""
    tail = folder.read_range(file.path, max(file.size - _USUAL_FOOTER_BYTES, 0), file.size)
    if (needed := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
        tail = folder.read_range(file.path, max(file.size - needed, 0), file.size)
    return pq.read_metadata(pa.BufferReader(tail))
