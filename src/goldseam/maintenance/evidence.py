"""What the lake shows of an entity's deliveries, and the records that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from typing import Any

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.lake.table import Table
from goldseam.pipeline import removals
from goldseam.pipeline.receipts import RECEIPTS, Receipt, landed_receipts
from goldseam.pipeline.tables import LockedTables
from goldseam.state.batches import Delivery, Stage

RowsByDelivery = Mapping[tuple[str, int], Mapping[str, int]]
"""A table's rows by batch and delivery, and then by `_source_file`."""

PASSED_OVER = "Silver had taken later batches when the lake was adopted."


@dataclass(frozen=True)
class Evidence:
    receipts: Sequence[Receipt]
    """Those whose bronze commit landed, in the order of landing."""
    silver_marks: Mapping[BatchId, int | None]
    """By batch: the accepted delivery, 0 where it was left out or retracted, None where silver never had it."""
    bronze: RowsByDelivery
    quarantine: RowsByDelivery
    silver: Mapping[BatchId, int]
    """Silver's rows by batch."""

    def is_accepted(self, delivery: Delivery) -> bool:
        return self.silver_marks.get(delivery.batch_id) == delivery.number

    def has_lost_rows(self, delivery: Delivery) -> bool:
        held = self.bronze.get(delivery.key, {})
        return delivery.stage != Stage.EXPIRED and any(
            held.get(name, 0) < rows for name, rows in delivery.parts.items()
        )


def gather(locked: LockedTables, found: Mapping[str, Table]) -> Evidence:
    bronze, silver = found.get("bronze"), found.get("silver")
    if bronze:
        # Any task would have finished the receipts before it made another commit.
        removals.into_receipts(bronze, islice(locked.before_foreign_changes(bronze).log(), 1))
    receipts = landed_receipts(bronze) if bronze else []
    receipts.sort(key=lambda each: -1 if each.bronze_version is None else each.bronze_version)
    published = {BatchId.parse(batch): rows for (batch,), rows in _counts(locked, silver, ("_batch_id",)).items()}
    batch_ids = {*published, *(each.delivery.batch_id for each in receipts)}
    marks = {each: silver.mark(str(each)) for each in batch_ids} if silver else {}
    in_bronze = _rows_by_delivery(locked, bronze)
    if bronze and (strays := sorted(in_bronze.keys() - {each.delivery.key for each in receipts})):
        raise LoadError(
            Code.CFG_STATE,
            f"{bronze.name} holds batch {strays[0][0]}, but not its receipt, so its header and files are unknown. "
            f"Restore the table's folder {RECEIPTS}, which a copy of the lake must include.",
        )
    return Evidence(receipts, marks, in_bronze, _rows_by_delivery(locked, found.get("quarantine")), published)


def reconstruct(evidence: Evidence) -> list[Delivery]:
    """Returns each delivery at the stage that the lost store had for it, in the order of landing."""
    landed = [each.delivery for each in evidence.receipts]
    newest_accepted = max((each.batch_id for each in landed if evidence.is_accepted(each)), default=BatchId(date.min))
    last_numbers = {each.batch_id: each.number for each in sorted(landed, key=lambda each: each.key)}
    found = []
    for receipt, delivery in zip(evidence.receipts, _without_superseded_files(evidence), strict=True):
        delivery = _with_stage(delivery, evidence, is_last=delivery.number == last_numbers[delivery.batch_id])
        # Goldseam 0.1.0 left no trace of a dismissal, but silver can only have gone past an increment that had one.
        is_passed = evidence.silver_marks.get(delivery.batch_id) is None and delivery.batch_id < newest_accepted
        is_waiting = delivery.stage == Stage.LANDED and delivery.batch_id.is_increment
        if receipt.bronze_version is None and is_waiting and is_passed:
            delivery = replace(delivery, stage=Stage.DISMISSED, dismissed_reason=PASSED_OVER)
        found.append(_with_leftovers(delivery, evidence))
    return found


def only_in_silver(evidence: Evidence, table: str, task: str) -> list[Delivery]:
    """Returns a record for each delivery that silver holds and bronze knows nothing of, as when bronze is older."""
    known = {each.delivery.key for each in evidence.receipts}
    return [
        Delivery(table, batch_id, number, task, "", Stage.ACCEPTED, parts={"": rows}, has_lost_rows=True)
        for batch_id, rows in evidence.silver.items()
        if (number := evidence.silver_marks[batch_id]) and (str(batch_id), number) not in known
    ]


