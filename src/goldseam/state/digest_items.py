"""Warnings that wait for their owner's next digest."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import JSON, BigInteger, Boolean, Column, Connection, String, Table, Text, select

from goldseam.state.records import Instant, Serial, metadata

digest_items = Table(
    "digest_items",
    metadata,
    Column("item_id", Serial, primary_key=True),
    Column("owner", String, nullable=False),
    Column("code", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("batch_id", String),
    Column("tables", JSON, nullable=False),
    Column("message", Text, nullable=False),
    Column("next_command", Text, nullable=False),
    Column("run_id", String),
    Column("incident_id", BigInteger),
    Column("noted_at", Instant, nullable=False),
    Column("ready", Boolean, nullable=False),
)


@dataclass(frozen=True, kw_only=True)
class DigestItem:
    item_id: int = 0
    owner: str
    code: str
    subject: str
    batch_id: str | None = None
    tables: Sequence[str] = ()
    message: str
    next_command: str
    run_id: str | None = None
    incident_id: int | None = None
    noted_at: datetime
    ready: bool = True
    """False while its run goes on, so that a run gives one digest."""


def insert(connection: Connection, item: DigestItem) -> None:
    connection.execute(digest_items.insert(), {name: value for name, value in vars(item).items() if name != "item_id"})


def make_ready(connection: Connection, run_id: str) -> None:
    connection.execute(digest_items.update().where(digest_items.c.run_id == run_id).values(ready=True))


def ready(connection: Connection) -> list[DigestItem]:
    rows = connection.execute(select(digest_items).where(digest_items.c.ready).order_by(digest_items.c.item_id))
    return [DigestItem(**row._asdict()) for row in rows]


def remove(connection: Connection, items: Sequence[DigestItem]) -> None:
    for item in items:
        connection.execute(digest_items.delete().where(digest_items.c.item_id == item.item_id))
