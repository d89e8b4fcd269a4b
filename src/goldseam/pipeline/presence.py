"""`deletes: missing`: which keys a delivery shows the source to have had, and whether those are all of them."""

from dataclasses import dataclass

from goldseam.batch import Operation
from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.contracts.changes import lacks_key
from goldseam.contracts.check import Checked
from goldseam.contracts.rules import ROW
from goldseam.engines.base import Relation, count_rows
from goldseam.pipeline import key_lists
from goldseam.pipeline.task import Task
from goldseam.publish.versioned import Versioned
from goldseam.state.batches import Delivery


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
    engine, sql, contract = task.engine, task.engine.dialect, task.entity.contract
    assert contract is not None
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
    if (keys := key_lists.typed_keys(task, delivery)) is None:
        fault = f"The list of keys of batch {delivery.batch_id} is damaged, or is of another key"
        return Presence(rows, doubts=(Doubt(f"{fault}, so its deletes wait for a later run."),))
    rows.append(
        mode.presence(
            sql, f"(SELECT * FROM {keys} AS k WHERE _reasons IS NULL OR NOT {is_unreadable})", Operation.LISTED
        )
    )
    if unlisted := count_rows(engine, f"(SELECT 1 AS _one FROM {keys} AS k WHERE {is_unreadable})"):
        doubt = Doubt(
            f"The contract cannot read the key of {plural(unlisted, 'row')} at the source, so deletes wait. Mend those "
            "rows, or leave them out with a `query`."
        )
        return Presence(rows, doubts=(doubt,), staged=(keys,))
    return Presence([*rows, whole], staged=(keys,))
