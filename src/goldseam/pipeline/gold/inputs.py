"""The tables that a model and its checks read, each at one version for the whole build."""

import copy
from collections.abc import Collection, Mapping
from functools import cache

import pyarrow as pa

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.control import control_names, control_schema
from goldseam.catalog.sensitivity import SensitiveColumns
from goldseam.codes import Code, LoadError, unknown
from goldseam.config.names import schema_of
from goldseam.engines.base import Relation
from goldseam.lake.table import Table, needs_rebuild
from goldseam.pipeline.task import Task
from goldseam.state import tables


class Inputs:
    def __init__(self, task: Task, names: Collection[str]) -> None:
        """Opens the tables, and raises if one is missing or damaged."""
        self._task, self._catalog = task, Catalog(task.lake, task.store, task.request.places.watched)
        self._open = cache(self._catalog.table)
        self._relations: dict[str, Relation] = {}
        self._schemas: dict[str, pa.Schema] = {}
        self.tables: dict[str, Table] = {}
        # Before the tables are opened, since a load may commit to them meanwhile.
        with task.store.reading() as connection:
            records = tables.records(connection, names)
        for name in names:
            if schema_of(name) != "control":
                self.tables[name] = self._sound(name, records.get(name))
            elif name not in control_names():
                raise LoadError(Code.CFG_INVALID, unknown("table", name, control_names()))

    @property
    def versions(self) -> dict[str, dict[str, object]]:
        return {name: {"id": table.id, "version": table.version} for name, table in self.tables.items()}

    def reading(self, stand_ins: Mapping[str, tuple[Relation, pa.Schema]]) -> "Inputs":
        """Returns the same tables, with other rows in the place of some."""
        other = copy.copy(self)
        other._relations = self._relations | {name: rows for name, (rows, _) in stand_ins.items()}
        other._schemas = self._schemas | {name: schema for name, (_, schema) in stand_ins.items()}
        return other

    def schema(self, name: str) -> pa.Schema:
        if name in self._schemas:
            return self._schemas[name]
        return self.tables[name].schema if name in self.tables else control_schema(name)

    def relation(self, name: str) -> Relation:
        """Returns a whole table. From an object store, its files are fetched only now."""
        if name not in self._relations:
            table, engine = self.tables.get(name), self._task.engine
            self._relations[name] = table.relation(engine) if table else self._catalog.relation(engine, name) or ""
        return self._relations[name]

    def sensitive_columns(self, result: pa.Schema) -> SensitiveColumns:
        """Returns what is sensitive in these tables, and in the model's result."""
        request = self._task.request
        unwritten = {name: each.names for name, each in {**self._schemas, request.spec.task: result}.items()}
        writers = {**request.upstream, request.spec.task: request.spec}
        return SensitiveColumns(writers, self._open, self._task.store, request.sql_dialect, unwritten)

    def _sound(self, name: str, record: tables.TableRecord | None) -> Table:
        table = self._open(name)
        if table is None or _is_unwritten(table):
            reader = self._task.request.spec.task
            raise LoadError(Code.RAW_EMPTY, f"{reader} reads {name}, which has not been loaded yet.")
        if record and record.table_id == table.id and record.version > table.version:
            raise needs_rebuild(name, "has lost commits")
        if name not in self._catalog.watched and table.missing_files():
            raise needs_rebuild(name, "has lost data files")
        return table


def _is_unwritten(table: Table) -> bool:
    """Returns whether a kill fell between the table's creation and its first rows."""
    return table.version == 0 and not table.files and schema_of(table.name) in ("silver", "gold")
