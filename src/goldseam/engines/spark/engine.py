"""The distributed engine. Rows go from files to files on the executors, and the driver sees only counts."""

import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.codes import Code, GoldseamError, LoadError
from goldseam.engines import arrow
from goldseam.engines.base import ArrowScan, LineParser, ParquetFile, ParquetScan, Relation, Scan, has_repeats
from goldseam.engines.dialect import Dialect
from goldseam.engines.dialects.spark import SparkDialect
from goldseam.engines.spark.csv import csv_relation
from goldseam.engines.spark.errors import translated
from goldseam.engines.spark.lines import LINES, numbered, parsed_blocks
from goldseam.engines.spark.parquet import Frame, arrow_type, parquet_relation, read_parquet, sound_rows_query
from goldseam.engines.spark.sessions import Session, TaskSession, is_alive
from goldseam.engines.spark.storage import Stores, hadoop_glob, is_unreadable_name
from goldseam.engines.types import TIMESTAMP, plain_schema
from goldseam.storage.base import Folder, clear
from goldseam.storage.folder import LocalFolder
from goldseam.storage.sftp.address import is_sftp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ROWS_IN_A_GROUP = 65_536
_PROBES = 8
_SORTED_FILE_ROWS = 500_000


class SparkEngine:
    def __init__(
        self,
        task_session: Callable[[], AbstractContextManager[TaskSession]],
        scratch: Path,
        shared: Folder | None = None,
    ) -> None:
        """Calls `task_session` at first need. `shared` is scratch space for executors that cannot see `scratch`."""
        self.dialect: Dialect = SparkDialect()
        self._opening = task_session
        self._task_session: TaskSession | None = None
        self._is_ready = False
        self._scratch = scratch
        self._id = uuid.uuid4().hex[:12]
        self._shared = (shared or LocalFolder(scratch)).child(f"spark-{self._id}")
        self._stores = Stores()
        self._stores.add(self._shared)
        self._numbers = count(1)
        self._views: list[str] = []
        self._staged: dict[Relation, Folder] = {}
        self._copies: dict[str, str] = {}
        self._decoded: dict[Scan, Relation] = {}
        self._interrupted, self._closed = threading.Event(), threading.Event()
        self._closing = ExitStack()

    def reach(self, folder: Folder, paths: Sequence[str]) -> list[str]:
        self._stores.add(folder)
        is_hidden = folder.is_local and not self._shares_this_disk()
        for path in (path for path in paths if folder.uri(path) not in self._copies):
            if is_sftp(folder.location):
                self._copies[folder.uri(path)] = self.share(folder.fetch([path], self._scratch / "copies")[0])
            elif is_hidden or is_unreadable_name(path):
                self._copies[folder.uri(path)] = self._copied(folder.fetch([path], self._scratch / "copies")[0])
        return [self._copies.get(uri, uri) for uri in map(folder.uri, paths)]

    def share(self, local: Path) -> str:
        return str(local) if self._shares_this_disk() and not is_unreadable_name(local.name) else self._copied(local)

    def scan(self, scan: Scan) -> Relation:
        if isinstance(scan, ArrowScan):
            if scan not in self._decoded:
                self._decoded[scan] = self.stream_in(arrow.numbered(scan))
            return self._decoded[scan]
        with self._spark():
            if isinstance(scan, ParquetScan):
                return parquet_relation(self._opener, scan, self._view)
            if scan not in self._decoded:
                self._decoded[scan] = csv_relation(self, scan, self._lines(scan.path, "\n"))
            return self._decoded[scan]

    def parse_lines(self, location: str, parse: LineParser, schema: pa.Schema) -> Relation:
        with self._spark() as session:
            lines = session.sql(f"SELECT block, CAST(line AS BINARY) AS line FROM {self._lines(location, None)}")
            columns = ", ".join(f"{field.name} {self.dialect.type(field.type)}" for field in schema)
            parsing = partial(parsed_blocks, parse, version("goldseam"))
            rows = self._view(lines.mapInArrow(parsing, f"{columns}, block BIGINT, place BIGINT"))
        return numbered(self, self.stage(f"SELECT * FROM {rows}"))

    def sound_rows(self, scan: ParquetScan, earliest: date) -> int:
        return int(self.rows(sound_rows_query(self.scan(scan), scan.schema, earliest))[0][0])

    def stream_in(self, batches: pa.RecordBatchReader) -> Relation:
        path, schema = self._new_file(), plain_schema(batches.schema)
        with pq.ParquetWriter(path, schema) as writer:
            for batch in batches:
                writer.write_batch(batch.cast(schema))
        return self.scan(ParquetScan((ParquetFile(self._moved(path)),), schema))

    def bind(self, select: str, written_in: str, tables: Mapping[str, Relation]) -> str:
        from goldseam.engines.spark.models import bound_query

        with self._spark() as session:
            views = {name: self._view(session.sql(f"SELECT * FROM {rows} AS t")) for name, rows in tables.items()}
            query = bound_query(self, select, written_in, views)
            return f"SELECT * FROM {self._view(session.sql(query))}"

    def stage(self, query: str) -> Relation:
        # Files outlive an executor, which its cache does not.
        schema, folder = self._write_plain(query)
        with self._spark():
            name = self._view(read_parquet(self._opener, [folder.location], list(schema))[0])
        self._staged[name] = folder
        return name

    def drop(self, *staged: Relation) -> None:
        for name in staged:
            clear(self._staged.pop(name))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._spark() as session:
            frame = session.sql(query)
            kinds = [arrow_type(field.dataType) for field in frame.schema.fields]
            if TIMESTAMP in kinds:
                # PySpark would give them in this machine's zone.
                names = [f"c{index}" for index in range(len(kinds))]
                values = (
                    f"unix_micros(CAST({name} AS TIMESTAMP))" if kind == TIMESTAMP else name
                    for name, kind in zip(names, kinds, strict=True)
                )
                frame = frame.toDF(*names).selectExpr(*values)
            return [tuple(map(_python_value, row, kinds)) for row in frame.collect()]

    def stream(self, query: str) -> pa.RecordBatchReader:
        schema, folder = self._write_plain(query)

        def batches() -> Iterator[pa.RecordBatch]:
            # Files are numbered in the order of the query's rows.
            for path in _data_files(folder):
                with pq.ParquetFile(folder.fetch([path], self._new_file())[0]) as file:
                    yield from (batch.cast(schema) for batch in file.iter_batches(_ROWS_IN_A_GROUP))

        return pa.RecordBatchReader.from_batches(schema, batches())

    def schema(self, query: str) -> pa.Schema:
        with self._spark() as session:
            return pa.schema(arrow_type(session.sql(query).schema))

    def may_repeat(self, rows: Relation, columns: Sequence[str]) -> bool:
        return has_repeats(self, rows, columns)

    def write(self, query: str, split_by: str | None = None, sort_by: Sequence[str] = ()) -> Folder:
        with self._spark() as session:
            if sort_by:
                ordered = session.sql(f"SELECT * FROM ({query}) AS q ORDER BY {self.dialect.names(sort_by)}")
                return self._write(ordered.write.option("maxRecordsPerFile", _SORTED_FILE_ROWS))
            if split_by is None:
                return self._write(session.sql(query).write)
            # Otherwise each of Spark's tasks would write a file for each value.
            gathered = f"SELECT /*+ REBALANCE({self.dialect.name(split_by)}) */ * FROM ({query}) AS q"
            return self._write(session.sql(gathered).write.partitionBy(split_by))

    def interrupt(self) -> None:
        self._interrupted.set()
        threading.Thread(target=self._cancel_until_closed, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        # A session that has been lost needs no tidying, and the task has its own failure to report.
        with suppress(Exception), self._closing:
            while self._task_session and self._views:
                self._task_session.session.catalog.dropTempView(self._views.pop())
        with suppress(OSError):
            clear(self._shared)

    def _cancel_until_closed(self) -> None:
        """Keeps cancelling the task's jobs, since a query that is still being planned has none yet."""
        while not self._closed.is_set():
            with suppress(Exception):
                _ = self._task_session and self._task_session.cancel()
            time.sleep(0.5)

    @contextmanager
    def _spark(self) -> Iterator[Session]:
        try:
            if self._interrupted.is_set():
                raise KeyboardInterrupt
            yield self._session()
        except GoldseamError:
            raise
        except Exception as error:
            if self._interrupted.is_set():
                raise KeyboardInterrupt from None
            opened = self._task_session
            raise translated(error, lambda: opened is not None and is_alive(opened.session)) from error

    def _session(self) -> Session:
        self._task_session = self._task_session or self._closing.enter_context(self._opening())
        if not (self._is_ready or self._task_session.runs_here) and self._shared.is_local:
            self._require_shared_scratch(self._task_session.session)
        self._is_ready = True
        return self._task_session.session

    def _shares_this_disk(self) -> bool:
        """Tells whether the executors see this machine's files. A cluster whose `scratch` is a folder does."""
        if self._shared.is_local:
            return True
        with self._spark():
            return bool(self._task_session and self._task_session.runs_here)

    def _require_shared_scratch(self, session: Session) -> None:
        """Refuses executors that write to their own disks: they report success, and their rows are not there."""
        folder = self._write(session.range(0, _PROBES, 1, _PROBES).write)
        if len(_data_files(folder)) != _PROBES:
            raise LoadError(
                Code.CFG_INVALID,
                "Spark's executors do not share this machine's `scratch` folder. Set `scratch` in goldseam.yml to "
                "storage that all of them reach, such as an s3:// or abfss:// URL.",
            )

    def _opener(self, locations: Sequence[str]) -> tuple[Any, list[str]]:
        urls, settings = self._stores.locate(locations)
        return self._session().read.options(recursiveFileLookup="true", **settings), urls

    def _lines(self, location: str, line_end: str | None) -> Relation:
        """Returns a text file's lines. With no `line_end`, a line ends at LF, CRLF or CR."""
        reader, [url] = self._opener([location])
        return self._view(reader.text(hadoop_glob(url), lineSep=line_end).selectExpr(*LINES))

    def _view(self, frame: Frame) -> Relation:
        name = f"goldseam_{self._id}_{next(self._numbers)}"
        frame.createTempView(name)
        self._views.append(name)
        return name

    def _write_plain(self, query: str) -> tuple[pa.Schema, Folder]:
        with self._spark() as session:
            frame, sql = session.sql(query), self.dialect
            schema = pa.schema(arrow_type(frame.schema))
            values = (f"{sql.cast(sql.name(field.name), field.type)} AS {sql.name(field.name)}" for field in schema)
            return schema, self._write(frame.selectExpr(*values).write)

    def _write(self, writer: Any) -> Folder:
        folder = self._shared.child(f"out-{next(self._numbers)}")
        [url], settings = self._stores.locate([folder.location])
        writer.options(**settings).parquet(url, compression="snappy")
        # An executor that was given up for lost may still be writing here.
        clear(folder.child("_temporary"))
        return folder

    def _new_file(self) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch / f"file-{self._id}-{next(self._numbers)}"

    def _copied(self, local: Path) -> str:
        return self._moved(shutil.copyfile(local, self._new_file()))

    def _moved(self, local: Path) -> str:
        self._shared.move_in({str(local): local.name})
        return self._shared.uri(local.name)


def _data_files(folder: Folder) -> list[str]:
    paths = (entry.path for entry in folder.walk() if entry.path.endswith(".parquet"))
    return sorted(paths, key=lambda path: (int(path.split("-")[1]), path))


def _python_value(value: Any, kind: pa.DataType) -> Any:
    if kind == TIMESTAMP and value is not None:
        return _EPOCH + timedelta(microseconds=value)
    return bytes(value) if isinstance(value, bytearray) else value
