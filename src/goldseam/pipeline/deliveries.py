"""Every change to a delivery's record, kept in step with the lake. No other module saves one.

                     record_landed            record_accepted
    ──▶ PLANNED ───────────────────▶ LANDED ───────────────────▶ ACCEPTED
           │                          │  ▲ ◀─────────────────────  │  ▲
           │ forget_plan              │  ╰ record_outcome          │  │ record_accepted, after a replay
           ▼         record_set_aside ▼     record_rebuilt         │  │
        (no record)               DISMISSED ───────────────────────┼──╯
                                      │                            │
             a resend displaces it,   ▼                            │
             from LANDED too       RETIRING ◀──────────────────────╯
                                      │ tidy
                                      ▼
                                   REPLACED

`record_set_aside` also makes an ACCEPTED delivery RETRACTED. Nothing displaces that, and only `replay --force` takes it
back, by way of DISMISSED. `settle_removals` makes any delivery in bronze EXPIRED, which is final.

A commit is announced in the state store (`unsettled`), made with a mark, and then recorded. Whatever a kill leaves in
between, `settle` finishes by reading the marks.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from goldseam.batch import BatchId, FileVersion, Position
from goldseam.codes import Code
from goldseam.codes.outcome import Outcome
from goldseam.engines.base import Relation
from goldseam.lake.selection import Match, Selection
from goldseam.lake.table import Table
from goldseam.lake.writer import Change
from goldseam.pipeline import removals
from goldseam.pipeline.receipts import amend_receipt, read_receipt, receipt_path, receipt_paths, revise_receipt
from goldseam.pipeline.tables import LockedTables
from goldseam.pipeline.task import Task
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage

_NOT_IN_SILVER = (Stage.LANDED, Stage.DISMISSED)
_ALL_GONE = (Stage.RETIRING, Stage.EXPIRED)
_SET_ASIDE = (Stage.DISMISSED, Stage.RETRACTED)


def record_plan(task: Task, batch_id: BatchId, number: int, plan: Position) -> Delivery:
    """Records a delivery as PLANNED, which announces its commit to bronze."""
    entity = task.entity
    planned = Delivery(entity.table, batch_id, number, entity.task, task.request.run_id, unsettled=True, plan=plan)
    with task.tables.recording() as connection:
        batches.save(connection, planned)
    return planned


def forget_plan(task: Task, planned: Delivery, reached: Position | None = None) -> None:
    """Removes a delivery that did not land. A source's position can move to `reached` without any new rows."""
    with task.tables.recording() as connection:
        batches.forget(connection, planned)
        if reached is not None and planned.batch_id.is_increment:
            cursors.move_without_rows(connection, planned.table_name, reached)


def record_respelled(task: Task, earlier_names: Mapping[str, str], files: Mapping[str, FileVersion]) -> None:
    """Records these files as part of the batches that took them under their earlier names."""
    table = task.entity.table
    with task.tables.recording() as connection:
        holders = cursors.newest_holders(connection, table, earlier_names.values())
        for name, earlier in earlier_names.items():
            cursors.add_files(connection, table, holders[earlier], {name: files[name]})


def record_landed(task: Task, delivery: Delivery) -> Delivery:
    """Records that bronze holds a delivery, and moves an incremental entity's position past it."""
    delivery = replace(delivery, stage=Stage.LANDED, unsettled=False)
    with task.tables.recording() as connection:
        batches.save(connection, *_displaced(connection, delivery, _NOT_IN_SILVER), delivery)
        if delivery.batch_id.is_increment:
            _advance(connection, [delivery])
    return delivery


def record_repeat(task: Task, planned: Delivery, original: Delivery) -> None:
    """Records that a planned delivery brought exactly the rows of an earlier one, which takes its place."""
    with task.tables.recording() as connection:
        batches.forget(connection, planned)
        batches.save(connection, *_displaced(connection, original, _NOT_IN_SILVER), original)


def record_sent(task: Task, deliveries: Sequence[Delivery]) -> None:
    """Records more of how these deliveries were sent."""
    with task.tables.recording() as connection:
        for each in deliveries:
            amend_receipt(task.tables.peek("bronze"), each, "sent_files")
        batches.save(connection, *deliveries)


