"""`keep_bronze`: takes old batches out of bronze and the tables beside it. Silver does not change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError, Status
from goldseam.config.names import normalize
from goldseam.config.specs import EntitySpec
from goldseam.lake.selection import Selection
from goldseam.lake.staged_files import StagedFile, stage_apart
from goldseam.lake.writer import Change
from goldseam.maintenance.results import Expired
from goldseam.pipeline import baseline, deliveries, removals, silver
from goldseam.pipeline.check import check_delivery
from goldseam.pipeline.doubts.rechecks import doubts_of_former_names, doubts_of_new_rejects
from goldseam.pipeline.landed import bronze_of
from goldseam.pipeline.listing import is_read_again
from goldseam.pipeline.removals import Removal
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.sources.cursor_values import CursorValue, cursor_value
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage
from goldseam.state.store import Store


def past_retention(store: Store, spec: EntitySpec, today: date) -> list[Delivery]:
    """Returns the deliveries in bronze whose date lies more than `keep_bronze` before today."""
    if spec.keep_bronze is None:
        return []
    days = min(spec.keep_bronze.days + max(-spec.date_offset, 0), (today - date.min).days)
    with store.reading() as connection:
        return batches.dated_before(connection, spec.table, today - timedelta(days=days))


def expire(task: Task, old: Sequence[Delivery], *, dry_run: bool) -> Expired:
    """Expires those of some old deliveries that nothing needs any more."""
    spared = dict(_spared(task, old))
    due = [each for each in old if each.batch_id not in spared]
    ids = list(dict.fromkeys(str(each.batch_id) for each in due))
    done = Expired(task.entity.task, ids, sum(each.rows for each in due), {str(k): why for k, why in spared.items()})
    if dry_run or not due:
        return done
    accepted = [each for each in due if each.stage == Stage.ACCEPTED]
    kept_in = _keep(task, accepted) if accepted else None
    gone = [
        Removal(*each.key, has_expired=True, kept_in=kept_in if each.stage == Stage.ACCEPTED else None) for each in due
    ]
    bronze, whole = bronze_of(task), [replace(each, superseded_parts=()) for each in due]
    remove, kept = Selection(bronze, deliveries.live_rows_of_all(whole)).removal(task.engine)
    task.tables.apply(bronze, removals.stamped(bronze, Change(kept, remove), gone))
    deliveries.settle_removals(task.tables)
    deliveries.tidy(task)
    return done


def _spared(task: Task, old: Sequence[Delivery]) -> Iterator[tuple[BatchId, str]]:
    """Yields the batches that stay, each with the reason."""
    spec = task.entity
    with task.store.reading() as connection:
        start = cursor_value(cursors.cursor(connection, spec.table).value)
        newest = batches.at_stage(connection, spec.table, Stage.ACCEPTED, newest=1)
        reread = {batch for each in batches.rereading(connection, spec.table) for batch in each.rereads}
        overwritten = cursors.sent_again(connection, spec.table)
    overwritten.update(filter(None, [getattr(spec.entity, "path", None)] if spec.mode == "incremental" else []))
    if start and spec.entity.lookback:
        start = start.less(spec.entity.lookback)
    waiting = [each for each in deliveries.at_stage(task, Stage.LANDED, Stage.DISMISSED) if each.plan.files]
    old_keys = {each.key for each in old}
    waiting = [each for each in waiting if spec.contract and (each.stage == Stage.LANDED or each.key not in old_keys)]
    displaced = {each.batch_id for new in waiting for each in deliveries.displaced_by(task, new, Stage.ACCEPTED)}
    for each in old:
        has_failed = each.outcome is None or each.outcome.status is Status.FAILED
        if each.stage == Stage.LANDED and (spec.contract or has_failed):
            yield each.batch_id, "It has not reached silver: replay or dismiss it."
        elif each.batch_id in displaced and each.batch_id.is_increment:
            yield each.batch_id, "A later batch brought its files again, and may yet reach silver."
        elif each.stage == Stage.RETRACTED and each.batch_id.is_increment and each.rows:
            yield each.batch_id, "Its rows are what keeps them from being read again. `retract --purge` deletes them."
        elif each.stage != Stage.RETRACTED and not overwritten.isdisjoint(each.rows_by_file):
            yield each.batch_id, "It has the present version of a file that the source overwrites."
        elif each.has_lost_rows:
            yield each.batch_id, "Bronze has lost rows of it: load it again."
        elif each.stage == Stage.ACCEPTED and spec.contract is None:
            yield each.batch_id, "Silver has its rows, and the entity has no contract to keep them by."
        elif (
            (each.key_list and each in newest)
            or (each.stage == Stage.DISMISSED and is_read_again(each) and str(each.batch_id) not in reread)
            or (spec.entity.cursor and _is_within_reach(task, each, start))
        ):
            yield each.batch_id, "The next run reads the source's rows of it again, and compares them with these."


def _is_within_reach(task: Task, delivery: Delivery, start: CursorValue | None) -> bool:
    """Tells whether a delivery has a row that is read again: at or after `start`, or with no place before it."""
    bronze, name, sql = bronze_of(task), normalize(task.entity.entity.cursor or ""), task.engine.dialect
    if start is None:
        return True
    reached = delivery.reached
    ends: list[object] = []
    if reached and reached.cursor and reached.column in (None, task.entity.entity.cursor):
        ends.append(reached.cursor)
    if name in bronze.schema.names and delivery.rows:
        value, is_text = sql.name(name), bronze.schema.field(name).type == pa.string()
        number = sql.try_cast(value if is_text else "NULL", pa.decimal128(38, 6))
        query = f"SELECT count(*) - count({value}), max({value}), max({number})"
        [(nulls, high, highest_number)] = task.engine.rows(
            f"{query} FROM {deliveries.landed_rows(task, bronze, delivery)} AS b"
        )
        ends += [None] if nulls else [high, *filter(None, [highest_number])]
    return not all(end and end.kind is start.kind and end.rank < start.rank for end in map(cursor_value, ends))


def _keep(task: Task, accepted: Sequence[Delivery]) -> str:
    """Makes sure that silver can do without these deliveries, and returns the schema that has what it needs."""
    has_versions = silver.writable_versions(task) is not None
    staged = [] if has_versions else [file for each in accepted for file in _reduced(task, each)]
    baseline.note_readings(task, accepted)
    if not has_versions:
        baseline.add(task, accepted, staged)
    return "versions" if has_versions else "baseline"


def _reduced(task: Task, delivery: Delivery) -> list[StagedFile]:
    """Returns a delivery's rows that count. Raises if today's contract makes less of them than silver got."""
    checked = check_delivery(task, delivery, again=True)
    rejected = checked.counts.rejected and any(doubts_of_new_rejects(task, delivery, checked.rejects))
    if rejected or any(doubts_of_former_names(task, delivery)):
        raise LoadError(
            Code.CFG_CONTRACT,
            f"The contract no longer reads batch {delivery.batch_id} as it did, so nothing has expired. "
            "Mend the contract, or bring silver in line with it.",
            next_command=f"goldseam rebuild {task.name('silver')}",
        )
    assert task.entity.contract is not None
    staged = stage_apart(task.engine, checked.rows, mode_of(task.entity.contract).batch_schema, None)
    task.engine.drop(*checked.staged)
    return staged
