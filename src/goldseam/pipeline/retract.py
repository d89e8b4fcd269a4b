"""`retract`: withdraws an accepted batch, so that silver becomes what it would have been without it.

The retraction is recorded first. If its commit to silver is then cut short, the entity's next task makes it.
"""

from collections.abc import Iterator

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed, plural
from goldseam.pipeline import deliveries, silver
from goldseam.pipeline.task import Task
from goldseam.sources.cursor_values import cursor_value
from goldseam.state import batches, cursors
from goldseam.state.batches import Delivery, Stage


def retract(task: Task) -> list[Outcome]:
    named = named_deliveries(task)
    outcome = _outcome(task, named)
    for delivery in named:
        if delivery.stage != Stage.RETRACTED:
            deliveries.record_set_aside(task, delivery, Stage.RETRACTED)
    outcome = finish_retractions(task, outcome) or outcome
    if task.request.purge:
        deliveries.record_purged(task, named)
    deliveries.tidy(task)
    return [outcome]


def named_deliveries(task: Task) -> list[Delivery]:
    """Returns the deliveries that the request names. Raises if there are none, or the tables cannot be written."""
    request, has_contract = task.request, task.entity.contract is not None
    task.tables.intact("bronze")
    with task.store.reading() as connection:
        named = batches.retractable(connection, task.entity.table, request.batch_id or "", has_contract=has_contract)
    if not named:
        raise LoadError(Code.RAW_EMPTY, f"{task.entity.target} does not hold batch {request.batch_id}.")
    if has_contract:
        silver.writable(task)
    return named


def finish_retractions(task: Task, outcome: Outcome | None = None) -> Outcome | None:
    """Takes out of silver the retracted batches that it still holds. The outcome gains the doubts that this raises."""
    if not (pending := deliveries.pending_retractions(task)):
        return outcome
    if held := [each for each in pending if deliveries.is_still_in_silver(task, each)]:
        outcome = silver.withdraw(task, held, outcome)
    deliveries.record_withdrawn(task, pending)
    return outcome


def _outcome(task: Task, named: list[Delivery]) -> Outcome:
    ids = list(dict.fromkeys(str(each.batch_id) for each in named))
    subject = f"Batch {ids[0]} is" if len(ids) == 1 else f"The batches {listed(ids)} are"
    rows = plural(sum(each.rows for each in named), "row")
    fate = f"Bronze no longer has the {rows}." if task.request.purge else f"Bronze keeps the {rows}."
    outcome = Outcome.ok(f"{subject} retracted from {task.entity.target}. {fate}", ids[-1])
    return doubted(outcome, doubts_of(task, named))


def doubts_of(task: Task, named: list[Delivery]) -> Iterator[Doubt]:
    if replaced := _files_replaced(task, named):
        lost = f"It had replaced the earlier rows of {listed(replaced)}, which bronze no longer has."
        yield Doubt(f"{lost} To get them back, have those files sent again.")
    if task.request.purge and _is_read_again(task, named):
        yield Doubt(
            "The next run reads its last rows again, and loads them unless they have gone from the source. To pass "
            f"them, run `goldseam reset-cursor {task.entity.task} --to VALUE`."
        )


def _is_read_again(task: Task, named: list[Delivery]) -> bool:
    """Tells whether these increments reached as far as the watermark, less `lookback`."""
    with task.store.reading() as connection:
        start = cursor_value(cursors.cursor(connection, task.entity.table).value)
    if start and (lookback := task.entity.entity.lookback):
        start = start.less(lookback)
    ends = (cursor_value(each.reached.cursor) for each in named if each.reached and each.parts)
    return any(start and end and end.kind is start.kind and end.rank >= start.rank for end in ends)


def _files_replaced(task: Task, named: list[Delivery]) -> list[str]:
    """Returns the files whose earlier versions these increments superseded."""
    found, own = list[str](), {each.batch_id for each in named}
    with task.store.reading() as connection:
        for new in named:
            names = set(new.rows_by_file)
            holders = cursors.batches_holding(connection, new.table_name, names) - own
            for batch_id in sorted((each for each in holders if each < new.batch_id), reverse=True):
                for old in batches.of_batch(connection, new.table_name, batch_id):
                    if old.stage == Stage.RETRACTED:
                        # What lies before that version was lost through it.
                        names -= set(map(old.file_of, (*old.parts, *old.superseded_parts)))
                    elif old.outcome is not None and old.outcome.loaded_rows > 0:
                        found += names.intersection(map(old.file_of, old.superseded_parts))
    return sorted(set(found))
