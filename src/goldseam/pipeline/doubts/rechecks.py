"""Doubts an accepted delivery that is worked out again, under a contract which has since changed."""

from collections.abc import Iterator

from goldseam.codes.doubts import Doubt
from goldseam.config.names import column_names, normalize
from goldseam.contracts.binding import bind
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation
from goldseam.lake.selection import Selection
from goldseam.pipeline import deliveries
from goldseam.pipeline.task import Task
from goldseam.state.batches import Delivery


def doubts_of_former_names(task: Task, delivery: Delivery) -> Iterator[Doubt]:
    """Doubts a column that is now null, although the delivery has it under a name that `from:` used to give."""
    contract = task.entity.contract
    assert contract is not None
    for header in () if contract.changes == "debezium" else delivery.sent.headers:
        lacking = [name for name, found in bind(contract, [header]).items() if not found]
        for name in (name for name in lacking if not contract.columns[name].may_be_absent):
            history, own = task.tables.history("bronze"), normalize(name)
            known = {own, *(history.names.get(own, ()) if history else ())}
            if former := sorted(known.intersection(column_names(header))):
                sources = ", ".join([*contract.columns[name].sources, *former])
                yield Doubt(
                    f"The column {name} is null in earlier batches, which send it as '{former[0]}'. Declare "
                    f"`from: [{sources}]`, then run `goldseam rebuild {task.name('silver')}`. If null is right, set "
                    "`may_be_absent`."
                )


def doubts_of_new_rejects(task: Task, delivery: Delivery, rejects: Relation) -> Iterator[Doubt]:
    """Doubts rows that were to come back, and are now neither in silver nor in quarantine."""
    query = f"SELECT 1 FROM {rejects} AS r"
    if quarantine := task.tables.peek("quarantine"):
        known = Selection(quarantine, [deliveries.rows_of(delivery)]).relation(task.engine)
        query += f" ANTI JOIN {known} AS q ON {task.engine.dialect.same(ROW, 'r', 'q')}"
    if task.engine.rows(f"{query} LIMIT 1"):
        yield Doubt(
            "Rows of earlier batches did not come back, since they no longer pass the contract. A rebuild names the "
            "rules; mend the contract if they should pass.",
            command=f"goldseam rebuild {task.name('silver')}",
        )
