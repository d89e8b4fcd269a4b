"""Reads for reports on the present. Each costs the same after years of runs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, exists, func, or_, select

from goldseam.codes.registry import Status
from goldseam.state import digest_items, notifications
from goldseam.state.events import Event, events
from goldseam.state.incidents import Incident, incident_causes, incidents
from goldseam.state.incidents import find as find_incidents
from goldseam.state.load_logs import load_runs
from goldseam.state.locks import lock_history
from goldseam.state.notifications import SendStatus
from goldseam.state.task_runs import TaskState, latest_outcomes, task_attempts, task_runs

_LATEST = latest_outcomes.join(
    task_runs, (task_runs.c.run_id == latest_outcomes.c.run_id) & (task_runs.c.position == latest_outcomes.c.position)
)
BY_ANOTHER = lock_history.c.released_by != lock_history.c.run_id
_SHOWN = ("status", "code", "message", "owner", "batch_id", "run_id", "ended_at")
_RECENT = (
    select(*(task_runs.c[name] for name in ("run_id", "state", "status", "code", "ended_at")))
    .where(task_runs.c.task == bindparam("task"), task_runs.c.ended_at.is_not(None))
    .order_by(task_runs.c.ended_at.desc())
    .limit(bindparam("limit"))
)


@dataclass(frozen=True)
class RecentRun:
    run_id: str
    state: str
    status: str | None
    code: str | None
    ended_at: datetime


@dataclass(frozen=True)
class AttemptRecord:
    position: int
    attempt: int
    task: str
    state: str
    status: str | None
    code: str | None
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True)
class BatchCheck:
    batch_id: str
    run_id: str
    status: str
    total_rows: int
    rejected_rows: int
    reject_ratio: float


@dataclass(frozen=True)
class LockRelease:
    load_key: str
    run_id: str
    acquired_at: datetime
    released_at: datetime
    released_by: str
    released_reason: str


def last_statuses(connection: Connection) -> dict[str, str]:
    rows = connection.execute(select(latest_outcomes.c.task, task_runs.c.status).select_from(_LATEST))
    return dict(rows.all())


def last_ends(connection: Connection) -> dict[str, datetime]:
    rows = connection.execute(select(latest_outcomes.c.task, task_runs.c.ended_at).select_from(_LATEST))
    return dict(rows.all())


def last_outcomes(connection: Connection, tasks: Collection[str] | None) -> dict[str, dict[str, Any]]:
    times = (latest_outcomes.c.succeeded_at, latest_outcomes.c.failing_since)
    query = select(latest_outcomes.c.task, *(task_runs.c[name] for name in _SHOWN), *times).select_from(_LATEST)
    found = connection.execute(query if tasks is None else query.where(latest_outcomes.c.task.in_(tasks)))
    names = list(found.keys())[1:]
    return {task: dict(zip(names, values, strict=True)) for task, *values in found}


def recent_endings(connection: Connection, task: str, limit: int) -> list[RecentRun]:
    """Oldest first."""
    return [RecentRun(*row) for row in reversed(connection.execute(_RECENT, {"task": task, "limit": limit}).all())]


def attempts(connection: Connection, run_id: str, positions: Collection[int]) -> list[AttemptRecord]:
    query = query_for(AttemptRecord, task_attempts).where(task_attempts.c.run_id == run_id)
    query = query.where(task_attempts.c.position.in_(positions)).order_by(*task_attempts.primary_key)
    return [AttemptRecord(*row) for row in connection.execute(query)]


def pass_starts(connection: Connection, run_id: str) -> list[datetime]:
    """When the run began, and each repair of it."""
    starts = events.c.event.in_(("run_started", "repair_started"))
    query = select(events.c.logged_at).where(events.c.run_id == run_id, starts).order_by(events.c.event_id)
    return list(connection.scalars(query))


def count_events(connection: Connection, run_id: str) -> int:
    return connection.execute(select(func.count()).where(events.c.run_id == run_id)).scalar_one()


def some_events(connection: Connection, run_id: str, skip: int, limit: int) -> list[Event]:
    query = query_for(Event, events).where(events.c.run_id == run_id).order_by(events.c.event_id)
    return [Event(*row) for row in connection.execute(query.offset(skip).limit(limit))]


def checked_batches(connection: Connection, task: str, limit: int) -> list[BatchCheck]:
    """The last check of each batch that had rows, in the order of the batches."""
    query = query_for(BatchCheck, load_runs).where(load_runs.c.source_name == task, load_runs.c.total_rows > 0)
    rows = connection.execute(query.order_by(load_runs.c.checked_at.desc(), load_runs.c.check_id.desc()).limit(limit))
    return [BatchCheck(*row) for row in _first_of_each_batch(rows)]


def releases_by_hand(connection: Connection, limit: int) -> list[LockRelease]:
    """Those that the holder did not make itself, newest first."""
    query = query_for(LockRelease, lock_history).where(BY_ANOTHER).order_by(lock_history.c.released_at.desc())
    return [LockRelease(*row) for row in connection.execute(query.limit(limit))]


def newest_incidents(connection: Connection, *, resolved: bool, owner: str | None, limit: int | None) -> list[Incident]:
    """Returns the open incidents, newest first; with `resolved`, the others too."""
    wanted = [] if resolved else [incidents.c.resolved_at.is_(None)]
    return find_incidents(connection, *wanted, *_owned_by(owner), limit=limit)


def incidents_of_run(connection: Connection, run_id: str, limit: int) -> list[Incident]:
    """Returns the incidents that a run met, newest first."""
    ids = select(incident_causes.c.incident_id).where(incident_causes.c.run_id == run_id)
    return find_incidents(connection, incidents.c.incident_id.in_(ids), limit=limit)


def count_resolved(connection: Connection, owner: str) -> int:
    query = select(func.count()).where(incidents.c.resolved_at.is_not(None), *_owned_by(owner))
    return connection.execute(query).scalar_one()


def some_resolved(connection: Connection, owner: str, skip: int, limit: int) -> list[Incident]:
    """Returns one page of the resolved incidents, newest first."""
    ids = select(incidents.c.incident_id).where(incidents.c.resolved_at.is_not(None), *_owned_by(owner))
    page = ids.order_by(incidents.c.incident_id.desc()).offset(skip).limit(limit).correlate(None)
    return find_incidents(connection, incidents.c.incident_id.in_(page))


def is_any_alert_pending(connection: Connection) -> bool:
    """Tells whether an incident is open, or a message or a digest waits to be sent."""
    outbox = notifications.notifications.c
    pending = or_(
        exists().where(incidents.c.resolved_at.is_(None)),
        exists().where(outbox.status == SendStatus.QUEUED),
        exists().where(outbox.open_problem > "", outbox.status == SendStatus.SENT),
        exists().where(digest_items.digest_items.c.ready),
    )
    return bool(connection.scalar(select(pending)))


def first_success(connection: Connection, task: str) -> datetime | None:
    """Returns when a task first ended OK or WARN."""
    succeeded = (task_runs.c.task == task, task_runs.c.status.in_((Status.OK, Status.WARN)))
    first: datetime | None = connection.scalar(select(func.min(task_runs.c.ended_at)).where(*succeeded))
    return first


def open_tasks(connection: Connection, run_ids: Collection[str]) -> dict[str, str]:
    """Returns each entity and model that one of these runs has not finished, with that run's id."""
    column = task_runs.c
    is_open = (column.run_id.in_(run_ids), column.state == TaskState.RUNNING, column.load_key.is_not(None))
    return dict(connection.execute(select(column.task, column.run_id).where(*is_open)).all())


def _owned_by(owner: str | None) -> list[ColumnElement[bool]]:
    return [incidents.c.owner == owner] if owner else []


def _first_of_each_batch(rows: Iterable[Row[*tuple[Any, ...]]]) -> list[Row[*tuple[Any, ...]]]:
    first: dict[str, Row[*tuple[Any, ...]]] = {}
    for row in rows:
        first.setdefault(row.batch_id or "", row)
    return [first[batch] for batch in sorted(first)]


def query_for(kind: type, table: Table) -> Select[*tuple[Any, ...]]:
    return select(*(table.c[each.name] for each in fields(kind)))