def record_outcome(task: Task, delivery: Delivery, outcome: Outcome) -> None:
    """Records a check that published nothing: it failed, or the entity has no contract."""
    with task.tables.recording() as connection:
        batches.save(connection, replace(delivery, outcome=outcome, checked_by=task.request.run_id))
    # A check that stops at the columns rejects no row. What an accepted delivery rejected still explains silver.
    stopped_at_columns = outcome.code in (Code.RAW_SCHEMA, Code.CFG_CONTRACT) and not outcome.rejected_rows
    if stopped_at_columns and delivery.stage != Stage.ACCEPTED:
        _remove(task, "quarantine", [rows_of(delivery)])


def announce(task: Task, *deliveries: Delivery) -> None:
    """Records that a commit to silver about these deliveries is under way."""
    with task.tables.recording() as connection:
        batches.save(connection, *(replace(each, unsettled=True) for each in deliveries))


def record_accepted(task: Task, delivery: Delivery, outcome: Outcome) -> None:
    with task.tables.recording() as connection:
        if delivery.stage == Stage.DISMISSED:
            _no_longer_set_aside(task, delivery)
        _accept(connection, replace(delivery, outcome=outcome, checked_by=task.request.run_id))


def record_rebuilt(task: Task, verdicts: Sequence[tuple[Delivery, Outcome]], kept: Collection[BatchId]) -> None:
    """Records a rebuild of silver: the batches that it `kept` are ACCEPTED, and the others LANDED."""
    with task.tables.recording() as connection:
        for delivery, outcome in verdicts:
            judged = replace(delivery, outcome=outcome, checked_by=task.request.run_id, has_lost_rows=False)
            if delivery.batch_id in kept:
                _accept(connection, judged)
            else:
                batches.save(connection, replace(judged, stage=Stage.LANDED, unsettled=False))


def record_set_aside(task: Task, delivery: Delivery, stage: Stage) -> Delivery:
    """Records a delivery as DISMISSED or RETRACTED, in its receipt too, so that `adopt` does not undo it."""
    reason, is_pending = task.request.reason or delivery.dismissed_reason, stage == Stage.RETRACTED
    delivery = replace(delivery, stage=stage, dismissed_reason=reason, unsettled=delivery.unsettled or is_pending)
    with task.tables.recording() as connection:
        batches.save(connection, delivery)
        amend_receipt(task.tables.peek("bronze"), delivery, "stage", "dismissed_reason")
    return delivery


def record_withdrawn(task: Task, retracted: Sequence[Delivery]) -> None:
    """Records that silver no longer holds these deliveries."""
    with task.tables.recording() as connection:
        for each in retracted:
            amend_receipt(task.tables.peek("bronze"), each, "stage", "dismissed_reason")
            batches.save(connection, replace(each, unsettled=bool(each.superseded_parts), has_lost_rows=False))


def record_purged(task: Task, retracted: Sequence[Delivery]) -> None:
    """Records that the rows of these retracted deliveries are to leave bronze, as superseded files do."""
    with task.tables.recording() as connection:
        for each in retracted:
            [now] = [
                same for same in batches.of_batch(connection, each.table_name, each.batch_id) if same.key == each.key
            ]
            purged = replace(now, parts={}, superseded_parts=[*now.superseded_parts, *now.parts], unsettled=True)
            amend_receipt(task.tables.peek("bronze"), purged, "parts", "superseded_parts")
            batches.save(connection, purged)


def record_lost(task: Task, lost: Sequence[Delivery]) -> None:
    """Records that bronze has lost rows of these deliveries, so that the source is read again for them."""
    with task.tables.recording() as connection:
        _read_again(connection, lost)
        for delivery in lost:
            # An accepted one is remembered until it is delivered again, since silver still has its rows.
            if delivery.stage == Stage.ACCEPTED:
                batches.save(connection, replace(delivery, has_lost_rows=True))
            elif delivery.stage != Stage.RETRACTED:
                batches.save(connection, _retiring(delivery))


def record_remains(task: Task, left: Sequence[Delivery]) -> None:
    """Records that these deliveries now have only the rows that bronze has not lost."""
    with task.tables.recording() as connection:
        _read_again(connection, left)
        for delivery in left:
            amend_receipt(task.tables.peek("bronze"), delivery, "parts")


def record_in_baseline(task: Task, expired: Sequence[Delivery]) -> None:
    """Records that the table `baseline.T` now has what is kept of these deliveries."""
    with task.tables.recording() as connection:
        for each in (replace(each, kept_in="baseline") for each in expired if each.kept_in != "baseline"):
            amend_receipt(task.tables.peek("bronze"), each, "kept_in")
            batches.save(connection, each)


