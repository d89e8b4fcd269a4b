"""The console's sign-ins. Only a digest of each cookie is stored, so reading the store lets nobody in."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from goldseam.state.records import Records


@dataclass(frozen=True)
class Session:
    digest: str
    expires_at: datetime


sessions = Records(Session, "console_sessions", key=["digest"])


def begin(connection: Connection, session: Session, now: datetime) -> None:
    """Records a sign-in, and forgets those that have expired."""
    sessions.remove(connection, sessions.c.expires_at < now)
    sessions.insert(connection, session)


def exists(connection: Connection, digest: str) -> bool:
    return sessions.get(connection, digest=digest) is not None


def end(connection: Connection, digest: str) -> None:
    sessions.remove(connection, digest=digest)
