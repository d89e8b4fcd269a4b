"""A record of each Delta table as Goldseam last saw it. It lets `status` answer without opening the lake."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from goldseam.state.records import Records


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
    definition: Mapping[str, str] | None = None
    """Digests of the contract or the model that last wrote its rows. None where that is not known."""
    sensitive: Sequence[str] | None = None
    """For a gold table, the columns that held sensitive values when it was built."""

    def behind(self, records: Mapping[str, "TableRecord"]) -> list[str]:
        """Returns the inputs whose rows have changed since this table was built."""
        return [
            name
            for name, read in self.inputs.items()
            if (now := records.get(name)) and (now.table_id != read["id"] or now.data_version > read["version"])
        ]


_BIG = ("version", "data_version", "row_count")
tables = Records(TableRecord, "tables", key=["name"], big=_BIG)
watched_tables = Records(TableRecord, "watched_tables", key=["name"], big=_BIG)


def records(connection: Connection, names: Collection[str] | None = None) -> dict[str, TableRecord]:
    """Returns the records of these tables, or of all, by name."""
    query = tables.where() if names is None else tables.where(tables.c.name.in_(names))
    return {each.name: each for each in tables.read(connection, query)}


def with_inputs(connection: Connection, names: Collection[str]) -> dict[str, TableRecord]:
    """Returns the records of these tables, and of those that they were built from."""
    found = records(connection, names)
    inputs = {name for record in found.values() for name in record.inputs} - found.keys()
    return found | records(connection, inputs) if inputs else found


def save(connection: Connection, record: TableRecord) -> None:
    tables.save(connection, record)


def forget(connection: Connection, name: str) -> None:
    tables.remove(connection, name=name)
