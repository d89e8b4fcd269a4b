"""The tables of one entity or model, and the checks that come before any write to them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
from sqlalchemy import Connection

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code, Role
from goldseam.config.specs import TableSpec, owner_of
from goldseam.config.table_names import schema_of
from goldseam.lake.staged_files import Layout
from goldseam.lake.table import LogEntry, Table
from goldseam.lake.writer import Change, Writer, require_plain
from goldseam.state import tables
from goldseam.state.store import Store
from goldseam.state.tables import TableRecord

STORE_ID = "goldseam.store_id"
REWRITTEN = "rewritten"
"""In a commit's stamp: every row was written anew, so what others did before no longer matters."""

_HOLDS = {
    "bronze": "Each batch of {} as it was sent.",
    "silver": "The rows of {} that passed its contract.",
    "quarantine": "The rows of {} that its contract rejected.",
    "audit": "The values of {} that the date fix nulled.",
    "gold": "The result of the model {}.",
}


class OwnTables:
    def __init__(self, spec: TableSpec, writer: Writer, store: Store) -> None:
        self.writer = writer
        self._spec = spec
        self._store = store
        self._open: dict[str, Table | None] = {}
        self._trusted: set[str] = set()
        with store.reading() as connection:
            self._records = tables.records(connection, [self._name(schema) for schema in _HOLDS])

    def peek(self, schema: str) -> Table | None:
        """The table as it is, checked for nothing."""
        if schema not in self._open:
            self._open[schema] = self.writer.lake.open(self._name(schema))
        return self._open[schema]

    def writable(self, schema: str) -> Table | None:
        """The table, if it is plain and this project's. Its rows may be anything."""
        table = self.peek(schema)
        if table is not None and require_plain(table).properties.get(STORE_ID) != self._store.id:
            origin = "with another state store" if STORE_ID in table.properties else "by another tool"
            raise LoadError(
                Code.CFG_STATE,
                f"{table.name} was written {origin}, so this project does not know its batches. "
                "Check `state` and `lake` in goldseam.yml. If the store was lost, adopt the lake.",
                next_command="goldseam adopt",
            )
        return table

    def intact(self, schema: str) -> Table | None:
        """The table, if it is writable and its rows are still those that Goldseam wrote."""
        table = self.writable(schema)
        if schema not in self._trusted and (damage := self._damage(schema, table)):
            name = self._name(schema)
            raise LoadError(
                Code.OPS_IDEMPOTENCY,
                f"{name} {damage}. A rebuild restores it.",
                next_command=f"goldseam rebuild {name}",
            )
        self._trusted.add(schema)
        return table

    def catch_up(self, *schemas: str) -> None:
        """Has `record` take note of commits that a killed task made and did not record."""
        for schema in schemas:
            table, record = self.peek(schema), self._records.get(self._name(schema))
            if table and (record is None or record.version < table.version):
                # A damaged table is reported by the task that next writes it.
                with suppress(LoadError):
                    self.intact(schema)

    def foreign_commits(self, table: Table) -> list[LogEntry]:
        """Other tools' changes to rows since Goldseam last left the table, newest first."""
        record = self._records.get(table.name)
        found = []
        for entry in table.log(after=record.version if record and record.table_id == table.id else -1):
            if entry.stamp is None and entry.changes_rows:
                found.append(entry)
            elif entry.stamp and entry.stamp.get(REWRITTEN):
                break
        return found

    def _damage(self, schema: str, table: Table | None) -> str | None:
        record = self._records.get(self._name(schema))
        if table is None:
            return "has been deleted" if record else None
        if record and record.table_id == table.id and record.version > table.version:
            return f"has lost commits: it is at version {table.version}, and was left at {record.version}"
        if record and record.table_id != table.id and not any((e.stamp or {}).get(REWRITTEN) for e in table.log()):
            return "has been replaced by another table"
        if foreign := self.foreign_commits(table):
            return f"was changed outside Goldseam ({foreign[-1].operation}, version {foreign[-1].version})"
        if missing := table.missing_files():
            return f"has lost {len(missing)} of its {len(table.files)} data files"
        return None

    def prepare(self, schema: str, layout: Layout) -> Table:
        """The table, made or given the layout's new columns, with today's owners in its description."""
        description, properties = self._labels(schema)
        table = self.peek(schema)
        if table is None:
            table = self.writer.create(self._name(schema), layout, description, properties)
        if added := [field for field in layout.schema if field.name not in table.schema.names]:
            table = self.writer.add_columns(table, added)
        if any(table.properties.get(key) != value for key, value in properties.items()):
            table = self.writer.set_properties(table, properties)
        if table.description != description:
            table = self.writer.describe(table, description)
        return self.keep(table)

    def apply(self, table: Table, change: Change) -> Table:
        return self.keep(self.writer.apply(table, change))

    def overwrite(self, schema: str, layout: Layout, change: Change) -> Table:
        """Replaces every row and the schema, in one commit."""
        table = self.prepare(schema, layout if self.peek(schema) is None else Layout(pa.schema([])))
        note = {**change.note, REWRITTEN: True}
        self.apply(table, replace(change, new_schema=layout.schema, note=note))
        return self.trust(schema)

    def keep(self, table: Table) -> Table:
        self._open[schema_of(table.name)] = table
        return table

    def trust(self, schema: str) -> Table:
        table = self.peek(schema)
        assert table is not None
        self._trusted.add(schema)
        return table

    def record(self, connection: Connection, now: datetime) -> None:
        """Notes where each table that was found or made sound now stands."""
        for schema in self._trusted:
            if table := self._open[schema]:
                before = self._records.get(table.name)
                if before is None or (before.table_id, before.version) != (table.id, table.version):
                    self._records[table.name] = _advanced(before, table, now)
                    tables.save(connection, self._records[table.name])

    def _name(self, schema: str) -> str:
        return f"{schema}.{self._spec.table}"

    def _labels(self, schema: str) -> tuple[str, Mapping[str, str]]:
        spec = self._spec
        roles = (Role.GOLD, Role.PLATFORM) if schema == "gold" else (Role.SOURCE, Role.SILVER, Role.PLATFORM)
        owners = {role: owner_of(spec.roles, role) or "" for role in roles}
        listed = ", ".join(f"{owner} ({role})" for role, owner in owners.items() if owner) or "none named"
        sentences = (spec.description, _HOLDS[schema].format(spec.task), f"Owners: {listed}.")
        properties = {f"goldseam.owner.{role}": owner for role, owner in owners.items()}
        return " ".join(filter(None, sentences)), properties | {STORE_ID: self._store.id, "goldseam.task": spec.task}


def _advanced(before: TableRecord | None, table: Table, now: datetime) -> TableRecord:
    if before is None or before.table_id != table.id:
        before = TableRecord(table.name, table.id, -1)
    record = replace(before, version=table.version, row_count=table.row_count)
    for entry in table.log(after=before.version):
        inputs = (entry.stamp or {}).get("inputs")
        if entry.changes_rows or inputs is not None:
            return replace(record, data_version=entry.version, changed_at=now, inputs=inputs or {})
    return record
