from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from goldseam.codes.registry import Code
from goldseam.project import workspace_of
from goldseam.scheduler.decisions import Why
from tests.support.unattended import START, minutes


def slots(house):
    return [slot.partition("@")[2] for (slot,) in house.state("select slot from runs order by run_number")]


@pytest.mark.parametrize(("cron", "started"), [("55 5 * * *", ["j"]), ("0 6 * * *", ["j"]), ("0 2 * * *", [])])
def test_a_first_tick_runs_only_a_slot_that_has_just_come(house, cron, started):
    house.job("j", {"cron": cron})
    assert house.tick() == started
    assert house.tick("1m") == []


@pytest.mark.parametrize(
    ("evening", "expected"),
    [
        (datetime(2026, 3, 28, 23, tzinfo=UTC), ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]),
        (datetime(2026, 10, 24, 23, tzinfo=UTC), ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]),
    ],
)
@pytest.mark.parametrize("every", ["10m", "100m"])
def test_each_night_of_a_clock_change_has_one_run(house, evening, expected, every):
    house.job("j", {"cron": "30 2 * * *", "timezone": "Europe/Berlin"})
    house.now = evening
    house.tick()
    house.ticks("5h", every)
    house.tick("22h")
    assert slots(house) == expected


def test_an_hourly_job_runs_in_both_repeated_hours(house):
    house.settings(timezone="Europe/Berlin")
    house.job("j", {"cron": "30 * * * *"})
    house.now = datetime(2026, 10, 25, 0, tzinfo=UTC)
    house.ticks("2h", every="30m")
    assert slots(house) == ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]


def test_missed_slots_are_one_run_and_their_dates_are_caught_up(house):
    house.feed("t")
    house.write("models/m.yml", {"sql": "select * from bronze.t"})
    house.job("j", {"cron": "0 6 * * *"}, shop={"load": "Sales_Shop"}, m={"model": "m"}, tidy={"command": ["tidy"]})
    for day in (5, 6, 7, 8):
        house.deliver(day, "100")
    house.tick()
    assert house.tick("3d 20h") == ["j", "Sales_Shop"]
    assert house.loaded("t") == [5, 6, 7, 8]
    assert house.stand_in.played.count("tidy") == 2
    assert not any(table.behind for table in house.project.status().tables)
    assert house.told() == []


def test_a_changed_or_unparked_schedule_owes_nothing_for_the_past(house):
    house.job("j", {"cron": "0 0 1 1 *"})
    house.tick()
    house.job("j", {"cron": "0 2 * * *"})
    assert house.tick("2d") == []
    house.write("jobs/j.yml", {"enabled": False, "trigger": {"cron": "0 2 * * *"}, "tasks": {"j": {"command": ["j"]}}})
    assert house.tick("1d") == []
    house.job("j", {"cron": "0 2 * * *"})
    assert house.tick("1d") == []
    assert house.tick("20h") == ["j"]


def test_a_slot_waits_for_a_busy_lock_and_is_not_lost(house):
    house.feed("t")
    house.deliver(5, "100")
    house.job("j", {"cron": "0 6 * * *"}, shop={"load": "Sales_Shop"})
    with workspace_of(house.project).holding(workspace_of(house.project).config, "Sales_Shop", "maintain"):
        assert house.tick() == []
    assert house.tick("2h") == ["j"]


@pytest.fixture
def change(house):
    house.feed("t", "u", path="now.csv")
    return lambda name: (house.write(f"landing/{name}/now.csv", "100"), house.run(None, f"Sales_Shop.{name}"))


@pytest.mark.parametrize(("condition", "after_one"), [("any", ["j"]), ("all", [])])
def test_a_job_starts_when_any_or_all_of_its_tables_change(house, change, condition, after_one):
    house.job("j", {"table_update": ["bronze.t", "Bronze.U"], "condition": condition})
    assert house.tick() == []
    for _ in range(2):
        change("t")
        assert house.tick("1m") == after_one
        change("u")
        assert house.tick("1m") == ["j"]
        assert house.tick("1m") == []


