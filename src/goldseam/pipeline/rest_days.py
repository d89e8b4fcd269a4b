"""Whether a feed rests on a holiday, learned from earlier ones, and the deadlines that pass over such days."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum, auto
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from goldseam.config.calendars import Calendar
from goldseam.config.feeds import Feed, entity_feed
from goldseam.config.specs import EntitySpec
from goldseam.state.monitors import days_with_rows
from goldseam.state.task_runs import TaskRun

_DAY = timedelta(days=1)
_REMEMBERED = timedelta(days=400)
"""Reaches last year's Easter, too."""
_AROUND = timedelta(days=21)
_LEAST_GRACE = timedelta(minutes=10)
_MOST_GRACE = timedelta(hours=3)


class Habit(Enum):
    """What a feed does on a date."""

    DELIVERS = auto()
    RESTS = auto()
    UNKNOWN = auto()
    """It is a holiday, and earlier ones do not tell."""


def habit_on(day: date, holidays: Calendar, delivered: Collection[date]) -> Habit:
    """Returns what to expect of a date, given the dates that have brought rows.

    The same holiday's last time decides, or else the other holidays do. Only earlier ones count, so that a missed
    delivery is never its own excuse.
    """
    name = holidays.name(day)
    if name is None or day in delivered:
        return Habit.DELIVERS
    earlier = holidays.between(_before(day, _REMEMBERED), _before(day, _DAY))
    seen = [each for each in earlier if each in delivered or _was_left_out(each, holidays, delivered)]
    if same := [each for each in seen if earlier[each] == name]:
        return Habit.DELIVERS if same[-1] in delivered else Habit.RESTS
    worked = sum(each in delivered for each in seen)
    if worked > len(seen) / 2:
        return Habit.DELIVERS
    return Habit.RESTS if seen and not worked else Habit.UNKNOWN


def _was_left_out(holiday: date, holidays: Calendar, delivered: Collection[date]) -> bool:
    """Tells whether a holiday without rows shows rest: rows were due on it, and it lay in no outage."""

    def was_due(day: date) -> bool:
        return sum(day + 7 * weeks * _DAY in delivered for weeks in (-2, -1, 1, 2)) >= 2

    def had_rows_beside(step: timedelta) -> bool:
        beside = (holiday + days * step for days in range(1, 8))
        return next((day for day in beside if was_due(day) and not holidays.name(day)), None) in delivered

    return was_due(holiday) and min(delivered) < holiday and (had_rows_beside(-_DAY) or had_rows_beside(_DAY))


def _before(day: date, span: timedelta) -> date:
    return max(day, date.min + span) - span


@dataclass
class RestDays:
    """One feed's days of rest. Its history is read only when a holiday is asked about, and once for each."""

    connection: Connection
    feed: Feed
    _habits: dict[date, Habit] = field(default_factory=dict)

    def habit(self, day: date) -> Habit:
        """Returns what to expect of the batch with this date."""
        if self.feed.holidays.name(day) is None:
            return Habit.DELIVERS
        if day not in self._habits:
            delivered = days_with_rows(self.connection, self.feed, _before(day, _REMEMBERED + _AROUND), day)
            self._habits[day] = habit_on(day, self.feed.holidays, delivered)
        return self._habits[day]

    def is_idle(self, today: date) -> bool:
        """Tells whether no rows are due during a day, on which the batch of `date_offset` days later is loaded.

        A model is idle with any of its inputs, since it may then have nothing new to be built from.
        """
        if inputs := self.feed.inputs_with_holidays:
            return any(RestDays(self.connection, each).is_idle(today) for each in inputs)
        return bool(self.feed.holidays) and self.habit(today + self.feed.date_offset * _DAY) is not Habit.DELIVERS

    def late_after(self, last: datetime, freshness: timedelta, zone: ZoneInfo) -> datetime:
        """Returns when a freshness and its grace are used up. Days of rest use up none of it."""
        allowed = freshness + grace(freshness)
        return skipping(self.is_idle, last, allowed, zone) if self.feed.holidays else last + allowed


def grace(freshness: timedelta) -> timedelta:
    """Returns the time that a run gets on top of a freshness, since it only starts when that is used up."""
    return min(max(freshness / 4, min(freshness, _LEAST_GRACE)), _MOST_GRACE)


def skipping(is_idle: Callable[[date], bool], start: datetime, span: timedelta, zone: ZoneInfo) -> datetime:
    """Returns the time that lies `span` after `start`, on a clock that stands still on idle days."""
    at, day = start.astimezone(UTC), start.astimezone(zone).date()
    end = at + span
    while at <= end:
        midnight = datetime.combine(day + _DAY, time(), zone).astimezone(UTC)
        if is_idle(day):
            end += midnight - at
        at, day = midnight, day + _DAY
    return end


def rests_on(connection: Connection, spec: EntitySpec, day: date) -> bool:
    """Tells whether no batch is expected for a date: it is a holiday, on which the entity is not known to deliver."""
    return bool(spec.holidays) and RestDays(connection, entity_feed(spec)).habit(day) is not Habit.DELIVERS


def has_rested(spec: EntitySpec, task: TaskRun) -> bool:
    """Tells whether a snapshot's load succeeded only because its date is a holiday."""
    is_snapshot = task.action == "load" and spec.mode == "snapshot"
    is_empty = task.succeeded and not (task.total_rows or spec.allow_empty)
    return bool(is_snapshot and is_empty and task.snapshot_date and spec.holidays.name(task.snapshot_date))
