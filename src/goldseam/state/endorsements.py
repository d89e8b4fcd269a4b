"""Endorsements of tables. One stands until another replaces it or it is withdrawn."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Column, Connection, String, Table, Text, select

from goldseam.state.records import Instant, Serial, metadata


class Level(StrEnum):
    PROMOTED = "promoted"
    CERTIFIED = "certified"
    MASTER_DATA = "master-data"


endorsements = Table(
    "endorsements",
    metadata,
    Column("endorsement_id", Serial, primary_key=True),
    Column("table_name", String, nullable=False, index=True),
    Column("level", String, nullable=False),
    Column("endorsed_by", String, nullable=False),
    Column("endorsed_at", Instant, nullable=False),
    Column("ended_at", Instant),
    Column("ended_by", String),
    Column("ended_reason", Text),
)


@dataclass(frozen=True)
class Endorsement:
    table: str
    """As `schema.table`."""
    level: Level
    endorsed_by: str
    endorsed_at: datetime


def in_force(connection: Connection) -> dict[str, Endorsement]:
    """Returns the endorsement in force for each table that has one."""
    rows = connection.execute(select(endorsements).where(endorsements.c.ended_at.is_(None)))
    return {
        row.table_name: Endorsement(row.table_name, Level(row.level), row.endorsed_by, row.endorsed_at) for row in rows
    }


def grant(connection: Connection, new: Endorsement) -> None:
    end(connection, new.table, new.endorsed_by, new.endorsed_at, f"Replaced by {new.level}.")
    values = {"level": new.level.value, "endorsed_by": new.endorsed_by, "endorsed_at": new.endorsed_at}
    connection.execute(endorsements.insert().values(table_name=new.table, **values))


def end(connection: Connection, table: str, by: str, at: datetime, reason: str) -> None:
    query = endorsements.update().where(endorsements.c.table_name == table, endorsements.c.ended_at.is_(None))
    connection.execute(query.values(ended_at=at, ended_by=by, ended_reason=reason))
