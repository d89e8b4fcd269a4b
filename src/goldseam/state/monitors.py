"""The monitors' records: when rows came to each table and how many, what is expected next, and the anomalies."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache

from sqlalchemy import Connection, Index, String, bindparam, cast, func, literal, select

from goldseam.codes import Status
from goldseam.config.feeds import Feed
from goldseam.state.batches import Stage, batches
from goldseam.state.records import Query, Records
from goldseam.state.times import horizon

LAST_24_HOURS = "last 24 hours"

_GONE = (Stage.PLANNED, Stage.DISMISSED, Stage.RETRACTED, Stage.RETIRING, Stage.REPLACED)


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
    """When a table's next rows are expected. It is stored so that a tick reads no history of an unchanged table."""

    table_name: str
    since: datetime
    """When a monitor first saw the table."""
    learned_from: datetime | None = None
    """The table's last change when `arrived_at` and `expected_by` were worked out."""
    arrived_at: datetime | None = None
    expected_by: datetime | None = None
    window_checked_at: datetime | None = None


@dataclass(frozen=True)
class Anomaly:
    """A row count that fell outside its predicted range."""

    table_name: str
    """As `schema.table`."""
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


table_commits = Records(
    Commit,
    "table_commits",
    Index(None, "table_name", "day"),
    key=["table_name", "committed_at", "version"],
    big=["version", "row_count"],
)
forecasts = Records(ArrivalForecast, "table_outlooks", key=["table_name"])
volume_anomalies = Records(
    Anomaly,
    "volume_anomalies",
    key=["table_name", "day", "batch_id"],
    big=["row_count", "low", "expected", "high"],
    indexed=["run_id"],
)

_BATCHES_IN_SPAN = (
    batches.c.table_name == bindparam("name"),
    # An id begins with its date, so this is a range of the primary key.
    batches.c.batch_id >= bindparam("first"),
    batches.c.batch_id < bindparam("end"),
    batches.c.landed_at.is_not(None),
)
_COMMITS_IN_SPAN = (
    table_commits.c.table_name == bindparam("name"),
    table_commits.c.day.between(bindparam("first"), bindparam("last")),
)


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


def add_commits(connection: Connection, commits: Sequence[Commit], kept_days: int) -> None:
    """Records one table's commits, oldest first, and drops those more than `kept_days` before the last."""
    if commits:
        table_commits.add(connection, *commits)
        oldest = commits[-1].day - timedelta(days=kept_days)
        table_commits.remove(connection, table_commits.c.day < oldest, table_name=commits[-1].table_name)


def latest_arrivals(connection: Connection, feed: Feed, first: date, limit: int, now: datetime) -> list[Arrival]:
    """Returns a table's latest arrivals from a date on, oldest first, without those that lie in the future."""
    at = batches.c.landed_at if feed.has_batches else table_commits.c.committed_at
    key = batches.c.batch_id if feed.has_batches else table_commits.c.committed_at
    query = _arrivals(feed.has_batches, feed.accumulates).where(at <= horizon(now)).order_by(key.desc()).limit(limit)
    return [Arrival(*row) for row in connection.execute(query, _span(feed, first, None))][::-1]


def day_counts(connection: Connection, feed: Feed, first: date, last: date) -> list[DayCounts]:
    counted = connection.execute(_by_day(feed.has_batches, feed.accumulates), _span(feed, first, last))
    return [DayCounts(day, least, most, int(total)) for day, least, most, total in counted]


def days_with_rows(connection: Connection, feed: Feed, first: date, last: date) -> set[date]:
    """Returns the dates for which rows came to a table, whatever became of them."""
    return set(connection.scalars(_days_with_rows(feed.has_batches), _span(feed, first, last)))


@cache
def _days_with_rows(has_batches: bool) -> Query:
    if has_batches:
        return select(batches.c.snapshot_date).where(*_BATCHES_IN_SPAN, batches.c.total_rows > 0).distinct()
    column = table_commits.c
    return select(column.day).where(*_COMMITS_IN_SPAN, column.row_count.is_distinct_from(0)).distinct()


@cache
def _by_day(has_batches: bool, accumulates: bool) -> Query:
    found = _arrivals(has_batches, accumulates)
    day, *_, rows = found.selected_columns
    query = found.with_only_columns(day, func.min(rows), func.max(rows), func.sum(rows)).where(rows.is_not(None))
    return query.group_by(day).order_by(day)


def _arrivals(has_batches: bool, accumulates: bool) -> Query:
    """Returns a query for a `_span` of batches, or else of commits. Of a resent batch, the last delivery counts."""
    if has_batches:
        column = batches.c
        return select(
            column.snapshot_date.label("day"), column.batch_id, column.landed_at, column.total_rows.label("row_count")
        ).where(*_BATCHES_IN_SPAN, column.stage.not_in(_GONE), column.status.in_((Status.OK, Status.WARN)))
    column = table_commits.c
    batch_id = literal("version ") + cast(column.version, String) if accumulates else cast(column.day, String)
    return select(column.day, batch_id.label("batch_id"), column.committed_at, column.row_count).where(
        *_COMMITS_IN_SPAN
    )


def _span(feed: Feed, first: date, last: date | None) -> dict[str, object]:
    if not feed.has_batches:
        return {"name": feed.table, "first": first, "last": last or date.max}
    end = last + timedelta(days=1) if last else date.max
    return {"name": feed.name, "first": first.isoformat(), "end": end.isoformat()}
