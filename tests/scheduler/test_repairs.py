import pytest

from goldseam.codes.registry import Code
from goldseam.project import workspace_of
from goldseam.state import locks
from goldseam.state.locks import Lock, Process
from tests.support.unattended import KILL_RUNNER, KILL_WORKER, START, minutes

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")

OPENED, RESOLVED = ("ops", "opened", "RAW-UNREACHABLE"), ("ops", "resolved", "RAW-UNREACHABLE")


@pytest.fixture
def down(house):
    """The source of `t` does not answer, while that of `u` does."""
    house.feed("t", "u", path="now.csv", freshness="24h", retries=0)
    for name in "tu":
        house.write(f"landing/{name}/now.csv", "100")
    house.stand_in.fault = lambda name: Code.RAW_UNREACHABLE if name.endswith(".t") else None
    return house


def mend(house):
    house.stand_in.fault = lambda name: None


def test_a_blip_is_repaired_in_the_same_run_and_nobody_is_told(down):
    down.tick()
    down.tick("1m")
    mend(down)
    down.ticks("10m", every="1m")
    assert down.state("select status, repairs from runs") == [("OK", 2)]
    assert down.stand_in.played.count("Sales_Shop.u") == 1
    assert down.told() == []


def test_an_outage_is_told_after_five_repairs_and_once(down):
    down.tick()
    assert minutes(down.ticks("30m", every="1m"), START) == [1, 3, 7, 15]
    assert down.told() == []
    down.tick("1m")
    assert down.told() == [OPENED]
    assert len(down.ticks("3h", every="20m")) <= 3
    mend(down)
    down.tick("1h")
    assert down.told() == [RESOLVED]


def test_newer_slots_do_not_leave_a_failure_untold(down):
    down.feed("t", "u", path="now.csv", retries=0)
    down.job("j", {"cron": "*/5 * * * *"}, shop={"load": "Sales_Shop"})
    down.tick()
    down.ticks("50m", every="5m")
    assert down.told() == [OPENED]
    assert down.stand_in.played.count("Sales_Shop.u") == 11
    mend(down)
    down.ticks("10m", every="5m")
    assert down.told() == [RESOLVED]
    assert down.state("select * from pending_repairs") == []


def test_rare_ticks_do_not_keep_a_failure_quiet_for_days(down):
    down.tick()
    down.ticks("8h", every="4h")
    assert down.told() == [OPENED]


def test_a_failure_is_told_when_its_job_is_taken_off_the_schedule(down):
    down.feed("t", "u", path="now.csv", retries=0)
    down.job("j", {"cron": "0 6 * * *"}, shop={"load": "Sales_Shop"})
    down.tick()
    down.job("j", None, shop={"load": "Sales_Shop"})
    assert down.tick("1m") == []
    assert down.told() == [OPENED]


def test_a_command_with_no_retries_is_never_run_twice(house):
    house.job("j", {"cron": "0 6 * * *"}, pay={"command": ["pay"], "retries": 0})
    house.stand_in.fault = lambda name: KILL_WORKER
    house.tick()
    house.ticks("10m", every="5m")
    assert house.stand_in.played == ["pay"]
    assert house.told() == [("ops", "opened", "OPS-CRASH-01")]


def test_a_dead_run_is_one_alert_and_is_finished_once_its_lock_is_released(down):
    down.stand_in.fault = lambda name: KILL_RUNNER
    down.tick()
    mend(down)
    assert down.ticks("36h", every="6h") == []
    assert down.told() == [("ops", "opened", "OPS-LOCK-01")]
    [holding] = down.project.locks()
    down.project.unlock("Sales_Shop", holding.lock.holder, "it is gone")
    down.tick("1m")
    assert (down.loaded("t"), down.loaded("u")) == ([6], [6])
    assert down.told() == [("ops", "resolved", "OPS-LOCK-01")]


def test_a_dead_run_heals_unasked_where_dead_holders_are_released(down):
    down.settings(locks={"release_dead_holders": True})
    down.stand_in.fault = lambda name: KILL_RUNNER
    down.tick()
    mend(down)
    down.tick("1m")
    assert down.state("select status, repairs from runs") == [("OK", 1)]
    assert down.told() == []


def test_a_lock_held_from_another_host_is_reported_after_its_time_and_never_released(down):
    mend(down)
    with workspace_of(down.project).store.writing() as connection:
        locks.acquire(connection, Lock("Sales_Shop", "far-away", Process("elsewhere", "", 1, 0), down.now))
    assert (down.tick("3h"), down.told()) == ([], [])
    assert down.ticks("2d", every="12h") == []
    assert down.told() == [("ops", "opened", "OPS-LOCK-01")]
    assert "goldseam unlock Sales_Shop --run-id far-away" in down.messages[0]["message"]
    assert [table.partition(".")[2] for table in down.messages[0]["tables"]] == ["t", "u"]
    down.project.unlock("Sales_Shop", "far-away", "the host is gone")
    assert down.tick("1m") == ["Sales_Shop"]
    assert down.told() == [("ops", "resolved", "OPS-LOCK-01")]


def test_a_run_on_a_lost_host_is_taken_over_once_its_lock_is_released(down):
    down.stand_in.fault = lambda name: KILL_RUNNER
    down.tick()
    mend(down)
    with workspace_of(down.project).store.writing() as connection:
        for table in ("runs", "locks"):
            connection.exec_driver_sql(f"update {table} set host = 'elsewhere'")
    assert down.tick("1h") == []
    down.project.unlock("Sales_Shop", down.project.locks()[0].lock.holder, "the host is gone")
    down.tick("1m")
    assert down.state("select status, repairs from runs") == [("OK", 1)]
