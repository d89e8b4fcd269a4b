"""Raw reads of the store's tables, for `control.*` and its copy in the lake."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.types import NullType

from goldseam.state.erasures import hashes
from goldseam.state.records import Instant
from goldseam.state.schema import all_tables

Chunks = Iterator[Sequence[Sequence[Any]]]
Match = tuple[tuple[str, str], ...]
"""Columns, each with the text that it must equal."""

_TYPES = {
    Instant: "timestamp",
    sa.Date: "date",
    sa.Boolean: "boolean",
    sa.Integer: "long",
    sa.Float: "double",
    sa.JSON: "json",
}
# The largest tables. Their rows are never updated, so a change shows without reading them.
_NEWEST_BY = {"events": "event_id", "load_runs": "check_id", "rule_results": "result_id", "task_attempts": "ended_at"}


def table_names() -> list[str]:
    """Returns the tables that may be read. The hashes of erased values are not for reports."""
    return sorted(all_tables().tables.keys() - {hashes.table.name})


def column_types(table: str) -> dict[str, str]:
    """Returns each column's type, as a contract would name it, or `json`."""
    return {
        column.name: next((name for kind, name in _TYPES.items() if isinstance(column.type, kind)), "string")
        for column in all_tables().tables[table].c
    }


def all_rows(connection: Connection, table: str) -> Chunks:
    """Yields a table's rows in chunks. JSON stays text, since parsing it would take most of the time."""
    return _chunks(connection, _with_json_as_text(table))


def matching_rows(connection: Connection, table: str, matches: Sequence[Match]) -> list[dict[str, Any]]:
    """Returns the rows of a table that meet any of the matches. JSON stays text."""
    columns = all_tables().tables[table].c
    wanted = sa.or_(*(sa.and_(*(columns[name] == text for name, text in match)) for match in matches))
    return [row._asdict() for row in connection.execute(_with_json_as_text(table).where(wanted))]


def fingerprint_rows(connection: Connection, table: str) -> Chunks:
    """Yields rows that differ whenever the table has changed."""
    columns = all_tables().tables[table].c
    if table in _NEWEST_BY:
        return _chunks(connection, sa.select(sa.func.count(), sa.func.max(columns[_NEWEST_BY[table]])))
    return _chunks(connection, sa.select(*(sa.type_coerce(each, NullType()) for each in columns)))


def _with_json_as_text(table: str) -> sa.Select[*tuple[Any, ...]]:
    columns = all_tables().tables[table].c
    return sa.select(
        *(sa.cast(each, sa.Text).label(each.name) if isinstance(each.type, sa.JSON) else each for each in columns)
    )


def _chunks(connection: Connection, query: sa.Select[*tuple[Any, ...]]) -> Chunks:
    return connection.execute(query.execution_options(yield_per=10_000)).partitions()
