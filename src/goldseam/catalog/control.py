"""Reads the state store's tables as Arrow, for SQL and reporting under the name `control`."""

import json
from collections.abc import Iterator

import pyarrow as pa

from goldseam.config.names import without_schema
from goldseam.engines.types import TIMESTAMP
from goldseam.state import control
from goldseam.state.records import Query
from goldseam.state.store import Store

_TYPES = {
    "timestamp": TIMESTAMP,
    "date": pa.date32(),
    "boolean": pa.bool_(),
    "long": pa.int64(),
    "double": pa.float64(),
    "string": pa.string(),
    "json": pa.string(),
}


def control_names() -> list[str]:
    return [f"control.{name}" for name in control.table_names()]


def control_schema(name: str) -> pa.Schema:
    types = control.column_types(without_schema(name))
    return pa.schema([(column, _TYPES[kind]) for column, kind in types.items()])


def control_rows(store: Store, name: str, keys: Query | None = None) -> pa.RecordBatchReader:
    table, schema = without_schema(name), control_schema(name)
    types = control.column_types(table).values()

    def batches() -> Iterator[pa.RecordBatch]:
        with store.reading() as connection:
            for rows in control.all_rows(connection, table, keys):
                columns = zip(types, zip(*rows, strict=True), strict=True)
                values = [list(map(_legible, each) if kind == "json" else each) for kind, each in columns]
                yield pa.record_batch(values, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _legible(text: str | None) -> str | None:
    """Unescapes the letters beyond ASCII in stored JSON, so that a search finds them."""
    if text is None or text == "null":
        return None
    return json.dumps(json.loads(text), ensure_ascii=False) if "\\u" in text else text
