"""The volume monitor, which judges a feed's row counts: each batch, and its last 24 hours."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import date, datetime, time, timedelta
from itertools import accumulate, pairwise
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from goldseam.alerts.context import AlertContext
from goldseam.alerts.incidents import lifecycle
from goldseam.alerts.incidents.lifecycle import Finding
from goldseam.catalog.feeds import feed_of
from goldseam.codes import Code
from goldseam.codes.phrases import plural
from goldseam.config.feeds import Feed
from goldseam.config.project import ProjectConfig
from goldseam.monitors import cadence
from goldseam.monitors.backtest import DayVolume
from goldseam.monitors.holiday_model import HISTORY_DAYS, HolidayModel, days_needed, is_ordinary
from goldseam.monitors.volume_model import WINDOW_COUNTS, WINDOW_DAYS, VolumeRange, predict
from goldseam.pipeline.request import Action
from goldseam.pipeline.rest_days import Habit, RestDays
from goldseam.runner.observers import Observer
from goldseam.state import batches, incidents, monitors, tables
from goldseam.state.monitors import LAST_24_HOURS, Anomaly, Commit, DayCounts, latest_arrivals, volume_anomalies
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun

MOST_ARRIVALS = 100_000

_DAY = timedelta(days=1)
_DAYS_OF_WINDOWS = 57
_LONGEST_GAP = timedelta(hours=13)
"""A feed that comes more seldom has one batch in 24 hours, and that has been judged already."""
_MOST_SLACK = timedelta(hours=3)


@dataclass(frozen=True)
class VolumeCheck:
    feed: Feed
    day: date
    batch_id: str
    rows: int
    bounds: VolumeRange | None
    """The predicted range; None while the model is learning."""

    @property
    def direction(self) -> str | None:
        if self.bounds is None or self.bounds.low <= self.rows <= self.bounds.high:
            return None
        return "low" if self.rows < self.bounds.low else "high"

    @property
    def state(self) -> str:
        return self.direction or ("normal" if self.bounds else "learning")

    @property
    def message(self) -> str:
        what = {"model": "The build of ", "watch": "Its "}.get(self.feed.kind, "Batch ")
        what = "The " if self.batch_id == LAST_24_HOURS else what
        came = f"{what}{self.batch_id} brought {plural(self.rows, 'row')}"
        if self.bounds is None:
            return f"{came}. Its volume is still being learned, which takes up to two weeks."
        return f"{came}, where {self.bounds.low:,} to {self.bounds.high:,} were predicted."

    def to_json(self) -> dict[str, Any]:
        judged = {"table": self.feed.table, "batch_id": self.batch_id, "state": self.state, "rows": self.rows}
        low, high = (self.bounds.low, self.bounds.high) if self.bounds else (None, None)
        return {**judged, "low": low, "high": high, "message": self.message}


def batch_range(connection: Connection, feed: Feed, day: date) -> VolumeRange | None:
    """Returns the normal row counts of a day's batch: with several a day, from the usual least to the usual most."""
    counts = _counts(connection, feed, day - _DAY, WINDOW_COUNTS, days_needed(feed.holidays, day, day))
    least = HolidayModel([(each.day, each.least) for each in counts], feed.holidays).predict(day)
    if all(each.least == each.most for each in counts):
        return least
    most = HolidayModel([(each.day, each.most) for each in counts], feed.holidays).predict(day)
    if least is None or most is None:
        return None
    return VolumeRange(min(least.low, most.low), (least.expected + most.expected) // 2, max(least.high, most.high))


def judge_batch(connection: Connection, feed: Feed, day: date, batch_id: str, rows: int) -> VolumeCheck:
    return VolumeCheck(feed, day, batch_id, rows, batch_range(connection, feed, day))


def judge_latest(connection: Connection, feed: Feed, now: datetime, zone: ZoneInfo) -> VolumeCheck | None:
    for last in latest_arrivals(connection, feed, date.min, 1, now):
        day = _judged_as(feed, last.day, last.at.astimezone(zone).date())
        return None if last.rows is None else judge_batch(connection, feed, day, last.batch_id, last.rows)
    return None


def _judged_as(feed: Feed, day: date, landed_on: date) -> date:
    """Returns the date whose range a batch is held to. Increments keep a future date once one of them has had it."""
    return min(day, landed_on) if feed.accumulates else day


def judge_last_day(connection: Connection, feed: Feed, now: datetime, zone: ZoneInfo) -> VolumeCheck | None:
    """Judges the 24 hours up to `now` against those up to the same time of earlier days."""
    arrivals = latest_arrivals(connection, feed, now.date() - _DAYS_OF_WINDOWS * _DAY, MOST_ARRIVALS, now)
    now = now.astimezone(zone)
    counted = sorted((each.at, each.rows) for each in arrivals if each.rows is not None and each.at <= now)
    times, sums = [at for at, _ in counted], [0, *accumulate(rows for _, rows in counted)]
    gaps = [after - before for before, after in pairwise(times) if after - before > timedelta(minutes=1)]
    if not gaps or (gap := timedelta(seconds=median(each.total_seconds() for each in gaps))) > _LONGEST_GAP:
        return None

    def rows_in(span: timedelta, end: datetime) -> int:
        return sums[bisect_right(times, end)] - sums[bisect_right(times, end - span)]

    offset = feed.date_offset * _DAY
    ends = [now - back * _DAY for back in range(1, _DAYS_OF_WINDOWS)]
    ends = [end for end in ends if end - _DAY >= times[0] and is_ordinary(feed.holidays, end.date() + offset)]
    bounds = predict([(end.date(), rows_in(_DAY, end)) for end in ends], now.date())
    today = now.date() + offset
    if bounds and days_needed(feed.holidays, today - _DAY, today):
        alike = [end for end in ends if end.weekday() == now.weekday()] or ends
        since_midnight = now - datetime.combine(now.date(), time(), zone)
        share = median(rows_in(since_midnight, end) / max(rows_in(_DAY, end), 1) for end in alike)
        bounds = _with_holidays(connection, feed, bounds, {today: share, today - _DAY: 1 - share})
    rows, slack = rows_in(_DAY, now), min(gap / 2, _MOST_SLACK)
    # A batch that came a little early or late must not tip the count.
    if bounds and rows_in(_DAY + slack, now) >= bounds.low and rows_in(_DAY - slack, now) <= bounds.high:
        bounds = VolumeRange(min(bounds.low, rows), bounds.expected, max(bounds.high, rows))
    return VolumeCheck(feed, now.date(), LAST_24_HOURS, rows, bounds)


def _with_holidays(
    connection: Connection, feed: Feed, usual: VolumeRange, shares: Mapping[date, float]
) -> VolumeRange | None:
    """Returns the range of 24 hours near a holiday, given the share of their rows that each date usually has.

    The holiday's effect comes from daily totals, which cost far less to read over years than every arrival.
    """
    rest = RestDays(connection, feed)
    counts = _counts(connection, feed, max(shares) - _DAY, WINDOW_COUNTS, HISTORY_DAYS)
    model = HolidayModel([(each.day, each.total) for each in counts], feed.holidays)
    scaled = [0.0, 0.0, 0.0]
    for day, share in shares.items():
        factors = model.factors(day)
        # A holiday without any batch has no count for the model to learn from.
        if factors is None or rest.habit(day) is not Habit.DELIVERS:
            return None
        scaled = [
            total + share * factor * bound for total, factor, bound in zip(scaled, factors, astuple(usual), strict=True)
        ]
    return VolumeRange(*map(round, scaled))


def record(connection: Connection, judged: VolumeCheck, now: datetime, run_id: str | None = None) -> None:
    """Records an anomaly, or removes that of a batch which has been sent again and is right now."""
    feed, bounds = judged.feed, judged.bounds
    if bounds and judged.direction:
        counts = (judged.rows, bounds.low, bounds.expected, bounds.high)
        anomaly = Anomaly(feed.table, judged.day, judged.batch_id, feed.task, *counts, judged.direction, now, run_id)
        (volume_anomalies.save if run_id else volume_anomalies.add)(connection, anomaly)
    elif run_id:
        volume_anomalies.remove(connection, table_name=feed.table, day=judged.day, batch_id=judged.batch_id)


def series(connection: Connection, feed: Feed, today: date, days: int) -> list[DayVolume]:
    """Returns the last days that have a count, each with the range that the days before it gave."""
    found = _counts(connection, feed, today, days + WINDOW_COUNTS, days + HISTORY_DAYS if feed.holidays else 0)
    counts = [(each.day, each.total if feed.accumulates else each.most) for each in found]
    model, plotted = HolidayModel(counts, feed.holidays), []
    for day, rows in counts[-days:]:
        # A day that is not over cannot be held against whole ones.
        bounds = None if feed.accumulates and day == today else model.predict(day)
        plotted.append(DayVolume(day, rows, bounds.low if bounds else None, bounds.high if bounds else None))
    return plotted


def _counts(connection: Connection, feed: Feed, last: date, wanted: int, for_holidays: int) -> list[DayCounts]:
    """Returns at least `wanted` days' counts, if there are, and those of the last `for_holidays` days.

    Otherwise it looks far back only for a feed that is not daily.
    """

    def back_to(days: int) -> list[DayCounts]:
        return monitors.day_counts(connection, feed, date.fromordinal(max(last.toordinal() - days, 1)), last)

    if for_holidays:
        return back_to(for_holidays)
    recent = back_to(wanted + 7)
    return recent if len(recent) >= wanted else back_to(wanted + WINDOW_DAYS)


def kept_days(feed: Feed) -> int:
    """Returns for how long the commits of a model or a watched table are remembered."""
    return HISTORY_DAYS if feed.holidays else cadence.WINDOW_DAYS


def volume_subject(feed: Feed, batch_id: str | None = None) -> str:
    return f"{feed.table}, {LAST_24_HOURS}" if batch_id == LAST_24_HOURS else feed.table


def volume_finding(judged: VolumeCheck, run_id: str | None = None) -> Finding:
    feed = judged.feed
    subject = volume_subject(feed, judged.batch_id)
    return Finding(Code.RAW_VOLUME, subject, [feed.table], judged.message, owner=feed.owner, run_id=run_id)


@dataclass
class VolumeObserver(Observer):
    config: ProjectConfig

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        feed = self._feed_of(task)
        if feed is None or task.ended_at is None or not (task.succeeded or task.code == Code.RAW_VOLUME):
            return
        if feed.has_batches:
            landed = batches.of_batch(connection, feed.name, task.batch_id or "")
            counts = [
                (_judged_as(feed, each.batch_id.day, self.config.day_at(task.ended_at)), str(each.batch_id), each.rows)
                for each in landed
                if each.stage in batches.IN_BRONZE and each.checked_by == run.run_id
            ]
        else:
            day = self.config.day_at(task.ended_at)
            counts = [(day, day.isoformat(), task.total_rows)]
            if task.succeeded and (table := tables.records(connection, [feed.table]).get(feed.table)):
                commit = Commit(feed.table, task.ended_at, table.version, day, task.total_rows)
                monitors.add_commits(connection, [commit], kept_days(feed))
        if counts and feed.judges_volume:
            record(connection, judge_batch(connection, feed, *counts[-1]), task.ended_at, run.run_id)

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        """Reports the run's odd batches, except those kept out: they failed their task, which is told already."""
        loaded = [task for task in tasks if task.succeeded and (task.batch_id or task.action == Action.BUILD)]
        feeds = {feed.table: feed for task in loaded if (feed := self._feed_of(task))}
        held = {(task.task, task.batch_id) for task in tasks if task.code == Code.RAW_VOLUME}
        findings = []
        for odd in volume_anomalies.find(connection, run_id=run.run_id):
            if odd.table_name in feeds and (odd.source_name, odd.batch_id) not in held:
                bounds = VolumeRange(odd.low, odd.expected, odd.high)
                check = VolumeCheck(feeds[odd.table_name], odd.day, odd.batch_id, odd.row_count, bounds)
                findings.append(volume_finding(check, run.run_id))
        if feeds and run.ended_at and (findings or incidents.open_causes(connection, code=Code.RAW_VOLUME, task=None)):
            lifecycle.report(AlertContext(self.config, connection, run.ended_at), Code.RAW_VOLUME, findings, feeds)

    def _feed_of(self, task: TaskRun) -> Feed | None:
        spec = self.config.spec(task.task)
        return feed_of(self.config, spec) if spec and task.action in (Action.LOAD, Action.BUILD) else None
