"""The steps of a batch: plan, land, check, quarantine, publish."""

from dataclasses import asdict, replace

from goldseam.batch import FileVersion, Position
from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.codes.registry import Code, Status, is_transient
from goldseam.config.names import normalize
from goldseam.contracts.binding import require_columns
from goldseam.contracts.check import Checked
from goldseam.contracts.verdict import RowRange
from goldseam.lake.writer import Change
from goldseam.pipeline import deliveries
from goldseam.pipeline import deliveries as ledger
from goldseam.pipeline.bronze import Sieve, land
from goldseam.pipeline.check import bronze_of, check_delivery, contract_of, judge
from goldseam.pipeline.extract import source_of
from goldseam.pipeline.overlap import unseen_rows
from goldseam.pipeline.quarantine import replace_rejects
from goldseam.pipeline.silver import publish, silver_to_write
from goldseam.pipeline.task import Task, failure, housekeeping
from goldseam.sources.base import Plan
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage


def load_snapshot(task: Task) -> list[Outcome]:
    request, entity = task.request, task.entity
    batch_id = request.date.isoformat()
    with task.store.reading() as connection:
        earlier = [each for each in batches.of_batch(connection, entity.table, batch_id) if each.stage != Stage.PLANNED]
    if request.resumed and not entity.entity.is_dated and request.date < request.today and not request.force:
        return [_recheck(task, [each for each in earlier if each.stage in batches.IN_BRONZE])]
    task.report.step("reading the source")
    source = source_of(task)
    plan = source.plan(Position())
    if plan.nothing:
        return [nothing_came(task, plan.nothing, batch_id)]
    number = max((each.delivery for each in earlier), default=0) + 1
    planned = record_plan(
        task, Delivery(entity.table, batch_id, number, entity.task, request.date, request.run_id), plan
    )
    delivery = land(task, source, planned, source.read(plan))
    if delivery is None:
        forget_plan(task, planned)
        return [nothing_came(task, no_rows(plan), batch_id)]
    return [curate(task, delivery, request.volume)]


def _recheck(task: Task, landed: list[Delivery]) -> Outcome:
    if not landed:
        raise LoadError(
            Code.RAW_EMPTY,
            f"Nothing landed for {task.request.date}, and this source has no {{date}}, so it can only show the "
            "present. A new run loads today.",
            next_command=f"goldseam run {task.entity.task}",
        )
    return curate(task, landed[-1], task.request.volume)


def record_plan(task: Task, delivery: Delivery, plan: Plan) -> Delivery:
    files = {name: asdict(version) for name, version in plan.files.items()}
    planned = replace(delivery, plan={"files": files, "cursor_from": plan.cursor}, unsettled=True)
    with task.recording() as connection:
        batches.save(connection, planned)
    return planned


def forget_plan(task: Task, planned: Delivery) -> None:
    with task.recording() as connection:
        batches.forget(connection, planned)


def no_rows(plan: Plan) -> str:
    names = list(plan.files)
    if len(names) > 3:
        return f"None of the {len(names)} files holds a row."
    return f"There are no rows in {', '.join(names)}." if names else "The source returned no rows."


def nothing_came(task: Task, why: str, batch_id: str | None) -> Outcome:
    if not task.entity.allow_empty:
        raise LoadError(Code.RAW_EMPTY, why)
    return Outcome.ok(why, batch_id)


def load_increment(task: Task) -> list[Outcome]:
    request = task.request
    with task.store.reading() as connection:
        begun = batches.touched_by(connection, task.entity.table, request.run_id) if request.resumed else []
    # A repair finishes the batch that its run took. It does not take another.
    nothing = None if any(each.run_id == request.run_id for each in begun) else _land_next(task)
    outcomes = [*standing_outcomes(task, begun), *curate_waiting(task)]
    # A killed run may have published the last batch, and then nothing here has opened these.
    task.tables.catch_up("silver", "quarantine")
    return outcomes or [nothing_came(task, nothing or "Nothing is new.", None)]


