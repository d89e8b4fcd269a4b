"""A record of each Delta table as Goldseam last saw it. It lets `status` answer without opening the lake."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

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
        return changed_inputs(self.inputs, records)


class Build(NamedTuple):
    """What a model was built from."""

    inputs: Mapping[str, Mapping[str, Any]]
    definition: Mapping[str, str] | None


class Version(NamedTuple):
    table_id: str
    data_version: int


def changed_inputs(inputs: Mapping[str, Mapping[str, Any]], now: Mapping[str, TableRecord | Version]) -> list[str]:
    return [
        name
        for name, read in inputs.items()
        if (table := now.get(name)) and (table.table_id != read["id"] or table.data_version > read["version"])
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


def builds(connection: Connection) -> dict[str, Build]:
    query = select(*tables.c["name", "inputs", "definition"]).where(tables.c.name.startswith("gold."))
    return {name: Build(*built) for name, *built in connection.execute(query)}


def versions(connection: Connection, names: Collection[str]) -> dict[str, Version]:
    """Returns where these tables stand, watched ones too."""
    found: dict[str, Version] = {}
    for records, wanted in ((tables, names), (watched_tables, [name for name in names if name.startswith("watch.")])):
        query = select(*records.c["name", "table_id", "data_version"]).where(records.c.name.in_(wanted))
        found |= {name: Version(*version) for name, *version in (connection.execute(query) if wanted else ())}
    return found


def save(connection: Connection, record: TableRecord) -> None:
    tables.save(connection, record)


def forget(connection: Connection, name: str) -> None:
    tables.remove(connection, name=name)
