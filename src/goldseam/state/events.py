"""The event log: everything that happened in a run, tracebacks included."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Column, Connection, Integer, String, Table, Text, func, select

from goldseam.state.records import Instant, Serial, metadata, query_for

events = Table(
    "events",
    metadata,
    Column("event_id", Serial, primary_key=True),
    Column("logged_at", Instant, nullable=False, index=True),
    Column("run_id", String, index=True),
    Column("task", String),
    Column("event", String, nullable=False),
    Column("message", Text, nullable=False),
    Column("detail", Text),
    Column("position", Integer),
)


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


def log(connection: Connection, *happened: Event) -> None:
    if happened:
        connection.execute(events.insert(), [vars(event) for event in happened])


def of_run(connection: Connection, run_id: str) -> list[Event]:
    query = select(*list(events.c)[1:]).where(events.c.run_id == run_id).order_by(events.c.event_id)
    return [Event(*row) for row in connection.execute(query)]


def prune(connection: Connection, before: datetime, *, dry_run: bool) -> int:
    """Deletes the events logged before a time, and returns their number. A dry run only counts."""
    is_old = events.c.logged_at < before
    if dry_run:
        return connection.scalar(select(func.count()).where(is_old)) or 0
    return connection.execute(events.delete().where(is_old)).rowcount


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
