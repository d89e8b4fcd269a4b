"""Silences: what nobody is to be told of, until when, and why."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from goldseam.state.records import Records
from goldseam.state.times import horizon


@dataclass(frozen=True)
class Silence:
    target: str
    """A load's key, a task, a job, a watched table, a code, or an incident's id."""
    reason: str
    created_by: str
    created_at: datetime
    expires_at: datetime


silences = Records(Silence, "silences", serial="silence_id", text=["reason"], indexed=["expires_at"])


def begin(connection: Connection, silence: Silence) -> None:
    """Records a silence, in the place of any that its target already has."""
    end(connection, silence.target, silence.created_at)
    silences.insert(connection, silence)


def end(connection: Connection, target: str, now: datetime) -> bool:
    """Ends a target's silence, and returns whether it had one."""
    return silences.change(connection, {"expires_at": now}, silences.c.expires_at > now, target=target)


def active(connection: Connection, now: datetime) -> list[Silence]:
    return silences.find(connection, silences.c.expires_at > now, silences.c.created_at <= horizon(now))
