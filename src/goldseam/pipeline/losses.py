"""What follows when bronze has lost rows of a delivery: how that is told, and how the rows are got again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from goldseam.batch import BatchId
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, doubted
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import listed
from goldseam.pipeline import deliveries
from goldseam.pipeline.task import Task
from goldseam.publish.registry import mode_of
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage


def require_whole(delivery: Delivery, rows: int) -> None:
    """Raises unless bronze holds as many rows of a delivery as landed."""
    if rows == delivery.rows:
        return
    task, table, batch_id = delivery.source_name, delivery.table_name, delivery.batch_id
    fault = f"bronze.{table} holds {rows:,} rows of batch {batch_id}, where {delivery.rows:,} landed."
    if not batch_id.is_increment:
        verb = "retract" if delivery.stage == Stage.ACCEPTED else "dismiss"
        give_up = f'goldseam {verb} {task} --batch {batch_id} --reason "lost"'
        way_out = f"Load it again, or if the source no longer has it, give it up with `{give_up}`."
        command = f"goldseam run {task} --date {batch_id}"
    elif delivery.stage == Stage.ACCEPTED:
        way_out = "A forced rebuild keeps what is left of it, and the next run reads the rest again."
        command = f"goldseam rebuild silver.{table} --force"
    else:
        way_out, command = "After a rebuild, the next run reads it again.", f"goldseam rebuild bronze.{table}"
    raise LoadError(Code.OPS_IDEMPOTENCY, f"{fault} {way_out}", next_command=command)


def require_no_lost_rows(task: Task) -> None:
    """Raises if silver still has rows that bronze lost, and would hold them twice once they are read again."""
    contract = task.entity.contract
    if contract is None or not mode_of(contract).doubles_repeats:
        return
    with task.store.reading() as connection:
        lost = batches.with_lost_rows(connection, task.entity.table)
    # A file that is read again takes the place of its earlier rows.
    if stuck := [each.batch_id for each in lost if each.batch_id.is_increment and not each.plan.files]:
        raise LoadError(
            Code.OPS_IDEMPOTENCY,
            f"{task.name('silver')} has rows of batch {listed(stuck)} that bronze has lost, so reading on could double "
            "them. A forced rebuild takes them out, and the next run reads them again.",
            next_command=f"goldseam rebuild {task.name('silver')} --force",
        )


def remains(task: Task, landed: Sequence[Delivery]) -> list[Delivery]:
    """Returns what is left of each of these deliveries that has lost rows."""
    held: Mapping[tuple[str, int], dict[str, int]] = defaultdict(dict)
    if bronze := task.tables.peek("bronze"):
        origin = "_batch_id, _delivery, _source_file"
        query = f"SELECT {origin}, count(*) FROM {bronze.relation(task.engine)} AS b GROUP BY {origin}"
        for batch_id, number, name, rows in task.engine.rows(query):
            held[batch_id, number][name] = rows
    left = (replace(each, parts={name: held[each.key].get(name, 0) for name in each.parts}) for each in landed)
    return [now for now, then in zip(left, landed, strict=True) if now.rows < then.rows]


def with_losses(task: Task, outcome: Outcome, lost: Sequence[Delivery]) -> Outcome:
    """Returns the outcome as RAW-SUSPECT if batches have lost rows, with the command that reads them again."""
    if not (ids := [each.batch_id for each in lost if each.stage != Stage.RETRACTED]):
        return outcome
    return doubted(outcome, [lost_batches(task.entity.task, ids)])


def lost_batches(task: str, lost: Sequence[BatchId]) -> Doubt:
    command, days = f"goldseam run {task}", sorted({each.day for each in lost if not each.is_increment})
    if days:
        is_range = len(days) > 1 and (days[-1] - days[0]).days == len(days) - 1
        command += f" --date {days[0]}" + f" --through {days[-1]}" * is_range
    return Doubt(f"Bronze has lost rows of batch {listed(lost, 10)}. Each must be loaded again.", command=command)


def record_losses(task: Task) -> list[Delivery]:
    """Finds the deliveries that have lost rows, and has the next run read them again."""
    landed = deliveries.at_stage(task, *batches.IN_BRONZE)
    damaged = {each.key for each in remains(task, landed)}
    lost = [each for each in landed if each.key in damaged]
    deliveries.record_lost(task, lost)
    return lost