def record_scrubbed(tables: LockedTables, scrubbed: Callable[[Delivery], Delivery]) -> None:
    """Takes erased values out of every record and receipt, those of replaced deliveries too."""
    if bronze := tables.peek("bronze"):
        for path in receipt_paths(bronze):
            revise_receipt(bronze, path, scrubbed)
    with tables.recording() as connection:
        for each in batches.find(connection, tables.spec.table):
            if (clean := scrubbed(each)) != each:
                batches.save(connection, clean)


def record_adopted(connection: Connection, table: str, found: Sequence[Delivery], lost: Sequence[Delivery]) -> None:
    """Replaces a table's records and position by the deliveries that `adopt` found, in the order of their landing."""
    batches.forget_table(connection, table)
    cursors.forget_table(connection, table)
    batches.save(connection, *found)
    if increments := [each for each in found if each.batch_id.is_increment]:
        _advance(connection, increments)
    _read_again(connection, lost)


def settle(task: Task) -> None:
    """Brings the records of announced commits up to what the lake shows."""
    settle_removals(task.tables)
    with task.store.reading() as connection:
        announced = batches.unsettled(connection, task.entity.table)
    unsettled = [each for each in announced if each.stage not in (*_ALL_GONE, Stage.RETRACTED)]
    for planned in [each for each in unsettled if each.stage == Stage.PLANNED]:
        _settle_landing(task, planned)
    if landed := [each for each in unsettled if each.stage != Stage.PLANNED]:
        silver = task.tables.peek("silver")
        published = _last_published(silver) if silver else {}
        for each in reversed(landed):
            batch = str(each.batch_id)
            _settle_publishing(task, each, silver.mark(batch) if silver else None, published.get(batch))


def settle_removals(tables: LockedTables) -> None:
    """Records what bronze's latest commits have expired or erased."""
    bronze = tables.peek("bronze")
    if bronze is None or not (removed := removals.into_receipts(bronze, tables.since_record(bronze))):
        return
    with tables.recording() as connection:
        for removal in removed:
            for each in batches.of_batch(connection, tables.spec.table, removal.batch_id):
                if each.number == removal.number:
                    is_untidy = each.unsettled or removal.has_expired
                    batches.save(connection, replace(removal.applied_to(each), unsettled=is_untidy))


def tidy(task: Task) -> None:
    """Takes displaced and expired deliveries, and superseded files, out of bronze and the tables beside it."""
    with task.store.reading() as connection:
        dead = [each for each in batches.unsettled(connection, task.entity.table) if dead_rows([each])]
    if not dead:
        return
    whole = [each for each in dead if each.stage in _ALL_GONE or not each.parts]
    for schema in ("bronze", "quarantine"):
        _remove(task, schema, dead_rows(dead))
    _remove(task, "audit", [audit_rows_of(each) for each in whole])
    _remove(task, "keys", [rows_of(each) for each in whole])
    with task.tables.recording() as connection:
        for each in dead:
            stage = Stage.REPLACED if each.stage == Stage.RETIRING else each.stage
            batches.save(connection, replace(each, stage=stage, unsettled=is_still_in_silver(task, each)))


def displaced_by(task: Task, new: Delivery, *stages: Stage) -> list[Delivery]:
    """Returns the deliveries at these stages that `new` replaces or takes files from, as they will then be."""
    with task.store.reading() as connection:
        return _displaced(connection, new, stages)


def at_stage(task: Task, *stages: Stage, newest: int | None = None) -> list[Delivery]:
    with task.store.reading() as connection:
        return batches.at_stage(connection, task.entity.table, *stages, newest=newest)


def accepted_ids(task: Task) -> list[str]:
    with task.store.reading() as connection:
        return batches.accepted_ids(connection, task.entity.table)


def in_baseline(task: Task) -> list[Delivery]:
    with task.store.reading() as connection:
        return batches.in_baseline(connection, task.entity.table)


def of_batch(task: Task, batch_id: BatchId | str) -> list[Delivery]:
    with task.store.reading() as connection:
        return batches.of_batch(connection, task.entity.table, batch_id)


