"""One tick with a clock that is ahead or behind leaves times in the store. Afterwards, all goes on as before."""

from datetime import timedelta

import pytest

from goldseam.codes.registry import Code
from tests.support.unattended import START

YEAR, DAY = timedelta(days=365), timedelta(days=1)


def wrong_tick(house, by):
    """Ticks once with the clock off by that much, and forgets what was told then; the targets that were started."""
    house.now += by
    started = house.tick()
    house.now -= by
    house.told()
    return started


def undated(house, **keys):
    house.feed("t", path="now.csv", **keys)
    house.write("landing/t/now.csv", "100")


def dated(house, days, **keys):
    house.feed("t", **keys)
    for day in days:
        house.deliver(day, "100")


@pytest.mark.parametrize("by", [YEAR, 3 * DAY, -YEAR])
def test_a_load_keeps_its_rhythm(house, by):
    undated(house, freshness="24h")
    house.tick()
    wrong_tick(house, by)
    assert house.decision("Sales_Shop").reason == "It is fresh until 2026-01-06 06:00 UTC."
    assert house.ticks("5d", every="12h") == [START + count * DAY for count in range(1, 6)]
    assert house.told() == []


def test_real_increments_go_on_although_the_first_tick_was_ahead(real_house):
    house = real_house
    house.feed("t", path="*.csv", mode="incremental", freshness="1h")
    house.write("landing/t/a.csv", "id\n1\n")
    assert wrong_tick(house, YEAR) == ["Sales_Shop"]
    for number in (2, 3):
        house.write(f"landing/t/{number}.csv", f"id\n{number}\n")
        assert (house.tick("1h"), house.tick("10m")) == (["Sales_Shop"], [])
    assert house.rows("bronze.t") == [("1",), ("2",), ("3",)]


def test_a_clock_that_is_behind_replaces_no_past_snapshot(house):
    undated(house, freshness="24h")
    house.tick()
    house.ticks("3d", every="24h")
    assert wrong_tick(house, -timedelta(hours=40)) == []


@pytest.mark.parametrize("by", [YEAR, -YEAR])
def test_missed_and_late_dates_are_still_caught_up_and_no_others(house, by):
    dated(house, [5, 7, 8, 9], freshness="24h")
    house.tick()
    house.tick("24h")
    wrong_tick(house, by)
    before = len(house.stand_in.played)
    house.tick("3d")
    house.deliver(6, "100")
    house.tick("1m")
    assert house.loaded("t") == [5, 6, 7, 8, 9]
    assert len(house.stand_in.played) == before + 4
    assert house.project.incidents() == []


@pytest.mark.parametrize("by", [YEAR, 2 * DAY, -YEAR])
@pytest.mark.parametrize("ran_before", [True, False])
def test_no_cron_slot_is_lost(house, by, ran_before):
    house.job("j", {"cron": "0 6 * * *"})
    house.now += timedelta(hours=0 if ran_before else 1)
    house.tick()
    house.now = START + timedelta(hours=1)
    wrong_tick(house, by)
    assert house.ticks("48h", every="12h") == [START + timedelta(hours=25), START + timedelta(hours=49)]


def test_continuous_jobs_and_those_that_wait_for_tables_go_on(house):
    undated(house, freshness="1h")
    house.job("always", {"continuous": True})
    house.job("after", {"table_update": "bronze.t", "min_interval": "10m"})
    house.job("later", {"table_update": "bronze.t", "wait_after_last_change": "10m"})
    assert set(wrong_tick(house, YEAR)) == {"Sales_Shop", "always", "after"}
    house.feed("t", path="now.csv")
    assert set(house.tick()) == {"always", "later"}
    house.run(None, "Sales_Shop")
    assert "after" in house.tick("1m")


@pytest.mark.parametrize("code", [Code.RAW_UNREACHABLE, Code.UNEXPECTED])
@pytest.mark.parametrize("failing", ["Sales_Shop.t", "gold.m", "j"])
def test_what_failed_while_the_clock_was_ahead_is_tried_again(house, failing, code):
    undated(house, freshness="24h")
    house.write("models/m.yml", {"sql": "select * from bronze.t", "retry_delay": "0s"})
    house.job("j", {"table_update": "gold.m"})
    house.tick()
    house.stand_in.fault = lambda name: code if name == failing else None
    wrong_tick(house, YEAR)
    house.stand_in.fault, house.stand_in.played = lambda name: None, []
    house.tick("1m")
    assert (failing in house.stand_in.played) == (failing != "j" or code == Code.RAW_UNREACHABLE)
    assert [each.status for each in house.project.status().tables] == ["OK", "OK"]
    assert house.state("select * from pending_repairs") == []


def test_a_job_is_not_repaired_for_a_date_that_is_still_to_come(house):
    undated(house)
    house.job("j", {"cron": "0 6 * * *"}, load={"load": "Sales_Shop"})
    house.stand_in.fault = lambda name: Code.RAW_UNREACHABLE
    wrong_tick(house, YEAR)
    house.stand_in.fault = lambda name: None
    house.tick("2h")
    assert [run.repairs for run in house.project.runs()] == [0]
    assert house.told() == [("ops", "opened", "RAW-UNREACHABLE")]


def test_status_shows_no_success_and_no_tick_of_the_future(house):
    undated(house, freshness="24h")
    house.tick()
    wrong_tick(house, YEAR)
    status = house.project.status()
    assert status.tables[0].succeeded_at == START
    assert status.scheduler.has_stopped and "dated 2027-01-05" in status.scheduler.message
    house.tick("24h")
    newest_first = [run.run_id for run in house.project.runs()]
    assert [each.run_id for each in house.project.table_report("t").runs] == newest_first
    assert [each.run_id for each in house.project.overview().recent["Sales_Shop.t"]] == newest_first[::-1]
    assert not house.project.scheduler_health().has_stopped
    assert house.project.at(house.now + DAY).scheduler_health().has_stopped


def test_a_success_in_the_future_does_not_end_a_failure_in_its_diagnosis(house):
    undated(house, freshness="24h")
    wrong_tick(house, YEAR)
    house.stand_in.fault = lambda name: Code.RAW_DENIED
    house.tick()
    [failure] = house.project.diagnose().failures
    assert failure.precedent.current.ended_at is None
