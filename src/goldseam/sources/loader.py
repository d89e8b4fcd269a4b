"""Runs a source of any kind: applies the cursor to what it yields, and stages that for an engine to scan."""

import json
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa

from goldseam.batch import Position
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.engines.base import ArrowScan, Engine
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.content import ContentReader
from goldseam.formats.json.records import stage_records
from goldseam.formats.reading import read_file
from goldseam.formats.staging import stage_batches
from goldseam.sources.base import Checkpoint, Extract, JsonRecords, Plan, SourceContext, SourceFile, source_class
from goldseam.sources.cursors import Cursor
from goldseam.sources.failures import coded
from goldseam.sources.files.versions import require_unchanged, storage_faults
from goldseam.sources.rows import as_batches


class Loader:
    """One entity's source, as the pipeline sees it."""

    def __init__(self, context: SourceContext, engine: Engine) -> None:
        self._redact = redact = context.spec.redact
        self._engine = engine
        # A source may change the working folder while it yields.
        self._scratch = context.scratch.resolve()
        contents = ContentReader(engine, self._scratch)
        self._context = replace(context, report=lambda step: context.report(redact(step)), read_content=contents.read)
        with coded(context.spec.name):
            self._source = source_class(context.spec)(self._context)
            self._name = redact(self._source.name)
        self._files: dict[str, SourceFile] = {}
        self._inputs: dict[str, InputFile] = {}
        self._state: Any = None

    def plan(self, position: Position) -> Plan:
        with coded(self._name):
            plan = self._source.plan(position)
        if not isinstance(plan, Plan):
            raise LoadError(Code.CFG_INVALID, f"The `plan` of {self._name} must return a Plan.")
        state = position.state if plan.state is None else plan.state
        return replace(plan, cursor=position.cursor, state=self._as_json(state))

    def read(self, plan: Plan) -> Extract:
        cursor = Cursor(self._context, plan.cursor, plan.was_reset) if self._context.spec.entity.cursor else None
        extract = self._read(plan, cursor)
        if cursor and cursor.start_over(expects_watermark=self._source.sends_watermark_row):
            return self._read(plan, cursor)
        return extract

    def _read(self, plan: Plan, cursor: Cursor | None) -> Extract:
        start = cursor.start.text if cursor and cursor.start else None
        self._files, self._state = {}, plan.state
        self._source.notes.clear()
        with closing(self._items(lambda: self._source.read(replace(plan, cursor=start)))) as items:
            groups = groupby(items, _staging_kind)
            results = [each for kind, group in groups for each in self._staged(kind, group, cursor)]
        self._inputs = {each.part.name: each.file for each in results if each.part and each.file}
        notes = [*(note for result in results for note in result.notes), *map(self._masked, self._source.notes)]
        return Extract(
            parts=tuple(result.part for result in results if result.part),
            files={name: file.version for name, file in self._files.items()},
            cursor=cursor.watermark() if cursor else None,
            state=self._state,
            audits=tuple(result.audit for result in results if result.audit),
            notes=(*notes, *(cursor.notes() if cursor else ())),
            totals={of.name: each.stated for each in results if each.stated and (of := each.part or each.file)},
            is_from_start=cursor is not None and start is None,
        )

    def read_columns(self, names: Collection[str]) -> Part:
        """Reads some columns of every row that a database has, whatever the cursor."""
        with closing(self._items(lambda: self._source.read_columns(names))) as items:
            batches = as_batches(self._name, items, self._context.spec.entity.as_text)
            return stage_batches(self._engine, self._scratch, self._name, batches, self._context.spec.entity.as_text)

    def acknowledge(self, position: Position) -> None:
        """Tells the source that everything up to `position` is safely in bronze."""
        with coded(self._name):
            self._source.acknowledge(position)

    def reread(self, part: Part) -> Part:
        """Reads a part with a `CsvScan` again, once the executors have found that it is not regular."""
        from goldseam.formats.csv.reader import read_on_driver

        with storage_faults(part.name):
            return read_on_driver(replace(self._inputs[part.name], scratch=Path(mkdtemp(dir=self._scratch))))

    def confirm(self, extract: Extract) -> None:
        """Raises if a file that the engine scanned in place has changed since. Call it before committing the rows."""
        for name in extract.files:
            require_unchanged(self._files[name])

    def _items(self, read: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
        """Yields what the source gives. Only its code runs in here, so only its errors get a source's codes."""
        with coded(self._name):
            result = read()
            try:
                yield from self._checkpointed(self._flattened(result))
            finally:
                if isinstance(result, Generator):
                    result.close()

    def _checkpointed(self, items: Iterator[Any]) -> Iterator[Any]:
        """Keeps each `Doubt` and the last `Checkpoint`, and yields the rest. Raises if rows would be read again."""
        has_checkpoint = is_covered = False
        for item in items:
            if isinstance(item, Checkpoint):
                self._state, has_checkpoint, is_covered = self._as_json(item.state), True, True
            elif isinstance(item, Doubt):
                self._source.notes.append(item)
            else:
                is_covered = is_covered and isinstance(item, pa.RecordBatch) and not item.num_rows
                yield item
        spec = self._context.spec
        if has_checkpoint and not is_covered and spec.mode == "incremental" and spec.entity.has_checkpoints:
            raise LoadError(
                Code.CFG_INVALID, f"{self._name} gave rows after its last Checkpoint. Yield one at the end."
            )

    def _flattened(self, result: Any, holder: Any = None) -> Iterator[Any]:
        if isinstance(result, Mapping | pa.RecordBatch | JsonRecords | SourceFile | Checkpoint | Doubt):
            yield result
        elif hasattr(result, "__arrow_c_stream__"):
            # Through the C interface, an error in the source's own reader would lose its class.
            reader = result if isinstance(result, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(result)
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader
        elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
            for item in result:
                yield from (item,) if type(item) is dict else self._flattened(item, result)
        elif result is not None:
            around = f"a {type(holder).__name__} that holds " if isinstance(holder, tuple | list) else ""
            raise LoadError(
                Code.CFG_INVALID,
                f"{self._name} gave {around}a value of type {type(result).__name__}. "
                "It should yield or return dicts, lists of dicts, or Arrow batches or tables.",
            )

    def _staged(self, kind: type | None, items: Iterator[Any], cursor: Cursor | None) -> Iterator[ReadResult]:
        name, as_text = self._name, self._context.spec.entity.as_text
        if kind is SourceFile:
            yield from (result for file in items for result in self._read_file(file))
        elif kind is JsonRecords:
            records: Iterator[Any] = (record for item in items for record in item.records)
            records = cursor.new_records(name, records) if cursor else records
            yield ReadResult(stage_records(self._engine, self._scratch, name, records))
        else:
            batches = as_batches(name, items, as_text)
            batches = cursor.new_batches(name, batches) if cursor else batches
            part = stage_batches(self._engine, self._scratch, name, batches, as_text)
            yield ReadResult(part if part.header else None)

    def _read_file(self, file: SourceFile) -> list[ReadResult]:
        self._files[file.name] = file
        with _reading(file):
            results = read_file(self._input(file))
        require_unchanged(file)
        return [_guarded(file, result) for result in results]

    def _input(self, file: SourceFile) -> InputFile:
        scratch = Path(mkdtemp(dir=self._scratch))
        return InputFile(file.name, file.folder, file.name, file.options, self._engine, scratch, self._context.report)

    def _masked(self, note: Note) -> Note:
        """Returns a source's note without secrets, since a doubt is kept with its batch."""
        return replace(note, message=self._redact(note.message)) if isinstance(note, Doubt) else note

    def _as_json(self, state: Any) -> Any:
        """Returns a copy of a source's position. Raises unless it would come back from the store as it is."""
        with suppress(TypeError, ValueError):
            if (copy := json.loads(json.dumps(state, allow_nan=False))) == state:
                return copy
        advice = "Use text, numbers, lists, and dicts whose keys are text."
        raise LoadError(Code.CFG_INVALID, f"{self._name} gave a position that is not JSON. {advice}")


@contextmanager
def _reading(file: SourceFile) -> Iterator[None]:
    try:
        with storage_faults(file.name):
            yield
    except Exception:
        # A file that was still growing is worth another attempt, and is not unreadable.
        require_unchanged(file)
        raise


def _guarded(file: SourceFile, result: ReadResult) -> ReadResult:
    """Has the faults of a scan that reads its file later named as they would be now."""
    if not (result.part and isinstance(scan := result.part.scan, ArrowScan)):
        return result

    def batches() -> Iterator[pa.RecordBatch]:
        with _reading(file):
            yield from scan.batches()

    return replace(result, part=replace(result.part, scan=replace(scan, batches=batches)))


def _staging_kind(item: Any) -> type | None:
    """Returns the class that decides how an item is staged. It is None for dicts and Arrow batches."""
    return type(item) if type(item) in (SourceFile, JsonRecords) else None
