"""`write: merge`: the table holds each key's newest row, by `order_by` and then by batch."""

from collections.abc import Collection

import pyarrow as pa

from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import Selection, overlaps
from goldseam.lake.table import DataFile, Table
from goldseam.publish.base import OtherBatches, Rewrite, Update, WriteMode

_TYPES_WITH_BOUNDS = (pa.int32(), pa.int64(), pa.string(), pa.date32())


class Merge(WriteMode):
    name = "merge"
    replaces_by_key = True
    doubles_repeats = False

    def from_scratch(self, sql: Dialect, rows: Relation, batch_ids: Collection[str]) -> Relation:
        return rows if len(batch_ids) < 2 else self._newest(sql, rows)

    def apply(self, engine: Engine, table: Table, update: Update) -> Rewrite:
        """Rewrites only the files that hold a removed or a beaten row. `i` is an incoming row, and `s` a stored one."""
        sql = engine.dialect
        incoming, *more = update.added.values() or [table.relation(engine, [])]
        if more:
            incoming = engine.stage(f"SELECT * FROM {self._newest(sql, self.union(sql, [incoming, *more]))} AS n")
        removed = Selection(table, [{"_batch_id": update.removed}] if update.removed else [])
        same_key, is_removed = sql.same(self.key, "i", "s"), removed.condition(sql, "s")

        holders: list[DataFile] = []
        if files := [file for group in removed.files() for file in group]:
            old = f"(SELECT * FROM {table.relation(engine, files, with_file=True)} AS s WHERE {is_removed})"
            if holders := [files[at] for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {old} AS s")]:
                incoming = self._with_runners_up(engine, incoming, old, update.others)

        candidates = self._may_hold_keys(engine, table, incoming)
        matched = engine.stage(
            f"SELECT {sql.names(self.key, 's')}, s._file, {self._at_least_as_new(sql)} AS _won, "
            "CASE WHEN s._batch_id > i._batch_id THEN s._batch_id END AS _later "
            f"FROM {table.relation(engine, candidates, with_file=True)} AS s JOIN {incoming} AS i ON {same_key} "
            f"WHERE NOT {is_removed}"
        )
        results = engine.rows(f"SELECT DISTINCT _file, _won FROM {matched}")
        changed = {candidates[at].path for at, won in results if won} | {file.path for file in holders}
        remove = [file for file in table.files if file.path in changed]

        overruled = {}
        if not all(won for _, won in results):
            lost = f"(SELECT * FROM {matched} WHERE NOT _won)"
            overruled = dict(
                engine.rows(f"SELECT _later, count(*) FROM {lost} AS s WHERE _later IS NOT NULL GROUP BY 1")
            )
            incoming = f"(SELECT * FROM {incoming} AS i ANTI JOIN {lost} AS s ON {same_key})"
        survivors = (
            f"(SELECT {sql.names(self.schema.names, 's')} FROM {table.relation(engine, remove)} AS s "
            f"ANTI JOIN (SELECT * FROM {matched} WHERE _won) AS i ON {same_key} WHERE NOT {is_removed})"
        )
        return Rewrite(remove, [survivors, incoming] if remove else [incoming], overruled)

    def _newest(self, sql: Dialect, rows: Relation) -> Relation:
        order = ", ".join(f"{sql.name(name)} DESC NULLS LAST" for name in (*self.order_by, "_batch_id"))
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {sql.names(self.key)} ORDER BY {order}) AS _place"
        return f"(SELECT {sql.names(self.schema.names)} FROM ({ranked} FROM {rows} AS r) AS ranked WHERE _place = 1)"

    def _with_runners_up(self, engine: Engine, incoming: Relation, removed: Relation, others: OtherBatches) -> Relation:
        """Adds the other batches' rows that a removed row had beaten, unless its successor is as new as it was."""
        sql = engine.dialect
        same_key = sql.same(self.key, "i", "s")
        successor = f"{incoming} AS i ON {same_key} AND {self._at_least_as_new(sql)}"
        keys = engine.stage(f"SELECT {sql.names(self.key, 's')} FROM {removed} AS s ANTI JOIN {successor}")
        if not (engine.rows(f"SELECT 1 FROM {keys} LIMIT 1") and (runners_up := others.rows(keys=keys))):
            return incoming
        affected = f"(SELECT i.* FROM {incoming} AS i SEMI JOIN {keys} AS s ON {same_key})"
        unaffected = f"(SELECT i.* FROM {incoming} AS i ANTI JOIN {keys} AS s ON {same_key})"
        best = engine.stage(f"SELECT * FROM {self._newest(sql, self.union(sql, [affected, *runners_up]))} AS n")
        return self.union(sql, [unaffected, best])

    def _at_least_as_new(self, sql: Dialect) -> str:
        """Returns whether row `i` beats or equals row `s`: by `order_by`, where null is lowest, and then by batch."""
        condition = "i._batch_id >= s._batch_id"
        for name in map(sql.name, reversed(self.order_by)):
            greater = f"coalesce(i.{name} > s.{name}, s.{name} IS NULL)"
            condition = f"CASE WHEN i.{name} IS NOT DISTINCT FROM s.{name} THEN {condition} ELSE {greater} END"
        return f"({condition})"

    def _may_hold_keys(self, engine: Engine, table: Table, incoming: Relation) -> list[DataFile]:
        # Bounds say nothing of nulls, so only a key column that cannot be null rules a file out.
        names = [name for name in self.key if name in self.not_null]
        names = [name for name in names if table.schema.field(name).type in _TYPES_WITH_BOUNDS]
        files = table.files
        if not names or len(files) < 2:
            return files
        ranges = ", ".join(f"min({name}), max({name})" for name in map(engine.dialect.name, names))
        [limits] = engine.rows(f"SELECT {ranges} FROM {incoming} AS i")
        if limits[0] is None:
            return []
        tests = [
            [overlaps(bounds, low, high) for bounds in table.bounds(name)]
            for name, low, high in zip(names, limits[::2], limits[1::2], strict=True)
        ]
        return [file for file, *verdicts in zip(files, *tests, strict=True) if all(verdicts)]
