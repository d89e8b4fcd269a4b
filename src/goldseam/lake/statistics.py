"""Converts a Parquet footer's statistics to Delta's.

A wrong bound makes other readers skip rows, so each is exact, safely wider, or left out.
"""

import json
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from goldseam.engines.arrow import text_scalar

_INDEXED_COLUMNS = 32
# Writers cut longer strings, and a cut maximum is too low.
_LONGEST_STRING = 64
# Some readers take a JSON number through a double.
_WIDEST_DECIMAL = 15
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
# Readers disagree about the calendar before this.
_EARLIEST_YEAR = 1900


def file_statistics(footer: pq.FileMetaData, schema: pa.Schema, always: Collection[str], never: Collection[str]) -> str:
    """Returns the statistics of the first columns, of our own, and of those in `always`; none of `never`."""
    leaves = {footer.schema.column(index).path: index for index in range(footer.num_columns)}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    lows, highs, nulls = {}, {}, {}
    for position, field in enumerate(schema):
        wanted = position < _INDEXED_COLUMNS or field.name.startswith("_") or field.name in always
        if not wanted or field.name in never or field.name not in leaves or pa.types.is_nested(field.type):
            continue
        chunks = [(group.column(leaves[field.name]).statistics, group.num_rows) for group in groups]
        if any(chunk is None or not chunk.has_null_count for chunk, _ in chunks):
            continue
        nulls[field.name] = sum(chunk.null_count for chunk, _ in chunks)
        if bounds := _bounds([chunk for chunk, rows in chunks if chunk.null_count < rows], field.type):
            lows[field.name], highs[field.name] = bounds
    return json.dumps({"numRecords": footer.num_rows, "minValues": lows, "maxValues": highs, "nullCount": nulls})


def from_log(value: Any, kind: pa.DataType) -> Any:
    """Returns a statistic or a partition value that Goldseam wrote to the log, in its column's type."""
    if value is None or pa.types.is_string(kind):
        return value
    return text_scalar(str(value)).cast(kind).as_py()


def has_safe_bounds(kind: pa.DataType) -> bool:
    """Returns whether the log can bound a type. Bounds of floating point do not show a NaN, which sorts above them."""
    if pa.types.is_decimal(kind):
        return bool(kind.precision <= _WIDEST_DECIMAL)
    return any(is_kind(kind) for is_kind in (pa.types.is_integer, pa.types.is_string, pa.types.is_temporal))


def _bounds(chunks: list[pq.Statistics], kind: pa.DataType) -> tuple[Any, Any] | None:
    if not has_safe_bounds(kind) or not chunks or not all(chunk.has_min_max for chunk in chunks):
        return None
    if pa.types.is_decimal(kind):
        return float(min(chunk.min for chunk in chunks)), float(max(chunk.max for chunk in chunks))
    low, high = min(chunk.min_raw for chunk in chunks), max(chunk.max_raw for chunk in chunks)
    if pa.types.is_integer(kind):
        return low, high
    if pa.types.is_string(kind):
        return (low.decode(), high.decode()) if max(len(low), len(high)) <= _LONGEST_STRING else None
    try:
        if pa.types.is_date(kind):
            first, last = _EPOCH + timedelta(days=low), _EPOCH + timedelta(days=high)
            return (first.date().isoformat(), last.date().isoformat()) if first.year >= _EARLIEST_YEAR else None
        if pa.types.is_timestamp(kind) and chunks[0].physical_type == "INT64":
            # The log holds milliseconds, so the maximum is rounded up.
            first, last = (_EPOCH + timedelta(milliseconds=ms) for ms in (low // 1000, -(-high // 1000)))
            return (_moment(first), _moment(last)) if first.year >= _EARLIEST_YEAR else None
    except OverflowError:
        return None
    return None


def _moment(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds") + "Z"
