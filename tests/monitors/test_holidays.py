"""Holidays in a running project. Its clock starts on Monday, 5 January 2026."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

from goldseam.batch import BatchId
from goldseam.codes.outcome import Outcome
from goldseam.config.calendars import Calendar
from goldseam.monitors.backtest import backtest
from goldseam.monitors.monitor import volume_limits
from goldseam.pipeline.rest_days import rests_on
from goldseam.project import workspace_of
from goldseam.state import batches
from goldseam.state.batches import Delivery, Stage
from tests.support.holiday_feeds import daily_counts, shop
from tests.support.unattended import START

US, DAY, HOUR = Calendar.of(["US"]), timedelta(days=1), timedelta(hours=1)
TUESDAY, EARLIER = date(2026, 1, 6), date(2025, 12, 16)
HOLIDAYS = [str(EARLIER), str(TUESDAY)]


def remember(house, counts, hours=None):
    """Records past batches of `t`: one a day, or an increment at each of `hours`."""
    found = []
    for day, rows in counts:
        for hour in hours or [6]:
            batch_id = BatchId(day, hour) if hours else BatchId(day)
            known = {"landed_at": datetime.combine(day, time(hour), UTC), "parts": {"f": rows}}
            known["outcome"] = Outcome.ok("Loaded.", str(batch_id), rows)
            found.append(Delivery("t", batch_id, 1, "Sales_Shop.t", "earlier", Stage.ACCEPTED, **known))
    with workspace_of(house.project).store.writing() as connection:
        connection.execute(batches.batches.insert(), list(map(batches.to_row, found)))


def december(house, *, rested):
    days = (date(2025, 12, 1) + number * DAY for number in range(35))
    remember(house, [(day, 1) for day in days if not (rested and day == EARLIER)])


def states(house, moment):
    house.now = moment
    return {each.feed.table: each.state for each in house.project.monitor().timeliness}


def test_the_live_monitor_knows_what_the_backtest_does(house):
    house.feed("t", holidays="US")
    counts = daily_counts(shop, US)
    remember(house, counts)
    house.now = datetime.combine(counts[-1][0], time(12), UTC)
    days, workspace = backtest(counts, US)[-70:], workspace_of(house.project)
    assert house.project.volume_series("t", 70) == days
    for day in days[::2]:
        limits = volume_limits(workspace, workspace.config.entities["Sales_Shop.t"], day.date)
        assert (limits.low, limits.high) == (day.low, day.high)


@pytest.mark.parametrize(("rows", "status"), [(20, "OK"), (14, "FAILED"), (100, "FAILED")])
def test_on_anomaly_fail_holds_a_holiday_to_last_years(real_house, rows, status):
    house, holiday = real_house, date(2026, 1, 19)
    house.settings(holidays="US")
    house.entity(contract=None, volume={"on_anomaly": "fail"})
    days = (holiday - back * DAY for back in range(1, 420))
    remember(house, [(day, 2000 if US.name(day) else 10_000) for day in days])
    house.now = START.replace(day=19)
    assert house.send(19, "id" + " / 1" * rows * 100).status == status


@pytest.mark.parametrize(("rows", "state"), [(200, "normal"), (110, "low")])
def test_the_last_24_hours_follow_the_holiday_that_they_reach_into(house, rows, state):
    house.feed("t", path="now.csv", mode="incremental", holidays="US")
    holiday, hours = date(2026, 1, 19), [3, 9, 15, 21]
    days = [holiday - back * DAY for back in range(1, 420)]
    remember(house, [(holiday, rows), *((day, 200 if US.name(day) else 100) for day in days)], hours)
    house.now = datetime.combine(holiday, time(16), UTC)
    [judged] = [each for each in house.project.monitor().volumes if each.batch_id == "last 24 hours"]
    assert (judged.bounds.expected, judged.state) == (700, state)


@pytest.mark.parametrize("rested", [True, False])
def test_a_promised_freshness_waits_only_for_a_feed_that_rests(house, rested):
    house.feed("t", freshness="1d", holidays=HOLIDAYS)
    house.write("models/m.yml", {"sql": "select * from bronze.t", "freshness": "1d"})
    december(house, rested=rested)
    house.deliver(5, "1")
    house.run(5)
    deadline = START + 27 * HOUR + rested * DAY
    assert set(states(house, deadline).values()) == {"fresh"}
    assert states(house, deadline + HOUR) == {"bronze.t": "stale", "gold.m": "explained"}
    assert house.project.table_report("bronze.t").status.late_after == deadline
    workspace = workspace_of(house.project)
    spec = workspace.config.entities["Sales_Shop.t"]
    with workspace.store.reading() as connection:
        assert [rests_on(connection, spec, TUESDAY + days * DAY) for days in (0, 1)] == [rested, False]


def test_yesterdays_batch_rests_on_the_day_after_the_holiday(house):
    house.feed("t", freshness="1h", holidays="2026-01-05", date_offset=-1)
    house.now = START + 17 * HOUR
    house.deliver(4, "1")
    house.run()
    assert states(house, START + 42 * HOUR) == {"bronze.t": "fresh"}
    assert states(house, START + 43 * HOUR) == {"bronze.t": "stale"}


def test_a_learned_deadline_moves_when_a_holiday_is_declared(house):
    house.feed("t")
    december(house, rested=True)
    house.deliver(5, "1")
    house.run(5)
    assert states(house, START + 30 * HOUR) == {"bronze.t": "stale"}
    house.feed("t", holidays=HOLIDAYS)
    assert states(house, START + 50 * HOUR) == {"bronze.t": "fresh"}
    assert states(house, START + 52 * HOUR) == {"bronze.t": "stale"}


@pytest.mark.parametrize(
    ("rested", "text", "ending", "words"),
    [
        (True, None, ("OK", "NONE"), "2026-01-06 is a holiday (6 January), on which this feed rests."),
        (True, "id,v", ("OK", "NONE"), "on which this feed rests."),
        (None, None, ("WARN", "RAW-SUSPECT"), "do not show whether this feed rests"),
        (False, None, ("FAILED", "RAW-EMPTY"), "but this feed has delivered on holidays."),
    ],
)
def test_an_empty_holiday_pages_only_for_a_feed_that_delivers_on_them(real_house, rested, text, ending, words):
    house = real_house
    house.feed("t", holidays=HOLIDAYS)
    if rested is not None:
        december(house, rested=rested)
    if text:
        house.deliver(6, text)
    house.now += DAY
    [task] = house.run(6).tasks
    assert (task.status, task.code) == ending
    assert words in task.message
    assert [event for _, event, _ in house.told() if event != "digest"] == ["opened"] * (rested is False)


def test_a_file_that_is_not_ready_shows_that_the_feed_does_not_rest(real_house):
    house = real_house
    house.load({"t": {"path": "t/{date}.csv", "ready_marker": "_DONE"}}, holidays=HOLIDAYS)
    assert house.send(6, "id / 1").code == "RAW-EMPTY"


def test_an_empty_holiday_does_not_resolve_the_trouble_of_the_day_before(real_house):
    house = real_house
    house.feed("t", holidays=HOLIDAYS)
    house.run(5)
    house.now += DAY
    assert house.run(6).status == "WARN"
    assert [event for _, event, code in house.told() if code == "RAW-EMPTY"] == ["opened"]


@pytest.mark.parametrize("by_job", [False, True])
def test_the_scheduler_loads_a_holidays_file_that_comes_late(real_house, by_job):
    house = real_house
    house.feed("t", holidays=HOLIDAYS, **({} if by_job else {"freshness": "1d"}))
    if by_job:
        house.job("nightly", {"cron": "0 6 * * *"}, shop={"load": "Sales_Shop"})
    for day in (5, 7):
        house.deliver(day, f"id / {day}")
    assert all([house.tick(), house.tick("1d")])
    assert house.ticks("18h", every="6h") == []
    assert house.tick("6h") and not house.tick("1h")
    house.deliver(6, "id / 6")
    assert house.tick("1h") and not house.tick("1h")
    assert house.loaded("t") == [5, 6, 7]
    assert house.told() == [("data", "digest", "RAW-SUSPECT")]


def test_a_source_without_files_is_asked_once_more_for_a_holiday(real_house):
    house = real_house
    house.write("feed.py", "def rows(day):\n    return [] if day.endswith('06') else [{'day': day}]\n")
    entities = {"t": {"function": "feed:rows", "params": {"day": "{date}"}}}
    house.load(entities, connection={"type": "python"}, freshness="1d", holidays=HOLIDAYS)
    house.tick()
    house.ticks("3d", every="8h")
    assert [day for (day,) in house.state("select batch_id from task_runs order by ended_at, batch_id")] == [
        f"2026-01-0{day}" for day in (5, 6, 6, 7, 8)
    ]


@pytest.mark.parametrize(("rested", "missing"), [(True, []), (False, [str(TUESDAY)])])
def test_a_holiday_that_no_run_asked_for_is_a_gap_only_for_a_feed_that_delivers(house, rested, missing):
    house.feed("t", freshness="1d", holidays=HOLIDAYS)
    december(house, rested=rested)
    for day in (5, 7):
        house.now = START.replace(day=day)
        house.send(day, "1")
    [table] = house.project.status().tables
    assert (table.condition, list(table.missing_batches)) == ("incomplete" if missing else "ok", missing)
