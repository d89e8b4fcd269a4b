"""What the monitors know of tables that have no batches, and what they have worked out for each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import BigInteger, Column, Connection, Date, Index, String, Table

from goldseam.state import tables
from goldseam.state.metadata import Instant, Records, metadata


@dataclass(frozen=True)
class Commit:
    """A change to the rows of a model or a watched table."""

    table_name: str
    committed_at: datetime
    version: int
    day: date
    row_count: int | None
    """The rows that it wrote, where the log says."""


@dataclass(frozen=True)
class ArrivalForecast:
    """Kept so that a tick reads no history of a table that has not changed."""

    table_name: str
    since: datetime
    """When a monitor first saw the table."""
    learned_from: datetime | None = None
    """The table's last change when `arrived_at` and `expected_by` were worked out."""
    arrived_at: datetime | None = None
    expected_by: datetime | None = None
    window_checked_at: datetime | None = None


table_commits = Records(
    Commit,
    Table(
        "table_commits",
        metadata,
        Column("table_name", String, primary_key=True),
        Column("committed_at", Instant, primary_key=True),
        Column("version", BigInteger, primary_key=True),
        Column("day", Date, nullable=False),
        Column("row_count", BigInteger),
        Index(None, "table_name", "day"),
    ),
)
forecasts = Records(
    ArrivalForecast,
    Table(
        "table_outlooks",
        metadata,
        Column("table_name", String, primary_key=True),
        Column("since", Instant, nullable=False),
        *(Column(name, Instant) for name in ("learned_from", "arrived_at", "expected_by", "window_checked_at")),
    ),
)
watched_tables = Records(
    tables.TableRecord,
    Table(
        "watched_tables",
        metadata,
        *(Column(c.name, c.type, primary_key=c.primary_key, nullable=c.nullable) for c in tables.tables.c),
    ),
)


def add_commits(connection: Connection, commits: Sequence[Commit], kept_days: int) -> None:
    """Records one table's commits, oldest first, and drops those more than `kept_days` before the last."""
    if commits:
        table_commits.add(connection, *commits)
        oldest = commits[-1].day - timedelta(days=kept_days)
        table_commits.remove(connection, table_commits.table.c.day < oldest, table_name=commits[-1].table_name)
