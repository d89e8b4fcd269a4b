"""Reads bytes that came as no file, such as an API's reply, with the readers of files."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from goldseam.codes.doubts import Note
from goldseam.engines.base import ROW_NUMBER, Cause, CsvScan, Engine, EngineError, Relation
from goldseam.formats.base import MALFORMED, FormatOptions, InputFile, Part, unreadable
from goldseam.formats.reading import read_file
from goldseam.formats.staging import MALFORMED_FIELD, SPARSE
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.values.origin import Origin
from goldseam.storage.folder import LocalFolder

MAX_ROWS_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Content:
    batches: list[pa.RecordBatch]
    """They carry all that `stage_batches` needs to land them as the file would."""
    notes: tuple[Note, ...]


class ContentReader:
    def __init__(self, engine: Engine, scratch: Path) -> None:
        self._engine, self._scratch = engine, scratch
        self._turn = threading.Lock()

    def read(self, name: str, content: bytes, options: FormatOptions) -> Content:
        with self._turn, TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            (scratch := Path(folder, "scratch")).mkdir()
            Path(folder, "content").write_bytes(content)
            results = read_file(InputFile(name, LocalFolder(Path(folder)), "content", options, self._engine, scratch))
            batches, size = [], 0
            for result in results:
                for batch in self._batches(result.part, result.file) if result.part and result.file else ():
                    batches.append(batch)
                    if (size := size + batch.nbytes) > MAX_ROWS_BYTES:
                        limit = f"more than {MAX_ROWS_BYTES / 2**20:g} MB of rows, which is the limit"
                        raise unreadable(name, f"holds {limit}. Ask for smaller pages with `paginate`")
        return Content(batches, tuple(note for result in results for note in result.notes))

    def _batches(self, part: Part, file: InputFile) -> Iterator[pa.RecordBatch]:
        part, rows = self._staged(part, file)
        with self._engine.stream(f"SELECT * FROM {rows} AS r ORDER BY {ROW_NUMBER}") as reader:
            yield _as_sent(part, pa.RecordBatch.from_pylist([], reader.schema))
            yield from (_as_sent(part, batch) for batch in reader)
        self._engine.drop(rows)

    def _staged(self, part: Part, file: InputFile) -> tuple[Part, Relation]:
        from goldseam.formats.csv.reader import read_on_driver

        try:
            return part, self._engine.stage(f"SELECT * FROM {self._engine.scan(part.scan)} AS p")
        except EngineError as error:
            if error.cause is not Cause.DATA:
                raise
            if not isinstance(part.scan, CsvScan):
                raise unreadable(part.name, "cannot be read; the event log has the cause", str(error)) from error
        return self._staged(read_on_driver(file), file)


def _as_sent(part: Part, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Names a scan's columns by the header, and gives them back what the scan does not show of their types."""
    fields, arrays = [], []
    for place, (title, array) in enumerate(zip(part.header, batch.columns, strict=False)):
        field = pa.field(title, pa.timestamp("us") if place in part.zoneless else array.type)
        if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
            field = _origin(part, place).field(title)
        fields.append(field)
        arrays.append(array.cast(field.type))
    if MALFORMED in batch.schema.names[len(part.header) :]:
        fields.append(MALFORMED_FIELD)
        arrays.append(batch.column(MALFORMED).cast(pa.string()))
    sparse = json.dumps([part.header[place] for place in part.sparse])
    return pa.record_batch(arrays, pa.schema(fields, {SPARSE: sparse}))


def _origin(part: Part, place: int) -> Origin:
    if part.decimal_hints is not None:
        return Origin(hints=part.decimal_hints.get(place, DecimalHints()))
    return Origin.of_field(part.scan.schema.field(place))
