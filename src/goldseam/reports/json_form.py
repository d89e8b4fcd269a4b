"""The API's results as plain JSON values."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


def jsonable(value: Any) -> Any:
    """Returns a value in strict JSON's types, with decimals as strings and times in ISO form."""
    if hasattr(value, "to_json"):
        return jsonable(value.to_json())
    if hasattr(value, "model_dump"):
        return jsonable(value.model_dump(by_alias=True))
    if dataclasses.is_dataclass(value):
        return {field.name: jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def python_rows(batches: "pa.RecordBatchReader") -> Iterator[tuple[Any, ...]]:
    """Yields a query's rows as Python values. One that Python cannot hold comes as text."""
    for batch in batches:
        yield from zip(*map(_values, batch.columns, batches.schema), strict=True)


def _values(column: "pa.Array", field: "pa.Field") -> list[Any]:
    import pyarrow as pa

    from goldseam.catalog.catalog import WHOLE

    if field.metadata == WHOLE:
        return [None if value is None else int(value) for value in column.to_pylist()]
    if field.type == pa.float32():
        # Widened as it is, 0.1 would be shown as 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_interval(field.type):
        return [span and _iso_duration(*span) for span in column.to_pylist()]
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        # Python's dates end at the year 9999, and its times at microseconds.
        from goldseam.formats.values.text import exact_text

        return list(exact_text(column).to_pylist())


def _iso_duration(months: int, days: int, nanoseconds: int) -> str:
    seconds = Decimal(nanoseconds).scaleb(-9).normalize()
    return f"P{f'{months}M' if months else ''}{days}D{f'T{seconds:f}S' if nanoseconds else ''}"
