"""`write: append`: the table holds the rows of every batch."""

from collections.abc import Collection

from goldseam.engines.base import Engine, Relation
from goldseam.lake.selection import Selection
from goldseam.lake.table import Table
from goldseam.publish.base import Rewrite, Update, WriteMode


class Append(WriteMode):
    name = "append"

    @property
    def changes_by(self) -> tuple[str, ...]:
        return ("_batch_id",)

    def from_scratch(self, engine: Engine, rows: Relation, batch_ids: Collection[str]) -> Relation:
        return rows

    def apply(self, engine: Engine, table: Table, update: Update) -> Rewrite:
        removed = Selection(table, [{"_batch_id": update.removed}] if update.removed else [])
        whole, mixed = removed.files()
        if not mixed:
            return Rewrite(whole, [*update.added.values()])
        kept = f"(SELECT * FROM {table.relation(engine, mixed)} AS s WHERE NOT {removed.condition(engine.dialect)})"
        return Rewrite(whole + mixed, [kept, *update.added.values()])