def latest_in_bronze(task: Task, batch_id: BatchId | str) -> Delivery | None:
    return next((each for each in reversed(of_batch(task, batch_id)) if each.stage in batches.IN_BRONZE), None)


def touched_by_run(task: Task) -> list[Delivery]:
    """Returns the deliveries that the task's run has landed or checked."""
    with task.store.reading() as connection:
        return batches.touched_by(connection, task.entity.table, task.request.run_id)


def pending_retractions(task: Task) -> list[Delivery]:
    with task.store.reading() as connection:
        return [each for each in batches.unsettled(connection, task.entity.table) if each.stage == Stage.RETRACTED]


def is_still_in_silver(task: Task, delivery: Delivery) -> bool:
    """Tells whether a delivery is retracted, and silver holds its rows all the same."""
    silver = task.tables.peek("silver") if delivery.stage == Stage.RETRACTED and task.entity.contract else None
    return silver is not None and silver.mark(str(delivery.batch_id)) == delivery.number


def waiting_increments(task: Task) -> list[Delivery]:
    """Returns the increments that are still to be checked, oldest first."""
    with task.store.reading() as connection:
        landed = batches.landed(connection, task.entity.table, unchecked_only=task.entity.contract is None)
    return [each for each in landed if each.batch_id.is_increment]


def final_outcomes(task: Task, deliveries: Sequence[Delivery]) -> list[Outcome]:
    """Returns the recorded outcome of each increment that needs no further check."""
    settled = (each for each in deliveries if each.stage != Stage.LANDED or task.entity.contract is None)
    outcomes = (set_aside(each) if each.stage in _SET_ASIDE else each.outcome for each in settled)
    return [outcome for outcome in outcomes if outcome]


def set_aside(delivery: Delivery) -> Outcome:
    """Returns the outcome of a delivery that was dismissed or retracted."""
    message = f"Batch {delivery.batch_id} was {delivery.stage}; its rows stay in bronze and will not reach silver."
    return Outcome.ok(message, str(delivery.batch_id))


def rows_of(delivery: Delivery, parts: Collection[str] | None = None) -> Match:
    """Matches a delivery's rows in bronze or quarantine, or those of some of its files."""
    match: Match = {"_batch_id": [str(delivery.batch_id)], "_delivery": [delivery.number]}
    return match if parts is None else {**match, "_source_file": parts}


def live_rows_of(delivery: Delivery) -> Match:
    """Matches a delivery's rows, without those of files that a later batch brought again."""
    return rows_of(delivery, list(delivery.parts) if delivery.superseded_parts else None)


def live_rows_of_all(deliveries: Sequence[Delivery]) -> list[Match]:
    """Matches the live rows of many deliveries, with few matches."""
    whole = [each for each in deliveries if not each.superseded_parts]
    matches: list[Match] = [
        {"_batch_id": {str(each.batch_id) for each in whole if each.number == number}, "_delivery": [number]}
        for number in {each.number for each in whole}
    ]
    return matches + [live_rows_of(each) for each in deliveries if each.superseded_parts]


def audit_rows_of(delivery: Delivery) -> Match:
    return {"batch_id": [str(delivery.batch_id)], "delivery": [delivery.number]}


def dead_rows(deliveries: Sequence[Delivery]) -> list[Match]:
    return [
        rows_of(each, None if each.stage in _ALL_GONE else each.superseded_parts)
        for each in deliveries
        if each.stage in _ALL_GONE or each.superseded_parts
    ]


def landed_rows(task: Task, bronze: Table, delivery: Delivery) -> Relation:
    return Selection(bronze, [live_rows_of(delivery)]).relation(task.engine)


def _no_longer_set_aside(task: Task, delivery: Delivery) -> None:
    landed = replace(delivery, stage=Stage.LANDED, dismissed_reason=None)
    amend_receipt(task.tables.peek("bronze"), landed, "stage", "dismissed_reason")


def _accept(connection: Connection, delivery: Delivery) -> None:
    # One that has lost files stays unsettled until their rows are gone.
    delivery = replace(delivery, stage=Stage.ACCEPTED, unsettled=bool(delivery.superseded_parts), dismissed_reason=None)
    # A forced rebuild may have left an earlier delivery out of silver since this one landed.
    left_out = (each for each in _displaced(connection, delivery, _NOT_IN_SILVER) if each.key < delivery.key)
    batches.save(connection, *left_out, *_displaced(connection, delivery, [Stage.ACCEPTED]), delivery)


