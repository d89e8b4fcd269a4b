"""A source of the project's own: a function that yields dicts or Arrow data."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from goldseam.batch import Position
from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.templates import fill_date
from goldseam.formats.staging import check_width, stage_batches, text_positions, unfit_column
from goldseam.formats.values.arrow import Unfit
from goldseam.formats.values.python import plain_value, text_array, typed_array
from goldseam.sources.base import Extract, Plan, Request
from goldseam.sources.cursors import Cursor
from goldseam.sources.python.functions import arguments_for, import_function, project_code, split_reference

_CHUNK_CELLS = 200_000
_CHUNK_CHARACTERS = 16_000_000

Item: TypeAlias = Mapping[Any, Any] | pa.RecordBatch


class FunctionSource:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._name = request.spec.entity.function or ""

    def plan(self, position: Position) -> Plan:
        return Plan(cursor=position.cursor)

    def read(self, plan: Plan) -> Extract:
        request = self._request
        cursor = Cursor.of(request, plan.cursor)
        root = request.root.resolve()
        module, name = split_reference(root, self._name)
        spool = _Spool(request.scratch.resolve() / "yielded.arrow")
        with project_code(root, module):
            function = import_function(module, name)
            arguments = arguments_for(function, self._name, request.date, self._offered(cursor))
            with closing(self._items(function, arguments)) as items:
                spool.write(self._batches(items))
        header = spool.header
        check_width(self._name, len(header))
        batches = self._new_rows(spool, cursor) if cursor and header else spool.read()
        parts = (stage_batches(request, request.scratch, self._name, header, batches),) if header else ()
        unused = [key for key in request.spec.entity.params if key not in arguments]
        notes = tuple(f"{self._name} takes no argument '{key}', so that param was not passed." for key in unused)
        if cursor is None:
            return Extract(parts, notes=notes)
        return Extract(parts, cursor=cursor.watermark(), notes=notes + cursor.notes())

    def _offered(self, cursor: Cursor | None) -> dict[str, str | None]:
        """The arguments besides the date, as text."""
        start = cursor.start.text if cursor and cursor.start else None
        offered = {"cursor": start}
        for key, value in self._request.spec.entity.params.items():
            text = fill_date(value, self._request.date)
            offered[key] = None if start is None and "{cursor}" in text else text.replace("{cursor}", start or "")
        return offered

    def _items(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Generator[Item, None, None]:
        """Only the user's code runs inside this generator, so only its errors are given the source's codes."""
        try:
            yield from self._flattened(function(**arguments))
        except SystemExit as cause:
            raise RuntimeError(f"{self._name} called sys.exit, so its rows may be incomplete.") from cause
        except (ConnectionError, TimeoutError, PermissionError) as cause:
            denied = isinstance(cause, PermissionError)
            code, what = (Code.RAW_DENIED, "was refused") if denied else (Code.RAW_UNREACHABLE, "got no answer")
            raise LoadError(code, f"{self._name} {what} ({type(cause).__name__}).", str(cause)) from cause

    def _flattened(self, result: Any) -> Iterator[Item]:
        if isinstance(result, Mapping | pa.RecordBatch):
            yield result
        elif hasattr(result, "__arrow_c_stream__"):
            reader = _arrow_reader(result)
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader
        elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
            for item in result:
                yield from (item,) if type(item) is dict else self._flattened(item)
        elif result is not None:
            raise LoadError(
                Code.CFG_INVALID,
                f"{self._name} gave a value of type {type(result).__name__}. "
                "It should yield or return dicts, lists of dicts, or Arrow batches or tables.",
            )

    def _batches(self, items: Iterable[Item]) -> Iterator[pa.RecordBatch]:
        rows = _Rows(self._request, self._name)
        for item in items:
            if isinstance(item, pa.RecordBatch):
                yield from rows.drain()
                yield item
            else:
                rows.add(item)
                if rows.is_full:
                    yield from rows.drain()
        yield from rows.drain()

    def _new_rows(self, spool: "_Spool", cursor: Cursor) -> Iterator[pa.RecordBatch]:
        position = cursor.position(self._name, spool.header)
        return (cursor.filter(batch, position) for batch in spool.read())


def _arrow_reader(data: Any) -> pa.RecordBatchReader:
    # Through the C interface, an error in the user's own reader would lose its class.
    return data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)


class _Rows:
    """Dicts waiting to become a batch. Their values are copied, since a function may fill one dict again and again."""

    def __init__(self, request: Request, name: str) -> None:
        self._request = request
        self._name = name
        self._keys: dict[Any, None] = {}
        self._rows: list[dict[Any, Any]] = []
        self._characters = 0

    @property
    def is_full(self) -> bool:
        return len(self._rows) * (len(self._keys) + 1) >= _CHUNK_CELLS or self._characters >= _CHUNK_CHARACTERS

    def add(self, record: Mapping[Any, Any]) -> None:
        row = {}
        for key, value in record.items():
            try:
                row[key] = value = plain_value(value)
            except Unfit as fault:
                raise LoadError(Code.RAW_UNREADABLE, f"{self._name}: the column '{key}' {fault}.") from None
            if isinstance(value, str | bytes):
                self._characters += len(value)
        if not row.keys() <= self._keys.keys():
            self._keys |= dict.fromkeys(row)
            check_width(self._name, len(self._keys))
        self._rows.append(row)

    def drain(self) -> Iterator[pa.RecordBatch]:
        if not self._rows:
            return
        names = [str(key) for key in self._keys]
        textual = text_positions(self._request, names)
        arrays = []
        for position, key in enumerate(self._keys):
            values = [row.get(key) for row in self._rows]
            try:
                arrays.append(text_array(values) if position in textual else typed_array(values))
            except Unfit as fault:
                raise unfit_column(self._name, names[position], str(fault)) from None
        count, self._rows, self._characters = len(self._rows), [], 0
        yield pa.record_batch(arrays, names) if arrays else pa.record_batch([pa.nulls(count)], [""]).select([])


class _Spool:
    """Batches kept on disk until the last one has shown which columns there are."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._columns: dict[tuple[str, int], None] = {}

    @property
    def header(self) -> list[str]:
        return [name for name, _ in self._columns]

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        with pa.OSFile(str(self._path), "wb") as sink:
            for batch in batches:
                self._columns |= dict.fromkeys(_numbered(batch.schema.names))
                with pa.ipc.new_stream(sink, batch.schema) as stream:
                    stream.write_batch(batch)

    def read(self) -> Iterator[pa.RecordBatch]:
        """Each batch with all of the header's columns, matched by name."""
        with pa.OSFile(str(self._path)) as file:
            while file.tell() < file.size():
                for batch in pa.ipc.open_stream(file):
                    arrays = dict(zip(_numbered(batch.schema.names), batch.columns, strict=True))
                    nulls = pa.nulls(batch.num_rows)
                    yield pa.record_batch([arrays.get(column, nulls) for column in self._columns], self.header)
        self._path.unlink()


def _numbered(names: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Tells a repeated name's columns apart."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]
