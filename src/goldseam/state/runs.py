"""Runs: what was asked, who is running it, and how it ended."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column, Connection, Integer, String, Table, Text, bindparam, select

from goldseam.codes import Code, LoadError, Status, UsageError
from goldseam.state.locks import Process, process_columns, process_of
from goldseam.state.records import Instant, Serial, metadata

CANCELED = "CANCELED"
"""What a list of runs is filtered by to find the canceled ones, whose status is FAILED."""

runs = Table(
    "runs",
    metadata,
    Column("run_number", Serial, primary_key=True),
    Column("run_id", String, nullable=False, unique=True),
    Column("action", String, nullable=False),
    Column("targets", Text, nullable=False),
    Column("job", String, index=True),
    Column("slot", String, unique=True),
    Column("started_by", String, nullable=False),
    Column("started_at", Instant, nullable=False, index=True),
    Column("ended_at", Instant, index=True),
    Column("status", String),
    Column("code", String),
    Column("message", Text),
    Column("repairs", Integer, nullable=False),
    Column("canceled_by", String),
    Column("config_hash", String, nullable=False),
    Column("git_commit", String),
    Column("template_version", String, nullable=False),
    Column("request", JSON, nullable=False),
    *process_columns(),
)


@dataclass(frozen=True)
class Run:
    run_id: str
    action: str
    targets: str
    started_by: str
    started_at: datetime
    config_hash: str
    template_version: str
    process: Process
    request: Mapping[str, Any] = field(default_factory=dict)
    job: str | None = None
    slot: str | None = None
    """What the scheduler started it for. The store allows one run for each slot."""
    git_commit: str | None = None
    repairs: int = 0
    ended_at: datetime | None = None
    status: str | None = None
    code: str | None = None
    message: str | None = None
    canceled_by: str | None = None

    @property
    def holder(self) -> str:
        """The id under which this pass holds its locks."""
        return f"{self.run_id}.{self.repairs + 1}" if self.repairs else self.run_id

    def next_pass(self) -> "Run":
        """Returns the run as a repair opens it again."""
        return replace(
            self, repairs=self.repairs + 1, ended_at=None, status=None, code=None, message=None, canceled_by=None
        )


def run_id_of(holder: str) -> str:
    """Returns the id of the run behind a `Run.holder` that was typed or stored."""
    return holder.partition(".")[0]


def insert(connection: Connection, run: Run) -> None:
    connection.execute(runs.insert(), _values(run))


_UPDATE_OWN = runs.update().where(
    runs.c.run_id == bindparam("own_id"), runs.c.repairs == bindparam("own_pass"), runs.c.ended_at.is_(None)
)


def update(connection: Connection, run: Run, **values: Any) -> None:
    """Sets columns of an open run, or with none given, only checks it. Raises if another process has taken it over."""
    which = {"own_id": run.run_id, "own_pass": run.repairs}
    if not connection.execute(_UPDATE_OWN, (values or {"repairs": run.repairs}) | which).rowcount:
        raise LoadError(Code.OPS_BUSY, f"Another process has taken over the run {run.run_id}, so this one stopped.")


def reopen(connection: Connection, run: Run) -> bool:
    """Stores the next pass of a run, unless another process has just done so."""
    previous = runs.update().where(runs.c.run_id == run.run_id, runs.c.repairs == run.repairs - 1)
    return bool(connection.execute(previous, _values(run)).rowcount)


def find(connection: Connection, *conditions: Any, limit: int | None = None) -> list[Run]:
    """Returns the matching runs, newest first."""
    rows = connection.execute(select(runs).where(*conditions).order_by(runs.c.run_number.desc()).limit(limit))
    names = [each.name for each in fields(Run) if each.name != "process"]
    return [Run(process=process_of(row), **{name: getattr(row, name) for name in names}) for row in rows]


def get(connection: Connection, run_id: str) -> Run:
    """Returns a run by its id, by the id under which it holds a lock, or as `last`. Raises if there is none."""
    conditions = [] if run_id == "last" else [runs.c.run_id == run_id_of(run_id)]
    if found := find(connection, *conditions, limit=1):
        return found[0]
    recent = ", ".join(run.run_id for run in find(connection, limit=3))
    raise UsageError(f"There is no run '{run_id}'. The latest are {recent}." if recent else "Nothing has run yet.")


def unfinished(connection: Connection) -> list[Run]:
    return find(connection, runs.c.ended_at.is_(None))


def last_scheduled(connection: Connection, job: str, until: datetime) -> Run | None:
    """Returns the scheduler's last run of a job that began by a time."""
    found = find(connection, runs.c.job == job, runs.c.slot.is_not(None), runs.c.started_at <= until, limit=1)
    return next(iter(found), None)


def is_slot_taken(connection: Connection, slot: str) -> bool:
    return bool(find(connection, runs.c.slot == slot))


def newest(connection: Connection, limit: int, *, status: str = "", job: str = "", before: str = "") -> list[Run]:
    """Returns the latest runs, newest first: of a `status` or a `job` only those, and only older ones than `before`.

    FAILED gives every run that may have failed in some pass: so each that was repaired, and no other that was canceled.
    """
    is_canceled = runs.c.code == Code.OPS_CANCELED
    special = {
        Status.FAILED: ((runs.c.status == Status.FAILED) & ~is_canceled) | (runs.c.repairs > 0),
        CANCELED: is_canceled,
    }
    wanted = [special.get(status, runs.c.status == status)] if status else []
    if job:
        wanted.append(runs.c.job == job)
    if before:
        other = runs.alias()
        number = select(other.c.run_number).where(other.c.run_id == get(connection, before).run_id)
        wanted.append(runs.c.run_number < number.scalar_subquery())
    return find(connection, *wanted, limit=limit)


def with_ids(connection: Connection, run_ids: Collection[str]) -> list[Run]:
    """Returns the runs with these ids, newest first."""
    return find(connection, runs.c.run_id.in_(run_ids))


def all_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(runs.c.run_id)))


def _values(run: Run) -> dict[str, Any]:
    return {name: value for name, value in vars(run).items() if name != "process"} | vars(run.process)
