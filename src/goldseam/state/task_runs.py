"""Each task of each run as it stands, and every attempt at it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Date,
    Index,
    Integer,
    Row,
    String,
    Table,
    Text,
    bindparam,
    func,
    select,
)
from sqlalchemy.exc import IntegrityError

from goldseam.codes.outcome import COUNTS
from goldseam.codes.registry import Status
from goldseam.state.records import Instant, metadata, query_for
from goldseam.state.runs import runs


class TaskState(StrEnum):
    RUNNING = "running"
    """Not ended. With no attempt yet, it is waiting for its turn."""
    DONE = "done"
    TIMED_OUT = "timed_out"
    UPSTREAM_FAILED = "upstream_failed"
    EXCLUDED = "excluded"
    CANCELED = "canceled"


def _ending_columns() -> list[Column[Any]]:
    return [
        Column("task", String, nullable=False),
        Column("state", String, nullable=False),
        Column("status", String),
        Column("code", String),
        Column("message", Text, nullable=False),
        Column("batch_id", String),
        Column("started_at", Instant),
        Column("ended_at", Instant),
    ]


task_runs = Table(
    "task_runs",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    *_ending_columns(),
    Column("action", String, nullable=False),
    Column("load_key", String),
    Column("table_name", String),
    Column("job_step", String),
    Column("snapshot_date", Date),
    Column("depends_on", JSON, nullable=False),
    Column("role", String),
    Column("owner", String),
    Column("attempts", Integer, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
    Column("template_version", String),
    Column("next_command", Text),
    Column("lock_holder", String),
    Index(None, "task", "ended_at"),
    Index(None, "ended_at"),
)
task_attempts = Table(
    "task_attempts",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    *_ending_columns(),
)
latest_outcomes = Table(
    "latest_outcomes",
    metadata,
    Column("task", String, primary_key=True),
    Column("run_id", String, nullable=False),
    Column("position", Integer, nullable=False),
    Column("succeeded_at", Instant),
    Column("failing_since", Instant),
)


@dataclass(frozen=True)
class TaskRun:
    run_id: str
    position: int
    task: str
    action: str
    load_key: str | None = None
    """The lock that it needs: its load's key, or `gold.M`. A command has none."""
    table_name: str | None = None
    """Without a schema."""
    job_step: str | None = None
    snapshot_date: date | None = None
    depends_on: Sequence[int] = ()
    """Positions in the same run."""
    template_version: str | None = None
    state: str = TaskState.RUNNING
    status: str | None = None
    code: str | None = None
    message: str = ""
    next_command: str | None = None
    lock_holder: str | None = None
    role: str | None = None
    owner: str | None = None
    batch_id: str | None = None
    attempts: int = 0
    total_rows: int = 0
    loaded_rows: int = 0
    rejected_rows: int = 0
    duplicate_rows: int = 0
    withheld_rows: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.OK, Status.WARN)

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    def to_json(self) -> dict[str, Any]:
        public = ("task", "state", "status", "code", "message", "owner", "batch_id", "attempts", *COUNTS)
        return {name: getattr(self, name) for name in public}


@dataclass(frozen=True)
class Latest:
    """Where a task stands: its last outcome, whatever run that was in."""

    status: str | None
    code: str | None
    started_at: datetime | None
    ended_at: datetime | None
    succeeded_at: datetime | None

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.OK, Status.WARN)


def insert(connection: Connection, tasks: Sequence[TaskRun]) -> None:
    if tasks:
        connection.execute(task_runs.insert(), [vars(task) for task in tasks])


def update(connection: Connection, task: TaskRun) -> None:
    mine = (task_runs.c.run_id == task.run_id) & (task_runs.c.position == task.position)
    connection.execute(task_runs.update().where(mine), vars(task))


def add_attempt(connection: Connection, task: TaskRun, started_at: datetime | None) -> None:
    values = {column.name: getattr(task, column.name, None) for column in task_attempts.c}
    connection.execute(task_attempts.insert(), values | {"attempt": task.attempts, "started_at": started_at})


