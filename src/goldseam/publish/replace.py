"""`write: replace`: the table holds the rows of the newest batch alone."""

from collections.abc import Collection

from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.lake.table import Table
from goldseam.publish.base import Rewrite, Update, WriteMode


class Replace(WriteMode):
    name = "replace"
    doubles_repeats = False
    keeps_one_batch = True

    def from_scratch(self, engine: Engine, rows: Relation, batch_ids: Collection[str]) -> Relation:
        if len(batch_ids) < 2:
            return rows
        return f"(SELECT * FROM {rows} AS r WHERE _batch_id = {engine.dialect.text(max(batch_ids))})"

    def apply(self, engine: Engine, table: Table, update: Update) -> Rewrite:
        other = max(update.others.ids(), default="")
        if (newest := max(update.added, default="")) > other:
            return Rewrite(table.files, [update.added[newest]])
        if max(update.removed, default="") > other:
            return Rewrite(table.files, update.others.rows(batch_id=other) if other else ())
        counts = (count_rows(engine, rows) for rows in update.added.values())
        return Rewrite(overruled={other: total} if (total := sum(counts)) else {})
