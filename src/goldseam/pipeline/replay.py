"""`replay` checks a batch again from bronze, and `dismiss` gives it up."""

from datetime import date

from goldseam.codes import Code, LoadError, Status
from goldseam.codes.doubts import doubted
from goldseam.codes.outcome import Outcome
from goldseam.pipeline import deliveries
from goldseam.pipeline.doubts.repeats import doubts_of_return
from goldseam.pipeline.erasures.keeping_out import require_none_in_bronze
from goldseam.pipeline.listing import is_read_again
from goldseam.pipeline.load import curate, curate_waiting
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery, Stage


def replay(task: Task) -> list[Outcome]:
    delivery = _requested_delivery(task)
    require_none_in_bronze(task, [delivery])
    if delivery.stage == Stage.RETRACTED and task.request.force:
        outcome = curate(task, deliveries.record_set_aside(task, delivery, Stage.DISMISSED))
        return [doubted(outcome, doubts_of_return(task, delivery))]
    if delivery.batch_id.is_increment and delivery.stage == Stage.LANDED and task.entity.contract:
        return curate_waiting(task, replayed=delivery)
    return [curate(task, delivery)]


def dismiss(task: Task) -> list[Outcome]:
    """Sets aside the named batches that wait in bronze. Those that never landed are given up by the run's record."""
    # Damage to a table is not ended by giving up the date that found it.
    for schema in ("bronze", "silver") if task.entity.contract else ("bronze",):
        task.tables.intact(schema)
    first, through = task.request.batch_id or "", task.request.through
    named = deliveries.latest_in_bronze(task, first)
    if named and named.stage != Stage.LANDED and through is None:
        given_up = [named] if named.stage != Stage.ACCEPTED else []
    else:
        waiting = (each for each in deliveries.at_stage(task, Stage.LANDED) if each.batch_id.is_among(first, through))
        # Those that only waited behind a failed increment have done nothing wrong.
        failed = [
            each for each in waiting if through is None or (each.outcome and each.outcome.status is Status.FAILED)
        ]
        given_up = [deliveries.record_set_aside(task, each, Stage.DISMISSED) for each in failed]
    outcomes = [deliveries.set_aside(each) for each in given_up]
    if through or not given_up:
        outcomes.append(Outcome.ok(_dismissal(first, through, named), first))
    outcomes += curate_waiting(task) if any(each.batch_id.is_increment for each in given_up) else []
    for each in filter(is_read_again, given_up):
        outcomes[-1] = outcomes[-1].noting(f"The next run reads the rows of batch {each.batch_id} again.")
    return outcomes


def _dismissal(first: str, through: date | None, landed: Delivery | None) -> str:
    if through:
        return f"The missing batches from {first} to {through} were dismissed."
    if landed:
        return f"Batch {first} is in silver, and stays as it is."
    return f"Batch {first} never landed, and was dismissed. It still loads if it is run again."


def _requested_delivery(task: Task) -> Delivery:
    if delivery := deliveries.latest_in_bronze(task, task.request.batch_id or ""):
        return delivery
    raise LoadError(Code.RAW_EMPTY, f"{task.name('bronze')} does not hold batch {task.request.batch_id}.")
