"""Streams rows that an engine cannot read where they are to scratch space."""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.codes import Code, LoadError
from goldseam.config.names import normalize
from goldseam.engines.arrow import numbered
from goldseam.engines.base import ArrowScan, Engine, ParquetFile, ParquetScan
from goldseam.engines.types import plain_type, type_name
from goldseam.formats.base import MALFORMED, Part, unreadable
from goldseam.formats.values.arrow import Unfit, plain_values
from goldseam.formats.values.origin import Origin
from goldseam.formats.values.text import decoded, exact_text

MAX_COLUMNS = 5_000
SPARSE = b"goldseam.sparse"
"""In a batch's metadata: as JSON, the names of the columns that some of its records lacked."""
MALFORMED_FIELD = pa.field(MALFORMED, pa.string(), metadata={"goldseam.malformed": ""})
"""As a batch's last field, the whole text of each record that could not be a row."""

_BATCH_BYTES = 4 * 2**20
_BATCHES_JOINED = 1_000
_FEW_COLUMNS = 100


def stage_batches(
    engine: Engine, folder: Path, name: str, batches: Iterable[pa.RecordBatch], as_text: Sequence[str] = ()
) -> Part:
    """Stages typed batches, matching their columns by name. The header has them in the order of their appearance.

    A column's type may change between batches where one type holds all its values. A source with no rows can pass an
    empty batch to give its types.
    """
    positions: dict[tuple[str, int], int] = {}
    header: list[str] = []
    textual: frozenset[int] = frozenset()
    declared: dict[int, pa.DataType] = {}
    origins: dict[int, Origin] = {}
    has_zone: defaultdict[int, set[bool]] = defaultdict(set)
    common: set[int] | None = None
    with StagingWriter(engine, folder) as stage:
        for batch, malformed in map(split_malformed, batches):
            placed = [positions.setdefault(column, len(positions)) for column in _numbered(batch.schema.names)]
            if len(positions) > len(header):
                check_width(name, len(positions))
                header = [title for title, _ in positions]
                textual = positions_of(as_text, header)
            if batch.num_rows:
                lacked = json.loads((batch.schema.metadata or {}).get(SPARSE, "[]"))
                whole = {position for position in placed if header[position] not in lacked}
                common = whole if common is None else common & whole
            columns = {}
            for position, field, array in zip(placed, batch.schema, map(decoded, batch.columns), strict=True):
                if not pa.types.is_null(array.type):
                    declared[position] = pa.string() if position in textual else plain_type(array.type)
                if array.null_count < len(array):
                    columns[position] = landed(name, header[position], array, as_text=position in textual)
                    if pa.types.is_timestamp(columns[position].type):
                        has_zone[position].add(array.type.tz is not None)
                    if columns[position].type == pa.string():
                        origin = Origin.of_field(field.with_type(array.type))
                        origins[position] = origins.get(position, origin) | origin
            stage.add(batch.num_rows, columns, malformed)
    for position, kinds in stage.kinds.items():
        if len(has_zone[position]) > 1:
            raise unfit_column(name, header[position], "mixes timestamps with and without a zone")
        try:
            stage.unify(position, _common_type(kinds))
        except (pa.ArrowException, Unfit):
            fault = f"mixes {' and '.join(map(type_name, kinds))}, and no one type holds both"
            raise unfit_column(name, header[position], fault) from None
    # Text is also what a column of unknown type is declared as, so only another type counts as known.
    known = {position for position, kind in declared.items() if kind != pa.string()}
    scan = stage.scan(len(header), declared)
    fields = [origins[place].field(each.name) if place in origins else each for place, each in enumerate(scan.schema)]
    return Part(
        name,
        tuple(header),
        replace(scan, schema=pa.schema(fields)),
        untyped=frozenset(range(len(header))) - stage.kinds.keys() - known - textual,
        zoneless=frozenset(position for position, zones in has_zone.items() if zones == {False}),
        sparse=frozenset() if common is None else frozenset(range(len(header))) - common,
    )


def split_malformed(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array | None]:
    """Returns a batch without its `MALFORMED_FIELD`, and that field's values."""
    last = batch.num_columns - 1
    if last < 0 or not batch.schema.field(last).equals(MALFORMED_FIELD, check_metadata=True):
        return batch, None
    return batch.remove_column(last), batch.column(last)


def positions_of(names: Iterable[str], header: Sequence[str]) -> frozenset[int]:
    """Finds the columns that a key such as `as_text` lists, by their names in bronze."""
    wanted = set(map(normalize, names))
    return frozenset(
        position for position, title in enumerate(header) if (normalize(title) or f"column_{position + 1}") in wanted
    )


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise unreadable(name, f"has more than {MAX_COLUMNS:,} columns, which is the limit")


def unfit_column(name: str, title: str, fault: str) -> LoadError:
    return LoadError(
        Code.RAW_SCHEMA,
        f"{name}: the column '{title}' {fault}. To land it exactly, as text, add `as_text: [{normalize(title)}]`.",
    )


def check_values(name: str, title: str, array: pa.Array) -> None:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid as cause:
        fault = "text that is not UTF-8" if "UTF8" in str(cause) else "values that its own type does not allow"
        raise LoadError(Code.RAW_UNREADABLE, f"{name}: the column '{title}' holds {fault}.", str(cause)) from cause


