"""How far each incremental entity has read: a cursor value, the files taken, or the source's own position."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Connection, String, Table, Text, select

from goldseam.batch import BatchId, FileVersion
from goldseam.state.records import metadata

cursors = Table(
    "cursors",
    metadata,
    Column("table_name", String, primary_key=True),
    Column("cursor_value", Text),
    Column("was_reset", Boolean, nullable=False),
    # Text, since SQLite would round a large bare number in a JSON column.
    Column("source_state", Text),
)
ingested_files = Table(
    "ingested_files",
    metadata,
    Column("table_name", String, primary_key=True),
    Column("path", String, primary_key=True),
    Column("batch_id", String, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("modified", String, nullable=False),
    Column("digest", String),
    Column("read_again", Boolean, nullable=False),
)


@dataclass(frozen=True)
class Cursor:
    value: str | None = None
    was_reset: bool = False
    state: Any = None
    """The source's own position, as JSON."""


def cursor(connection: Connection, table: str) -> Cursor:
    row = connection.execute(select(cursors).where(cursors.c.table_name == table)).first()
    return Cursor(row.cursor_value, row.was_reset, json.loads(row.source_state or "null")) if row else Cursor()


def move(connection: Connection, table: str, to: Cursor) -> None:
    connection.execute(cursors.delete().where(cursors.c.table_name == table))
    values = {"table_name": table, "cursor_value": to.value, "was_reset": to.was_reset}
    connection.execute(cursors.insert(), values | {"source_state": None if to.state is None else json.dumps(to.state)})


def forget_table(connection: Connection, table: str) -> None:
    for records in (cursors, ingested_files):
        connection.execute(records.delete().where(records.c.table_name == table))


def newest_files(connection: Connection, table: str) -> dict[str, FileVersion]:
    """Returns the newest version that has landed of each file."""
    query = select(ingested_files).where(ingested_files.c.table_name == table).order_by(ingested_files.c.batch_id)
    newest = {row.path: row for row in connection.execute(query)}
    return {path: FileVersion(row.size, row.modified, row.digest) for path, row in newest.items() if not row.read_again}


def add_files(connection: Connection, table: str, batch_id: BatchId, files: Mapping[str, FileVersion]) -> None:
    shared = {"table_name": table, "batch_id": str(batch_id), "read_again": False}
    if files:
        connection.execute(ingested_files.insert(), [{**shared, "path": path, **vars(files[path])} for path in files])


def read_files_again(connection: Connection, table: str, batch_id: BatchId | None = None) -> None:
    query = ingested_files.update().where(ingested_files.c.table_name == table).values(read_again=True)
    connection.execute(query if batch_id is None else query.where(ingested_files.c.batch_id == str(batch_id)))


def batches_holding(connection: Connection, table: str, paths: Collection[str]) -> set[BatchId]:
    found: set[str] = set()
    listed = list(paths)
    # Databases limit the number of parameters in a statement.
    for start in range(0, len(listed), 5000):
        named = ingested_files.c.path.in_(listed[start : start + 5000])
        query = select(ingested_files.c.batch_id).where(ingested_files.c.table_name == table, named)
        found.update(connection.scalars(query))
    return set(map(BatchId.parse, found))
