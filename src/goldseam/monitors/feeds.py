"""Entities, models and watched tables as the one kind of thing that monitors look at, with their past arrivals."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, Select, String, cast, func, literal, select

from goldseam.codes.registry import Status
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec
from goldseam.state.batches import Stage, batches
from goldseam.state.monitored import table_commits


@dataclass(frozen=True)
class Feed:
    task: str
    """`LOAD.entity`, `gold.M` or `watch.NAME`."""
    table: str
    kind: Literal["snapshot", "incremental", "model", "watch"]
    subject: str
    """What its lateness is reported under, so that a load's tables are one message."""
    freshness: timedelta | None
    judges_volume: bool = True
    owner: str | None = None
    """Of a watched table. The others have roles."""

    @property
    def has_batches(self) -> bool:
        return self.kind in ("snapshot", "incremental")

    @property
    def accumulates(self) -> bool:
        """A day's arrivals add up, rather than replace each other."""
        return self.kind in ("incremental", "watch")

    @property
    def name(self) -> str:
        return self.table.partition(".")[2]

    @property
    def landing_table(self) -> str:
        return f"bronze.{self.name}" if self.has_batches else self.table


def feeds_of(config: ProjectConfig) -> list[Feed]:
    """Parked tables are left out."""
    own = [feed_of(config, spec) for spec in config.specs.values() if spec.enabled]
    watched = {f"watch.{name.lower()}": watch for name, watch in config.settings.watch.items()}
    return own + [Feed(name, name, "watch", name, each.freshness, owner=each.owner) for name, each in watched.items()]


def feed_of(config: ProjectConfig, spec: Spec) -> Feed:
    is_judged = spec.on_anomaly != "ignore"
    if isinstance(spec, ModelSpec):
        return Feed(spec.task, spec.target, "model", spec.task, spec.model.freshness, is_judged)
    has_own_owner = spec.entity.roles.platform or spec.entity.roles.admin
    subject = spec.task if has_own_owner else spec.lock
    return Feed(spec.task, spec.target, spec.mode, subject, config.loads[spec.lock].freshness, is_judged)


_GONE = (Stage.PLANNED, Stage.DISMISSED, Stage.RETIRING, Stage.REPLACED)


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


def arrivals(connection: Connection, feed: Feed, first: date, limit: int) -> list[Arrival]:
    """The latest from that date on, oldest first."""
    query = _arrivals(feed, first, None)
    key = batches.c.batch_id if feed.has_batches else table_commits.table.c.committed_at
    return [Arrival(*row) for row in connection.execute(query.order_by(key.desc()).limit(limit))][::-1]


def day_counts(connection: Connection, feed: Feed, first: date, last: date) -> list[DayCounts]:
    found = _arrivals(feed, first, last).subquery()
    rows = found.c.row_count
    query = select(found.c.day, func.min(rows), func.max(rows), func.sum(rows)).where(rows.is_not(None))
    counted = connection.execute(query.group_by(found.c.day).order_by(found.c.day))
    return [DayCounts(day, least, most, int(total)) for day, least, most, total in counted]


def _arrivals(feed: Feed, first: date, last: date | None) -> Select[Any, Any, Any, Any]:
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
