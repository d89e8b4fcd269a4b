"""Every delivery of every batch, and which of them silver is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Date,
    Index,
    Integer,
    String,
    Table,
    Text,
    bindparam,
    select,
)

from goldseam.codes.outcome import Outcome
from goldseam.state.metadata import Instant, metadata


class Stage(StrEnum):
    PLANNED = "planned"
    LANDED = "landed"
    """In bronze, and not in silver: not checked yet, FAILED, or without a contract."""
    ACCEPTED = "accepted"
    DISMISSED = "dismissed"
    RETIRING = "retiring"
    """Replaced by another delivery, but its rows may still be in bronze and quarantine."""
    REPLACED = "replaced"


IN_BRONZE = (Stage.LANDED, Stage.ACCEPTED, Stage.DISMISSED)

batches = Table(
    "batches",
    metadata,
    Column("table_name", String, primary_key=True),
    Column("batch_id", String, primary_key=True),
    Column("delivery", Integer, primary_key=True),
    Column("source_name", String, nullable=False),
    Column("snapshot_date", Date, nullable=False),
    Column("stage", String, nullable=False),
    Column("unsettled", Boolean, nullable=False),
    Column("run_id", String, nullable=False),
    Column("landed_at", Instant),
    Column("total_rows", BigInteger, nullable=False),
    Column("status", String),
    Column("code", String),
    Column("checked_by", String),
    Column("dismissed_reason", Text),
    Column("plan", JSON, nullable=False),
    Column("headers", JSON, nullable=False),
    Column("zoneless", JSON, nullable=False),
    Column("parts", JSON, nullable=False),
    Column("superseded_parts", JSON, nullable=False),
    Column("outcome", JSON(none_as_null=True)),
    Index(None, "table_name", "stage"),
    Index(None, "table_name", "unsettled"),
)


@dataclass(frozen=True)
class Delivery:
    table_name: str
    batch_id: str
    """A snapshot's date, or `DATE.SEQUENCE` for an increment, so that a later batch always sorts after."""
    delivery: int
    source_name: str
    snapshot_date: date
    run_id: str
    """The run that landed it."""
    stage: str = Stage.PLANNED
    unsettled: bool = False
    """A commit about it was under way, so the lake may know more than this record."""
    landed_at: datetime | None = None
    plan: Mapping[str, Any] = field(default_factory=dict)
    """Its files or cursor range."""
    headers: Sequence[Sequence[str]] = ()
    zoneless: Sequence[str] = ()
    parts: Mapping[str, int] = field(default_factory=dict)
    """Rows by `_source_file`."""
    superseded_parts: Sequence[str] = ()
    """Files that a later batch brought again; their rows here no longer count."""
    outcome: Outcome | None = None
    checked_by: str | None = None
    dismissed_reason: str | None = None

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    @property
    def is_increment(self) -> bool:
        return "." in self.batch_id


# Built once: every task runs these several times, and building a statement costs more than running it.
_UPDATE = batches.update().where(*(column == bindparam(f"its_{column.name}") for column in batches.primary_key))
_OF_TABLE = select(*(batches.c[each.name] for each in fields(Delivery))).where(
    batches.c.table_name == bindparam("table")
)
_OF_BATCH = _OF_TABLE.where(batches.c.batch_id == bindparam("batch_id"))
_UNSETTLED = _OF_TABLE.where(batches.c.unsettled)


def save(connection: Connection, *deliveries: Delivery) -> None:
    for delivery in deliveries:
        outcome = delivery.outcome
        values = vars(delivery) | {
            "total_rows": delivery.rows,
            "outcome": outcome and outcome.to_json(),
            "status": outcome and outcome.status,
            "code": outcome and outcome.code,
        }
        key = {f"its_{column.name}": values[column.name] for column in batches.primary_key}
        if not connection.execute(_UPDATE, values | key).rowcount:
            connection.execute(batches.insert(), values)


def forget(connection: Connection, delivery: Delivery) -> None:
    connection.execute(batches.delete().where(*_identity(delivery)))


def find(connection: Connection, table: str, *conditions: Any, newest: int | None = None) -> list[Delivery]:
    """A table's deliveries, oldest first."""
    query = _OF_TABLE.where(*conditions)
    if newest is not None:
        # Only here: to spare itself a sort, SQLite would go through the table's whole history instead of an index.
        query = query.order_by(batches.c.batch_id.desc(), batches.c.delivery.desc()).limit(newest)
    return _deliveries(connection, query, table=table)


def landed_since(connection: Connection, table: str, since: datetime) -> list[Delivery]:
    """Returns a table's deliveries that landed at or after a time, oldest first."""
    return find(connection, table, batches.c.landed_at >= since)


def _deliveries(connection: Connection, query: Any, **parameters: str) -> list[Delivery]:
    found = [
        Delivery(**{**row, "outcome": row["outcome"] and Outcome.from_json(row["outcome"])})
        for row in connection.execute(query, parameters).mappings()
    ]
    # Sorted again here, since a database's collation may ignore the dot in an id.
    return sorted(found, key=lambda delivery: (delivery.batch_id, delivery.delivery))


def of_batch(connection: Connection, table: str, batch_id: str) -> list[Delivery]:
    return _deliveries(connection, _OF_BATCH, table=table, batch_id=batch_id)


def at_stage(connection: Connection, table: str, *stages: Stage, newest: int | None = None) -> list[Delivery]:
    return find(connection, table, batches.c.stage.in_(stages), newest=newest)


def tables_at_stage(connection: Connection, stage: Stage, among: Sequence[str]) -> set[str]:
    """Those of the tables that have a delivery at that stage."""
    name = batches.c.table_name
    query = select(name).where(name.in_(bindparam("among", expanding=True)), batches.c.stage == stage)
    return set(connection.scalars(query.distinct(), {"among": among}))


def unsettled(connection: Connection, table: str) -> list[Delivery]:
    return _deliveries(connection, _UNSETTLED, table=table)


def touched_by(connection: Connection, table: str, run_id: str) -> list[Delivery]:
    """What a run has landed or checked."""
    by_run = (batches.c.run_id == run_id) | (batches.c.checked_by == run_id)
    return find(connection, table, by_run, batches.c.stage.in_(IN_BRONZE))


def _identity(delivery: Delivery) -> list[Any]:
    return [batches.c[name] == getattr(delivery, name) for name in ("table_name", "batch_id", "delivery")]
