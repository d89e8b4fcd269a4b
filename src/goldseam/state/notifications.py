"""The outbox: each message for each channel, from before it is due until after it is delivered."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Index,
    Integer,
    String,
    Table,
    Text,
    UniqueConstraint,
    exists,
    or_,
    select,
)

from goldseam.state.digest_items import digest_items
from goldseam.state.incidents import incidents
from goldseam.state.records import Instant, Serial, metadata


class SendStatus(StrEnum):
    HELD = "held"
    """Waits for more failures of its kind, for the morning, or for a silence to end. It has no text yet."""
    QUEUED = "queued"
    SENT = "sent"
    FAILED = "failed"
    """Given up, or handed to the channel's fallback."""
    DROPPED = "dropped"
    """No longer needed before it went out."""


notifications = Table(
    "notifications",
    metadata,
    Column("notification_id", Serial, primary_key=True),
    Column("incident_id", BigInteger, index=True),
    Column("run_id", String, index=True),
    Column("event", String, nullable=False),
    Column("code", String),
    Column("owner", String),
    Column("channel", String, nullable=False),
    Column("fallback_for", String),
    Column("status", String, nullable=False),
    Column("queued_at", Instant, nullable=False, index=True),
    Column("sent_at", Instant, index=True),
    Column("attempts", Integer, nullable=False),
    Column("last_error", Text),
    Column("next_attempt_at", Instant),
    Column("rate_limited", Boolean, nullable=False),
    Column("claim", JSON(none_as_null=True)),
    Column("message_id", String),
    Column("message", Text),
    Column("open_problem", String, index=True),
    UniqueConstraint("message_id", "channel"),
    Index(None, "status", "channel"),
)


@dataclass(frozen=True, kw_only=True)
class Notification:
    notification_id: int = 0
    incident_id: int | None = None
    run_id: str | None = None
    event: str
    code: str | None = None
    owner: str | None = None
    channel: str
    fallback_for: str | None = None
    """The broken channel that this one stands in for."""
    status: str = SendStatus.QUEUED
    queued_at: datetime
    sent_at: datetime | None = None
    attempts: int = 0
    last_error: str | None = None
    next_attempt_at: datetime | None = None
    rate_limited: bool = False
    """The service itself named `next_attempt_at`, so no other message goes to it before then."""
    claim: dict[str, Any] | None = None
    """Who is sending it at this moment."""
    message_id: str | None = None
    message: str | None = None
    """An `alerts.message.Message`, as JSON."""
    open_problem: str | None = None
    """The problem that it tells of, until its channel is told that this has ended."""


def insert(connection: Connection, notification: Notification) -> None:
    values = {name: value for name, value in vars(notification).items() if name != "notification_id"}
    connection.execute(notifications.insert(), values)


def update(connection: Connection, notification: Notification, **values: Any) -> None:
    mine = notifications.c.notification_id == notification.notification_id
    connection.execute(notifications.update().where(mine), values)


def find(connection: Connection, *conditions: Any, **equal: Any) -> list[Notification]:
    """Oldest first."""
    query = select(notifications).where(*conditions).filter_by(**equal).order_by(notifications.c.notification_id)
    return [Notification(**row._asdict()) for row in connection.execute(query)]


def is_any_queued(connection: Connection) -> bool:
    query = select(notifications.c.notification_id).where(notifications.c.status == SendStatus.QUEUED).limit(1)
    return connection.scalar(query) is not None


def is_any_alert_pending(connection: Connection) -> bool:
    """Tells whether an incident is open, or a message or a digest waits to be sent."""
    outbox = notifications.c
    pending = or_(
        exists().where(incidents.c.resolved_at.is_(None)),
        exists().where(outbox.status == SendStatus.QUEUED),
        exists().where(outbox.open_problem > "", outbox.status == SendStatus.SENT),
        exists().where(digest_items.c.ready),
    )
    return bool(connection.scalar(select(pending)))
