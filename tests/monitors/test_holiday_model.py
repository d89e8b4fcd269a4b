from datetime import date

import pytest

import goldseam
from goldseam.config.calendars import Calendar
from goldseam.monitors.backtest import backtest
from goldseam.monitors.holiday_model import HolidayModel
from goldseam.monitors.volume_model import predict
from tests.support.holiday_feeds import DAY, daily_counts, factory, office, sensor, shop

US = Calendar.of(["US"])
THANKSGIVING = date(2024, 11, 28)


def share(days, holds):
    return sum(map(bool, map(holds, days))) / len(days)


def is_caught_if_short(day):
    return day.rows * 0.7 < day.low


@pytest.mark.parametrize(
    ("feed", "region"), [(shop, "US"), (office, "US"), (office, "JP"), (factory, "DE-BY"), (sensor, "US")]
)
def test_after_a_year_few_days_alert_and_short_ones_would(feed, region):
    holidays = Calendar.of([region])
    counts = daily_counts(feed, holidays, seed=7)
    days = backtest(counts, holidays)[400:]
    assert share(days, lambda day: day.is_low) <= 0.005
    assert share(days, lambda day: day.is_high) <= 0.005
    assert share([day for day in days if day.rows], is_caught_if_short) >= 0.95
    on_holidays = [day for day in days if holidays.name(day.date)]
    assert share(on_holidays, lambda day: day.is_low or day.is_high) <= 0.05
    if feed is office:
        seen = {holidays.name(day) for day, _ in counts[30:400] if day.weekday() < 5}
        assert max(day.high for day in on_holidays if holidays.name(day.date) in seen) < 50
    else:
        assert share([day for day in on_holidays if day.rows], is_caught_if_short) >= 0.75


@pytest.mark.parametrize(
    ("feed", "day", "factor"),
    [
        (shop, THANKSGIVING, 2),
        (shop, THANKSGIVING - DAY, 1.4),
        (office, THANKSGIVING + DAY, 1.5),
        (factory, THANKSGIVING, 0.33),
        (factory, THANKSGIVING + DAY, 0.66),
        (sensor, THANKSGIVING, 1),
    ],
)
def test_a_day_that_was_seen_once_is_held_to_what_it_brought(feed, day, factor):
    counts = [each for each in daily_counts(feed, US, noise=0.02) if each[0] >= date(2023, 10, 1)]
    bounds, rows = HolidayModel(counts, US).predict(day), dict(counts)[day]
    assert rows * 0.7 < bounds.low <= rows <= bounds.high < rows * 1.4
    assert bounds.expected == pytest.approx(dict(counts)[day - 7 * DAY] * factor, rel=0.15)


def flat(first, last, changed=()):
    days = (first + number * DAY for number in range((last - first).days))
    return [(day, dict(changed).get(day, 1000)) for day in days]


def test_the_first_holidays_are_not_judged_and_a_new_one_may_be_like_any_before():
    counts = flat(date(2024, 8, 1), THANKSGIVING, {date(2024, 9, 2): 500})
    model = HolidayModel(counts, US)
    assert model.predict(date(2024, 9, 2)) is model.predict(date(2024, 10, 14)) is None
    bounds = model.predict(THANKSGIVING)
    assert (bounds.low, bounds.high) == (400, 1200)


def test_one_outage_on_a_holiday_does_not_become_its_habit():
    counts = flat(date(2021, 10, 1), THANKSGIVING, {date(2023, 11, 23): 0})
    assert HolidayModel(counts, US).predict(THANKSGIVING).low == 800


def test_a_week_of_holidays_leaves_the_days_after_it_as_they_were():
    closed = [date(2024, 8, day) for day in range(5, 12)]
    counts, after = flat(date(2024, 6, 1), date(2024, 8, 12), dict.fromkeys(closed, 300)), date(2024, 8, 12)
    assert predict(counts, after).expected == 300
    assert HolidayModel(counts, Calendar.of(map(str, closed))).predict(after).expected == 1000


def test_without_a_calendar_it_is_the_plain_model():
    counts = daily_counts(shop, US, years=1)
    model = HolidayModel(counts, Calendar())
    assert all(model.predict(day) == predict(counts, day) for day, _ in counts[::3])


def test_the_backtest_takes_calendars_and_dates(lakehouse):
    eve = date(2024, 12, 24)
    counts = flat(date(2024, 12, 1), date(2024, 12, 28), {eve: 10, eve + DAY: 10})
    file = lakehouse.write("counts.csv", "date,rows\n" + "".join(f"{day},{rows}\n" for day, rows in counts))

    def low(**options):
        return [day.date.day for day in goldseam.backtest(file, **options) if day.is_low]

    assert (low(), low(holidays="US"), low(holidays=["US", eve])) == ([24, 25], [24], [])
    assert ": 0 low" in lakehouse.cli("backtest", file, "--holidays", "NO,2024-12-24").stdout
    with pytest.raises(goldseam.UsageError, match="US has no subdivision 'XX'"):
        low(holidays="US-XX")
