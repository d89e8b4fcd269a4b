"""`retract`: withdraws an accepted batch, so that silver becomes what it would have been without it.

The retraction is recorded first. If its commit to silver is then cut short, the entity's next task makes it.
"""

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.pipeline import deliveries, silver
from goldseam.pipeline.task import Task
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage


def retract(task: Task) -> list[Outcome]:
    request, has_contract = task.request, task.entity.contract is not None
    task.tables.intact("bronze")
    with task.store.reading() as connection:
        named = batches.retractable(connection, task.entity.table, request.batch_id or "", has_contract=has_contract)
    if not named:
        raise LoadError(Code.RAW_EMPTY, f"{task.entity.target} does not hold batch {request.batch_id}.")
    if has_contract:
        silver.writable(task)
    outcome = _outcome(task, named)
    for delivery in named:
        if delivery.stage != Stage.RETRACTED:
            deliveries.record_set_aside(task, delivery, Stage.RETRACTED)
    finish_retractions(task, outcome)
    if request.purge:
        deliveries.record_purged(task, named)
    deliveries.tidy(task)
    return [outcome]


def finish_retractions(task: Task, outcome: Outcome | None = None) -> None:
    """Takes out of silver the retracted batches that it still holds."""
    if not (pending := deliveries.pending_retractions(task)):
        return
    if held := [each for each in pending if deliveries.is_still_in_silver(task, each)]:
        silver.withdraw(task, held, outcome)
    deliveries.record_withdrawn(task, pending)


def _outcome(task: Task, named: list[Delivery]) -> Outcome:
    ids = list(dict.fromkeys(str(each.batch_id) for each in named))
    subject = f"Batch {ids[0]} is" if len(ids) == 1 else f"The batches {listed(ids)} are"
    rows = plural(sum(each.rows for each in named), "row")
    fate = f"Bronze no longer has the {rows}." if task.request.purge else f"Bronze keeps the {rows}."
    outcome = Outcome.ok(f"{subject} retracted from {task.entity.target}. {fate}", ids[-1])
    if replaced := _files_replaced(task, named):
        lost = f"It had replaced the earlier rows of {listed(replaced)}, which bronze no longer has."
        return doubted(outcome, [Doubt(f"{lost} To get them back, have those files sent again.")])
    return outcome


def _files_replaced(task: Task, named: list[Delivery]) -> list[str]:
    """Returns the files whose earlier versions these increments superseded."""
    found, own = [], {each.batch_id for each in named}
    with task.store.reading() as connection:
        for new in named:
            for batch_id in cursors.batches_holding(connection, new.table_name, new.parts) - own:
                for old in batches.of_batch(connection, new.table_name, batch_id):
                    was_in_silver = old.outcome is not None and old.outcome.loaded_rows > 0
                    found += [name for name in old.superseded_parts if was_in_silver and name in new.parts]
    return sorted(set(found))
