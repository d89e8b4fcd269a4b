"""Refuses a request that is probably a mistake, before its run begins."""

from collections.abc import Sequence
from datetime import date, timedelta

from sqlalchemy import Connection

from goldseam.batch import BatchId
from goldseam.codes import UsageError
from goldseam.config.specs import MOST_DAYS_AHEAD, EntitySpec
from goldseam.pipeline.request import Action
from goldseam.runner.graph import Node
from goldseam.runner.plan import RunRequest
from goldseam.state import batches, cursors, task_runs
from goldseam.state.batches import Stage
from goldseam.state.gaps import gaps

_FIRST_YEAR = 1900
_UNDONE = {
    Action.LOAD: "sent again",
    Action.REPLAY: "checked again",
    Action.DISMISS: "dismissed",
    Action.RETRACT: "retracted",
}


def check_request(connection: Connection, request: RunRequest, nodes: Sequence[Node], today: date) -> None:
    """Raises if the request has an implausible date, would overwrite a past snapshot, or names a wrong batch."""
    for node in nodes:
        if not isinstance(node.spec, EntitySpec):
            continue
        if node.action is Action.DISMISS and _names_a_gap(connection, request, node.spec, today):
            _require_reason(request)
            continue
        _require_unexpired(connection, request, node, node.spec)
        if node.action is Action.LOAD and node.day and not request.force:
            _require_plausible(node.spec, node.day, today)
            _keep_past_snapshots(connection, request, node.spec, node.day, today)
        elif node.action is Action.RETRACT:
            _require_retractable(connection, request, node.spec)
        elif node.action in (Action.REPLAY, Action.DISMISS):
            _require_batch(connection, request, node.spec)


def _names_a_gap(connection: Connection, request: RunRequest, spec: EntitySpec, today: date) -> bool:
    """Tells whether a dismissal is of batches that the table lacks, or lacked. Raises for a range that has none."""
    try:
        first = BatchId.parse(request.batch_id or "")
    except ValueError:
        return False
    if request.last and request.last < first.day:
        raise UsageError(f"--through {request.last} must be on or after {first.day}.")
    known = [
        gap
        for gap in gaps.find(connection, table_name=spec.table)
        if gap.dismissed_at or not gap.has_landed or request.last
    ]
    if any(BatchId.parse(gap.batch_id).is_among(str(request.batch_id), request.last) for gap in known):
        return True
    if request.last:
        raise UsageError(
            f"{spec.target} lacks no batch from {first} to {request.last}. `goldseam status` lists its gaps."
        )
    # A date that is in silver, and could not be read again. Only its failure is left to dismiss.
    past = task_runs.task_runs.c
    last_load = task_runs.history(connection, spec.task, 1, past.snapshot_date == first.day, past.action == Action.LOAD)
    if any(each.failed and each.batch_id == request.batch_id for each in last_load) and not any(
        each.stage == Stage.EXPIRED for each in batches.of_batch(connection, spec.table, first)
    ):
        return True
    # A date that is not missed yet, such as today's on a holiday.
    is_date = spec.mode == "snapshot" and spec.entity.is_dated and str(first.day) == request.batch_id
    is_due = first.day <= today + timedelta(days=spec.date_offset)
    before = batches.newest_up_to(connection, spec.table, first.day) if is_date and is_due else None
    return before is not None and before.batch_id < first


def _require_unexpired(connection: Connection, request: RunRequest, node: Node, spec: EntitySpec) -> None:
    if node.action is Action.LOAD:
        named = batches.of_batch(connection, spec.table, str(node.day)) if request.first else []
    else:
        named = batches.named_by(connection, spec.table, request.batch_id) if request.batch_id else []
    for each in named:
        if each.stage == Stage.EXPIRED:
            raise UsageError(batches.why_final(spec.table, each.batch_id, _UNDONE[node.action]))


