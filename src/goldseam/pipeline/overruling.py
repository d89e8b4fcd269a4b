"""Doubts an increment whose older files replace the rows of newer ones, which takes checking those files again."""

from collections.abc import Iterator
from dataclasses import replace

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import listed, plural
from goldseam.engines.base import Relation, count_rows
from goldseam.lake.selection import Selection
from goldseam.lake.table import Table
from goldseam.pipeline import deliveries
from goldseam.pipeline.check import CheckedBatch, check_delivery
from goldseam.pipeline.doubts.order import Newer, out_of_order
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.state.batches import Delivery, Stage


def doubts_of_order(task: Task, checked: CheckedBatch, *, is_last: bool) -> Iterator[Doubt]:
    """Looks at a batch that is about to be published. Unless it `is_last`, waiting ones follow it."""
    new, contract = checked.delivery, contract_of(task)
    mode, silver = mode_of(contract), task.tables.peek("versions" if contract.keeps_versions else "silver")
    if silver is None or mode.doubles_repeats or contract.changes or not (new.batch_id.is_increment and new.plan.files):
        return
    # A batch that is in silver already moves past no other.
    is_in_place = any(each.stage == Stage.ACCEPTED for each in deliveries.of_batch(task, new.batch_id))
    if is_in_place or (mode.keeps_one_batch and not is_last):
        return
    coming = [new, *(() if is_last else deliveries.waiting_increments(task))]
    with task.store.reading() as connection:
        older, newer = out_of_order(connection, new, {name for each in coming for name in each.rows_by_file})
    if newer and (beaten := _beaten(task, silver, checked, older, newer)):
        undo = f'goldseam retract {task.entity.task} --batch {new.batch_id} --reason "older"'
        way_out = "declare an `order_by` that tells them apart and rebuild, or " if mode.replaces_by_key else ""
        yield Doubt(
            f"It replaces {plural(sum(beaten.values()), 'row')} of batch {listed(sorted(beaten))}, whose files seem "
            f"newer than {listed(sorted(older))}. If they are, {way_out}withdraw this whole batch with `{undo}`."
        )


def _beaten(task: Task, silver: Table, new: CheckedBatch, older: set[str], newer: Newer) -> dict[str, int]:
    """Counts, by batch, the rows of the newer files that those of the older ones take out of silver."""
    engine, sql, mode = task.engine, task.engine.dialect, mode_of(contract_of(task))
    by_id = {str(each.batch_id): (each, names) for each, names in newer}
    theirs, staged = Selection(silver, [{"_batch_id": list(by_id)}]).relation(engine), list[Relation]()

    def rows_of(delivery: Delivery, names: set[str]) -> Relation:
        parts = delivery.parts_of(names)
        some = check_delivery(task, replace(delivery, parts=parts, superseded_parts=[*delivery.parts.keys() - parts]))
        staged.extend(some.staged)
        return some.rows

    if mode.replaces_by_key:
        ours = new.rows if new.delivery.rows_by_file.keys() <= older else rows_of(new.delivery, older)
        shared = [name for name in (*mode.columns.names, "_operation") if name in silver.schema.names]
        differs = f"{sql.same((*mode.key, *mode.order_by), 's', 'n')} AND NOT ({sql.same(shared, 's', 'n')})"
        theirs = f"(SELECT s.* FROM {theirs} AS s SEMI JOIN {ours} AS n ON {differs})"
    beaten = dict(engine.rows(f"SELECT _batch_id, count(*) FROM {theirs} AS s GROUP BY 1"))
    for batch_id in beaten if mode.replaces_by_key else ():
        # Silver does not say which file a row came from.
        delivery, names = by_id[batch_id]
        if delivery.rows_by_file.keys() - names and not delivery.has_lost_rows:
            same = sql.same((*mode.key, "_batch_id"), "s", "n")
            lost = f"(SELECT s.* FROM {theirs} AS s SEMI JOIN {rows_of(delivery, names)} AS n ON {same})"
            beaten[batch_id] = count_rows(engine, lost)
    engine.drop(*staged)
    return {batch_id: rows for batch_id, rows in beaten.items() if rows}
