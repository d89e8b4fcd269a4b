"""The outcome that stands for each table: that of its newest date, whatever has been run since."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from goldseam.batch import BatchId
from goldseam.codes import Code, Status
from goldseam.state.records import Records
from goldseam.state.task_runs import SUCCEEDED, TaskRun, history, task_runs
from goldseam.state.times import horizon, is_ahead


@dataclass(frozen=True)
class Latest:
    """The outcome that stands for a task's table, whatever run that was in."""

    status: str | None
    code: str | None
    started_at: datetime | None
    ended_at: datetime | None
    succeeded_at: datetime | None

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.OK, Status.WARN)


class Standing(NamedTuple):
    """The little of a task's latest outcome that its table's condition depends on."""

    status: str | None = None
    succeeded_at: datetime | None = None
    tried_day: date | None = None
    loaded_table: str | None = None
    is_in_doubt: bool | None = None
    """Whether this outcome, or the newest batch that readers have, is RAW-SUSPECT."""


class Loaded(NamedTuple):
    """What an entity's batches say of its table."""

    loaded_table: str | None = None
    loaded_day: date | None = None
    doubted_day: date | None = None


@dataclass(frozen=True)
class _LatestOutcome:
    """The outcome that stands for a table. It is a copy, since a repair clears its task's own."""

    task: str
    run_id: str
    position: int
    succeeded_at: datetime | None = None
    failing_since: datetime | None = None
    action: str | None = None
    status: str | None = None
    code: str | None = None
    message: str | None = None
    owner: str | None = None
    batch_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    tried_day: date | None = None
    """The newest date whose load has had an outcome."""
    loaded_day: date | None = None
    """The newest date that readers have a batch of."""
    loaded_table: str | None = None
    """The table that has it. Once the config names another, this outcome says nothing of that."""
    doubted_day: date | None = None
    """The newest date that readers have, and that was RAW-SUSPECT."""


_latest = Records(_LatestOutcome, "latest_outcomes", key=["task"], text=["message"])
_COPIED = ("run_id", "position", "action", "status", "code", "message", "owner", "batch_id", "started_at", "ended_at")
_LOAD_NO_BATCH = ("rebuild_bronze", "rebuild_silver", "retract")


def last_success(connection: Connection, task: str, now: datetime) -> datetime | None:
    """Returns when a task last ended OK or WARN, without backfills and the times that lie in the future."""
    wanted, day = [SUCCEEDED, task_runs.c.ended_at <= horizon(now)], task_runs.c.snapshot_date
    newest = select(_latest.c.loaded_day).where(_latest.c.task == task).scalar_subquery()
    found = history(connection, task, 1, *wanted, day >= newest) or history(connection, task, 1, *wanted)
    return found[0].ended_at if found else None


def make_latest(connection: Connection, task: TaskRun, day: date | None = None, present: date = date.max) -> None:
    """Lets an outcome stand for its table, unless that would hide a newer date's. `day` is the date that it is about.

    A date after the `present` was mistyped, or came from a wrong clock, so it counts as no newer.
    """
    stood = _latest.get(connection, task=task.task) or _LatestOutcome(task.task, task.run_id, task.position)
    newest = stood.tried_day if stood.tried_day and stood.tried_day <= present else None
    is_older = bool(day and newest and day < newest)
    changes: dict[str, Any] = {}
    if day and task.action == "load" and not is_older:
        changes["tried_day"] = min(day, present)
    if _replaces(task, stood, is_older=is_older):
        is_known = task.ended_at and not is_ahead(stood.failing_since, task.ended_at)
        since = (stood.failing_since if is_known else None) or task.ended_at
        changes |= {name: getattr(task, name) for name in _COPIED} | {"failing_since": since if task.failed else None}
    is_newest_data = not is_older or (day is not None and day > (stood.loaded_day or date.min))
    if task.succeeded and is_newest_data and task.action not in _LOAD_NO_BATCH:
        changes["succeeded_at"] = task.ended_at
    _latest.save(connection, replace(stood, **changes))


def _replaces(task: TaskRun, stood: _LatestOutcome, *, is_older: bool) -> bool:
    # Whatever its date, a load of increments succeeds only once those that waited have passed.
    if task.succeeded and task.action == "load" and stood.status == Status.FAILED and _is_increment(stood.batch_id):
        return True
    has_failed_to_load = stood.status == Status.FAILED and stood.action == "load"
    if has_failed_to_load and (is_older or (task.action in _LOAD_NO_BATCH and task.succeeded)):
        return False
    if not is_older:
        return True
    if task.failed:
        # An older date that fails leaves a gap at most. A retraction may have been cut short.
        return task.action == "retract"
    return task.batch_id == stood.batch_id or (task.status == Status.WARN and stood.status == Status.OK)


def _is_increment(batch_id: str | None) -> bool:
    return batch_id is not None and BatchId.parse(batch_id).is_increment


def record_loaded(connection: Connection, task: str, loaded: Loaded, *, after_retraction: bool) -> None:
    _latest.update(connection, _LatestOutcome(task, "", 0), **loaded._asdict())
    if after_retraction and loaded.loaded_day:
        # The table is now only as fresh as what is left.
        _latest.change(connection, {"tried_day": loaded.loaded_day}, _latest.c.status != Status.FAILED, task=task)


def latest(connection: Connection, tasks: Collection[str] | None = None) -> dict[str, Latest]:
    columns = _latest.c["status", "code", "started_at", "ended_at", "succeeded_at"]
    return {task: Latest(*values) for task, *values in _of_latest(connection, tasks, *columns)}


def latest_by(connection: Connection, tasks: Collection[str] | None, now: datetime) -> dict[str, Latest]:
    """Returns `latest`, with no success that lies in the future."""
    return {
        task: replace(each, succeeded_at=last_success(connection, task, now))
        if is_ahead(each.succeeded_at, now)
        else each
        for task, each in latest(connection, tasks).items()
    }


def standings(connection: Connection) -> dict[str, Standing]:
    of = _latest.c
    is_in_doubt = (of.code == Code.RAW_SUSPECT) | (of.doubted_day == of.loaded_day)
    rows = _of_latest(connection, None, of.status, of.succeeded_at, of.tried_day, of.loaded_table, is_in_doubt)
    return {row[0]: Standing._make(row[1:]) for row in rows}


def last_outcomes(connection: Connection, tasks: Collection[str] | None) -> dict[str, dict[str, Any]]:
    """Returns what `status` shows of each task's latest outcome, by the name of its column."""
    names = ("status", "code", "message", "owner", "batch_id", "run_id", "ended_at", "succeeded_at", "failing_since")
    rows = _of_latest(connection, tasks, *_latest.c[names])
    return {task: dict(zip(names, values, strict=True)) for task, *values in rows}


def loaded(connection: Connection, tasks: Collection[str] | None) -> dict[str, Loaded]:
    return {task: Loaded(*values) for task, *values in _of_latest(connection, tasks, *_latest.c[Loaded._fields])}


def _of_latest(connection: Connection, tasks: Collection[str] | None, *columns: Any) -> Sequence[Any]:
    """Returns the name of each of these tasks, or of all, with columns of its latest outcome."""
    query = select(_latest.c.task, *columns)
    return connection.execute(query if tasks is None else query.where(_latest.c.task.in_(tasks))).all()
