"""Copies CSV files that hold no quote to Parquet, with no SQL. Arrow does that in half of DuckDB's time.

Arrow reads a misplaced quote in its own way without an error, so it is given no file that has one.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from goldseam.engines.base import ROW_NUMBER, Cause, CsvScan, EngineError
from goldseam.storage.base import Folder

# Each row gets its file's name, which may be far longer than the row.
_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class CsvCopy:
    scan: CsvScan
    names: Sequence[str]
    """What each of the scan's columns is called in the copy."""
    constants: Mapping[str, object]


@runtime_checkable
class CsvCopier(Protocol):
    def copy_csv(self, copies: Sequence[CsvCopy], schema: pa.Schema) -> Folder:
        """Writes the files' rows as `Engine.write` would. A column that a copy does not give is null."""


def copied_batches(copy: CsvCopy, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    constants = {
        name: _text(str(value)).cast(schema.field(name).type)
        for name, value in copy.constants.items()
        if name in schema.names and value is not None
    }
    stored = copy.names[: len(copy.names) - len(copy.scan.constants)]
    of_folders = zip(copy.names[len(stored) :], copy.scan.constants, strict=True)
    constants |= {name: _text(value) for name, value in of_folders if value is not None}
    before = 0
    for batch in _records(copy.scan):
        rows = batch.num_rows
        given = dict(zip(stored, batch.columns, strict=False))
        given |= {name: pa.repeat(value, rows) for name, value in constants.items()}
        given[ROW_NUMBER] = pa.arange(before + 1, before + rows + 1)
        before += rows
        nulls = {kind: pa.nulls(rows, kind) for kind in {field.type for field in schema if field.name not in given}}
        columns = [given[field.name] if field.name in given else nulls[field.type] for field in schema]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _text(value: str) -> pa.Scalar:
    """Returns a string scalar. `pa.scalar` would import pandas wherever that is installed."""
    data = value.encode()
    return pa.StringArray.from_buffers(1, pa.py_buffer(struct.pack("=2i", 0, len(data))), pa.py_buffer(data))[0]


def _records(scan: CsvScan) -> Iterator[pa.RecordBatch]:
    width = len(scan.columns) - len(scan.constants)
    names = [str(place) for place in range(width + scan.padding)]
    try:
        # Given a path, Arrow would unpack a file whose name ends in .gz.
        with (
            pa.OSFile(scan.path) as content,
            csv.open_csv(
                content,
                csv.ReadOptions(
                    use_threads=False, column_names=names, skip_rows=scan.skip_lines, block_size=scan.max_record_bytes
                ),
                csv.ParseOptions(delimiter=scan.delimiter, quote_char=False),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ) as batches,
        ):
            for batch in batches:
                if any(column.null_count < len(column) for column in batch.columns[width:]) or _has_blank_row(batch):
                    raise pa.ArrowInvalid("a row is blank, or has a value after its last column")
                yield from (batch.slice(start, _BATCH_ROWS) for start in range(0, batch.num_rows, _BATCH_ROWS))
    except pa.ArrowInvalid as error:
        raise EngineError(Cause.DATA, f"CSV Error in {scan.path}: {error}") from error
    except OSError as error:
        raise EngineError(Cause.STORAGE, str(error)) from error


def _has_blank_row(batch: pa.RecordBatch) -> bool:
    first = batch.column(0)
    # The first column alone settles it for nearly every file.
    if not batch.num_rows or (not first.null_count and pc.min(first).as_py() >= "!"):
        return False
    joined = pc.binary_join_element_wise(*batch.columns, _text(""), null_handling="replace")
    return not pc.min(pc.binary_length(pc.ascii_trim(joined, " \t"))).as_py()


_GROUP_BYTES = 16_000_000
# A column with more values than fit is written plainly, which is quicker and no larger.
_DICTIONARY_BYTES = 16_384


def write_parquet(batches: Iterable[pa.RecordBatch], folder: Path, file_bytes: int) -> None:
    """Writes Parquet files of about `file_bytes`. Each row group is written while the next one is read."""
    try:
        with closing(_Files(folder, file_bytes)) as files, ThreadPoolExecutor(1) as writer:
            writing: Future[None] | None = None
            for group in _row_groups(batches):
                if writing:
                    writing.result()
                writing = writer.submit(files.write, group)
            if writing:
                writing.result()
    except OSError as error:
        raise EngineError(Cause.STORAGE, str(error)) from error


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


class _Files:
    def __init__(self, folder: Path, file_bytes: int) -> None:
        self._folder, self._file_bytes = folder, file_bytes
        self._paths: list[Path] = []
        self._open: pq.ParquetWriter | None = None

    def write(self, group: pa.Table) -> None:
        if self._open is None:
            self._paths.append(self._folder / f"data_{len(self._paths)}.parquet")
            self._open = pq.ParquetWriter(
                self._paths[-1],
                group.schema,
                dictionary_pagesize_limit=_DICTIONARY_BYTES,
                # The least and greatest of a source's raw text cost a fifth of the time, and help no reader.
                write_statistics=[name for name in group.schema.names if name.startswith("_")],
                store_schema=False,
            )
        self._open.write_table(group)
        if self._paths[-1].stat().st_size >= self._file_bytes:
            self.close()

    def close(self) -> None:
        writer, self._open = self._open, None
        if writer:
            writer.close()
