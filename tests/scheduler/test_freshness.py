from datetime import timedelta

import pytest

from goldseam.codes.registry import Code
from goldseam.project import workspace_of
from goldseam.scheduler.decisions import Why
from tests.support.unattended import START, minutes


def deliver(house, days, *entities):
    for day in days:
        for entity in entities or ["t"]:
            house.deliver(day, "100", entity)


def test_a_load_runs_when_its_freshness_is_used_up_and_does_not_drift(house):
    house.feed("t", freshness="24h")
    deliver(house, [5, 6])
    assert house.tick("3s") == ["Sales_Shop"]
    assert house.tick("23h 59m") == []
    assert house.decision("Sales_Shop").reason == "It is fresh until 2026-01-06 06:00 UTC."
    assert house.tick("58s") == ["Sales_Shop"]
    assert house.loaded("t") == [5, 6]
    assert house.told() == []


def test_a_run_by_hand_counts_but_a_backfill_does_not(house):
    house.feed("t", freshness="24h")
    deliver(house, [4, 5])
    house.run(4)
    assert house.decision("Sales_Shop").runs
    house.run()
    assert house.tick("1h") == []


def test_a_late_file_is_taken_when_it_comes_without_further_failed_runs(real_house):
    house = real_house
    house.feed("t", "u", freshness="24h")
    house.deliver(5, "id / 1", "t")
    house.tick()
    assert house.told() == [("ops", "opened", "RAW-EMPTY")]
    assert house.ticks("5h", every="20m") == []
    house.deliver(5, "id / 2", "u")
    assert house.tick("1m") == ["Sales_Shop"]
    assert [task.task for task in house.report.runs[0].tasks] == ["Sales_Shop.u"]
    assert house.rows("bronze.u") == [("2",)]
    assert house.told() == [("ops", "resolved", "RAW-EMPTY")]


def test_a_file_is_not_taken_before_its_marker(house):
    house.load({"t": {"path": "t/{date}.csv", "ready_marker": "{file}.done"}}, freshness="24h")
    house.tick()
    deliver(house, [5])
    assert house.tick("10m") == []
    house.write("landing/t/2026-01-05.csv.done", "")
    assert house.tick("1m") == ["Sales_Shop"]


def test_a_bad_file_is_tried_again_only_when_it_or_the_yaml_changes(house):
    house.feed("t", freshness="24h")
    house.deliver(5, "RAW-REJECTS")
    house.tick()
    assert house.ticks("3h", every="1h") == []
    house.feed("t", freshness="24h", critical=True)
    assert len(house.ticks("3h", every="1h")) == 1
    house.deliver(5, "RAW-SCHEMA")
    assert len(house.ticks("3h", every="1h")) == 1
    deliver(house, [5])
    house.tick("1m")
    assert house.loaded("t") == [5]


def test_a_file_that_comes_days_late_is_still_taken(house):
    house.feed("t", freshness="24h")
    deliver(house, [6, 7])
    house.tick()
    assert len(house.ticks("2d", every="6h")) == 2
    assert house.told() == [("ops", "opened", "RAW-EMPTY"), ("ops", "resolved", "RAW-EMPTY")]
    deliver(house, [5])
    house.tick("1m")
    assert house.loaded("t") == [5, 6, 7]
    assert house.told() == []


def test_another_failure_is_tried_ever_less_often_and_its_dates_are_caught_up(house):
    house.feed("t", freshness="24h")
    deliver(house, [5, 6])
    house.stand_in.fault = lambda name: Code.RAW_DENIED
    house.tick()
    assert minutes(house.ticks("200m", every="5m"), START) == [5, 15, 35, 75, 135, 195]
    house.tick("22h")
    house.stand_in.fault = lambda name: None
    house.ticks("2h", every="1h")
    assert house.loaded("t") == [5, 6]
    assert house.told() == [("ops", "opened", "RAW-DENIED"), ("ops", "resolved", "RAW-DENIED")]


@pytest.mark.parametrize(("limit", "days"), [(7, [5, 6, 7, 8, 9, 10]), (2, [5, 8, 9, 10]), (0, [5, 10])])
def test_dates_missed_in_downtime_are_caught_up_within_the_limit(house, limit, days):
    house.settings(catch_up_days=limit)
    house.feed("t", freshness="24h")
    house.write("models/m.yml", {"sql": "select * from bronze.t"})
    deliver(house, range(5, 11))
    house.tick()
    assert house.tick("5d") == ["Sales_Shop", "gold.m"]
    assert house.loaded("t") == days
    assert ("catch_up_days: 2" in house.report.started[0].reason) == (limit == 2)
    assert house.told() == []


def test_a_run_by_hand_after_downtime_does_not_hide_the_gap(house):
    house.feed("t", freshness="24h", date_offset=-1)
    deliver(house, range(4, 8))
    house.tick()
    house.now += timedelta(days=3)
    house.run()
    house.tick()
    assert house.loaded("t") == [4, 5, 6, 7]


def test_a_source_with_no_date_is_never_caught_up(house):
    house.load({"t": {"path": "t/{date}.csv"}, "now": {"path": "now.csv"}}, freshness="24h")
    deliver(house, range(5, 9))
    house.write("landing/now.csv", "100")
    house.tick()
    house.tick("3d")
    assert (house.loaded("t"), house.loaded("now")) == ([5, 6, 7, 8], [5, 8])


def test_a_weekly_load_does_not_ask_for_the_days_between(house):
    house.feed("t", freshness="7d")
    deliver(house, [5, 12])
    house.tick()
    house.ticks("8d", every="1d")
    assert (house.loaded("t"), house.told()) == ([5, 12], [])


def test_a_load_that_a_job_runs_in_time_is_left_to_it(house):
    house.feed("t", freshness="24h")
    house.job("nightly", {"cron": "30 6 * * *"}, shop={"load": "Sales_Shop"})
    deliver(house, [5, 6, 7])
    assert house.decision("Sales_Shop").why is Why.LEFT_TO_JOB
    for wait in ("0s", "30m", "23h 30m", "29m", "1m", "24h"):
        house.tick(wait)
    assert house.state("select distinct job from runs") == [("nightly",)]
    assert house.stand_in.played == ["Sales_Shop.t"] * 3


def test_a_busy_lock_is_waited_for_without_a_run(house):
    house.feed("t", freshness="24h")
    deliver(house, [5])
    with workspace_of(house.project).holding(workspace_of(house.project).config, "Sales_Shop", "maintain"):
        assert house.tick() == []
        assert house.decision("Sales_Shop").why is Why.LOCKED
    assert house.tick("1m") == ["Sales_Shop"]


def test_parked_and_unscheduled_loads_are_left_alone(house):
    house.feed("t", freshness="1h", enabled=False)
    house.feed("u", source="Crm")
    assert house.ticks("6h", every="3h") == []
    assert house.told() == []


def test_a_load_is_fresh_only_as_long_as_its_oldest_entity(house):
    house.feed("a", "b", freshness="24h")
    deliver(house, [5], "a", "b")
    house.tick()
    house.now += timedelta(hours=3)
    house.project.run("Sales_Shop.a")
    assert house.decision("Sales_Shop").at == START + timedelta(hours=24)
    assert house.decision("Sales_Shop", after="21h").tasks == {"Sales_Shop.b"}