def _advance(connection: Connection, increments: Sequence[Delivery]) -> None:
    for each in increments:
        cursors.add_files(connection, each.table_name, each.batch_id, each.plan.files)
    reached = next((each.reached for each in reversed(increments) if each.reached), Position())
    cursor = cursors.Cursor(reached.cursor, state=reached.state, column=reached.column)
    cursors.move(connection, increments[-1].table_name, cursor)


def _read_again(connection: Connection, lost: Sequence[Delivery]) -> None:
    """Moves the position back before these increments. Rows that bronze still has are then left out as repeats."""
    increments = [each for each in lost if each.batch_id.is_increment and each.stage != Stage.RETRACTED]
    for each in increments:
        cursors.read_files_again(connection, each.table_name, each.batch_id)
    if increments and (cursor := cursors.cursor(connection, increments[0].table_name)).value is not None:
        # From the start, since a lookback may have brought rows from before the batch's own watermark.
        cursors.move(connection, increments[0].table_name, replace(cursor, value=None))


def _displaced(connection: Connection, new: Delivery, stages: Sequence[Stage]) -> list[Delivery]:
    others = batches.of_batch(connection, new.table_name, new.batch_id)
    resent = [_retiring(each) for each in others if each.stage in stages and each.number != new.number]
    if not (new.batch_id.is_increment and new.plan.files):
        return resent
    files = new.rows_by_file
    earlier = (each for each in cursors.batches_holding(connection, new.table_name, files) if each < new.batch_id)
    holders = [each for batch_id in sorted(earlier) for each in batches.of_batch(connection, new.table_name, batch_id)]
    return resent + [
        _without_parts(each, taken) for each in holders if each.stage in stages and (taken := each.parts_of(files))
    ]


def _retiring(delivery: Delivery) -> Delivery:
    return replace(delivery, stage=Stage.RETIRING, unsettled=True)


def _without_parts(old: Delivery, taken: Collection[str]) -> Delivery:
    return replace(
        old,
        parts=(left := {name: rows for name, rows in old.parts.items() if name not in taken}),
        superseded_parts=[*old.superseded_parts, *taken],
        stage=old.stage if left else Stage.RETIRING,
        unsettled=True,
    )


def _settle_landing(task: Task, planned: Delivery) -> None:
    bronze = task.tables.writable("bronze")
    if bronze is not None and bronze.mark(str(planned.batch_id)) == planned.number:
        record_landed(task, read_receipt(bronze.folder, receipt_path(planned)).delivery)
    else:
        with task.tables.recording() as connection:
            batches.save(connection, replace(planned, unsettled=False))


def _settle_publishing(task: Task, stale: Delivery, mark: int | None, stamp: Mapping[str, Any] | None) -> None:
    """Settles one delivery by `mark`: the batch's delivery that silver holds, or 0 where a rebuild left it out."""
    with task.tables.recording() as connection:
        # Settling a newer delivery may just have changed this one.
        same = batches.of_batch(connection, stale.table_name, stale.batch_id)
        [delivery] = [each for each in same if each.number == stale.number]
        if delivery.stage == Stage.RETIRING:
            return
        if mark != delivery.number:
            stage = Stage.LANDED if mark == 0 and delivery.stage == Stage.ACCEPTED else delivery.stage
            batches.save(connection, replace(delivery, stage=stage, unsettled=bool(delivery.superseded_parts)))
            return
        if stamp:
            delivery = replace(delivery, outcome=Outcome.from_json(stamp["outcome"]), checked_by=stamp["run_id"])
        _accept(connection, delivery)


def _last_published(silver: Table) -> dict[str, Mapping[str, Any]]:
    """Returns, by batch, the stamps of the last attempt that published. Earlier ones were settled before it began."""
    stamps = (entry.stamp for entry in silver.log() if entry.stamp and "outcome" in entry.stamp)
    for _, last in groupby(stamps, lambda stamp: stamp.get("attempt_id")):
        return {stamp["batch_id"]: stamp for stamp in last if "batch_id" in stamp}
    return {}


def _remove(task: Task, schema: str, matches: Sequence[Match]) -> None:
    if task.tables.peek(schema) and (table := task.tables.intact(schema)):
        remove, kept = Selection(table, matches).removal(task.engine)
        if remove:
            task.tables.apply(table, Change(kept, remove))
