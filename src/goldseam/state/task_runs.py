"""The tasks of each run, and every attempt at them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Column, Connection, Index, Integer, Row, String, Table, bindparam, func, select

from goldseam.codes import Code, Status
from goldseam.codes.outcome import COUNTS
from goldseam.state.records import Records, metadata, select_fields
from goldseam.state.runs import runs
from goldseam.state.times import horizon, is_ahead


class TaskState(StrEnum):
    RUNNING = "running"
    """Not ended. With no attempt yet, it is waiting for its turn."""
    DONE = "done"
    TIMED_OUT = "timed_out"
    UPSTREAM_FAILED = "upstream_failed"
    EXCLUDED = "excluded"
    CANCELED = "canceled"


@dataclass(frozen=True, kw_only=True)
class TaskRun:
    run_id: str
    position: int
    task: str
    state: str = TaskState.RUNNING
    status: str | None = None
    code: str | None = None
    message: str = ""
    batch_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    action: str
    load_key: str | None = None
    """The lock that it needs: its load's key, or `gold.M`. A command has none."""
    table_name: str | None = None
    """Its table, without a schema."""
    job_step: str | None = None
    snapshot_date: date | None = None
    depends_on: Sequence[int] = ()
    """The positions of the tasks in the same run that it waits for."""
    role: str | None = None
    owner: str | None = None
    attempts: int = 0
    total_rows: int = 0
    loaded_rows: int = 0
    rejected_rows: int = 0
    duplicate_rows: int = 0
    withheld_rows: int = 0
    template_version: str | None = None
    next_command: str | None = None
    lock_holder: str | None = None
    deleted_rows: int = 0
    erased_rows: int = 0

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.OK, Status.WARN)

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    @property
    def needs_repair(self) -> bool:
        """Whether a repair would run it again: it did not succeed, and `run_if` did not exclude it."""
        return not self.succeeded and self.state != TaskState.EXCLUDED

    def to_json(self) -> dict[str, Any]:
        public = ("task", "state", "status", "code", "message", "owner", "batch_id", "attempts", *COUNTS)
        return {name: getattr(self, name) for name in public}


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


AttemptRow = Row[Any]
"""A row of `task_attempts`, with its run's `action`, `started_by`, `repairs` and `config_hash`."""


task_runs = Records(
    TaskRun,
    "task_runs",
    Index(None, "task", "ended_at"),
    key=["run_id", "position"],
    text=["message", "next_command"],
    big=COUNTS,
    indexed=["ended_at"],
)
_OF_AN_ATTEMPT = ("task", "state", "status", "code", "message", "batch_id", "started_at", "ended_at")
task_attempts = Table(
    "task_attempts",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    *(Column(each.name, each.type, nullable=each.nullable) for each in task_runs.c[_OF_AN_ATTEMPT]),
    # It holds all that `periods.troubled_attempts` reads, whose rows lie scattered over the table.
    Index(None, "status", "ended_at", "task", "code"),
)

SUCCEEDED = task_runs.c.status.in_((Status.OK, Status.WARN))
_RECENT = (
    select_fields(RecentRun, task_runs.table)
    .where(task_runs.c.task == bindparam("task"), task_runs.c.ended_at.is_not(None))
    .order_by(task_runs.c.ended_at.desc())
    .limit(bindparam("limit"))
)


def insert(connection: Connection, tasks: Sequence[TaskRun]) -> None:
    task_runs.insert(connection, *tasks)


def update(connection: Connection, task: TaskRun) -> None:
    task_runs.update(connection, task)


def of_run(connection: Connection, run_id: str) -> list[TaskRun]:
    return task_runs.find(connection, run_id=run_id)


def unfinished(connection: Connection, run_ids: Collection[str]) -> Sequence[Row[str, str | None, str]]:
    """Returns the name, the lock and the run's id of each task that one of these runs has not ended."""
    column = task_runs.c
    is_open = (column.run_id.in_(run_ids), column.state == TaskState.RUNNING)
    return connection.execute(select(column.task, column.load_key, column.run_id).where(*is_open)).all()


def open_tasks(connection: Connection, run_ids: Collection[str]) -> dict[str, str]:
    """Returns each entity and model that one of these runs has not ended, with that run's id."""
    return {task: run_id for task, lock, run_id in unfinished(connection, run_ids) if lock}


def history(connection: Connection, task: str, limit: int, *conditions: Any) -> list[TaskRun]:
    """Returns a task's ended runs, newest first."""
    query = task_runs.where(task_runs.c.ended_at.is_not(None), *conditions, task=task)
    return task_runs.read(connection, query.order_by(task_runs.c.ended_at.desc()).limit(limit))


