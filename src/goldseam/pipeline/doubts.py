"""Which of a delivery's doubts still stand under today's YAML."""

from goldseam.codes.doubts import ANY, Doubt
from goldseam.config.entity import Entity
from goldseam.state.batches import Delivery


def standing(entity: Entity, delivery: Delivery) -> list[Doubt]:
    """Returns the doubts that a delivery landed with, but for those whose assumption has since been declared."""
    return [doubt for doubt in delivery.doubts if not _is_declared(entity, doubt)]


def _is_declared(entity: Entity, doubt: Doubt) -> bool:
    if doubt.key is None or doubt.assumed is None:
        return False
    value: object = entity
    for step in doubt.key.split("."):
        value = getattr(value, step, None)
    if doubt.assumed == ANY:
        return bool(value)
    return value is not None and str(value).casefold() == doubt.assumed.casefold()
