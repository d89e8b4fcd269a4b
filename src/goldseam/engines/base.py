"""The protocol of an engine, the scans that it reads, and its errors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from goldseam.codes import GoldseamError
from goldseam.engines.dialect import Dialect
from goldseam.storage.base import Folder

ROW_NUMBER = "_row_number"
FILE = "_file"


@dataclass(frozen=True)
class CsvScan:
    """A regular UTF-8 CSV file, which only a `Cluster` reads: as text, with `_row_number` counted from 1.

    An unquoted empty field is null, and a quoted one is the empty string. Empty lines are passed over. Any other
    blank row, or a record of another width, is an `EngineError` with `Cause.DATA`.
    """

    path: str
    columns: tuple[str, ...]
    delimiter: str = ","
    skip_lines: int = 1
    """Lines before the first record, the header included."""
    max_record_bytes: int = 2_000_000
    constants: tuple[str | None, ...] = ()
    """The values of the last of `columns`, which the file does not hold."""

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.columns])


@dataclass(frozen=True, eq=False)
class ArrowScan:
    """Rows that a format decodes as they are asked for. The scan adds `_row_number`, counted from 1."""

    schema: pa.Schema
    """No column is nested."""
    batches: Callable[[], Iterable[pa.RecordBatch]]
    """Starts at the first row each time. It raises a `LoadError` where the file turns out to be unreadable."""


@dataclass(frozen=True)
class ParquetFile:
    path: str
    constants: Mapping[str, object] = field(default_factory=dict)
    """Columns that have one value for the whole file and are not stored in it: a Delta file's partition values."""


@dataclass(frozen=True)
class ParquetScan:
    """Parquet files read as exactly `schema`: columns are matched by name, and one that a file lacks is null."""

    files: tuple[ParquetFile, ...]
    schema: pa.Schema
    with_file: bool = False
    """Adds `_file`, the position in `files` of each row's file."""
    with_row_number: bool = False
    """Adds `_row_number`, each row's place in its file, counted from 1."""

    @property
    def fields(self) -> list[pa.Field]:
        """Returns the schema's columns, followed by the added ones."""
        added = [name for name, wanted in ((FILE, self.with_file), (ROW_NUMBER, self.with_row_number)) if wanted]
        return [*self.schema, *(pa.field(name, pa.int64()) for name in added)]


Scan = ArrowScan | CsvScan | ParquetScan

Relation = str
"""SQL that can follow FROM and take an alias: a name, or a query in brackets."""


class Cause(Enum):
    SQL = auto()
    """The query is wrong whatever the data. The message holds no row's values."""
    DATA = auto()
    """A value broke the query, or a file is not as its scan said. The message may quote it."""
    STORAGE = auto()
    MEMORY = auto()


class EngineError(GoldseamError):
    """A query that failed. `is_engine_specific` says that another engine might have run it."""

    def __init__(self, cause: Cause, message: str, *, is_engine_specific: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        self._is_engine_specific = is_engine_specific

    @property
    def is_engine_specific(self) -> bool:
        wrapped = self.__cause__
        return self._is_engine_specific or (isinstance(wrapped, EngineError) and wrapped.is_engine_specific)

    @property
    def summary(self) -> str:
        """Returns the message on one line, without the query that engines quote below it."""
        return " ".join(str(self).partition("\nLINE ")[0].split())[:400]


class UntranslatableError(EngineError):
    """An error for SQL that may be right in its own dialect, but could give other results on another engine."""

    def __init__(self, message: str) -> None:
        super().__init__(Cause.SQL, message, is_engine_specific=True)


class MissingTableError(EngineError):
    """An error for a query that names a table which the engine was not given."""

    def __init__(self, table: str, message: str) -> None:
        super().__init__(Cause.SQL, message, is_engine_specific=True)
        self.table = table


class Engine(Protocol):
    """One task's SQL session. Its time zone is UTC, and a failure is an `EngineError`."""

    dialect: Dialect

    def reach(self, folder: Folder, paths: Sequence[str]) -> list[str]:
        """Returns the locations at which this engine can read a folder's files."""

    def share(self, local: Path) -> str:
        """Returns a location at which this engine can read a file of this machine."""

    def scan(self, scan: Scan) -> Relation: ...

    def stream_in(self, batches: pa.RecordBatchReader) -> Relation:
        """Stores Arrow batches in scratch space, so that they can be read more than once."""

    def bind(self, select: str, written_in: str, tables: Mapping[str, Relation]) -> str:
        """Returns a project's own SELECT as a query for this engine, reading `tables` by their `schema.table`."""

    def stage(self, query: str) -> Relation:
        """Runs a query once and keeps its rows, spilling where needed, until `drop` or `close`."""

    def drop(self, *staged: Relation) -> None: ...

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Runs a query that has few rows, and returns them."""

    def stream(self, query: str) -> pa.RecordBatchReader: ...

    def schema(self, query: str) -> pa.Schema: ...

    def may_repeat(self, rows: Relation, columns: Sequence[str]) -> bool:
        """Tells whether two rows agree on these columns. Very seldom, it says so of rows that do not."""

    def write(self, query: str, split_by: str | None = None, sort_by: Sequence[str] = ()) -> Folder:
        """Writes a query's rows as `*.parquet` files into a new scratch folder.

        With `split_by`, an integer column, each value's rows go to the subfolder `COLUMN=VALUE`, without that column.
        With `sort_by` instead, each file holds a narrow range of those columns, and is quick to write again.
        """

    def interrupt(self) -> None:
        """Stops the query under way. Called from another thread, perhaps after `close`."""

    def close(self) -> None: ...


@runtime_checkable
class Embedded(Protocol):
    """An engine on this machine, which can take rows with no SQL."""

    def write_batches(self, batches: Iterable[pa.RecordBatch]) -> Folder:
        """Writes batches of one schema as `Engine.write` would."""


LineParser = Callable[[list[bytes]], pa.RecordBatch]
"""Turns consecutive lines of a file, without their ends, into rows. It is sent to the executors by its name."""


@runtime_checkable
class Cluster(Engine, Protocol):
    """An engine whose executors can also parse and verify source files."""

    def parse_lines(self, location: str, parse: LineParser, schema: pa.Schema) -> Relation:
        """Has the executors parse a file's lines, and adds `_row_number`. A line ends at LF, CRLF or CR.

        It is an `EngineError` if `parse` raises, or if the executors' Python lacks this version of Goldseam.
        """

    def sound_rows(self, scan: ParquetScan, earliest: date) -> int:
        """Decodes every value, and counts the rows whose values fit their types, with no date before `earliest`."""


def count_rows(engine: Engine, rows: Relation) -> int:
    return int(engine.rows(f"SELECT count(*) FROM {rows} AS r")[0][0])


def has_repeats(engine: Engine, rows: Relation, columns: Sequence[str]) -> bool:
    groups = f"SELECT 1 FROM {rows} AS r GROUP BY {engine.dialect.names(columns)} HAVING count(*) > 1"
    return bool(engine.rows(f"{groups} LIMIT 1"))
