"""What the write modes with deletes or a history share: a table of every accepted version, beside the table itself.

The table is a function of each key's versions in their order. A change to the batches is first a `Revision` of the
versions, and then a rewrite of the rows that lie in its `Spans`.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pyarrow as pa

from goldseam.batch import Operation
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP
from goldseam.lake.selection import Selection, files_with_keys
from goldseam.lake.staged_files import stage_apart
from goldseam.lake.table import DataFile, Table
from goldseam.publish import absences, events
from goldseam.publish.base import BATCH_COLUMNS, Rewrite, Update, WriteMode, at_least_as_new
from goldseam.publish.duplicates import Reduced, one_row_per_key
from goldseam.publish.ordering import Ordering, as_they_are, is_any, is_version, selected
from goldseam.publish.revision import Revision
from goldseam.publish.spans import SpanFinder, Spans


@dataclass(frozen=True, kw_only=True)
class Versioned(WriteMode):
    replaces_by_key = True
    doubles_repeats = False
    bounds: ClassVar[tuple[str, ...]] = ()
    """The table's own columns, of which the first tells a key's rows apart."""

    deletes_missing: bool = False
    is_feed: bool = False
    """Each row comes with its `_operation`."""
    has_row_order: bool = False
    """Of a feed's rows with one key and order, the one that was sent last counts. Otherwise they conflict."""
    has_positions: bool = False
    has_events: bool = False
    untracked: Collection[str] = ()
    reading: str = field(default="", repr=False)
    """Stands for whatever else decides what the rows mean, such as the condition of a delete."""

    @property
    def order(self) -> Ordering:
        by = () if self.deletes_missing else self.order_by
        return Ordering(self.key, by, self.has_positions, self.has_events)

    @property
    def tracked(self) -> list[str]:
        """The columns in which two versions must differ to be two rows."""
        return []

    @property
    def versions_apart(self) -> str | None:
        """SQL for the rows that get files of their own among the versions. Lists of keys are long, and seldom read."""
        return f"_operation = '{Operation.LISTED}'" if self.deletes_missing else None

    @property
    def change_columns(self) -> pa.Schema:
        of_events = [("_changed_at", TIMESTAMP), ("_unchanged", pa.string())] * self.has_events
        return pa.schema([("_operation", pa.string()), *[("_position", pa.string())] * self.has_positions, *of_events])

    @property
    def batch_schema(self) -> pa.Schema:
        """The columns of a reduced batch, and so of the table of versions."""
        return pa.schema([*self.columns, *self.change_columns, *BATCH_COLUMNS])

    @property
    def schema(self) -> pa.Schema:
        kind = self.batch_schema.field(self.order.time).type
        return pa.schema([*self.columns, *((name, kind) for name in self.bounds), *BATCH_COLUMNS])

    @property
    def _rules(self) -> list[object]:
        return [*super()._rules, self.deletes_missing, self.reading, sorted(self.untracked)]

    def reduce(self, engine: Engine, rows: Relation, row_id: Sequence[str]) -> Reduced:
        """Keeps one row for each key and order. A delete keeps nothing but those."""
        sql, schema = engine.dialect, pa.schema([*self.columns, *self.change_columns])
        values = as_they_are(sql, schema.names, "r")
        if self.is_feed:
            others = (name for name in self.columns.names if name not in (*self.key, *self.order_by))
            values |= {name: f"CASE WHEN {is_any(sql, Operation.UPSERT)} THEN {values[name]} END" for name in others}
        else:
            values["_operation"] = sql.text(Operation.UPSERT)
        extra, newest = sql.names(row_id), self.order_by if self.deletes_missing else ()
        if self.is_feed and self.has_row_order:
            extra += f", {sql.in_natural_order(sql.name(row_id[0]))} AS _file_order"
            newest = ("_file_order", *row_id)
        rows = f"(SELECT {selected(sql, schema, values)}, {extra} FROM {rows} AS r)"
        identity = tuple(dict.fromkeys((*self.key, *self.order.columns[:-1])))
        return one_row_per_key(engine, rows, schema.names, identity, newest, row_id)

    def presence(self, sql: Dialect, keys: Relation | None, operation: Operation) -> Relation:
        """Returns reduced rows that name some keys and change none. With no keys, it is one row."""
        values = as_they_are(sql, self.key if keys else (), "k") | {"_operation": sql.text(operation)}
        columns = selected(sql, pa.schema([*self.columns, *self.change_columns]), values)
        return f"(SELECT {columns} FROM {keys} AS k)" if keys else f"(SELECT {columns})"

    def revise(self, engine: Engine, versions: Table, update: Update) -> Revision:
        """Returns what an update changes in the table of versions."""
        sql, added = engine.dialect, []
        if update.added:
            added = stage_apart(engine, self.union(sql, update.added.values()), versions.schema, self.versions_apart)
        revision = Revision(Selection(versions, [{"_batch_id": update.removed}] if update.removed else []), added)
        if not self.deletes_missing:
            return revision
        return absences.with_deletes(engine, revision, self.key, {*update.added, *update.removed}, update.others.ids())

    def deletes(self, sql: Dialect, rows: Relation) -> Relation | None:
        """Returns the versions that all batches' reduced rows imply, and do not hold."""
        return absences.deletes(sql, rows, self.key, self.batch_schema) if self.deletes_missing else None

    def from_scratch(self, engine: Engine, rows: Relation, batch_ids: Collection[str]) -> Relation:
        if deletes := self.deletes(engine.dialect, rows):
            rows = self.union(engine.dialect, [rows, deletes])
        return self.from_versions(engine, rows).add[0]

    def from_versions(self, engine: Engine, versions: Relation) -> Rewrite:
        """Returns the rows that a whole table of versions gives."""
        resolved = self._resolved(engine, versions)
        return Rewrite(add=[self._rows(engine, resolved.versions, None)], doubts=resolved.doubts)

    def apply(self, engine: Engine, table: Table, update: Update) -> Rewrite:
        sql, revision = engine.dialect, update.revision
        assert revision is not None
        at = self.order.time if self.keeps_the_past or self.has_events else self.order.columns[0]
        finder = SpanFinder(engine, revision, self.order, at, self.key_not_null)
        if finder.changes_truncates():
            return replace(self.from_versions(engine, revision.rows(engine, revision.stored.files)), remove=table.files)
        changed, repeats = finder.changed(), None
        if not finder.has_removed and (repeats := self._repeats(engine, update, changed)):
            changed = f"(SELECT v.* FROM {changed} AS v ANTI JOIN {repeats} AS r ON {sql.same(self.key, 'v', 'r')})"
        spans = finder.find(changed, only_latest=not self.keeps_the_past)
        resolved = self._resolved(engine, spans.restated) if spans.restated else None
        versions = self.union(sql, [spans.appended, *([resolved.versions] if resolved else [])])

        files = table.files if repeats else self._files_within(engine, table, spans)
        stored, same_key = table.relation(engine, files, with_file=True), sql.same(self.key, "s", "k")
        own = sql.names((*(self.schema.names if self.bounds else self.key), "_file"), "s")
        old = engine.stage(
            f"SELECT {own}, k._since, k._until FROM {stored} AS s JOIN {spans.keys} AS k ON {same_key} "
            f"WHERE {self._is_within()}"
        )
        replaced, added = [old], [self._rows(engine, versions, old)]
        if repeats:
            added.append(self._refreshed(engine, stored, repeats))
            replaced.append(added[-1])
        identity = (*self.key, *self.bounds[:1])
        gone = f"({' UNION ALL '.join(f'SELECT {sql.names(identity)}, _file FROM {each} AS r' for each in replaced)})"
        if remove := [files[at] for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {gone} AS g")]:
            others = f"{table.relation(engine, remove)} AS s ANTI JOIN {gone} AS g ON {sql.same(identity, 's', 'g')}"
            added.append(f"(SELECT s.* FROM {others})")
        return Rewrite(remove, added, self._overruled(engine, table, update), resolved.doubts if resolved else ())

    @abstractmethod
    def _rows(self, engine: Engine, versions: Relation, old: Relation | None) -> Relation:
        """Returns the rows that versions give. `old` are the table's rows in their spans, which may reach further."""

    def _is_within(self) -> str:
        """Tests whether the table's row `s` lies in its key's span `k`."""
        return "TRUE"

    def _files_within(self, engine: Engine, table: Table, spans: Spans) -> list[DataFile]:
        return files_with_keys(engine, table, spans.keys, self.key_not_null)

    def _resolved(self, engine: Engine, versions: Relation) -> events.Resolved:
        if self.has_events:
            return events.resolve(engine, versions, self.order, self.batch_schema, all_count=self.keeps_the_past)
        versions = f"(SELECT * FROM {versions} AS v WHERE {is_version(engine.dialect)})"
        is_dated_by_load = self.keeps_the_past and self.has_positions and not self.order.by
        return events.Resolved(
            versions, events.doubts_of_dates(engine, versions, self.order) if is_dated_by_load else ()
        )

    def _repeats(self, engine: Engine, update: Update, changed: Relation) -> Relation | None:
        """Returns the versions of the keys for which the newest batch only repeats the one before, as snapshots do.

        Their order ties with that of every earlier copy, so the long way would read all of those each day.
        """
        sql, revision = engine.dialect, update.revision
        last = max(update.others.ids(), default=None) if self.order.by and not self.has_positions else None
        if last is None or revision is None or len(update.added) != 1 or min(update.added) < last:
            return None
        before = Selection(revision.stored, [{"_batch_id": [last]}]).relation(engine)
        is_twin = sql.same(dict.fromkeys((*self.key, *self.order.by, "_operation", *self.tracked)), "v", "b")
        if not engine.rows(f"SELECT 1 FROM {changed} AS v SEMI JOIN {before} AS b ON {is_twin} LIMIT 1"):
            return None
        new = f"(SELECT v.* FROM {changed} AS v ANTI JOIN {before} AS b ON {is_twin})"
        return engine.stage(f"SELECT v.* FROM {changed} AS v ANTI JOIN {new} AS n ON {sql.same(self.key, 'v', 'n')}")

    def _refreshed(self, engine: Engine, stored: Relation, repeats: Relation) -> Relation:
        """Returns the table's rows that end in a repeated version, with the values of the repeat."""
        sql = engine.dialect
        values = as_they_are(sql, self.schema.names, "r") | as_they_are(sql, self.bounds, "s")
        same = sql.same(dict.fromkeys((*self.key, *self.order.by)), "s", "r")
        return engine.stage(
            f"SELECT {selected(sql, self.schema, values)}, s._file FROM {stored} AS s JOIN {repeats} AS r ON {same}"
        )

    def _overruled(self, engine: Engine, table: Table, update: Update) -> dict[str, int]:
        """Counts the added rows whose key has a current row from a later batch."""
        sql, revision = engine.dialect, update.revision
        if self.has_positions or revision is None or not update.added:
            return {}
        if max(update.others.ids(), default="") < min(update.added):
            return {}
        is_lost = f"s._batch_id > i._batch_id AND NOT {at_least_as_new(sql, self.order.by)}"
        added = f"{revision.added_rows(engine)} AS i ON {sql.same(self.key, 's', 'i')} AND {is_version(sql, 'i')}"
        lost = f"{table.relation(engine)} AS s JOIN {added} WHERE {is_lost} AND {self.written_apart or 'TRUE'}"
        return dict(engine.rows(f"SELECT s._batch_id, count(*) FROM {lost} GROUP BY 1"))