def curate_waiting(task: Task, replayed: str | None = None) -> list[Outcome]:
    """Stops at the first batch that fails, since a later one may build on it."""
    with task.store.reading() as connection:
        unchecked = [] if task.entity.contract else [batches.batches.c.status.is_(None)]
        waiting = batches.find(connection, task.entity.table, batches.batches.c.stage == Stage.LANDED, *unchecked)
    waiting = [each for each in waiting if each.is_increment]
    outcomes: list[Outcome] = []
    for place, delivery in enumerate(waiting, start=1):
        held_for_volume = delivery.outcome is not None and delivery.outcome.code == Code.RAW_VOLUME
        judged = delivery.batch_id != replayed and (delivery.run_id == task.request.run_id or held_for_volume)
        outcome = curate(task, delivery, task.request.volume if judged else None, is_last=place == len(waiting))
        if outcome.status is Status.FAILED:
            behind = len(waiting) - place
            lead = f"Batch {delivery.batch_id} holds back {plural(behind, 'later one')}. " if behind else ""
            return [*outcomes, replace(outcome, message=lead + outcome.message)]
        outcomes.append(outcome)
    return outcomes


def standing_outcomes(task: Task, deliveries: list[Delivery]) -> list[Outcome]:
    """Of those that need no further check."""
    standing = (
        dismissal(each) if each.stage == Stage.DISMISSED else each.outcome
        for each in deliveries
        if not _is_waiting(task, each)
    )
    return [outcome for outcome in standing if outcome]


def dismissal(delivery: Delivery) -> Outcome:
    message = f"Batch {delivery.batch_id} was dismissed; its rows stay in bronze and will not reach silver."
    return Outcome.ok(message, delivery.batch_id)


def _is_waiting(task: Task, delivery: Delivery) -> bool:
    return delivery.stage == Stage.LANDED and (task.entity.contract is not None or delivery.outcome is None)


def _land_next(task: Task) -> str | None:
    """Why nothing landed, if nothing did."""
    task.report.step("reading the source")
    table, source = task.entity.table, source_of(task)
    with task.store.reading() as connection:
        cursor, files = cursors.cursor(connection, table), cursors.ledger(connection, table)
        abandoned = [each for each in batches.at_stage(connection, table, Stage.PLANNED) if each.is_increment]
    if own := next((each for each in abandoned if each.run_id == task.request.run_id), None):
        plan = Plan({name: FileVersion(**each) for name, each in own.plan["files"].items()}, own.plan["cursor_from"])
    else:
        for each in abandoned:
            forget_plan(task, each)
        plan = source.plan(Position({name: FileVersion(**each) for name, each in files.items()}, cursor.value))
    if plan.nothing:
        return plan.nothing
    planned = record_plan(task, own or _next_delivery(task), plan)
    try:
        extract = source.read(plan)
    except LoadError as error:
        # Once the source has been mended, its files are no longer those of the plan.
        if not is_transient(error.code):
            forget_plan(task, planned)
        raise
    if land(task, source, planned, extract, _sieve(task, cursor)) is None:
        forget_plan(task, planned)
        return no_rows(plan) if plan.files else "Nothing is new."
    ledger.tidy(task)
    return None


def _next_delivery(task: Task) -> Delivery:
    entity, request = task.entity, task.request
    with task.store.reading() as connection:
        last = batches.find(connection, entity.table, newest=1)
    # Even with a date in the past, a new batch must sort after every earlier one.
    day = max([request.date, *(each.snapshot_date for each in last)])
    same_day = [int(each.batch_id[11:]) for each in last if each.is_increment and each.snapshot_date == day]
    return Delivery(entity.table, f"{day}.{max(same_day, default=0) + 1:06}", 1, entity.task, day, request.run_id)


def _sieve(task: Task, cursor: cursors.Cursor) -> Sieve | None:
    """A cursor source is read again from its watermark or before, so rows that bronze already has are left out."""
    contract, column = task.entity.contract, task.entity.entity.cursor
    if column is None or (cursor.was_reset and contract and contract.key):
        return None
    name = normalize(column)
    return lambda query, schema: unseen_rows(task.engine, task.tables.peek("bronze"), query, schema, name, contract)


