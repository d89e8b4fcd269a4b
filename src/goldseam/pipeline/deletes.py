"""Counts a batch's deletes, and stops one that would take much of the table with it: RAW-DELETES."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from goldseam.batch import Operation
from goldseam.codes import Code, Status
from goldseam.codes.doubts import Doubt
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.contracts.verdict import FEW_DELETES, too_many_deletes
from goldseam.engines.base import Relation
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.publish import absences
from goldseam.publish.base import Update
from goldseam.publish.ordering import is_any
from goldseam.state.batches import Delivery, Stage

_TRUNCATES = "has a truncate, which deletes every row that came before it"


def judged(task: Task, delivery: Delivery, update: Update, outcome: Outcome) -> Outcome:
    """Returns the outcome of a batch that has passed its contract, with its deletes counted or refused."""
    contract, revision, batch_id = contract_of(task), update.revision, str(delivery.batch_id)
    if revision is None or not (contract.deletes or contract.changes):
        return outcome
    if contract.deletes_missing:
        gone = absences.count(task.engine, revision, contract.key, batch_id, update.others.ids())
        deleted, said = gone.deleted, f"{plural(gone.deleted, 'row')} deleted, which the source no longer has."
        fault = too_many_deletes(gone.dropped, gone.before, contract)
        fault = fault and f"{fault}, so it may be partial"
    else:
        counts = _counts(task, revision.added_rows(task.engine)).get(batch_id, {})
        deleted, fault = _deletes_among(counts), None
        said = f"That includes {plural(deleted, 'delete')}."
        if Operation.TRUNCATE in counts:
            fault = _TRUNCATES
            outcome = outcome.noting("The table was truncated.") if _is_forced(task, delivery) else outcome
    if fault and not _is_forced(task, delivery):
        accept = f"goldseam replay {task.entity.task} --batch {batch_id} --force"
        message = f"Batch {batch_id} {fault}. If that is right, accept it with `{accept}`."
        message += " If the table has been filled again since, dismiss it." * bool(delivery.key_list)
        return replace(
            outcome, status=Status.FAILED, code=Code.RAW_DELETES, message=message, next_command=None
        ).withholding()
    return replace(outcome.noting(said), deleted_rows=deleted) if deleted else outcome


def doubts_of_following(task: Task, update: Update) -> Iterator[Doubt]:
    """Doubts a later snapshot that lacks too many keys, now that another one comes before it."""
    contract, revision = contract_of(task), update.revision
    if revision is None or not contract.deletes_missing:
        return
    if not (ids := update.others.ids()) or ids[-1] < min([*update.added, *update.removed]):
        return
    now, then = (
        _counts(task, rows) for rows in (revision.added_rows(task.engine), revision.removed.relation(task.engine))
    )
    for batch_id in sorted(now.keys() - update.added.keys()):
        gone = now[batch_id][Operation.DELETE]
        if then.get(batch_id, {}).get(Operation.DELETE, 0) <= FEW_DELETES < gone:
            previous = max(each for each in (*ids, *update.added) if each < batch_id)
            before = absences.named_keys(task.engine, revision, contract.key, previous)
            yield from _doubt_of_partial(task, batch_id, gone, before)


def _doubt_of_partial(task: Task, batch_id: str, gone: int, before: int) -> Iterator[Doubt]:
    if fault := too_many_deletes(gone, max(before, gone), contract_of(task)):
        undo = f'goldseam retract {task.entity.task} --batch {batch_id} --reason "partial"'
        yield Doubt(f"Batch {batch_id} {fault}. If it is partial, withdraw it with `{undo}`.")


def recount(task: Task, versions: Relation, members: Sequence[Delivery]) -> tuple[dict[str, int], list[Doubt]]:
    """Counts the deletes of every batch in a rebuild. It doubts one that a load would have stopped."""
    contract, sql = contract_of(task), task.engine.dialect
    if not (contract.deletes or contract.changes):
        return {}, []
    counts = _counts(task, versions)
    if not contract.deletes_missing:
        live = (each for each in members if each.stage != Stage.EXPIRED)
        unjudged = (str(each.batch_id) for each in live if not (each.outcome and each.outcome.deleted_rows))
        doubts = [
            Doubt(f"Batch {each} {_TRUNCATES}.") for each in unjudged if Operation.TRUNCATE in counts.get(each, ())
        ]
        return {batch_id: _deletes_among(of_batch) for batch_id, of_batch in counts.items()}, doubts
    # The key of a row that was only ever rejected goes without taking a row along.
    key = sql.names(contract.key)
    upserts = f"{versions} AS v WHERE {is_any(sql, Operation.UPSERT)}"
    firsts = f"SELECT {key}, min(_batch_id) AS _first FROM {upserts} GROUP BY {key}"
    had_row = f"{sql.same(contract.key, 'v', 'f')} AND f._first < v._batch_id"
    query = f"SELECT _batch_id, count(*) FROM {versions} AS v SEMI JOIN ({firsts}) AS f ON {had_row}"
    deleted = dict(task.engine.rows(f"{query} WHERE {is_any(sql, Operation.DELETE)} GROUP BY _batch_id"))
    return deleted, list(_doubts_of_partial(task, members, counts, deleted))


def _doubts_of_partial(
    task: Task, members: Sequence[Delivery], counts: Mapping[str, Mapping[str, int]], deleted: Mapping[str, int]
) -> Iterator[Doubt]:
    before = 0
    for delivery in sorted(members, key=lambda each: each.key):
        batch_id, earlier = str(delivery.batch_id), delivery.outcome
        gone, own = deleted.get(batch_id, 0), counts.get(batch_id, {})
        if delivery.stage != Stage.EXPIRED and (earlier is None or earlier.deleted_rows <= FEW_DELETES):
            yield from _doubt_of_partial(task, batch_id, gone, before)
        named = own.get(Operation.LISTED) or own.get(Operation.UPSERT, 0) + own.get(Operation.REJECTED, 0)
        before = named if Operation.WHOLE in own else max(before, named)


def _counts(task: Task, versions: Relation) -> dict[str, dict[str, int]]:
    """Counts versions by batch, and then by operation."""
    counts: dict[str, dict[str, int]] = {}
    query = f"SELECT _batch_id, _operation, count(*) FROM {versions} AS v GROUP BY _batch_id, _operation"
    for batch_id, operation, rows in task.engine.rows(query):
        counts.setdefault(batch_id, {})[operation] = rows
    return counts


def _deletes_among(counts: Mapping[str, int]) -> int:
    return counts.get(Operation.DELETE, 0) + counts.get(Operation.TRUNCATE, 0)


def _is_forced(task: Task, delivery: Delivery) -> bool:
    """Tells whether somebody has said that this batch is right, now or when it was accepted."""
    is_meant = task.request.batch_id in (None, str(delivery.batch_id))
    return delivery.stage == Stage.ACCEPTED or (task.request.force and is_meant)
