"""Parquet files, with their types: decoded here, or scanned in place by a cluster that reads them exactly."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

import pyarrow as pa

from goldseam.engines.base import ArrowScan, Cluster, ParquetFile, ParquetScan
from goldseam.engines.types import plain_schema, plain_type
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.parquet.ancient_dates import MODERN, AncientDates
from goldseam.formats.parquet.batches import ParquetBatches, ParquetFooter
from goldseam.formats.staging import check_width, landed, positions_of, stage_batches, unfit_column
from goldseam.formats.values.arrow import NANOSECONDS
from goldseam.formats.values.text import decoded

_COMMON_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}
_STRINGS = (pa.large_string(), pa.string_view())
_ENGINES_OWN_NAMES = {"file_row_number", "file_index", "filename"}
_LONGEST_FOOTER = 256 * 2**20


def read(file: InputFile) -> ReadResult:
    if result := file.on_executors(_read_on_executors):
        return result
    if not file.local.stat().st_size:
        return ReadResult(None)
    source = ParquetBatches(file.name, file.local)
    if not source.schema:
        return ReadResult(None)
    check_width(file.name, len(source.schema))
    dates = AncientDates(source, file.options.date_fix, file.scratch)
    if dates.all_modern and not dates.has_work and _is_flat(file, source):
        part = _decoded_later(file, source)
    else:
        with closing(dates):
            batches = _batches(file, source, dates)
            part = stage_batches(file.engine, file.scratch, file.name, batches, file.options.as_text)
    return ReadResult(part, dates.audit, tuple(dates.notes()))


def _read_on_executors(file: InputFile, cluster: Cluster) -> ReadResult | None:
    # A Parquet file ends with its footer, the footer's length, and four letters.
    length = int.from_bytes(file.tail(8)[:4], "little") + 8
    if length > _LONGEST_FOOTER:
        return None
    source = ParquetFooter(file.name, file.with_content(b"PAR1" + file.tail(length)).local)
    check_width(file.name, len(source.schema))
    if not source.schema or not _reads_in_place(file, source):
        return None
    fix = file.options.date_fix
    earliest = max(MODERN, fix.cutoff_date) if fix and fix.enabled else MODERN
    if b"org.apache.spark.version" in (source.metadata.metadata or {}):
        # Spark may move such a file's times out of the old calendar, and so over the line.
        earliest += timedelta(days=2)
    scan = ParquetScan((ParquetFile(file.in_place()),), plain_schema(source.schema), with_row_number=True)
    if cluster.sound_rows(scan, earliest) != source.metadata.num_rows:
        return None
    notes = tuple(AncientDates(source, fix, file.scratch).notes())
    return ReadResult(Part(file.name, tuple(source.schema.names), scan, _untyped(source)), notes=notes)


def _reads_in_place(file: InputFile, source: ParquetBatches) -> bool:
    names = [name.casefold() for name in source.schema.names]
    return (
        len(set(names)) == len(names)
        and all(name and name.isprintable() and name[0] != "_" and name not in _ENGINES_OWN_NAMES for name in names)
        and not positions_of(file.options.as_text, source.schema.names)
        and all(_is_ordinary(source, position) for position in range(len(names)))
    )


def _is_ordinary(source: ParquetBatches, position: int) -> bool:
    """Tells whether every engine reads a column alike. They differ on nested ones, such as lists in older layouts."""
    return (
        _is_plain(source.schema.field(position).type)
        and not source.is_int96(position)
        and all(chunk.compression in _COMMON_CODECS for chunk in source.chunks(position))
    )


def _is_flat(file: InputFile, source: ParquetBatches) -> bool:
    """Tells whether the footer alone gives each column's type in bronze."""
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in source.schema.types]
    return (
        not positions_of(file.options.as_text, source.schema.names)
        and all(_is_plain(kind) or pa.types.is_timestamp(kind) for kind in kinds)
        and not any(map(source.is_int96, range(len(kinds))))
    )


def _is_plain(kind: pa.DataType) -> bool:
    return kind in _STRINGS or (kind == plain_type(kind) and not pa.types.is_nested(kind))


def _decoded_later(file: InputFile, source: ParquetBatches) -> Part:
    header, kinds = source.schema.names, source.schema.types
    schema = pa.schema([(f"c{place}", plain_type(kind)) for place, kind in enumerate(kinds)])

    def batches() -> Iterator[pa.RecordBatch]:
        for columns in source.read(range(len(header))):
            named = zip(header, columns, strict=True)
            yield pa.record_batch([landed(file.name, title, decoded(each.values)) for title, each in named], schema)

    zoneless = {place for place, kind in enumerate(kinds) if pa.types.is_timestamp(kind) and kind.tz is None}
    return Part(file.name, tuple(header), ArrowScan(schema, batches), _untyped(source), frozenset(zoneless))


def _untyped(source: ParquetBatches) -> frozenset[int]:
    """Finds the text columns with no value. Text is also what a writer declares where it knows no type."""
    texts = (place for place, kind in enumerate(source.schema.types) if plain_type(kind) == pa.string())
    return frozenset(
        place
        for place in texts
        if all(each.statistics and each.statistics.null_count == each.num_values for each in source.chunks(place))
    )


def _batches(file: InputFile, source: ParquetBatches, dates: AncientDates) -> Iterator[pa.RecordBatch]:
    header = source.schema.names
    textual = positions_of(file.options.as_text, header)
    yield pa.record_batch([pa.nulls(0, field.type) for field in source.schema], names=header)
    rows = 0
    for columns in source.read(range(len(header))):
        arrays = []
        for position, column in enumerate(columns):
            values = dates.treat(position, column, rows)
            finer = column.with_nanoseconds(values)
            if finer is not None and position not in textual:
                raise unfit_column(file.name, header[position], NANOSECONDS)
            arrays.append(values if finer is None else finer)
        rows += len(arrays[0])
        yield pa.record_batch(arrays, names=header)
