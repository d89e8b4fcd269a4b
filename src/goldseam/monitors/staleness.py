"""The freshness monitor: whether each table is later than promised or predicted, and whether the cause is known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.catalog.lineage import Lineage
from goldseam.codes import Code
from goldseam.config.durations import format_duration
from goldseam.config.feeds import Feed
from goldseam.config.project import ProjectConfig
from goldseam.monitors import cadence
from goldseam.monitors.volume import MOST_ARRIVALS
from goldseam.pipeline.rest_days import RestDays
from goldseam.state import latest_outcomes
from goldseam.state.monitors import ArrivalForecast, latest_arrivals
from goldseam.state.tables import TableRecord
from goldseam.state.times import is_ahead

_SETTLED = timedelta(minutes=15)
"""No learned deadline is nearer than this, so a busy table's history is not read after every commit."""
_BUSY_DAYS = timedelta(days=84)
_FOR_A_FIRST_SIGHT = timedelta(hours=1)


class FreshnessState(StrEnum):
    FRESH = "fresh"
    LEARNING = "learning"
    STALE = "stale"
    EXPLAINED = "explained"
    """Late, but the cause is known or in hand, so it raises no alert of its own."""


@dataclass(frozen=True)
class FreshnessCheck:
    feed: Feed
    state: FreshnessState
    message: str
    late_after: datetime | None = None

    def to_json(self) -> dict[str, Any]:
        return {"table": self.feed.table, "state": self.state, "late_after": self.late_after, "message": self.message}


def check(
    connection: Connection,
    config: ProjectConfig,
    feed: Feed,
    forecast: ArrivalForecast,
    succeeded_at: datetime | None,
    records: Mapping[str, TableRecord],
    now: datetime,
    *,
    eager: bool,
) -> tuple[ArrivalForecast, FreshnessCheck]:
    """Returns a table's forecast, brought up to date, and whether the table is late. No time in the future counts."""
    record, rest = records.get(feed.landing_table), RestDays(connection, feed)
    has_undated_rows = record is not None and is_ahead(record.changed_at, now)
    if record and has_undated_rows:
        before = latest_arrivals(connection, feed, date.min, 1, now)
        record = replace(record, changed_at=before[0].at if before else None)
        records = {**records, feed.landing_table: record}
    if is_ahead(forecast.since, now):
        forecast = replace(forecast, since=now)
    forecast = expected = _learn(rest, forecast, record, config.zone, now, eager=eager)
    if has_undated_rows and forecast.expected_by and forecast.arrived_at:
        # Those rows may be the ones that were expected next.
        expected = replace(forecast, expected_by=forecast.expected_by + (forecast.expected_by - forecast.arrived_at))
    judged = _judge(rest, expected, succeeded_at, records, config, now)
    if is_ahead(succeeded_at, now) or (succeeded_at and judged.state is FreshnessState.STALE):
        # The last success may carry the time of a clock that was ahead, or behind.
        succeeded_at = latest_outcomes.last_success(connection, feed.task, now)
        judged = _judge(rest, expected, succeeded_at, records, config, now)
    return forecast, judged


def _learn(
    rest: RestDays,
    forecast: ArrivalForecast,
    record: TableRecord | None,
    zone: ZoneInfo,
    now: datetime,
    *,
    eager: bool,
) -> ArrivalForecast:
    """Returns a table's forecast, worked out again from its arrivals if the table has changed since."""
    connection, feed, changed_at = rest.connection, rest.feed, record.changed_at if record else None
    missed = forecast.expected_by if forecast.expected_by and forecast.expected_by < now else None
    # The holiday may have been declared since the forecast was made.
    is_current = changed_at == forecast.learned_from and not (missed and rest.is_idle(missed.astimezone(zone).date()))
    if changed_at is None or is_current or (now - changed_at < _SETTLED and not eager):
        return forecast
    found = latest_arrivals(connection, feed, (changed_at - _BUSY_DAYS).date(), MOST_ARRIVALS, now)
    if len(found) < _BUSY_DAYS.days / 2:
        first = (changed_at - timedelta(days=cadence.WINDOW_DAYS)).date()
        found = latest_arrivals(connection, feed, first, MOST_ARRIVALS, now)
    times = [each.at for each in found]
    expected_by = cadence.expected_by(times, zone, rest.is_idle)
    return replace(forecast, learned_from=changed_at, arrived_at=max(times, default=None), expected_by=expected_by)


