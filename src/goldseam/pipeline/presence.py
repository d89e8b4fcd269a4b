"""`deletes: missing`: which keys a delivery shows the source to have had, and whether those are all of them."""

from dataclasses import dataclass

from goldseam.batch import Operation
from goldseam.codes import Code
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.contracts.changes import lacks_key
from goldseam.contracts.check import Checked
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation, count_rows
from goldseam.pipeline import deliveries, key_lists
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import Delivery, Stage


@dataclass(frozen=True)
class Presence:
    rows: list[Relation]
    """What the delivery adds to its reduced rows."""
    unreadable: int = 0
    """Rejected rows whose key cannot be read. Any of them may be a key that seems to be missing."""
    doubts: tuple[Doubt, ...] = ()
    staged: tuple[Relation, ...] = ()


def of_delivery(
    task: Task, mode: Versioned, delivery: Delivery, checked: Checked | None, conflicts: Relation | None
) -> Presence:
    engine, sql, contract = task.engine, task.engine.dialect, contract_of(task)
    rows, unreadable, is_unreadable = [], 0, lacks_key(sql, contract)
    if checked and checked.counts.rejected:
        unreadable = count_rows(engine, f"(SELECT 1 AS _one FROM {checked.refused} AS r WHERE {is_unreadable})")
        rows.append(
            mode.presence(sql, f"(SELECT * FROM {checked.refused} AS r WHERE NOT {is_unreadable})", Operation.REJECTED)
        )
    if checked and conflicts:
        rivals = f"(SELECT p.* FROM {checked.passed} AS p SEMI JOIN {conflicts} AS c ON {sql.same(ROW, 'p', 'c')})"
        rows.append(mode.presence(sql, rivals, Operation.REJECTED))
    whole = mode.presence(sql, None, Operation.WHOLE)
    if not delivery.batch_id.is_increment:
        return Presence(rows if unreadable else [*rows, whole], unreadable)
    if delivery.key_list is None:
        return Presence(rows)
    keys, doubts = _listed(task, delivery)
    if keys is None:
        return Presence(rows, doubts=doubts)
    rows.append(mode.presence(sql, f"(SELECT * FROM {keys} AS k WHERE NOT {is_unreadable})", Operation.LISTED))
    return Presence(rows if doubts else [*rows, whole], doubts=doubts, staged=(keys,))


def still_waiting(task: Task) -> tuple[Doubt, ...]:
    """Says why deletes wait, for a run that found the source as the last batch left it."""
    last = deliveries.at_stage(task, Stage.ACCEPTED, newest=1) if task.entity.lists_keys else []
    was_doubted = last and last[0].key_list and last[0].outcome and last[0].outcome.code == Code.RAW_SUSPECT
    return _listed(task, last[0])[1] if was_doubted else ()


def _listed(task: Task, delivery: Delivery) -> tuple[Relation | None, tuple[Doubt, ...]]:
    """Returns the keys of an increment's list, and why they may not be all."""
    if (keys := key_lists.typed_keys(task, delivery)) is None:
        fault = f"The list of keys of batch {delivery.batch_id} is lost, or is of another key"
        return None, (Doubt(f"{fault}, so deletes wait for the next run."),)
    is_unreadable = lacks_key(task.engine.dialect, contract_of(task))
    unlisted = count_rows(task.engine, f"(SELECT 1 AS _one FROM {keys} AS k WHERE {is_unreadable})")
    doubt = Doubt(
        f"The contract cannot read the key of {plural(unlisted, 'row')} at the source, so deletes wait. Mend those "
        "rows, or leave them out with a `query`."
    )
    return keys, (doubt,) if unlisted else ()
