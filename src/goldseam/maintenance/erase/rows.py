"""Takes the rows that a survey found out of an entity's tables. Only the files that hold one are rewritten."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.maintenance.erase.survey import Survey
from goldseam.pipeline import baseline, deliveries, removals
from goldseam.pipeline.erasures.events import without_before
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.removals import Removal
from goldseam.pipeline.task import Task
from goldseam.state.batches import IN_BRONZE

# Each is found by way of later ones, so that whatever a kill leaves is found again.
_ORDER = ("quarantine", "audit", "bronze", "keys", "baseline", "silver", "versions")


def remove_rows(task: Task, found: Survey) -> None:
    if found.is_baseline_outdated:
        baseline.rewrite(task, baseline.read(task))
    for schema in _ORDER:
        table = task.tables.intact(schema)
        change = _change(task, table, found, schema) if table else Change()
        lost = list(_removals(task, found)) if schema == "bronze" else []
        if table and (change.remove or lost):
            task.tables.apply(table, removals.stamped(table, change, lost) if lost else change)
        if lost:
            deliveries.settle_removals(task.tables)


def _change(task: Task, table: Table, found: Survey, schema: str) -> Change:
    engine, contract = task.engine, contract_of(task)
    gone = _Rows.of(engine, found.gone.get(schema))
    updates = _Rows.of(engine, found.updates if schema in ("bronze", "quarantine") else None)
    held = {at for each in (gone, updates) if each for at in each.files_in(engine, table)}
    files, kept = [table.files[at] for at in sorted(held)], list[StagedFile]()
    # One at a time, which bounds the memory and keeps apart what was written apart.
    for file in files:
        rows = table.relation(engine, [file])
        rows = without_before(engine, rows, table.schema, updates.relation) if updates else rows
        others = f"SELECT r.* FROM {rows} AS r" + (f" ANTI JOIN {gone.relation} AS g ON {gone.same}" if gone else "")
        kept += stage_files(engine, others, Layout(table.schema, table.partition_by), file.partition)
    return Change(kept, files, indexed=(*contract.key, *contract.order_by))


@dataclass(frozen=True)
class _Rows:
    relation: Relation
    same: str
    """Tests whether a table's row `r` is one of these, `g`."""

    @classmethod
    def of(cls, engine: Engine, rows: pa.Table | None) -> "_Rows | None":
        return (
            cls(engine.stream_in(rows.to_reader()), engine.dialect.same(rows.column_names, "r", "g")) if rows else None
        )

    def files_in(self, engine: Engine, table: Table) -> list[int]:
        rows = table.relation(engine, table.files, with_file=True)
        found = engine.rows(f"SELECT DISTINCT r._file FROM {rows} AS r SEMI JOIN {self.relation} AS g ON {self.same}")
        return [at for (at,) in found]


def _removals(task: Task, found: Survey) -> Iterator[Removal]:
    in_bronze, in_lists = _by_delivery(found, "bronze"), _by_delivery(found, "keys")
    for each in deliveries.at_stage(task, *IN_BRONZE):
        removal = Removal.erasing(each, in_bronze.get(each.key, {}))
        if each.key_list and each.key in in_lists and (lists := task.tables.peek("keys")):
            held = count_rows(task.engine, Selection(lists, [deliveries.rows_of(each)]).relation(task.engine))
            # A list that has lost keys must go on looking so.
            if held >= each.key_list.rows:
                removal = replace(removal, listed_keys=held - in_lists[each.key].total())
        if removal.erased or removal.listed_keys is not None:
            yield removal


def _by_delivery(found: Survey, schema: str) -> dict[tuple[str, int], Counter[str]]:
    counts = defaultdict[tuple[str, int], Counter[str]](Counter)
    if schema in found.gone:
        grouped = found.gone[schema].group_by(["_batch_id", "_delivery", "_source_file"]).aggregate([([], "count_all")])
        for row in grouped.to_pylist():
            counts[row["_batch_id"], row["_delivery"]][row["_source_file"]] = row["count_all"]
    return counts