def test_both_delays_hold_a_job_back(house, change):
    house.job("j", {"table_update": ["bronze.t"], "wait_after_last_change": "2m", "min_interval": "10m"})
    change("t")
    assert house.tick("1m") == []
    change("t")
    assert minutes(house.ticks("2m", every="1m"), START) == [3]
    change("t")
    assert minutes(house.ticks("15m", every="1m"), START) == [13]


def test_a_job_does_not_trigger_itself(house, change):
    house.job("j", {"table_update": ["bronze.t"]}, t={"load": "Sales_Shop.t"})
    change("t")
    assert len(house.ticks("5m", every="1m")) == 1


@pytest.mark.parametrize("name", ["crm", "watch.crm"])
def test_another_tools_commits_start_jobs_and_models_but_its_compaction_does_not(real_house, name):
    house, rows = real_house, pa.table({"id": [1]})
    house.now = datetime.now(UTC) + timedelta(hours=1)
    house.settings(watch={"crm": {"path": "lake/other/crm"}})
    house.write("models/follows.yml", {"sql": "select count(*) as n from watch.crm"})
    house.write("models/in_job.yml", {"sql": "select 1 as n"})
    house.job("j", {"table_update": [name]}, m={"model": "in_job"})
    for _ in range(2):
        write_deltalake(house.root / "lake/other/crm", rows, mode="append")
        assert house.decision("j").runs
        assert sorted(house.tick("1m")) == ["gold.follows", "j"]
    house.delta("other.crm").optimize.compact()
    assert house.tick("1m") == []
    assert house.rows("gold.follows") == [(2,)]


def test_a_continuous_job_backs_off_exponentially_and_recovers(house):
    house.job("j", {"continuous": True})
    house.stand_in.fault = lambda name: Code.OPS_COMMAND
    house.tick()
    assert [(time - START).seconds for time in house.ticks("8m", every="30s")] == [30, 90, 210, 450]
    assert house.decision("j").why is Why.BACKING_OFF
    house.stand_in.fault = lambda name: None
    assert house.tick("8m") == house.tick("1s") == house.tick("1s") == ["j"]
    assert house.told() == [("ops", "opened", "OPS-COMMAND-01"), ("ops", "resolved", "OPS-COMMAND-01")]


def test_models_follow_their_inputs_once_and_in_order(house):
    house.feed("t", freshness="24h", path="now.csv")
    house.feed("u", freshness="24h", path="now.csv", source="Crm")
    house.write("models/a_top.yml", {"sql": "select * from gold.both, bronze.t"})
    house.write("models/both.yml", {"sql": "select * from bronze.t, bronze.u"})
    for name in "tu":
        house.write(f"landing/{name}/now.csv", "100")
    for wait in ("0s", "24h"):
        assert house.tick(wait)[2:] == ["gold.both", "gold.a_top"]
    assert house.tick("1h") == []
    house.write("models/a_top.yml", {"sql": "select 1 from gold.both, bronze.t"})
    assert house.tick("1m") == ["gold.a_top"]


def test_a_failing_model_waits_for_new_inputs_or_new_sql(house, change):
    house.write("models/m.yml", {"sql": "select * from bronze.t"})
    assert house.tick() == []
    house.stand_in.fault = lambda name: Code.RAW_EXPECTATION if name == "gold.m" else None
    change("t")
    assert len(house.ticks("6h", every="1h")) == 1
    change("t")
    assert len(house.ticks("6h", every="1h")) == 1
    house.stand_in.fault = lambda name: None
    house.write("models/m.yml", {"sql": "select 1 from bronze.t"})
    assert len(house.ticks("6h", every="1h")) == 1
    assert house.told() == [("analytics", "opened", "RAW-EXPECTATION"), ("analytics", "resolved", "RAW-EXPECTATION")]
