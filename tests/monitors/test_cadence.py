import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from goldseam.monitors.cadence import expected_by

BERLIN = ZoneInfo("Europe/Berlin")
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).astimezone(UTC)


def feed(runs, until, since="2026-01-05", step=HOUR, jitter=0, clock=BERLIN):
    """A commit at every step for which `runs` holds on the feed's clock, up to `jitter` minutes late."""
    chance = random.Random(11)
    moments = (at(since) + number * step for number in range((at(until) - at(since)) // step + 1))
    return [moment + chance.uniform(0, jitter) * MINUTE for moment in moments if runs(moment.astimezone(clock))]


def false_alarms(commits, start):
    """The commits, of about 40 from `start` on, that came after the deadline set by those before them."""
    every = max((len(commits) - start) // 40, 1) | 1
    indexes = range(start, len(commits), every)
    return [commits[index] for index in indexes if commits[index] > expected_by(commits[:index], BERLIN)]


def daily(time):
    return time.hour == 6


def weekdays(time):
    return time.hour == 6 and time.weekday() < 5


def office_hours(time):
    return 9 <= time.hour <= 17 and time.weekday() < 5


@pytest.mark.parametrize(
    ("runs", "last", "on_time", "late"),
    [
        (lambda time: True, "2026-03-04 10:00", "2026-03-04 11:15", "2026-03-04 12:00"),
        (daily, "2026-03-04 06:00", "2026-03-05 08:00", "2026-03-05 12:00"),
        (weekdays, "2026-03-04 06:00", "2026-03-05 08:00", "2026-03-05 12:00"),
        (weekdays, "2026-03-06 06:00", "2026-03-09 08:00", "2026-03-09 12:00"),
        (weekdays, "2026-01-09 06:00", "2026-01-12 08:00", "2026-01-12 12:00"),
        (office_hours, "2026-03-04 11:00", "2026-03-04 12:15", "2026-03-04 13:00"),
        (office_hours, "2026-03-04 17:00", "2026-03-05 09:15", "2026-03-05 11:00"),
        (office_hours, "2026-03-06 17:00", "2026-03-09 09:15", "2026-03-09 11:00"),
        (lambda time: daily(time) and time.weekday() == 0, "2026-03-02 06:00", "2026-03-09 18:00", "2026-03-10 12:00"),
        (lambda time: daily(time) and time.day == 1, "2026-07-01 06:00", "2026-08-03 06:00", "2026-08-05 06:00"),
    ],
)
def test_a_feed_is_late_soon_after_its_next_commit_was_due(runs, last, on_time, late):
    assert at(on_time) < expected_by(feed(runs, last, jitter=5), BERLIN) < at(late)


FEEDS = {
    "hourly": (lambda time: True, 10),
    "daily": (daily, 20),
    "daily, give or take hours": (daily, 240),
    "at two at night": (lambda time: time.hour == 2, 0),
    "twice a day": (lambda time: time.hour in (6, 12), 15),
    "weekdays": (weekdays, 45),
    "Monday, Wednesday, Friday": (lambda time: daily(time) and time.weekday() in (0, 2, 4), 30),
    "office hours": (office_hours, 10),
    "every three days": (lambda time: daily(time) and time.toordinal() % 3 == 0, 30),
    "every five hours": (lambda time: time.timestamp() // 3600 % 5 == 0, 5),
    "weekly": (lambda time: daily(time) and time.weekday() == 6, 120),
    "fortnightly": (lambda time: daily(time) and time.toordinal() % 14 == 0, 120),
    "first workday": (lambda time: weekdays(time) and (time.day == 1 or (time.day <= 3 and not time.weekday())), 60),
}


@pytest.mark.parametrize("name", FEEDS)
@pytest.mark.parametrize("clock", [BERLIN, UTC], ids=["local", "utc"])
def test_a_punctual_feed_is_not_late_in_a_year_with_both_clock_changes(name, clock):
    runs, jitter = FEEDS[name]
    commits = feed(runs, "2026-11-20", jitter=jitter, clock=clock)
    start = next(index for index in range(4, len(commits)) if commits[index] - commits[0] > 15 * DAY)
    # A feed at 02:00 local time has no such hour on the night when the clocks go forward.
    skipped = [at("2026-03-30 02:00")] if name == "at two at night" and clock is BERLIN else []
    assert set(false_alarms(commits, start)) <= set(skipped)


@pytest.mark.parametrize("night", ["2026-03-29", "2026-10-25"])
def test_an_hourly_feed_is_watched_through_a_clock_change(night):
    commits = feed(lambda time: True, f"{night} 08:00", since=f"{night[:8]}01")
    for index in range(len(commits) - 12, len(commits)):
        assert HOUR < expected_by(commits[: index + 1], BERLIN) - commits[index] < 3 * HOUR


@pytest.mark.parametrize("mean", [5 * MINUTE, 2 * HOUR, DAY])
def test_random_arrivals_are_seldom_late(mean):
    chance, commits = random.Random(2), [at("2026-01-05")]
    while len(commits) < 400 or commits[-1] - commits[0] < 15 * DAY:
        commits.append(commits[-1] + chance.expovariate(1) * mean)
    assert len(false_alarms(commits, len(commits) * 2 // 3)) <= 1
    assert expected_by(commits, BERLIN) - commits[-1] < 25 * mean


@pytest.mark.parametrize(
    "extra",
    [
        [at("2026-02-25 14:00") + number * MINUTE for number in range(500)],
        [at("2026-03-04 06:00") + number * 20 * MINUTE for number in range(30)],
        [at("2026-01-05 06:00") + days * DAY + minutes * MINUTE for days in range(58) for minutes in (1, 2, 9)],
        [at("2026-01-05 15:00") + days * DAY for days in range(0, 58, 4)],
    ],
    ids=["a backfill", "reruns today", "several commits a run", "frequent reruns"],
)
def test_extra_commits_do_not_move_the_deadline(extra):
    commits = feed(daily, "2026-03-04 06:00") + extra
    assert at("2026-03-05 08:00") < expected_by(commits, BERLIN) < at("2026-03-05 12:00")


@pytest.mark.parametrize(("runs", "limit"), [(daily, 30 * HOUR), (lambda time: True, 2 * HOUR)])
def test_a_past_outage_teaches_nothing(runs, limit):
    commits = [each for each in feed(runs, "2026-03-04 06:00") if not at("2026-02-10") < each < at("2026-02-28")]
    assert expected_by(commits, BERLIN) - commits[-1] < limit


def test_a_stream_is_late_within_the_hour():
    commits = feed(lambda time: True, "2026-01-14 12:00", step=MINUTE)
    assert 10 * MINUTE < expected_by(commits, BERLIN) - commits[-1] < HOUR


@pytest.mark.parametrize(
    "commits", [[], feed(daily, "2026-01-07 06:00"), feed(lambda time: True, "2026-01-05 20:00", step=MINUTE)]
)
def test_a_short_history_is_still_learning(commits):
    assert expected_by(commits, BERLIN) is None


def test_times_without_a_zone_are_refused():
    with pytest.raises(ValueError, match="time zone"):
        expected_by([datetime(2026, 1, 1)], BERLIN)


def test_any_history_gives_a_deadline_after_its_last_commit_or_none():
    chance = random.Random(1)
    for _ in range(500):
        span = chance.choice([2, 6, 20, 900]) * DAY
        commits = [at("2026-03-26") + chance.random() * span for _ in range(chance.randrange(30))]
        deadline = expected_by(commits, BERLIN)
        assert deadline is None or deadline > max(commits)


@pytest.mark.parametrize(
    ("runs", "last", "deadline"),
    [
        (daily, "2026-03-05 06:00", "2026-03-07 09:00"),
        (weekdays, "2026-03-05 06:00", "2026-03-10 09:00"),
        (office_hours, "2026-03-05 17:00", "2026-03-10 09:30"),
        (office_hours, "2026-03-05 12:00", "2026-03-05 13:30"),
        (lambda time: True, "2026-03-05 23:00", "2026-03-07 00:30"),
    ],
)
def test_a_deadline_passes_over_idle_days_to_the_next_that_has_commits(runs, last, deadline):
    friday_and_monday = {at(f"2026-03-0{day} 12:00").date() for day in (6, 9)}
    assert expected_by(feed(runs, last), BERLIN, friday_and_monday.__contains__) == at(deadline)
