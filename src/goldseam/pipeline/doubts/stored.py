"""Which of a delivery's doubts still stand under today's YAML, and the doubt that an upgrade leaves."""

from collections.abc import Iterator

from goldseam.codes.doubts import ANY, Doubt
from goldseam.config.entity import Entity
from goldseam.config.names import normalize
from goldseam.pipeline import deliveries
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery, Stage


def standing(entity: Entity, delivery: Delivery) -> list[Doubt]:
    """Returns the doubts that a delivery landed with, but for those whose assumption has since been declared."""
    return [doubt for doubt in delivery.doubts if not _is_declared(entity, doubt)]


def of_keys_as_text(task: Task, *checked: Delivery) -> Iterator[Doubt]:
    """Doubts a string key that is sent as a double under `as_text`: Goldseam 0.1.0 made `7` of what is now `7.0`."""
    contract, as_text = task.entity.contract, set(map(normalize, task.entity.entity.as_text))
    if contract is None or not as_text:
        return
    for name in (name for name in contract.key if contract.columns[name].kind == "string"):
        sources = as_text.intersection(map(normalize, contract.columns[name].sources))
        if any(_types_of(each, sources) & {"double", "float"} for each in checked):
            earlier = deliveries.at_stage(task, Stage.ACCEPTED)
            if any(each.rows and _types_of(each, sources) == {None} for each in earlier):
                yield Doubt(
                    f"The key {name} is sent as a double, which earlier batches may spell without its `.0`, so keys "
                    "may be there twice. Declare it as a number, and rebuild."
                )


def _types_of(delivery: Delivery, columns: set[str]) -> set[str | None]:
    return {file.column(name).type for file in delivery.sent.alike for name in columns}


def _is_declared(entity: Entity, doubt: Doubt) -> bool:
    if doubt.key is None or doubt.assumed is None:
        return False
    value: object = entity
    for step in doubt.key.split("."):
        value = getattr(value, step, None)
    if doubt.assumed == ANY:
        return bool(value)
    return value is not None and str(value).casefold() == doubt.assumed.casefold()