def curate(task: Task, delivery: Delivery, volume: RowRange | None = None, *, is_last: bool = True) -> Outcome:
    """`is_last` says that the task has no further batch to publish."""
    outcome = Outcome.ok(f"{plural(delivery.rows, 'row')} landed in bronze.", delivery.batch_id, delivery.rows)
    announced = False
    try:
        if task.entity.contract is not None:
            task.report.step("checking the contract")
            checks = _check(task, delivery)
            outcome = judge(task, delivery, checks[0][1], volume)
            replace_rejects(task, checks if outcome.status is not Status.FAILED else checks[:1])
            if outcome.status is not Status.FAILED:
                announced = True
                _publish(task, delivery, outcome, checks, is_last)
                return outcome
        elif volume and (breach := volume.breach(delivery.rows)):
            raise LoadError(Code.RAW_VOLUME, breach)
    except Exception as error:
        cause = failure(error)
        outcome = replace(
            outcome,
            status=cause.status,
            code=cause.code,
            message=cause.message,
            detail=cause.detail,
            next_command=cause.next_command,
        )
    if outcome.status is Status.FAILED:
        outcome = outcome.withholding()
        if task.entity.contract and not announced and not outcome.next_command:
            outcome = replace(outcome, message=f"{outcome.message} {task.name('silver')} is unchanged.")
    with housekeeping(task):
        # After an announcement only the lake can tell what became of the delivery.
        if announced:
            deliveries.settle(task)
        else:
            _record(task, delivery, outcome)
        deliveries.tidy(task)
    return outcome


def _record(task: Task, delivery: Delivery, outcome: Outcome) -> None:
    with task.recording() as connection:
        batches.save(connection, replace(delivery, outcome=outcome, checked_by=task.request.run_id))
    # A check that stops at the columns rejects no row. What an accepted delivery rejected still explains silver.
    if (
        outcome.code in (Code.RAW_SCHEMA, Code.CFG_CONTRACT)
        and not outcome.rejected_rows
        and delivery.stage != Stage.ACCEPTED
    ):
        deliveries.forget_rejects(task, delivery)


def _check(task: Task, delivery: Delivery) -> list[tuple[Delivery, Checked]]:
    """The delivery's check, then one for what is left of each accepted delivery that it takes files from."""
    silver_to_write(task)
    require_columns(contract_of(task), delivery.headers, bronze_of(task).schema.names)
    with task.store.reading() as connection:
        shrunk = [
            each
            for each in deliveries.displaced_by(connection, delivery, Stage.ACCEPTED)
            if each.stage != Stage.RETIRING
        ]
    return [(each, check_delivery(task, each)) for each in (delivery, *shrunk)]


def _publish(
    task: Task, delivery: Delivery, outcome: Outcome, checks: list[tuple[Delivery, Checked]], is_last: bool
) -> None:
    task.report.step("writing silver")
    with task.recording() as connection:
        displaced = deliveries.displaced_by(connection, delivery, Stage.ACCEPTED)
        batches.save(connection, replace(delivery, unsettled=True))
    retired = {each.batch_id for each in (*displaced, delivery) if each is not delivery or each.stage == Stage.ACCEPTED}
    # The outcome travels with the commit, so that it is never on record without having happened.
    note = {"batch_id": delivery.batch_id, "outcome": outcome.to_json(), "is_last": is_last}
    change = Change(marks={delivery.batch_id: delivery.delivery}, note=note)
    publish(task, delivery, [checked.passed for _, checked in checks], sorted(retired), change)
    with housekeeping(task):
        with task.recording() as connection:
            deliveries.record_accepted(connection, replace(delivery, outcome=outcome, checked_by=task.request.run_id))
        deliveries.tidy(task)
        task.engine.drop(*(staged for _, checked in checks for staged in checked.staged))
