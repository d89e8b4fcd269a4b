"""Each Delta table as Goldseam last left it. It lets `status` answer without opening the lake."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Connection, String, Table, select

from goldseam.state.records import Instant, metadata

tables = Table(
    "tables",
    metadata,
    Column("name", String, primary_key=True),
    Column("table_id", String, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("data_version", BigInteger, nullable=False),
    Column("changed_at", Instant),
    Column("row_count", BigInteger),
    Column("inputs", JSON, nullable=False),
)


@dataclass(frozen=True)
class TableRecord:
    name: str
    table_id: str
    version: int
    data_version: int = 0
    """The last version that changed rows."""
    changed_at: datetime | None = None
    row_count: int | None = None
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For a gold table, the `id` and `version` of each table that it was built from."""

    def behind(self, records: Mapping[str, "TableRecord"]) -> list[str]:
        """The inputs whose rows have changed since this table was built."""
        return [
            name
            for name, read in self.inputs.items()
            if (now := records.get(name)) and (now.table_id != read["id"] or now.data_version > read["version"])
        ]


def records(connection: Connection, names: Collection[str] | None = None) -> dict[str, TableRecord]:
    query = select(tables) if names is None else select(tables).where(tables.c.name.in_(names))
    return {row[0]: TableRecord(*row) for row in connection.execute(query).all()}


def with_inputs(connection: Connection, names: Collection[str]) -> dict[str, TableRecord]:
    """These tables, and those that they were built from."""
    found = records(connection, names)
    inputs = {name for record in found.values() for name in record.inputs} - found.keys()
    return found | records(connection, inputs) if inputs else found


def save(connection: Connection, record: TableRecord) -> None:
    if not connection.execute(tables.update().where(tables.c.name == record.name), vars(record)).rowcount:
        connection.execute(tables.insert(), vars(record))


def forget(connection: Connection, name: str) -> None:
    connection.execute(tables.delete().where(tables.c.name == name))