def _require_plausible(spec: EntitySpec, day: date, today: date) -> None:
    if (day - today).days > max(spec.date_offset, 0) + MOST_DAYS_AHEAD:
        raise UsageError(
            f"{day} is {(day - today).days:,} days from now, and its batch would overrule every load of {spec.task} "
            "until then. Check the date, or add --force."
        )
    if day.year < _FIRST_YEAR:
        raise UsageError(f"{day} is before {_FIRST_YEAR}. Check the date, or add --force.")


def _keep_past_snapshots(connection: Connection, request: RunRequest, spec: EntitySpec, day: date, today: date) -> None:
    if spec.mode != "snapshot" or spec.entity.is_dated:
        return
    why = f"{spec.task} has no {{date}} in its path, query or params, so it can only show the present"
    if request.last is not None:
        raise UsageError(f"{why}: --through would store today's rows under every date. Add --force to do that.")
    is_past = day < today + timedelta(days=spec.date_offset)
    if is_past and any(each.stage in batches.IN_BRONZE for each in batches.of_batch(connection, spec.table, str(day))):
        raise UsageError(
            f"{why}: this would replace the snapshot of {day} with today's rows. Add --force to do that, "
            f"or check what landed again with: goldseam replay {spec.task} --batch {day}"
        )


def _require_batch(connection: Connection, request: RunRequest, spec: EntitySpec) -> None:
    found = batches.of_batch(connection, spec.table, request.batch_id or "")
    landed = [each for each in found if each.stage in batches.IN_BRONZE or each.unsettled]
    if not landed:
        raise _no_such_batch(connection, request, spec)
    last, batch = landed[-1], f"Batch {request.batch_id}"
    if request.verb == "dismiss":
        _require_reason(request)
        if last.stage == Stage.ACCEPTED:
            command = f'goldseam retract {spec.task} --batch {request.batch_id} --reason "..."'
            raise UsageError(f"{batch} is in silver.{spec.table} already. To withdraw it, run: {command}")
    elif last.stage == Stage.RETRACTED:
        if not last.parts:
            raise UsageError(f"{batch} was retracted and purged, so bronze no longer has its rows.")
        if any(each > last.batch_id for each in cursors.batches_holding(connection, spec.table, last.parts)):
            raise UsageError(f"{batch} was retracted, and a later batch has brought its files again.")
        if not request.force:
            raise UsageError(f"{batch} was retracted: {last.dismissed_reason}. To take it back, add --force.")


def _require_retractable(connection: Connection, request: RunRequest, spec: EntitySpec) -> None:
    batch_id = request.batch_id or ""
    if not batches.retractable(connection, spec.table, batch_id, has_contract=spec.contract is not None):
        found = batches.of_batch(connection, spec.table, batch_id)
        # A killed run may have published it. The task will know.
        if not any(each.unsettled for each in found):
            if not any(each.stage in batches.IN_BRONZE for each in found):
                raise _no_such_batch(connection, request, spec)
            command = f'goldseam dismiss {spec.task} --batch {batch_id} --reason "..."'
            raise UsageError(f"Batch {batch_id} is not in {spec.target}. To give it up, run: {command}")
    _require_reason(request)
    if spec.contract is None and not request.purge:
        raise UsageError(f"{spec.task} has no contract, so its rows can only be deleted from bronze. Add --purge.")


def _require_reason(request: RunRequest) -> None:
    if not (request.reason or "").strip():
        raise UsageError("Give a reason that is not blank; it stays with the batch.")


def _no_such_batch(connection: Connection, request: RunRequest, spec: EntitySpec) -> UsageError:
    latest = batches.at_stage(connection, spec.table, *batches.IN_BRONZE, newest=8)
    newest = dict.fromkeys(str(each.batch_id) for each in latest)
    known = f"The latest are {', '.join(newest)}." if newest else "Nothing has landed yet."
    return UsageError(f"bronze.{spec.table} has no batch '{request.batch_id}'. {known}")
