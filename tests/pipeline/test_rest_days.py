from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from goldseam.config.calendars import Calendar
from goldseam.config.feeds import Feed
from goldseam.pipeline.rest_days import Habit, RestDays, habit_on, rests_on, skipping

US = Calendar.of(["US"])
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
VETERANS_DAY = date(2026, 11, 11)
THANKSGIVING, CHRISTMAS = date(2026, 11, 26), date(2026, 12, 25)


def before(day, since, without=(), weekdays=7):
    days = (since + step * DAY for step in range((day - since).days))
    return {each for each in days if each not in without and each.weekday() < weekdays}


@pytest.mark.parametrize(
    ("since", "without", "habit"),
    [
        (date(2026, 12, 1), [], Habit.UNKNOWN),
        (date(2026, 11, 12), [], Habit.DELIVERS),
        (date(2026, 11, 12), [THANKSGIVING], Habit.RESTS),
        (date(2026, 11, 12), [THANKSGIVING, THANKSGIVING + DAY], Habit.RESTS),
        (date(2026, 11, 12), [THANKSGIVING + step * DAY for step in range(-2, 3)], Habit.UNKNOWN),
        (date(2026, 11, 1), [THANKSGIVING], Habit.UNKNOWN),
        (date(2026, 8, 1), [VETERANS_DAY], Habit.DELIVERS),
        (date(2025, 12, 1), [date(2025, 12, 25)], Habit.RESTS),
        (date(2025, 12, 1), US.between(date(2026, 1, 1), CHRISTMAS), Habit.DELIVERS),
    ],
    ids=[
        "no holiday yet",
        "it delivered",
        "it rested",
        "it rested for a long weekend",
        "an outage shows nothing",
        "it did both",
        "one missed holiday among many",
        "it rests on this one alone",
        "it delivers on this one alone",
    ],
)
def test_earlier_holidays_tell_what_to_expect_at_christmas(since, without, habit):
    delivered = before(CHRISTMAS, since, without)
    assert habit_on(CHRISTMAS, US, delivered) is habit
    assert habit_on(CHRISTMAS, US, delivered | {CHRISTMAS}) is Habit.DELIVERS
    assert habit_on(CHRISTMAS + DAY, US, delivered) is Habit.DELIVERS


def test_a_holiday_on_a_weekend_says_nothing_of_a_weekday_feed():
    saturday = Calendar.of(["2026-11-14", "2026-12-25"])
    assert habit_on(CHRISTMAS, saturday, before(CHRISTMAS, date(2026, 10, 1), weekdays=5)) is Habit.UNKNOWN


def test_the_clock_stands_still_for_the_local_days_of_rest():
    zone = ZoneInfo("Europe/Berlin")
    easter = {date(2027, 3, 26), date(2027, 3, 28), date(2027, 3, 29)}.__contains__
    thursday = datetime(2027, 3, 25, 6, tzinfo=zone)
    assert skipping(easter, thursday, 17 * HOUR, zone) == thursday + 17 * HOUR
    assert skipping(easter, thursday, 27 * HOUR, zone) == datetime(2027, 3, 27, 9, tzinfo=zone)
    # The clocks change on that Sunday.
    assert skipping(easter, thursday + 2 * DAY, 27 * HOUR, zone) == datetime(2027, 3, 30, 9, tzinfo=zone)
    assert skipping(easter, thursday + DAY, HOUR, zone) == datetime(2027, 3, 27, 1, tzinfo=zone)


@pytest.mark.parametrize("holidays", [Calendar(), US], ids=["no calendar", "no holiday near"])
def test_ordinary_days_need_no_connection(holidays):
    last = datetime(2026, 8, 3, 6, tzinfo=UTC)
    rest = RestDays(None, Feed("L.t", "bronze.t", "snapshot", "L", DAY, holidays=holidays))
    assert rest.late_after(last, DAY, ZoneInfo("UTC")) == last + 27 * HOUR
    assert not rests_on(None, SimpleNamespace(holidays=Calendar()), CHRISTMAS)
