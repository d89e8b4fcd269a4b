"""Silences: what nobody is to be told of, until when, and why."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Column, Connection, String, Table, Text, select

from goldseam.state.records import Instant, Serial, metadata

silences = Table(
    "silences",
    metadata,
    Column("silence_id", Serial, primary_key=True),
    Column("target", String, nullable=False),
    Column("reason", Text, nullable=False),
    Column("created_by", String, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False, index=True),
)


@dataclass(frozen=True)
class Silence:
    target: str
    """A load's key, a task, a job, a watched table, a code, or an incident's id."""
    reason: str
    created_by: str
    created_at: datetime
    expires_at: datetime


def insert(connection: Connection, silence: Silence) -> None:
    connection.execute(silences.insert(), vars(silence))


def active(connection: Connection, now: datetime) -> list[Silence]:
    query = select(*list(silences.c)[1:]).where(silences.c.expires_at > now).order_by(silences.c.silence_id)
    return [Silence(*row) for row in connection.execute(query)]


def end(connection: Connection, target: str, now: datetime) -> bool:
    running = silences.update().where(silences.c.target == target, silences.c.expires_at > now)
    return bool(connection.execute(running.values(expires_at=now)).rowcount)
