"""The event log: everything that happened in a run, tracebacks included."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from goldseam.state.records import Records


@dataclass(frozen=True)
class Event:
    logged_at: datetime
    run_id: str | None
    task: str | None
    event: str
    message: str
    detail: str | None = None
    position: int | None = None
    """The task's place in its run, on the events that end an attempt."""


events = Records(Event, "events", serial="event_id", text=["message", "detail"], indexed=["logged_at", "run_id"])


def log(connection: Connection, *happened: Event) -> None:
    events.insert(connection, *happened)


def of_run(connection: Connection, run_id: str, skip: int | None = None, limit: int | None = None) -> list[Event]:
    """Returns a run's events, or one page of them, oldest first."""
    return events.read(connection, events.where(run_id=run_id).order_by(events.c.event_id).offset(skip).limit(limit))


def count_events(connection: Connection, run_id: str) -> int:
    return events.count(connection, events.c.run_id == run_id)


def last_number(connection: Connection) -> int | None:
    number: int | None = connection.scalar(select(func.max(events.c.event_id)))
    return number


def prune(connection: Connection, before: datetime, *, dry_run: bool) -> int:
    """Deletes the events logged before a time, and returns their number. A dry run only counts."""
    is_old = events.c.logged_at < before
    return events.count(connection, is_old) if dry_run else events.remove(connection, is_old)
