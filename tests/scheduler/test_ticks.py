import json
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from goldseam.codes.errors import LoadError, UsageError
from goldseam.codes.registry import Code
from goldseam.project import workspace_of
from goldseam.scheduler import health
from tests.support import receivers
from tests.support.receivers import HttpReceiver
from tests.support.unattended import HANG, START


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@contextmanager
def looping(project):
    stop, reports = threading.Event(), []
    thread = threading.Thread(target=project.schedule_forever, args=(stop, 0.2, reports.append))
    thread.start()
    try:
        yield reports
    finally:
        stop.set()
        thread.join()


def two_loads(house):
    for source, name in (("Shop", "t"), ("Crm", "u")):
        house.feed(name, source=source, path="now.csv", freshness="1h")
        house.write(f"landing/{name}/now.csv", "100")


def test_a_dry_run_changes_nothing(house):
    two_loads(house)
    house.job("j", {"cron": "0 6 * * *"})
    house.tick()
    house.job("k", {"cron": "0 7 * * *"})

    def dump():
        with closing(sqlite3.connect(house.root / ".goldseam/state.db")) as connection:
            return list(connection.iterdump())

    before = dump()
    report = house.project.tick(dry_run=True, at="2026-01-06T06:00")
    assert {each.target for each in report.decisions if each.runs} == {"j", "Sales_Shop", "Sales_Crm"}
    assert dump() == before


def test_a_given_time_is_the_clock_in_the_projects_zone(house):
    house.settings(timezone="Asia/Tokyo")
    two_loads(house)
    house.project.tick(at="2026-01-20T01:00")
    assert house.loaded("t") == [20]
    assert house.project.scheduler_health().last_tick_at.isoformat() == "2026-01-19T16:00:00+00:00"
    assert house.project.clock() == START
    with pytest.raises(UsageError, match="'soon' is not a time"):
        house.project.tick(at="soon")


@pytest.mark.parametrize(("text", "owner"), [("entities: [", "data"), ("roles: {silver: shop}\nfreshnes: 1h", "shop")])
def test_a_broken_file_stops_only_its_own_load_and_is_told_once(house, text, owner):
    two_loads(house)
    house.write("models/m.yml", {"sql": "select * from bronze.t", "freshness": "1h"})
    house.tick()
    house.write("loads/Shop.yml", text)
    assert house.tick("1h") == house.tick("1h") == ["Sales_Crm"]
    assert house.told() == [(owner, "opened", "CFG-INVALID-01")]
    assert "loads/Shop.yml:" in house.messages[0]["message"]
    two_loads(house)
    assert house.tick() == ["Sales_Shop", "gold.m"]
    assert house.told() == [(owner, "resolved", "CFG-INVALID-01")]


@pytest.mark.parametrize(
    "job",
    [
        {"trigger": {"cron": "0 6 * * *"}, "tasks": {"a": {"load": "Sales_Shpo"}}},
        {"trigger": {"table_update": ["silver.none"]}, "tasks": {"a": {"command": ["a"]}}},
    ],
)
def test_a_job_that_names_what_does_not_exist_is_told(house, job):
    house.write("jobs/j.yml", job)
    assert house.tick() == house.tick("1m") == []
    assert house.told() == [("ops", "opened", "CFG-INVALID-01")]


def test_the_loop_goes_on_with_its_last_config_while_the_settings_are_broken(house):
    two_loads(house)
    with looping(house.project) as reports:
        until(lambda: sum(len(report.runs) for report in reports) == 2)
        house.write("goldseam.yml", "lakes: [")
        until(lambda: house.hooks["ops"].accepted)
        house.now += timedelta(hours=1)
        until(lambda: len(house.stand_in.played) == 4)
    assert house.told() == [("ops", "opened", "CFG-INVALID-01")]


