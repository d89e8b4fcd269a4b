"""Checks and judges deliveries that a contract alone cannot: one with no rows, and one that has lost files."""

from dataclasses import replace

import pyarrow as pa

from goldseam.codes import Status
from goldseam.codes.outcome import Outcome
from goldseam.contracts.verdict import RowCounts, RowRange
from goldseam.engines.base import ParquetScan, Relation
from goldseam.pipeline import check, deliveries
from goldseam.pipeline.check import CheckedBatch, bronze_of, contract_of
from goldseam.pipeline.receipts import read_receipt, receipt_path
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.state.batches import Delivery, Stage


def check_with_displaced(task: Task, delivery: Delivery) -> list[CheckedBatch]:
    shrunk = [each for each in deliveries.displaced_by(task, delivery, Stage.ACCEPTED) if each.stage != Stage.RETIRING]
    if delivery.rows and all(each.rows for each in shrunk):
        return check.check_with_displaced(task, delivery)
    return [check_delivery(task, each) for each in (delivery, *shrunk)]


def check_delivery(
    task: Task, delivery: Delivery, keys: Relation | None = None, *, again: bool = False
) -> CheckedBatch:
    if delivery.rows:
        return check.check_delivery(task, delivery, keys, again=again)
    none = task.engine.scan(ParquetScan((), pa.schema(mode_of(contract_of(task)).batch_schema)))
    return CheckedBatch(delivery, none, none, RowCounts(0, 0, 0, {}), (), None)


def judge(task: Task, batch: CheckedBatch, volume: RowRange | None = None) -> Outcome:
    """Gives the verdict. What is left of an accepted delivery is judged by all the rows that came with it."""
    outcome, delivery = check.judge(task, batch, volume), batch.delivery
    if outcome.status is not Status.FAILED or delivery.stage != Stage.ACCEPTED or not delivery.superseded_parts:
        return outcome
    landed = read_receipt(bronze_of(task).folder, receipt_path(delivery)).delivery.rows
    as_landed = check.judge(task, replace(batch, counts=replace(batch.counts, total=landed)))
    return outcome if as_landed.status is Status.FAILED else replace(as_landed, total_rows=batch.counts.total)
