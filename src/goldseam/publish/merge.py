"""`write: merge`: the table holds each key's newest row, by `order_by` and then by batch."""

from collections.abc import Collection

from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import Dialect
from goldseam.lake.selection import Selection, files_with_keys
from goldseam.lake.table import DataFile, Table
from goldseam.publish.base import OtherBatches, Rewrite, Update, WriteMode, at_least_as_new, last_of_each_key


class Merge(WriteMode):
    name = "merge"
    replaces_by_key = True
    doubles_repeats = False

    @property
    def changes_by(self) -> tuple[str, ...]:
        return self.key

    def from_scratch(self, engine: Engine, rows: Relation, batch_ids: Collection[str]) -> Relation:
        return rows if len(batch_ids) < 2 else self._newest(engine.dialect, rows)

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

        candidates = files_with_keys(engine, table, incoming, self.key_not_null)
        matched = engine.stage(
            f"SELECT {sql.names(self.key, 's')}, s._file, {at_least_as_new(sql, self.order_by)} AS _won, "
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
        newest = last_of_each_key(sql, rows, self.key, (*self.order_by, "_batch_id"))
        return f"(SELECT {sql.names(self.schema.names)} FROM {newest} AS n)"

    def _with_runners_up(self, engine: Engine, incoming: Relation, removed: Relation, others: OtherBatches) -> Relation:
        """Adds the other batches' rows that a removed row had beaten, unless its successor is as new as it was."""
        sql = engine.dialect
        same_key = sql.same(self.key, "i", "s")
        successor = f"{incoming} AS i ON {same_key} AND {at_least_as_new(sql, self.order_by)}"
        keys = engine.stage(f"SELECT {sql.names(self.key, 's')} FROM {removed} AS s ANTI JOIN {successor}")
        if not (engine.rows(f"SELECT 1 FROM {keys} LIMIT 1") and (runners_up := others.rows(keys=keys))):
            return incoming
        affected = f"(SELECT i.* FROM {incoming} AS i SEMI JOIN {keys} AS s ON {same_key})"
        unaffected = f"(SELECT i.* FROM {incoming} AS i ANTI JOIN {keys} AS s ON {same_key})"
        best = engine.stage(f"SELECT * FROM {self._newest(sql, self.union(sql, [affected, *runners_up]))} AS n")
        return self.union(sql, [unaffected, best])