def _numbered(names: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Tells a repeated name's columns apart."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]


def landed(name: str, title: str, array: pa.Array, *, as_text: bool = False) -> pa.Array:
    check_values(name, title, array)
    try:
        return exact_text(array) if as_text else plain_values(array)
    except Unfit as fault:
        raise unfit_column(name, title, str(fault)) from None


def _common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("value", kind)]) for kind in kinds]
    common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if plain_type(common) != common or {pa.string(), pa.binary()} <= set(kinds):
        raise Unfit
    return common


def _stored_name(position: int) -> str:
    return f"column_{position}"


class StagingWriter:
    """Writes columns by position, in Arrow's own format. A new file starts when a column appears or changes type."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.kinds: dict[int, list[pa.DataType]] = {}
        """The types in which each column was written."""
        self._engine = engine
        self._folder = Path(tempfile.mkdtemp(prefix="staged-", dir=folder))
        self._files: list[Path] = []
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._open = ExitStack()
        self._current: dict[str, pa.DataType] = {}
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._waiting.clear()
        self._end_file()

    def add(self, rows: int, columns: Mapping[int, pa.Array], malformed: pa.Array | None = None) -> None:
        """Appends rows. A column that is left out is null in them."""
        if not rows:
            return
        arrays = {_stored_name(position): array for position, array in columns.items()}
        if malformed is not None:
            arrays[MALFORMED] = malformed
        if any(self._current.get(name) != array.type for name, array in arrays.items()):
            self._end_file()
            self._current |= {name: array.type for name, array in arrays.items()}
            for position, array in columns.items():
                if array.type not in self.kinds.setdefault(position, []):
                    self.kinds[position].append(array.type)
        self._hold(_filled(arrays, rows, pa.schema(self._current.items())))

    def unify(self, position: int, kind: pa.DataType) -> None:
        """Has a column read as `kind`. Raises if one of its values would change."""
        if self.kinds[position] == [kind]:
            return
        name = _stored_name(position)
        self._current[name] = kind
        for before in (batch[name] for batch in _read(self._files) if name in batch.schema.names):
            after = before.cast(kind)
            # Arrow's safe cast still rounds a decimal into a float.
            if before.type != kind and not pa.types.is_floating(before.type) and after.cast(before.type) != before:
                raise Unfit

    def scan(
        self, width: int, declared: Mapping[int, pa.DataType] | None = None, *, first: int = 0
    ) -> ArrowScan | ParquetScan:
        """Returns a scan of the rows written. A column that never had a value has its declared type, or is text."""
        fields = [
            (_stored_name(position), self._current.get(_stored_name(position), (declared or {}).get(position)))
            for position in range(first, width)
        ]
        fields += [(MALFORMED, pa.string())] if MALFORMED in self._current else []
        schema = pa.schema([(name, pa.string() if kind is None else kind) for name, kind in fields])

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in _read(self._files):
                yield _filled(dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch), schema)

        scan = ArrowScan(schema, batches)
        return self._as_parquet(numbered(scan)) if any(map(pa.types.is_nested, schema.types)) else scan

    def _as_parquet(self, rows: pa.RecordBatchReader) -> ParquetScan:
        """Returns rows in the one kind of scan whose structs an engine can read with more fields."""
        path = self._folder / "rows.parquet"
        # The file is read once and whole, so dictionaries and statistics would only cost time.
        with pq.ParquetWriter(path, rows.schema, use_dictionary=False, write_statistics=False) as writer:
            for batch in rows:
                writer.write_batch(batch)
        return ParquetScan((ParquetFile(self._engine.share(path)),), rows.schema)

    def _hold(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        self._waiting_bytes += batch.get_total_buffer_size()
        if self._waiting_bytes >= _BATCH_BYTES or len(self._waiting) >= _BATCHES_JOINED:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        if self._writer is None:
            self._files.append(self._folder / f"{len(self._files)}.arrow")
            schema, file = self._waiting[0].schema, self._open.enter_context(pa.OSFile(str(self._files[-1]), "w"))
            # Even a null takes four bytes, and records with many different keys are nearly all nulls.
            options = pa.ipc.IpcWriteOptions(compression="lz4" if len(schema) > _FEW_COLUMNS else None)
            self._writer = self._open.enter_context(pa.ipc.new_stream(file, schema, options=options))
        self._writer.write_table(pa.Table.from_batches(self._waiting).combine_chunks())
        self._waiting.clear()
        self._waiting_bytes = 0

    def _end_file(self) -> None:
        with self._open:
            self._flush()
            self._writer = None


def _read(files: Iterable[Path]) -> Iterator[pa.RecordBatch]:
    for path in files:
        with pa.OSFile(str(path)) as file:
            yield from pa.ipc.open_stream(file)


def _filled(arrays: Mapping[str, pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    """Returns a batch in the schema's types, with nulls for the columns that are not given."""
    if not schema:
        return pa.record_batch({"": pa.nulls(rows)}).select([])
    nulls = {kind: pa.nulls(rows, kind) for kind in {field.type for field in schema if field.name not in arrays}}
    columns = [arrays[f.name].cast(f.type) if f.name in arrays else nulls[f.type] for f in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
