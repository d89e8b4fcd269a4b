"""How far each incremental entity has read: a cursor value, the files taken, or the source's own position."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Connection, String, Table, Text, func, select

from goldseam.batch import BatchId, FileVersion, Position
from goldseam.config.names import normalize
from goldseam.state.records import metadata

cursors = Table(
    "cursors",
    metadata,
    Column("table_name", String, primary_key=True),
    Column("cursor_value", Text),
    Column("was_reset", Boolean, nullable=False),
    # Text, since SQLite would round a large bare number in a JSON column.
    Column("source_state", Text),
    Column("cursor_column", String),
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
    Column("root", String),
)


@dataclass(frozen=True)
class Cursor:
    value: str | None = None
    was_reset: bool = False
    state: Any = None
    """The source's own position, as JSON."""
    column: str | None = None

    def is_of(self, column: str) -> bool:
        """Tells whether the value may be one of this column. Goldseam 0.1.0 did not record it."""
        return self.value is None or self.column is None or normalize(self.column) == normalize(column)


def cursor(connection: Connection, table: str) -> Cursor:
    row = connection.execute(select(cursors).where(cursors.c.table_name == table)).first()
    if row is None:
        return Cursor()
    return Cursor(row.cursor_value, row.was_reset, json.loads(row.source_state or "null"), row.cursor_column)


def move(connection: Connection, table: str, to: Cursor) -> None:
    connection.execute(cursors.delete().where(cursors.c.table_name == table))
    values = {"table_name": table, "cursor_value": to.value, "was_reset": to.was_reset, "cursor_column": to.column}
    connection.execute(cursors.insert(), values | {"source_state": None if to.state is None else json.dumps(to.state)})


def move_without_rows(connection: Connection, table: str, to: Position) -> None:
    """Moves to where a read ended that brought nothing new. A reset stands until the cursor moves."""
    old = cursor(connection, table)
    state = old.state if to.state is None else to.state
    new = Cursor(to.cursor, old.was_reset and to.cursor == old.value, state, to.column)
    if new != old:
        move(connection, table, new)


def forget_table(connection: Connection, table: str) -> None:
    for records in (cursors, ingested_files):
        connection.execute(records.delete().where(records.c.table_name == table))


def forget_files(connection: Connection, table: str, paths: Collection[str]) -> None:
    for path in paths:
        connection.execute(ingested_files.delete().filter_by(table_name=table, path=path))


def newest_files(connection: Connection, table: str, *, read_again_too: bool = False) -> dict[str, FileVersion]:
    """Returns the newest version that has landed of each file, by default without those that are to be read again."""
    query = select(ingested_files).where(ingested_files.c.table_name == table).order_by(ingested_files.c.batch_id)
    newest = {row.path: row for row in connection.execute(query)}
    wanted = (row for row in newest.values() if read_again_too or not row.read_again)
    return {row.path: FileVersion(row.size, row.modified, row.digest, row.root) for row in wanted}


def add_files(connection: Connection, table: str, batch_id: BatchId, files: Mapping[str, FileVersion]) -> None:
    shared = {"table_name": table, "batch_id": str(batch_id), "read_again": False}
    if files:
        _forget_later_versions(connection, table, batch_id, files)
        connection.execute(ingested_files.insert(), [{**shared, "path": path, **vars(files[path])} for path in files])


def _forget_later_versions(connection: Connection, table: str, batch_id: BatchId, paths: Collection[str]) -> None:
    """Forgets these files in the batch's earlier delivery, and in a retracted batch that was dated in the future."""
    column = ingested_files.c
    later = (column.table_name == table, column.batch_id >= str(batch_id))
    for path in set(connection.scalars(select(column.path).where(*later))).intersection(paths):
        connection.execute(ingested_files.delete().where(*later, column.path == path))


def read_files_again(
    connection: Connection, table: str, batch_id: BatchId | None = None, *, sparing: Collection[BatchId] = ()
) -> None:
    column = ingested_files.c
    which = [column.table_name == table, column.batch_id.not_in([str(each) for each in sparing])]
    which += [] if batch_id is None else [column.batch_id == str(batch_id)]
    connection.execute(ingested_files.update().where(*which).values(read_again=True))


def batches_holding(connection: Connection, table: str, paths: Collection[str]) -> set[BatchId]:
    return {batch_id for _, batch_id in _holdings(connection, table, paths)}


def newest_holders(
    connection: Connection, table: str, paths: Collection[str], before: BatchId | None = None
) -> dict[str, BatchId]:
    """Returns the last batch that took each of these files."""
    return dict(each for each in sorted(_holdings(connection, table, paths)) if before is None or each[1] < before)


def sent_again(connection: Connection, table: str) -> set[str]:
    """Returns the files that have landed in more than one version."""
    column = ingested_files.c
    of_table = select(column.path).where(column.table_name == table).group_by(column.path)
    return set(connection.scalars(of_table.having(func.min(column.modified) != func.max(column.modified))))


def first_holders(connection: Connection, table: str, paths: Collection[str]) -> dict[str, BatchId]:
    return dict(sorted(_holdings(connection, table, paths), reverse=True))


def _holdings(connection: Connection, table: str, paths: Collection[str]) -> Iterator[tuple[str, BatchId]]:
    column, listed = ingested_files.c, list(paths)
    # Databases limit the number of parameters in a statement.
    for start in range(0, len(listed), 5000):
        named = column.path.in_(listed[start : start + 5000])
        for path, batch_id in connection.execute(
            select(column.path, column.batch_id).where(column.table_name == table, named)
        ):
            yield path, BatchId.parse(batch_id)
