"""`replay` checks a batch again from bronze, and `dismiss` gives it up."""

from goldseam.codes import Code, LoadError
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
    delivery = _requested_delivery(task)
    if delivery.stage == Stage.LANDED:
        delivery = deliveries.record_set_aside(task, delivery, Stage.DISMISSED)
    elif delivery.stage == Stage.ACCEPTED:
        return [Outcome.ok(f"Batch {delivery.batch_id} has reached silver since.", str(delivery.batch_id))]
    outcomes = [deliveries.set_aside(delivery), *(curate_waiting(task) if delivery.batch_id.is_increment else [])]
    if is_read_again(delivery):
        outcomes[-1] = outcomes[-1].noting(f"The next run reads the rows of batch {delivery.batch_id} again.")
    return outcomes


def _requested_delivery(task: Task) -> Delivery:
    if delivery := deliveries.latest_in_bronze(task, task.request.batch_id or ""):
        return delivery
    raise LoadError(Code.RAW_EMPTY, f"{task.name('bronze')} does not hold batch {task.request.batch_id}.")
