"""The steps of a batch: plan, read, land in bronze, check, quarantine the rejects, and publish to silver."""

from dataclasses import replace

from goldseam.codes import Code, LoadError, Status
from goldseam.codes.doubts import doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.contracts.verdict import RowRange
from goldseam.pipeline import bronze, check, deletes, deliveries, losses, planning, presence, quarantine, silver
from goldseam.pipeline.doubts.future_rows import overruled_by_future
from goldseam.pipeline.folding import fold_small_files
from goldseam.pipeline.overruling import doubts_of_order
from goldseam.pipeline.planning import NothingToLoad
from goldseam.pipeline.task import Task, failure, housekeeping
from goldseam.publish.registry import merges_repeats
from goldseam.state.batches import Delivery, Stage


def load(task: Task) -> list[Outcome]:
    """Loads one date of a snapshot source, or what is new in an incremental one. Returns an outcome for each batch."""
    bronze.writable(task)
    deliveries.tidy(task)
    *earlier, last = _load_increment(task) if task.entity.mode == "incremental" else [_load_snapshot(task)]
    fold_small_files(task)
    return [*earlier, doubted(last, task.doubts)]


def land(task: Task) -> Delivery:
    """Takes what the source has to bronze, and returns the last delivery. Raises `NothingToLoad` if there is none."""
    task.report.step("reading the source")
    source, landed = planning.open_source(task), None
    for plan, planned in planning.plan_deliveries(task, source):  # 1. Record the plan, so that a repair takes the same.
        extract, keys = planning.read(task, source, plan, planned)  # 2. Read the source.
        delivery = bronze.land(task, source, planned, extract, keys)  # 3. Commit the rows to bronze, as they were sent.
        has_landed = delivery.stage != Stage.PLANNED
        planning.acknowledge(task, source, planned, extract, has_landed=has_landed)  # 4. Tell the source.
        landed = delivery if has_landed else landed
    if landed is None:
        raise NothingToLoad.no_rows(delivery)
    return landed


def curate(task: Task, delivery: Delivery, volume: RowRange | None = None, *, is_last: bool = True) -> Outcome:
    """Takes one delivery from bronze to silver. `is_last` says that the task has no further batch to publish."""
    if delivery.stage == Stage.RETRACTED:
        with housekeeping(task):
            deliveries.tidy(task)  # Sent again, it takes the place of a delivery that failed.
        erased = delivery.erased_rows
        return replace(
            deliveries.set_aside(delivery), total_rows=delivery.rows + erased, erased_rows=erased
        ).withholding()
    outcome, announced = bronze.landed_outcome(task.entity.entity, delivery), False
    try:
        if task.entity.contract is not None:
            silver.writable(task)
            checked = check.check_with_displaced(task, delivery)  # 5. Apply the contract to the rows in bronze.
            outcome = check.judge(task, checked[0], volume)  # 6. Give the verdict.
            update = silver.update_for(task, checked) if outcome.status is not Status.FAILED else None
            outcome = deletes.judged(task, delivery, update, outcome) if update else outcome
            is_accepted = outcome.status is not Status.FAILED
            quarantine.replace_rejects(task, checked if is_accepted else checked[:1])  # 7. Keep the rejects.
            if update and is_accepted:
                outcome = doubted(outcome, overruled_by_future(task, checked[0].rows))
                outcome = doubted(outcome, doubts_of_order(task, checked[0], is_last=is_last))
                announced = True
                return silver.publish(task, checked, update, outcome, is_last)  # 8. Commit to silver, and record it.
        elif volume and (breach := volume.breach(delivery.rows)):
            raise LoadError(Code.RAW_VOLUME, breach)
    except Exception as error:
        outcome = outcome.ended_by(failure(error))
    if outcome.status is Status.FAILED and task.entity.contract and not announced and not outcome.next_command:
        outcome = replace(outcome, message=f"{outcome.message} {task.name('silver')} is unchanged.")
    with housekeeping(task):
        if announced:
            deliveries.settle(task)  # Only the lake can tell whether the commit landed.
        else:
            deliveries.record_outcome(task, delivery, outcome)
        deliveries.tidy(task)
    return outcome


def curate_waiting(task: Task, replayed: Delivery | None = None) -> list[Outcome]:
    """Curates the waiting increments in order. It stops at one that fails, since a later one may build on it."""
    waiting, outcomes = deliveries.waiting_increments(task), list[Outcome]()
    for place, delivery in enumerate(waiting, start=1):
        held_for_volume = delivery.outcome is not None and delivery.outcome.code == Code.RAW_VOLUME
        is_replayed = replayed is not None and delivery.batch_id == replayed.batch_id
        is_judged = not is_replayed and (delivery.run_id == task.request.run_id or held_for_volume)
        outcome = curate(task, delivery, task.request.volume if is_judged else None, is_last=place == len(waiting))
        if outcome.status is Status.FAILED:
            behind = len(waiting) - place
            lead = f"Batch {delivery.batch_id} holds back {plural(behind, 'later one')}. " if behind else ""
            outcome = outcome.noting(_ways_out(task, delivery)) if _is_for_rows(task, outcome) else outcome
            return [*outcomes, replace(outcome, message=lead + outcome.message)]
        outcomes.append(outcome)
    return outcomes


def _is_for_rows(task: Task, failed: Outcome) -> bool:
    """Tells whether an increment failed for rows that no resend replaces, as it would a file's."""
    return bool(task.entity.entity.cursor and failed.rejected_rows) and failed.code == Code.RAW_REJECTS


def _ways_out(task: Task, held: Delivery) -> str:
    batch = f"{task.entity.task} --batch {held.batch_id}"
    # Without a key, a read from the start takes the rows of a dismissed batch for repeats.
    reset = f"have its good rows read again with `goldseam reset-cursor {task.entity.task}`"
    then = reset if merges_repeats(task.entity.contract) else "lose its good rows too"
    return (
        f"Later batches wait for it, even once the source is corrected. Mend the contract and run `goldseam replay "
        f'{batch}`; or give it up with `goldseam dismiss {batch} --reason "..."`, and {then}.'
    )


def _load_snapshot(task: Task) -> Outcome:
    try:
        return curate(task, planning.snapshot_to_repair(task) or land(task), task.request.volume)
    except NothingToLoad as nothing:
        return _nothing(task, nothing, task.request.date.isoformat())


def _load_increment(task: Task) -> list[Outcome]:
    losses.require_no_lost_rows(task)
    begun, nothing = deliveries.touched_by_run(task) if task.request.resumed else [], NothingToLoad()
    # A repair finishes the batch that its run took. It does not take another.
    if not any(each.run_id == task.request.run_id for each in begun):
        try:
            land(task)
            deliveries.tidy(task)
        except NothingToLoad as found:
            nothing = found
    outcomes = [*deliveries.final_outcomes(task, begun), *curate_waiting(task)]
    # A killed run may have published the last batch, and then nothing here has opened these.
    task.tables.catch_up("silver", "quarantine", "versions", "keys")
    return outcomes or [_nothing(task, nothing)]


def _nothing(task: Task, nothing: NothingToLoad, batch_id: str | None = None) -> Outcome:
    outcome = nothing.outcome(task, batch_id)
    if task.entity.contract:
        silver.provide(task)
    return doubted(outcome, presence.still_waiting(task))