def make_latest(connection: Connection, task: TaskRun) -> None:
    mine = latest_outcomes.c.task == task.task
    before = connection.execute(select(latest_outcomes).where(mine)).first()
    values = {
        "task": task.task,
        "run_id": task.run_id,
        "position": task.position,
        "succeeded_at": task.ended_at if task.succeeded else before and before.succeeded_at,
        "failing_since": None if task.succeeded else (before and before.failing_since) or task.ended_at,
    }
    if before:
        connection.execute(latest_outcomes.update().where(mine), values)
        return
    # Two runs that fail before taking the lock can both be the first.
    with suppress(IntegrityError), connection.begin_nested():
        connection.execute(latest_outcomes.insert(), values)


def latest(connection: Connection, tasks: Collection[str] | None = None) -> dict[str, Latest]:
    same = (task_runs.c.run_id == latest_outcomes.c.run_id) & (task_runs.c.position == latest_outcomes.c.position)
    shown = (task_runs.c[name] for name in ("task", "status", "code", "started_at", "ended_at"))
    query = select(*shown, latest_outcomes.c.succeeded_at).join_from(latest_outcomes, task_runs, same)
    if tasks is not None:
        query = query.where(latest_outcomes.c.task.in_(tasks))
    return {task: Latest(*values) for task, *values in connection.execute(query).all()}


def of_run(connection: Connection, run_id: str) -> list[TaskRun]:
    query = select(task_runs).where(task_runs.c.run_id == run_id).order_by(task_runs.c.position)
    return [_task_run(row) for row in connection.execute(query)]


def history(connection: Connection, task: str, limit: int, *conditions: Any) -> list[TaskRun]:
    """A task's ended runs, newest first."""
    query = select(task_runs).where(task_runs.c.task == task, task_runs.c.ended_at.is_not(None), *conditions)
    return [_task_run(row) for row in connection.execute(query.order_by(task_runs.c.ended_at.desc()).limit(limit))]


def _task_run(row: Any) -> TaskRun:
    values = row._mapping
    return TaskRun(**{name: values[name] for name in task_runs.c.keys()})  # noqa: SIM118


def last_recorded_attempt(connection: Connection, task: TaskRun) -> int:
    mine = (task_attempts.c.run_id == task.run_id) & (task_attempts.c.position == task.position)
    return connection.scalar(select(func.max(task_attempts.c.attempt)).where(mine)) or 0


def last_good(connection: Connection, this: TaskRun) -> TaskRun | None:
    """Returns the task's last run before this one that ended OK or WARN."""
    past = task_runs.c
    is_another = (past.run_id != this.run_id) | (past.position < this.position)
    earlier = [past.ended_at <= this.ended_at] if this.ended_at else []
    # Giving up a batch or rewriting bronze succeeds without showing that the task can load.
    good = (past.status.in_((Status.OK, Status.WARN)), past.action.not_in(("dismiss", "rebuild_bronze")))
    return next(iter(history(connection, this.task, 1, is_another, *good, *earlier)), None)


AttemptRow = Row[Any]
"""A row of `task_attempts`, with its run's `action`, `started_by`, `repairs` and `config_hash`."""


def judged_attempts(connection: Connection, task: str, limit: int) -> Sequence[AttemptRow]:
    """Returns a task's latest attempts that have an outcome, oldest first."""
    attempt, run = task_attempts.c, runs.c
    same_task = (attempt.run_id == task_runs.c.run_id) & (attempt.position == task_runs.c.position)
    query = (
        select(task_attempts, run.action, run.started_by, run.repairs, run.config_hash)
        .join_from(task_runs, task_attempts, same_task)
        .join(runs, run.run_id == attempt.run_id)
        .where(task_runs.c.task == task, attempt.status.is_not(None))
        .order_by(attempt.ended_at.desc(), run.run_number.desc(), attempt.position.desc(), attempt.attempt.desc())
    )
    return connection.execute(query.limit(limit)).all()[::-1]


_LATEST = latest_outcomes.join(
    task_runs, (task_runs.c.run_id == latest_outcomes.c.run_id) & (task_runs.c.position == latest_outcomes.c.position)
)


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