def test_a_long_run_holds_up_nothing_and_is_finished_after_a_stop(house):
    two_loads(house)
    house.stand_in.fault = lambda name: HANG if name == "Sales_Crm.u" else None
    with looping(house.project) as reports:
        # The clock may jump only once the monitors have seen both tables, and the quick run is over.
        until(lambda: any(report.runs for report in reports))
        house.now += timedelta(hours=2)
        until(lambda: house.stand_in.played.count("Sales_Shop.t") == 2 and house.hooks["ops"].accepted)
    assert house.told() == [("ops", "opened", "OPS-STALE-01")]
    assert house.project.locks() == []
    house.stand_in.fault = lambda name: None
    house.tick()
    assert house.state("select status, repairs from runs where targets = 'Sales_Crm' order by run_number")[0] == (
        "OK",
        1,
    )


def test_no_more_runs_go_at_once_than_there_are_places(house):
    house.settings(max_parallel=1)
    two_loads(house)
    house.stand_in.fault = lambda name: HANG
    with looping(house.project) as reports:
        until(lambda: len(reports) > 2 and house.stand_in.played)
    assert len(house.stand_in.played) == 1


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_several_schedulers_start_each_slot_once(house, store, request):
    if store == "postgresql":
        house.settings(state=request.getfixturevalue("postgres_url"))
        workspace_of(house.project).config  # noqa: B018
    two_loads(house)
    house.job("j", {"cron": "0 * * * *"})
    house.write("models/m.yml", {"sql": "select * from bronze.t"})
    house.project.schedule()
    for _ in range(2):
        reports = []
        ticking = [threading.Thread(target=lambda: reports.append(house.project.tick())) for _ in range(3)]  # noqa: B023
        [thread.start() for thread in ticking]
        [thread.join() for thread in ticking]
        assert [report.trouble for report in reports] == [[]] * 3
        house.now += timedelta(hours=1)
    assert sorted(house.stand_in.played) == sorted(["Sales_Shop.t", "Sales_Crm.u", "j", "gold.m"] * 2)
    assert house.state("select * from events where event = 'observer_failed'") == []


def test_the_heartbeat_is_called_and_its_failure_names_no_secret(house, monkeypatch):
    monkeypatch.setattr(health, "TIMEOUT_SECONDS", 60)
    with HttpReceiver(200, 404, receivers.HANG) as monitor:
        house.settings(heartbeat_url=f"{monitor.url}/ping/s3cret")
        troubles = [house.project.tick().trouble for _ in range(2)]
        assert [(each.method, each.path) for each in monitor.received] == [("GET", "/ping/s3cret")] * 2
        monkeypatch.setattr(health, "TIMEOUT_SECONDS", 0.5)
        troubles.append(house.project.tick().trouble)
    assert troubles == [
        [],
        ["heartbeat_url could not be called: answered HTTP 404: the URL is wrong or was revoked."],
        ["heartbeat_url could not be called: no answer within 0.5 s."],
    ]


def test_health_says_when_ticks_have_stopped(house):
    house.job("j", {"cron": "0 0 * * *"})
    assert (house.project.scheduler_health().last_tick_at, house.project.scheduler_health().has_stopped) == (
        None,
        False,
    )
    house.ticks("2h", every="1h")
    house.now += timedelta(hours=2)
    assert not house.project.scheduler_health().has_stopped
    house.now += timedelta(hours=1)
    assert house.project.scheduler_health().message.startswith("The scheduler has stopped: its last tick was 3h ago.")


SLOT = """
import os, pathlib, time
with open("slots.txt", "a") as log:
    print(os.environ["GOLDSEAM_RUN_ID"], file=log)
while pathlib.Path("hold").exists():
    time.sleep(0.05)
"""
LOOP = "import goldseam, sys, threading; goldseam.open(sys.argv[1]).schedule_forever(threading.Event(), 1)"