def _judge(
    rest: RestDays,
    forecast: ArrivalForecast,
    succeeded_at: datetime | None,
    records: Mapping[str, TableRecord],
    config: ProjectConfig,
    now: datetime,
) -> FreshnessCheck:
    feed, shown = rest.feed, config.local_time
    record = records.get(feed.landing_table)
    if feed.kind == "watch" and record is None:
        deadline = forecast.since + _FOR_A_FIRST_SIGHT
        state = FreshnessState.STALE if now > deadline else FreshnessState.LEARNING
        return FreshnessCheck(feed, state, "No Delta table can be read at its path.", deadline)
    changed_at = record.changed_at if record else None
    last = changed_at if feed.kind == "watch" else succeeded_at or changed_at
    promised = None
    if feed.freshness:
        promised = rest.late_after(last or forecast.since, feed.freshness, config.zone)
        if now > promised:
            age = f"It was last brought up to date at {shown(last)}" if last else "It has never been loaded"
            late = f"{age}, and its freshness is {format_duration(feed.freshness)}."
            return FreshnessCheck(feed, FreshnessState.STALE, late, promised)
    is_current = forecast.learned_from == changed_at
    predicted = forecast.expected_by if is_current and _may_go_quiet(feed, record, records) else None
    if predicted and forecast.arrived_at:
        if feed.freshness:
            predicted = max(predicted, rest.late_after(forecast.arrived_at, feed.freshness, config.zone))
        if now > predicted:
            late = f"No rows have come since {shown(forecast.arrived_at)}; more were expected by {shown(predicted)}."
            return FreshnessCheck(feed, FreshnessState.STALE, late, predicted)
    if next_deadline := min(filter(None, (promised, predicted)), default=None):
        return FreshnessCheck(feed, FreshnessState.FRESH, f"It is late after {shown(next_deadline)}.", next_deadline)
    if feed.kind == "model" and record and not record.behind(records):
        return FreshnessCheck(feed, FreshnessState.FRESH, "It is up to date with its inputs.")
    unknown = "It has no `freshness`, and too few arrivals yet to learn when it is late."
    return FreshnessCheck(feed, FreshnessState.LEARNING, unknown)


def _may_go_quiet(feed: Feed, record: TableRecord | None, records: Mapping[str, TableRecord]) -> bool:
    """Tells whether a table's arrivals are watched. A load's always are: it can succeed for ever with nothing new."""
    if feed.kind == "model":
        return feed.freshness is None and record is not None and bool(record.behind(records))
    return feed.has_batches or feed.freshness is None


def explained(
    judged: Sequence[FreshnessCheck], lineage: Lineage, known: Mapping[str, str], broken: Collection[str]
) -> list[FreshnessCheck]:
    """Marks the late tables whose cause is `known`, or is an input that is late or in a `broken` file."""
    causes = {each.feed.task: "is late itself" for each in judged if each.state is FreshnessState.STALE}
    causes |= dict.fromkeys(broken, "is in no file that can be read") | dict(known)

    def with_cause(each: FreshnessCheck) -> FreshnessCheck:
        own = [f"It {known[name]}." for name in (each.feed.task, each.feed.table, each.feed.subject) if name in known]
        above = [f"Its input {name} {causes[name]}." for name in lineage.upstream(each.feed.task) if name in causes]
        found = own or above
        return replace(each, state=FreshnessState.EXPLAINED, message=f"{each.message} {found[0]}") if found else each

    return [with_cause(each) if each.state is FreshnessState.STALE else each for each in judged]


def stale_findings(stale: Sequence[FreshnessCheck]) -> list[Finding]:
    """Returns one finding for each late load, in the words of its first table."""
    by_subject: dict[str, list[FreshnessCheck]] = {}
    for each in stale:
        by_subject.setdefault(each.feed.subject, []).append(each)
    findings = []
    for subject, checks in by_subject.items():
        first, tables = checks[0], [each.feed.table for each in checks]
        message = f"{first.feed.table}: {first.message}" if len(checks) > 1 else first.message
        findings.append(Finding(Code.OPS_STALE, subject, tables, message, owner=first.feed.owner))
    return findings
