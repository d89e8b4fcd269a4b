"""What the monitors know of tables that have no batches, and what they have worked out for each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Protocol

from sqlalchemy import BigInteger, Column, Connection, Date, Index, Select, String, Table, cast, func, literal, select

from goldseam.codes.registry import Status
from goldseam.state import tables
from goldseam.state.batches import Stage, batches
from goldseam.state.records import Instant, Records, metadata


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


LAST_24_HOURS = "last 24 hours"


@dataclass(frozen=True)
class Anomaly:
    table_name: str
    """With its schema."""
    day: date
    batch_id: str
    """A batch, a watched table's version, or `LAST_24_HOURS`. A rerun replaces its row."""
    source_name: str
    row_count: int
    low: int
    expected: int
    high: int
    direction: str
    detected_at: datetime
    run_id: str | None = None


volume_anomalies = Records(
    Anomaly,
    Table(
        "volume_anomalies",
        metadata,
        Column("table_name", String, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("batch_id", String, primary_key=True),
        Column("source_name", String, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("row_count", "low", "expected", "high")),
        Column("direction", String, nullable=False),
        Column("detected_at", Instant, nullable=False),
        Column("run_id", String, index=True),
    ),
)


_GONE = (Stage.PLANNED, Stage.DISMISSED, Stage.RETIRING, Stage.REPLACED)


class Tracked(Protocol):
    """A table whose arrivals are on record."""

    @property
    def table(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def has_batches(self) -> bool: ...
    @property
    def accumulates(self) -> bool: ...


@dataclass(frozen=True)
class Arrival:
    day: date
    batch_id: str
    at: datetime
    rows: int | None


@dataclass(frozen=True)
class DayCounts:
    day: date
    least: int
    most: int
    total: int


def latest_arrivals(connection: Connection, feed: Tracked, first: date, limit: int) -> list[Arrival]:
    """The latest from that date on, oldest first."""
    query = _arrivals(feed, first, None)
    key = batches.c.batch_id if feed.has_batches else table_commits.table.c.committed_at
    return [Arrival(*row) for row in connection.execute(query.order_by(key.desc()).limit(limit))][::-1]


def day_counts(connection: Connection, feed: Tracked, first: date, last: date) -> list[DayCounts]:
    found = _arrivals(feed, first, last).subquery()
    rows = found.c.row_count
    query = select(found.c.day, func.min(rows), func.max(rows), func.sum(rows)).where(rows.is_not(None))
    counted = connection.execute(query.group_by(found.c.day).order_by(found.c.day))
    return [DayCounts(day, least, most, int(total)) for day, least, most, total in counted]


def _arrivals(feed: Tracked, first: date, last: date | None) -> Select[Any, Any, Any, Any]:
    """Of a batch that was delivered again, only the delivery that stands."""
    if feed.has_batches:
        column, end = batches.c, last + timedelta(days=1) if last else date.max
        return select(
            column.snapshot_date.label("day"), column.batch_id, column.landed_at, column.total_rows.label("row_count")
        ).where(
            column.table_name == feed.name,
            # An id begins with its date, so this is a range of the primary key.
            column.batch_id >= first.isoformat(),
            column.batch_id < end.isoformat(),
            column.stage.not_in(_GONE),
            column.status.in_((Status.OK, Status.WARN)),
            column.landed_at.is_not(None),
        )
    column = table_commits.table.c
    batch_id = literal("version ") + cast(column.version, String) if feed.accumulates else cast(column.day, String)
    return select(column.day, batch_id.label("batch_id"), column.committed_at, column.row_count).where(
        column.table_name == feed.table, column.day.between(first, last or date.max)
    )