def _without_superseded_files(evidence: Evidence) -> list[Delivery]:
    """Returns the deliveries without the files that later batches brought again.

    A later batch takes a file from a waiting one when it lands, and from an accepted one when it is accepted.
    """
    landed_again: set[str] = set()
    accepted_again: set[str] = set()
    found = []
    for delivery in (each.delivery for each in reversed(evidence.receipts)):
        if delivery.batch_id.is_increment and delivery.plan.files:
            held, is_retracted = evidence.bronze.get(delivery.key, {}), delivery.stage == Stage.RETRACTED
            taken = set(delivery.parts_of(landed_again))
            has_counted = is_retracted or evidence.is_accepted(delivery)
            # One that a rebuild left out may still have been accepted when the later one landed.
            if has_counted or (evidence.silver_marks.get(delivery.batch_id) == 0 and held):
                gone = {name for name in taken if name not in held and delivery.parts[name]}
                taken = gone if is_retracted else gone | taken.intersection(delivery.parts_of(accepted_again))
            if has_counted or delivery.kept_in:
                counted = (name for name, rows in delivery.parts.items() if name in held or not rows)
                accepted_again.update(map(delivery.file_of, delivery.parts if delivery.kept_in else counted))
            landed_again.update(map(delivery.file_of, (*delivery.parts, *delivery.superseded_parts)))
            left = {name: rows for name, rows in delivery.parts.items() if name not in taken}
            delivery = replace(delivery, parts=left, superseded_parts=sorted({*delivery.superseded_parts, *taken}))
        found.append(delivery)
    return found[::-1]


def _with_stage(delivery: Delivery, evidence: Evidence, *, is_last: bool) -> Delivery:
    if delivery.stage == Stage.EXPIRED:
        return delivery
    if delivery.stage == Stage.RETRACTED:
        return replace(delivery, unsettled=evidence.is_accepted(delivery))
    if delivery.parts and evidence.is_accepted(delivery):
        lost = evidence.has_lost_rows(delivery)
        return replace(delivery, stage=Stage.ACCEPTED, dismissed_reason=None, has_lost_rows=lost)
    is_outdated = delivery.number < (evidence.silver_marks.get(delivery.batch_id) or 0) or not (
        delivery.rows or is_last
    )
    if not delivery.parts or is_outdated or evidence.has_lost_rows(delivery):
        return replace(delivery, stage=Stage.REPLACED)
    return delivery


def _with_leftovers(delivery: Delivery, evidence: Evidence) -> Delivery:
    """Marks a delivery for tidying if a killed task left rows of it that no longer count."""
    held = {*evidence.bronze.get(delivery.key, ()), *evidence.quarantine.get(delivery.key, ())}
    if delivery.stage == Stage.REPLACED and held:
        return replace(delivery, stage=Stage.RETIRING, unsettled=True)
    if delivery.stage == Stage.EXPIRED:
        return replace(delivery, unsettled=bool(held))
    return replace(delivery, unsettled=delivery.unsettled or not held.isdisjoint(delivery.superseded_parts))


def _rows_by_delivery(locked: LockedTables, table: Table | None) -> RowsByDelivery:
    found: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for (batch_id, number, name), rows in _counts(locked, table, ("_batch_id", "_delivery", "_source_file")).items():
        found[batch_id, number][name] = rows
    return dict(found)


def _counts(locked: LockedTables, table: Table | None, by: Sequence[str]) -> Counter[tuple[Any, ...]]:
    """Counts a table's rows by these columns. Only files whose statistics show several values are read."""
    counts: Counter[tuple[Any, ...]] = Counter()
    if table is None:
        return counts
    # What another tool did to the rows is damage for `rebuild` to undo, and no part of the record.
    table = locked.before_foreign_changes(table)
    missing, mixed = {file.path for file in table.missing_files()}, []
    for file, *bounds in zip(table.files, *map(table.bounds, by), strict=True):
        if file.path in missing:
            continue
        if file.rows and all(each.low is not None and each.low == each.high for each in bounds):
            counts[tuple(each.low for each in bounds)] += file.rows
        else:
            mixed.append(file)
    if mixed:
        with embedded_engine() as engine:
            names = ", ".join(by)
            query = f"SELECT {names}, count(*) FROM {table.relation(engine, mixed)} AS t GROUP BY {names}"
            counts.update({tuple(values): rows for *values, rows in engine.rows(query)})
    return counts
