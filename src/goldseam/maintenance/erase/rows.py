"""Takes the rows that a survey found out of an entity's tables. Only the files that hold one are rewritten."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from goldseam.config.names import schema_of
from goldseam.engines.base import Engine, Relation, count_rows
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import Layout, StagedFile, stage_files
from goldseam.lake.table import DataFile, Table
from goldseam.lake.writer import Change
from goldseam.maintenance.erase.sets import Sets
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
        change = _change(task, table, found) if table else Change()
        lost = list(_removals(task, found)) if schema == "bronze" else []
        if table and (change.remove or lost):
            task.tables.apply(table, removals.stamped(table, change, lost) if lost else change)
        if lost:
            deliveries.settle_removals(task.tables)


def _change(task: Task, table: Table, found: Survey) -> Change:
    engine, contract, going = task.engine, contract_of(task), Going(task.engine, table, found)
    files, kept = going.holders(), list[StagedFile]()
    # One at a time, which bounds the memory and keeps apart what was written apart.
    for file in files:
        others = f"SELECT * FROM {going.left_of(table.relation(engine, [file]))} AS r"
        kept += stage_files(engine, others, Layout(table.schema, table.partition_by), file.partition)
    return Change(kept, files, indexed=(*contract.key, *contract.order_by))


class Going:
    """What a survey found in one table, in an engine."""

    def __init__(self, engine: Engine, table: Table, found: Survey) -> None:
        schema = schema_of(table.name)
        self._engine, self._table, self._sets = engine, table, Sets(engine)
        self._gone = self._opened(found.gone.get(schema))
        self._updates = self._opened(found.updates if schema in ("bronze", "quarantine") else None)

    def left_of(self, rows: Relation) -> Relation:
        """Returns some of the table's rows as the erasure leaves them."""
        if self._updates:
            rows = without_before(self._engine, rows, self._table.schema, self._updates[0])
        return self._sets.without(rows, *self._gone) if self._gone else rows

    def holders(self) -> list[DataFile]:
        engine, files, held = self._engine, self._table.files, set[int]()
        for found in filter(None, (self._gone, self._updates)):
            rows = self._sets.among(self._table.relation(engine, files, with_file=True), *found)
            held.update(at for (at,) in engine.rows(f"SELECT DISTINCT _file FROM {rows} AS r"))
        return [files[at] for at in sorted(held)]

    def _opened(self, rows: pa.Table | None) -> tuple[Relation, list[str]] | None:
        return (self._engine.stream_in(rows.to_reader()), rows.column_names) if rows else None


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