def recent(connection: Connection, task: str, limit: int, now: datetime) -> list[TaskRun]:
    """Returns a task's latest ended runs, newest first, also where a clock was ahead for some."""
    found = history(connection, task, limit)
    if not (found and is_ahead(found[0].ended_at, now)):
        return found
    number = select(runs.c.run_number).where(runs.c.run_id == task_runs.c.run_id).scalar_subquery()
    query = task_runs.where(task_runs.c.ended_at.is_not(None), task=task)
    return task_runs.read(connection, query.order_by(number.desc(), task_runs.c.position.desc()).limit(limit))


def recent_endings(connection: Connection, task: str, limit: int, now: datetime) -> list[RecentRun]:
    """Returns how a task's latest runs ended, oldest first."""
    rows: Sequence[Any] = connection.execute(_RECENT, {"task": task, "limit": limit}).all()
    if rows and is_ahead(rows[0].ended_at, now):
        rows = recent(connection, task, limit, now)
    return [RecentRun(row.run_id, row.state, row.status, row.code, row.ended_at) for row in reversed(rows)]


def loads_until(connection: Connection, task: str, until: datetime, limit: int) -> list[TaskRun]:
    """Returns an entity's loads that had an outcome by a time, newest first."""
    past = task_runs.c
    return history(connection, task, limit, past.action == "load", past.code != Code.OPS_BUSY, past.ended_at <= until)


def first_success(connection: Connection, task: str) -> datetime | None:
    """Returns when a task first ended OK or WARN."""
    query = select(func.min(task_runs.c.ended_at)).where(task_runs.c.task == task, SUCCEEDED)
    first: datetime | None = connection.scalar(query)
    return first


def last_good(connection: Connection, this: TaskRun) -> TaskRun | None:
    """Returns the task's last run before this one that ended OK or WARN."""
    past = task_runs.c
    is_another = (past.run_id != this.run_id) | (past.position < this.position)
    earlier = [past.ended_at <= this.ended_at] if this.ended_at else []
    # Giving up a batch or rewriting bronze succeeds without showing that the task can load.
    loads = past.action.not_in(("dismiss", "retract", "rebuild_bronze"))
    return next(iter(history(connection, this.task, 1, SUCCEEDED, is_another, loads, *earlier)), None)


def add_attempt(connection: Connection, task: TaskRun, started_at: datetime | None) -> None:
    values = {column.name: getattr(task, column.name, None) for column in task_attempts.c}
    connection.execute(task_attempts.insert(), values | {"attempt": task.attempts, "started_at": started_at})


def last_recorded_attempt(connection: Connection, task: TaskRun) -> int:
    query = select(func.max(task_attempts.c.attempt)).filter_by(run_id=task.run_id, position=task.position)
    return connection.scalar(query) or 0


def attempts(connection: Connection, run_id: str, positions: Collection[int]) -> list[AttemptRecord]:
    query = select_fields(AttemptRecord, task_attempts).where(task_attempts.c.run_id == run_id)
    query = query.where(task_attempts.c.position.in_(positions)).order_by(*task_attempts.primary_key)
    return [AttemptRecord(*row) for row in connection.execute(query)]


def judged_attempts(
    connection: Connection, task: str, limit: int, last_ended_at: datetime | None
) -> Sequence[AttemptRow]:
    """Returns the task's latest attempts with an outcome, oldest first, without those of a clock that was ahead."""
    attempt, run = task_attempts.c, runs.c
    newest_run = connection.execute(
        select(run.started_at, run.ended_at).order_by(run.run_number.desc()).limit(1)
    ).first()
    until = max(filter(None, (*(newest_run or ()), last_ended_at)), default=None)
    same_task = (attempt.run_id == task_runs.c.run_id) & (attempt.position == task_runs.c.position)
    query = (
        select(task_attempts, run.action, run.started_by, run.repairs, run.config_hash)
        .join_from(task_runs.table, task_attempts, same_task)
        .join(runs, run.run_id == attempt.run_id)
        .where(
            task_runs.c.task == task,
            attempt.status.is_not(None),
            *([attempt.ended_at <= horizon(until)] if until else []),
        )
        .order_by(attempt.ended_at.desc(), run.run_number.desc(), attempt.position.desc(), attempt.attempt.desc())
    )
    return connection.execute(query.limit(limit)).all()[::-1]


def table_of(connection: Connection, task: str) -> str | None:
    """Returns the table that a task last wrote, without a schema."""
    return next((each.table_name for each in history(connection, task, 1)), None)


def days_without_rows(connection: Connection, task: str, since: date) -> set[date]:
    """Returns the dates from `since` on for which a load succeeded with nothing to land."""
    past = task_runs.c
    # A date can be run a week ahead, and the time lets the index skip the older history.
    is_recent = past.ended_at >= datetime.combine(since, time.min, UTC) - timedelta(days=8)
    is_empty = (past.action == "load", SUCCEEDED, past.total_rows == past.erased_rows)
    return set(connection.scalars(select(past.snapshot_date).where(past.task == task, is_recent, *is_empty)))