def test_a_scheduler_killed_and_restarted_loses_and_repeats_no_slot(lakehouse):
    job = {"trigger": {"cron": "* * * * *"}, "tasks": {"note": {"command": [sys.executable, "-c", SLOT]}}}
    lakehouse.write("jobs/j.yml", job)
    hold, log = lakehouse.write("hold", ""), lakehouse.write("slots.txt", "")

    @contextmanager
    def scheduler():
        with subprocess.Popen([sys.executable, "-c", LOOP, str(lakehouse.root)]) as process:
            try:
                yield
            finally:
                process.kill()

    with scheduler():
        until(log.read_text)
    hold.unlink()
    [killed] = log.read_text().split()
    with scheduler():
        until(lambda: lakehouse.sql(f"select status from control.runs where run_id = '{killed}'") == [("OK",)])
    runs = lakehouse.sql("select slot, repairs from control.runs order by run_number")
    assert runs[0][1] == 1
    assert len({slot for slot, _ in runs}) == len(runs)
    assert lakehouse.project.incidents() == []


def test_the_commands_print_json_and_exit_by_what_they_found(lakehouse):
    lakehouse.load({"t": {"path": "t/{date}.csv"}}, freshness="24h")
    lakehouse.deliver(5, "id / 1")
    ticked = lakehouse.cli("tick", "--at", "2026-01-05T06:00Z", "--json")
    assert (ticked.returncode, [run["status"] for run in json.loads(ticked.stdout)["runs"]]) == (0, ["OK"])
    planned = lakehouse.cli("tick", "--dry-run", "--at", "2026-01-08T06:00Z")
    assert "It missed 2026-01-06, 2026-01-07." in planned.stdout
    checked = lakehouse.cli("monitor", "--json")
    assert (checked.returncode, json.loads(checked.stdout)["findings"][0]["code"]) == (1, "OPS-STALE-01")
    series = lakehouse.write("days.csv", "date,rows\n" + "".join(f"2026-01-{day:02},100\n" for day in range(1, 9)))
    days = json.loads(lakehouse.cli("backtest", series, "--json").stdout)
    assert (days[0]["low"], days[-1]) == (None, {"date": "2026-01-08", "rows": 100, "low": 80, "high": 120})


def test_drift_goes_to_the_digest_hourly_and_control_is_copied(real_house):
    house = real_house
    house.without_chores.close()
    house.settings(config_store="deployed")
    house.feed("t")
    house.job("j", {"cron": "0 0 1 1 *"}, shop={"load": "Sales_Shop"})
    house.tick()
    assert house.told() == []
    assert len(house.rows("control.schedule_marks")) == 1
    house.feed("forgotten", source="Crm")
    house.tick("59m")
    assert house.told() == []
    house.tick("1m")
    assert house.told() == [("ops", "digest", "CFG-SYNC-01")]
    assert "Sales_Crm.forgotten" in house.messages[0]["message"]


@pytest.mark.parametrize(
    ("code", "told"), [(Code.OPS_STORAGE, []), (Code.CFG_STATE, [("ops", "digest", "CFG-SYNC-01")])]
)
def test_a_failing_control_copy_comes_after_the_loads_the_alerts_and_the_heartbeat(house, code, told):
    def refuse(workspace):
        before.append((house.loaded("t"), house.told(), house.project.scheduler_health().last_tick_at))
        raise LoadError(code, "It was refused.")

    before, house.copy_control.side_effect = [], refuse
    two_loads(house)
    house.write("landing/u/now.csv", "RAW-REJECTS")
    trouble = house.project.tick().trouble
    assert before == [([5], [("shop", "opened", "RAW-REJECTS")], START)]
    assert (
        trouble
        == [house.project.scheduler_health().trouble]
        == ["Copying control.* to the lake failed: It was refused."]
    )
    assert house.told() == told
    house.now += timedelta(hours=1)
    house.project.tick()
    assert before[1][1] + house.told() == []
    house.copy_control.side_effect = None
    house.tick("1h")
    assert [each.code for each in house.project.incidents()] == ["RAW-REJECTS"]
