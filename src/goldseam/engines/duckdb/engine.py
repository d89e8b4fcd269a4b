"""The embedded engine, and the in-memory databases that a worker's tasks reuse."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import accumulate, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from goldseam.config.common import EngineConfig, size_in_bytes
from goldseam.engines.arrow import numbered, write_parquet
from goldseam.engines.base import (
    ArrowScan,
    Cause,
    Engine,
    EngineError,
    ParquetFile,
    ParquetScan,
    Relation,
    Scan,
    has_repeats,
)
from goldseam.engines.dialect import Dialect
from goldseam.engines.dialects.duckdb import DuckDbDialect
from goldseam.engines.duckdb.errors import engine_errors
from goldseam.engines.duckdb.scans import parquet_relation
from goldseam.engines.types import plain_schema
from goldseam.storage.base import Folder
from goldseam.storage.folder import LocalFolder

# Each thread holds a read buffer and a row group that cannot spill.
_BYTES_A_THREAD = 125_000_000
# Smaller files are one row group, and handing that from thread to thread costs a tenth of a small task.
_WORTH_THREADS_BYTES = 1_000_000
_ONE_THREAD = "SET threads = 1; SET async_threads = 0"

_idle: dict[int, duckdb.DuckDBPyConnection] = {}
"""The database that the last task left, by memory limit. Taking it is one `pop`, so no two tasks share it."""


def _take_idle(memory: int, spill: Path) -> duckdb.DuckDBPyConnection | None:
    # One that a fatal error has broken refuses.
    with suppress(KeyError, duckdb.Error):
        database = _idle.pop(memory)
        database.execute(f"SET temp_directory = {DuckDbDialect().text(str(spill))}")
        return database
    return None


def _open(memory: int, spill: Path) -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {
        "memory_limit": f"{memory}B",
        "temp_directory": str(spill),
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        # It turns an IN list into a join, and planning a contract's layers around that join takes minutes.
        "disabled_optimizers": "in_clause",
    }
    database = duckdb.connect(config=settings)
    database.execute(f"SET enable_external_file_cache = false; SET GLOBAL TimeZone = 'UTC'; {_ONE_THREAD}")
    return database


# Large dictionaries and Bloom filters cost a fifth of the writing time, and no Delta reader needs them.
_PARQUET = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 2048, WRITE_BLOOM_FILTER false, ROW_GROUP_SIZE_BYTES '32MB'"
_FILE_BYTES = 64_000_000
_BYTES_A_HASH = 32
_MOST_HASHES = 100_000_000
_SORTED_FILE_BYTES = 8_000_000
# Other types go through Arrow, which is slower. DuckDB's own conversion would give `infinity` as a date in 9999.
_FETCHED_EXACTLY = {"BIGINT", "INTEGER", "BOOLEAN", "VARCHAR"}


class DuckDbEngine:
    def __init__(self, config: EngineConfig, scratch: Path, *, reusable: bool = False) -> None:
        self.dialect: Dialect = DuckDbDialect()
        self._scratch = scratch
        self._numbers = count(1)
        self._interrupted = False
        self._decoded: dict[ArrowScan, Relation] = {}
        self._is_reusable, self._is_closed, self._is_parallel = reusable, False, False
        self._memory, self._spill = size_in_bytes(config.memory_limit), scratch / "spill"
        self._database = (_take_idle(self._memory, self._spill) if reusable else None) or _open(
            self._memory, self._spill
        )
        # A connection's temporary tables and views end with it.
        self._connection = self._database.cursor()
        self._connection.execute("SET enable_progress_bar = false")

    def reach(self, folder: Folder, paths: Sequence[str]) -> list[str]:
        return [str(path) for path in folder.fetch(paths, self._scratch / "copies")]

    def share(self, local: Path) -> str:
        return str(local)

    def scan(self, scan: Scan) -> Relation:
        if isinstance(scan, ParquetScan):
            self._use_threads_for(scan)
            return parquet_relation(scan)
        assert isinstance(scan, ArrowScan)
        if scan not in self._decoded:
            self._decoded[scan] = self.stream_in(numbered(scan))
        return self._decoded[scan]

    def stream_in(self, batches: pa.RecordBatchReader) -> Relation:
        path = self._new_folder() / "rows.parquet"
        # Few queries read the file, and whole, so to pack it would only cost time.
        with pq.ParquetWriter(
            path, batches.schema, compression="none", write_statistics=False, use_dictionary=False
        ) as writer:
            for batch in self._until_interrupted(batches):
                writer.write_batch(batch)
        return self.scan(ParquetScan((ParquetFile(str(path)),), plain_schema(batches.schema)))

    def bind(self, select: str, written_in: str, tables: Mapping[str, Relation]) -> str:
        if written_in != self.dialect.sqlglot:
            from goldseam.engines.translate.sql import translated

            schemas = {name: self.schema(f"SELECT * FROM {rows} AS t") for name, rows in tables.items()}
            select = translated(select, written_in, self.dialect.sqlglot, schemas)
        with engine_errors():
            statements = self._connection.extract_statements(select)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise EngineError(Cause.SQL, "Only one statement that reads, such as a SELECT, can be run here.")
        # A user's query can make much of few rows.
        self._use_threads()
        for name, relation in tables.items():
            # These outlive the connection.
            self._is_reusable = False
            schema, table = map(self.dialect.name, name.split(".", 1))
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            self.execute(f"CREATE OR REPLACE VIEW {schema}.{table} AS SELECT * FROM {relation}")
        # As a view, the text may end in a semicolon or a comment and still be nested in other queries.
        view = f"_query_{next(self._numbers)}"
        self.execute(f"CREATE TEMP VIEW {view} AS {select}")
        return f"SELECT * FROM {view}"

    def stage(self, query: str) -> Relation:
        name = f"_staged_{next(self._numbers)}"
        self.execute(f"CREATE TEMP TABLE {name} AS {query}")
        return name

    def drop(self, *staged: Relation) -> None:
        for name in staged:
            self.execute(f"DROP TABLE {name}")

    def execute(self, statement: str) -> None:
        with engine_errors():
            self._connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        # `sql` would tokenize the query in Python and bind it twice, which takes longer than most small queries.
        with engine_errors():
            result = self._connection.execute(query)
            if all(str(kind) in _FETCHED_EXACTLY for _, kind, *_ in result.description):
                return result.fetchall()
            # It warns of a copy, which costs little beside making Python values.
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)
            answer: pa.Table = result.to_arrow_table()
        return list(zip(*(column.to_pylist() for column in answer.columns), strict=True))

    def stream(self, query: str, batch_rows: int = 65_536) -> pa.RecordBatchReader:
        with engine_errors():
            reader = self._connection.sql(query).to_arrow_reader(batch_rows)

        def batches() -> Iterator[pa.RecordBatch]:
            with engine_errors():
                yield from reader

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def schema(self, query: str) -> pa.Schema:
        with engine_errors():
            return self._connection.sql(query).limit(0).to_arrow_table().schema

    def may_repeat(self, rows: Relation, columns: Sequence[str]) -> bool:
        # NumPy sorts many hashes in a sixth of the time that a GROUP BY takes.
        if not self._is_parallel or (hashes := self._hashes(rows, columns)) is None:
            return has_repeats(self, rows, columns)
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def _hashes(self, rows: Relation, columns: Sequence[str]) -> NDArray[np.uint64] | None:
        """Returns None if there are too many, since they cannot spill."""
        hashes, size = np.empty(min(self._memory // _BYTES_A_HASH, _MOST_HASHES), np.uint64), 0
        query = f"SELECT hash({self.dialect.names(columns)}) FROM {rows} AS r"
        with engine_errors(), self._connection.sql(query).to_arrow_reader(65_536) as batches:
            for batch in batches:
                if (size := size + len(batch)) > len(hashes):
                    return None
                hashes[size - len(batch) : size] = np.from_dlpack(batch.column(0))
        return hashes[:size]

    def write(self, query: str, split_by: str | None = None, sort_by: Sequence[str] = ()) -> Folder:
        folder = self._new_folder()
        if sort_by:
            ordered = f"SELECT * FROM ({query}) AS q ORDER BY {self.dialect.names(sort_by)}"
            options = f"{_PARQUET}, FILE_SIZE_BYTES {_SORTED_FILE_BYTES}"
            self.execute(f"COPY ({ordered}) TO {self.dialect.text(str(folder))} ({options})")
        else:
            layout = f"PARTITION_BY ({self.dialect.name(split_by)})" if split_by else f"FILE_SIZE_BYTES {_FILE_BYTES}"
            self.execute(f"COPY ({query}) TO {self.dialect.text(str(folder))} ({_PARQUET}, {layout})")
        return LocalFolder(folder)

    def write_batches(self, batches: Iterable[pa.RecordBatch]) -> Folder:
        folder = self._new_folder()
        write_parquet(self._until_interrupted(batches), folder, _FILE_BYTES)
        return LocalFolder(folder)

    def interrupt(self) -> None:
        self._interrupted = True
        with suppress(duckdb.Error):
            self._connection.interrupt()

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._connection.close()
        # A database that has spilled is tied to that folder.
        if self._is_reusable and not self._spill.exists():
            if self._is_parallel:
                with suppress(duckdb.Error):
                    self._database.execute(_ONE_THREAD)
            _idle.clear()
            _idle[self._memory] = self._database
        else:
            self._database.close()

    def _use_threads_for(self, scan: ParquetScan) -> None:
        sizes = accumulate(os.path.getsize(file.path) for file in scan.files)
        # A file that is missing is reported by the query.
        with suppress(OSError):
            if not self._is_parallel and any(size >= _WORTH_THREADS_BYTES for size in sizes):
                self._use_threads()

    def _use_threads(self) -> None:
        """Lets queries use every core that the memory limit allows, until the engine is closed."""
        self._is_parallel, threads = True, max(1, min(os.cpu_count() or 1, self._memory // _BYTES_A_THREAD))
        with engine_errors():
            self._database.execute(f"SET threads = {threads}; RESET async_threads")

    def _until_interrupted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._interrupted:
                raise KeyboardInterrupt
            yield batch

    def _new_folder(self) -> Path:
        folder = self._scratch / f"out-{next(self._numbers)}"
        folder.mkdir(parents=True)
        return folder


@contextmanager
def embedded_engine(config: EngineConfig | None = None) -> Iterator[Engine]:
    """Opens DuckDB with scratch space of its own, for reads outside a task."""
    with (
        TemporaryDirectory(prefix="goldseam-") as scratch,
        closing(DuckDbEngine(config or EngineConfig(), Path(scratch))) as engine,
    ):
        yield engine
