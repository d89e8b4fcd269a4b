"""Checks a delivery from bronze, so that no source is needed, and gives its verdict."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from goldseam.batch import Header
from goldseam.codes import Status
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.contracts import screening
from goldseam.contracts.changes import typed_changes, with_rejected_deletes
from goldseam.contracts.check import Checked, blank_files, check
from goldseam.contracts.currencies import currency_doubts
from goldseam.contracts.hints import hints
from goldseam.contracts.inputs import Landed
from goldseam.contracts.rival_formats import format_doubts
from goldseam.contracts.rules import ROW
from goldseam.contracts.separators import separator_doubts
from goldseam.contracts.spelling import detect_spelling
from goldseam.contracts.twins import twin_doubts
from goldseam.contracts.verdict import REJECTED_DELETE, RowCounts, RowRange, decide
from goldseam.engines.base import ParquetScan, Relation, count_rows
from goldseam.pipeline import deliveries, presence
from goldseam.pipeline.columns import require_headers, require_nested_keys
from goldseam.pipeline.doubts import feeds, padding, stored
from goldseam.pipeline.landed import bronze_of, contract_of, naming_faults_of_sql, open_rows
from goldseam.pipeline.losses import require_whole
from goldseam.pipeline.receipts import read_receipt, receipt_path
from goldseam.pipeline.task import Task
from goldseam.publish.duplicates import KEY_CONFLICT
from goldseam.publish.registry import mode_of
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import Delivery, Stage


@dataclass(frozen=True)
class CheckedBatch:
    delivery: Delivery
    rows: Relation
    """The rows that passed the contract and the write mode's `reduce`, in the mode's `batch_schema`."""
    rejects: Relation
    """`ROW` and `_reasons`."""
    counts: RowCounts
    staged: tuple[Relation, ...]
    """What to drop from the engine once the rows are written."""
    suspects: Relation | None
    """Landed rows with every reject among them, where those are known to be fewer than all."""
    doubts: tuple[Doubt, ...] = ()
    """What the contract had to assume about these rows."""
    marks: Mapping[str, int] = field(default_factory=dict)
    """For the commit that publishes the rows."""
    source_tables: frozenset[str] = frozenset()
    """Those that its events are of."""
    waiting: tuple[Doubt, ...] = ()
    """Why its deletes wait. That matters only while no later batch has made them."""


def check_with_displaced(task: Task, delivery: Delivery) -> list[CheckedBatch]:
    """Checks a delivery, and then what is left of each accepted one that it takes files from."""
    task.report.step("checking the contract")
    require_headers(task, delivery)
    displaced = deliveries.displaced_by(task, delivery, Stage.ACCEPTED)
    shrunk = [each for each in displaced if each.stage != Stage.RETIRING]
    checked, *others = (check_delivery(task, each) for each in (delivery, *shrunk))
    keys = padding.review(task, bronze_of(task), delivery, displaced)
    moved = twin_doubts(contract_of(task), delivery.sent.headers, lambda: _landed_headers(task))
    feed = feeds.review(task, [delivery], checked.source_tables, is_all=False)
    found = (*checked.doubts, *checked.waiting, *keys.doubts, *moved, *feed.doubts)
    found += tuple(stored.of_keys_as_text(task, delivery))
    return [replace(checked, doubts=found, marks={**keys.marks, **feed.marks}), *others]


def check_delivery(
    task: Task, delivery: Delivery, keys: Relation | None = None, *, again: bool = False
) -> CheckedBatch:
    """Applies the contract to a delivery's rows, or to those with one of `keys`, and then the write mode's `reduce`.

    A delivery that is read `again` to work silver out may be older than a column, which is then null.
    """
    engine, sql, contract, bronze = task.engine, task.engine.dialect, contract_of(task), bronze_of(task)
    mode = mode_of(contract)
    if not delivery.rows:
        none = engine.scan(ParquetScan((), mode.batch_schema))
        counts = RowCounts(delivery.erased_rows, 0, 0, {}, erased=delivery.erased_rows)
        return _with_presence(task, CheckedBatch(delivery, none, none, counts, (), None), None, None)
    rows, is_new = deliveries.landed_rows(task, bronze, delivery), not (again or delivery.superseded_parts)
    if delivery.has_lost_rows:
        require_whole(delivery, count_rows(engine, rows))
    opened = open_rows(task, contract, bronze, delivery)
    landed = opened.landed
    if is_new:
        require_nested_keys(task, delivery, opened.lacking)
    with naming_faults_of_sql(task, delivery):
        checked = _check(task, landed, delivery.rows, len(delivery.parts), keys)
        reduced = mode.reduce(engine, checked.passed, ROW)
        former = opened.former_keys and mode.reduce(engine, _check(task, opened.former_keys, 0, 0, None).passed, ROW)
    total = checked.counts.total + opened.passed_over
    require_whole(delivery, total if keys is None else count_rows(engine, rows))
    sizes = {name: size + delivery.erased.get(name, 0) for name, size in delivery.parts.items()}
    counts = replace(
        checked.counts,
        total=total + delivery.erased_rows,
        duplicates=reduced.duplicates + opened.passed_over,
        blank_files=blank_files(engine, contract, checked, sizes) if is_new else {},
        erased=delivery.erased_rows,
        hints=hints(engine, contract, landed, task.request.sql_dialect, checked) if is_new and keys is None else (),
    )
    rejects = checked.rejects
    if conflicts := reduced.rejects:
        broken = Counter(counts.broken) + Counter({KEY_CONFLICT: reduced.conflicts})
        if contract.is_change_feed:
            conflicts = with_rejected_deletes(sql, conflicts, checked.passed)
            deletes = f"(SELECT * FROM {conflicts} AS c WHERE {sql.lists('_reasons', REJECTED_DELETE)})"
            broken += Counter({REJECTED_DELETE: count_rows(engine, deletes)})
        counts = replace(counts, rejected=counts.rejected + reduced.conflicts, broken=dict(broken))
        rejects = f"(SELECT * FROM {rejects} AS r UNION ALL SELECT * FROM {conflicts} AS c)"
    written_in, spelling = task.request.sql_dialect, checked.spelling
    assumed = separator_doubts(engine, contract, landed, written_in, spelling, checked.suspects) if spelling else []
    assumed += format_doubts(engine, contract, landed, written_in) if spelling else []
    assumed += currency_doubts(engine, contract, landed, written_in, spelling) if spelling else []
    staged, suspects = (*checked.staged, *reduced.staged), None if conflicts else checked.suspects
    passed = _of_batch(task, delivery, reduced.rows)
    passed = mode.union(sql, [passed, _of_batch(task, delivery, former.rows)]) if former else passed
    batch = CheckedBatch(
        delivery, passed, rejects, counts, staged, suspects, tuple(assumed), source_tables=opened.source_tables
    )
    return _with_presence(task, batch, checked, conflicts)


def _of_batch(task: Task, delivery: Delivery, rows: Relation) -> Relation:
    sql = task.engine.dialect
    batch = f"{sql.text(str(delivery.batch_id))} AS _batch_id, {sql.literal(delivery.batch_id.day)} AS _snapshot_date"
    return f"(SELECT *, {batch} FROM {rows} AS passed)"


def _with_presence(
    task: Task, batch: CheckedBatch, checked: Checked | None, conflicts: Relation | None
) -> CheckedBatch:
    mode = mode_of(contract_of(task))
    if not (isinstance(mode, Versioned) and mode.deletes_missing):
        return batch
    shown = presence.of_delivery(task, mode, batch.delivery, checked, conflicts)
    return replace(
        batch,
        rows=mode.union(
            task.engine.dialect, [batch.rows, *(_of_batch(task, batch.delivery, each) for each in shown.rows)]
        ),
        counts=replace(batch.counts, unreadable_keys=shown.unreadable),
        staged=(*batch.staged, *shown.staged),
        waiting=shown.doubts,
    )


def judge(task: Task, batch: CheckedBatch, volume: RowRange | None = None) -> Outcome:
    """Gives the verdict. What is left of an accepted delivery is judged by all the rows that came with it."""
    outcome, delivery = _outcome(task, batch, batch.counts, volume), batch.delivery
    if outcome.status is not Status.FAILED or delivery.stage != Stage.ACCEPTED or not delivery.superseded_parts:
        return outcome
    landed = read_receipt(bronze_of(task).folder, receipt_path(delivery)).delivery
    as_landed = _outcome(task, batch, replace(batch.counts, total=landed.rows + landed.erased_rows), None)
    return outcome if as_landed.status is Status.FAILED else replace(as_landed, total_rows=batch.counts.total)


def _outcome(task: Task, batch: CheckedBatch, counts: RowCounts, volume: RowRange | None) -> Outcome:
    verdict = decide(counts, contract_of(task), volume)
    outcome = Outcome(
        verdict.status,
        verdict.code,
        verdict.message,
        str(batch.delivery.batch_id),
        counts.total,
        counts.rejected,
        counts.duplicates,
        rules=dict(counts.broken),
        erased_rows=counts.erased,
        lacks_spelling=counts.lacks_spelling,
        deletes_wait=bool(counts.unreadable_keys or batch.waiting),
    )
    outcome = doubted(outcome, [*stored.standing(task.entity.entity, batch.delivery), *batch.doubts])
    return outcome.withholding() if outcome.status is Status.FAILED else outcome


def _landed_headers(task: Task) -> list[Header]:
    landed = deliveries.at_stage(task, Stage.LANDED, Stage.ACCEPTED)
    return [header for each in landed for header in each.sent.headers]


def _check(task: Task, landed: Landed, size: int, files: int, keys: Relation | None) -> Checked:
    engine, contract, written_in = task.engine, contract_of(task), task.request.sql_dialect
    is_large = keys is None and size >= screening.WORTH_ROWS
    if is_large and (screened := screening.screen(engine, contract, landed, written_in, files == 1)):
        return screened
    spelling = detect_spelling(engine, contract, landed)
    query = typed_changes(engine, contract, landed, written_in, spelling)
    if keys is None:
        return replace(check(engine, contract, query), spelling=spelling)
    sql = engine.dialect
    asked = f"(SELECT DISTINCT {sql.names(contract.key)}, TRUE AS _asked FROM {keys} AS k)"
    # A key that can no longer be read may be one of them.
    is_null = " OR ".join(f"r.{sql.name(name)} IS NULL" for name in contract.key)
    wanted = f"k._asked OR (r._reasons IS NOT NULL AND ({is_null}))"
    query = (
        f"SELECT r.* FROM ({query}) AS r LEFT JOIN {asked} AS k ON {sql.same(contract.key, 'r', 'k')} WHERE {wanted}"
    )
    return check(engine, contract, query)
