"""Checking a batch again from bronze, or giving it up."""

from dataclasses import replace

from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code
from goldseam.pipeline.load import curate, curate_waiting, dismissal
from goldseam.pipeline.task import Task
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage


def replay(task: Task) -> list[Outcome]:
    delivery = _latest_delivery(task)
    if delivery.is_increment and delivery.stage == Stage.LANDED and task.entity.contract:
        return curate_waiting(task, replayed=delivery.batch_id)
    return [curate(task, delivery)]


def dismiss(task: Task) -> list[Outcome]:
    delivery = _latest_delivery(task)
    if delivery.stage == Stage.LANDED:
        with task.recording() as connection:
            batches.save(connection, replace(delivery, stage=Stage.DISMISSED, dismissed_reason=task.request.reason))
    return [dismissal(delivery), *(curate_waiting(task) if delivery.is_increment else [])]


def _latest_delivery(task: Task) -> Delivery:
    with task.store.reading() as connection:
        found = batches.of_batch(connection, task.entity.table, task.request.batch_id or "")
    if landed := [each for each in found if each.stage in batches.IN_BRONZE]:
        return landed[-1]
    raise LoadError(Code.RAW_EMPTY, f"{task.name('bronze')} does not hold batch {task.request.batch_id}.")
