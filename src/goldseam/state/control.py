"""The store's tables as they are, for `control.*` and its copy in the lake."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import JSON, Boolean, Connection, Date, Float, Integer, Select, Text, cast, func, select, type_coerce
from sqlalchemy.types import NullType

from goldseam.state.metadata import Instant
from goldseam.state.schema import all_tables

Chunks = Iterator[Sequence[Sequence[Any]]]

_TYPES = {Instant: "timestamp", Date: "date", Boolean: "boolean", Integer: "long", Float: "double", JSON: "json"}
# The largest tables. Their rows are never updated, so a change shows without reading them.
_NEWEST_BY = {"events": "event_id", "load_runs": "check_id", "rule_results": "result_id", "task_attempts": "ended_at"}


def table_names() -> list[str]:
    return sorted(all_tables().tables)


def column_types(table: str) -> dict[str, str]:
    """Returns each column's type, as a contract would name it, or `json`."""
    return {
        column.name: next((name for kind, name in _TYPES.items() if isinstance(column.type, kind)), "string")
        for column in all_tables().tables[table].c
    }


def all_rows(connection: Connection, table: str) -> Chunks:
    """Yields a table's rows in chunks. JSON stays text, since parsing it would take most of the time."""
    columns = all_tables().tables[table].c
    return _chunks(connection, select(*(cast(each, Text) if isinstance(each.type, JSON) else each for each in columns)))


def fingerprint_rows(connection: Connection, table: str) -> Chunks:
    """Yields rows that differ whenever the table has changed."""
    columns = all_tables().tables[table].c
    if table in _NEWEST_BY:
        return _chunks(connection, select(func.count(), func.max(columns[_NEWEST_BY[table]])))
    return _chunks(connection, select(*(type_coerce(each, NullType()) for each in columns)))


def _chunks(connection: Connection, query: Select[*tuple[Any, ...]]) -> Chunks:
    return connection.execute(query.execution_options(yield_per=10_000)).partitions()
