"""When rows came to a table and how many: from its batches, or else from its commits."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Protocol

from sqlalchemy import Connection, Select, String, cast, func, literal, select

from goldseam.codes.registry import Status
from goldseam.state.batches import Stage, batches
from goldseam.state.monitored import table_commits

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
