"""What the store still has of a repaired run's earlier passes. A repair overwrites the run's row and its tasks'."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from goldseam.state.events import Event, events
from goldseam.state.records import select_fields
from goldseam.state.task_runs import TaskState, task_attempts

STARTS, END = ("run_started", "repair_started"), "run_ended"
_SKIPS = (TaskState.UPSTREAM_FAILED, TaskState.CANCELED, TaskState.EXCLUDED)


@dataclass(frozen=True)
class EndedAttempt:
    position: int
    state: str
    status: str | None
    code: str | None
    message: str
    started_at: datetime | None
    ended_at: datetime


def starts_and_ends(connection: Connection, run_ids: Collection[str]) -> list[Event]:
    """Returns the events that begin and end the passes of these runs, oldest first."""
    return events.find(connection, events.c.run_id.in_(run_ids), events.c.event.in_((*STARTS, END)))


def skips(connection: Connection, run_id: str) -> list[Event]:
    """Returns the events that say why a task of this run was not run, oldest first."""
    return events.find(connection, events.c.event.in_(_SKIPS), run_id=run_id)


def attempts(connection: Connection, run_id: str) -> list[EndedAttempt]:
    """Returns the attempts at all of a run's tasks, each task's in their order."""
    query = select_fields(EndedAttempt, task_attempts).filter_by(run_id=run_id).order_by(*task_attempts.primary_key)
    return [EndedAttempt(*row) for row in connection.execute(query)]
