"""Rows as Arrow batches: numbered, given constants, and written as Parquet with no SQL."""

import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.engines.base import ROW_NUMBER, ArrowScan, Cause, EngineError

# Each row gets its file's name, which may be far longer than the row.
_BATCH_ROWS = 65_536
# Writing can take twice as long as reading.
_WRITERS = 2
_GROUP_BYTES = 16_000_000
# A column with more values than fit is written plainly, which is quicker and no larger.
_DICTIONARY_BYTES = 16_384
_SAMPLE_BYTES = 32_768


def text_scalar(value: str | bytes) -> pa.Scalar:
    """Returns a string or binary scalar. `pa.scalar` would import pandas wherever that is installed."""
    kind, data = (pa.string(), value.encode()) if isinstance(value, str) else (pa.binary(), value)
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(struct.pack("=2i", 0, len(data))), pa.py_buffer(data)])[0]


def repeated(value: object, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    return pa.repeat(text_scalar(value if isinstance(value, bytes) else str(value)).cast(kind), rows)


def numbered(scan: ArrowScan) -> pa.RecordBatchReader:
    """Returns a scan's rows with `_row_number`."""
    schema = pa.schema([*((field.name, field.type) for field in scan.schema), (ROW_NUMBER, pa.int64())])

    def batches() -> Iterator[pa.RecordBatch]:
        first = 1
        for batch in scan.batches():
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                rows = batch.slice(start, _BATCH_ROWS)
                yield pa.RecordBatch.from_arrays([*rows.columns, pa.arange(first, first + len(rows))], schema=schema)
                first += len(rows)

    return pa.RecordBatchReader.from_batches(schema, batches())


def write_parquet(batches: Iterable[pa.RecordBatch], folder: Path, file_bytes: int) -> None:
    """Writes Parquet files of about `file_bytes`. Row groups are written while the next one is read."""
    try:
        with ExitStack() as stack:
            idle = [stack.enter_context(closing(_Files(folder, each, file_bytes))) for each in range(_WRITERS)]
            threads, busy = stack.enter_context(ThreadPoolExecutor(_WRITERS)), dict[Future[None], _Files]()
            for group, is_last in _row_groups(batches):
                for done in wait(busy, 0 if idle else None, FIRST_COMPLETED).done:
                    done.result()
                    idle.append(busy.pop(done))
                files = idle.pop()
                if is_last:
                    files.write(group)
                else:
                    busy[threads.submit(files.write, group)] = files
            for each in busy:
                each.result()
    except OSError as error:
        raise EngineError(Cause.STORAGE, str(error)) from error


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.Table, bool]]:
    """Yields each row group, and whether nothing is left to read meanwhile."""
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group), False
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group), True


def _codec(values: pa.Array) -> str:
    """Leaves hashes and the like as they are. Snappy is slowest on text that it cannot shorten."""
    if values.type != pa.string() or (text := values.buffers()[2]) is None or text.size < _SAMPLE_BYTES:
        return "snappy"
    return "snappy" if pa.compress(text[:_SAMPLE_BYTES], "snappy").size < 0.95 * _SAMPLE_BYTES else "none"


class _Files:
    def __init__(self, folder: Path, number: int, file_bytes: int) -> None:
        self._folder, self._number, self._file_bytes = folder, number, file_bytes
        self._paths: list[Path] = []
        self._open: pq.ParquetWriter | None = None

    def write(self, group: pa.Table) -> None:
        if self._open is None:
            self._paths.append(self._folder / f"data_{self._number}_{len(self._paths)}.parquet")
            self._open = pq.ParquetWriter(
                self._paths[-1],
                group.schema,
                compression={name: _codec(group.column(name).chunk(0)) for name in group.schema.names},
                dictionary_pagesize_limit=_DICTIONARY_BYTES,
                # The least and greatest of a source's raw text cost a fifth of the time, and help no reader.
                write_statistics=[f.name for f in group.schema if f.name.startswith("_") or f.type != pa.string()],
                store_decimal_as_integer=True,
                store_schema=False,
            )
        self._open.write_table(group)
        if self._paths[-1].stat().st_size >= self._file_bytes:
            self.close()

    def close(self) -> None:
        writer, self._open = self._open, None
        if writer:
            writer.close()
