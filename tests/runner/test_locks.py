import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from sqlalchemy import text

from goldseam import UsageError
from goldseam.pipeline.tables import LockedTables
from goldseam.project import workspace_of
from tests.support.crashes import PATIENCE_SECONDS, Existing, Kill, killed, processes
from tests.support.jobs import answer, feed, let_go, pid_in, started
from tests.support.lakehouse import KEYED

LOAD = "Sales_Shop"


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_store(request, lakehouse):
    if request.param == "postgresql":
        lakehouse.settings(state=request.getfixturevalue("postgres_url"))


def run_day_one(lakehouse):
    return lakehouse.run(1)


def repair(lakehouse):
    return lakehouse.project.repair()


@pytest.fixture
def dead(lakehouse):
    """The id of a run that died just after taking the lock."""
    lakehouse.entity()
    lakehouse.deliver(1, "id,v / 1,1")
    assert lakehouse.project.locks() == []
    assert killed(lakehouse.root, Kill(step=2), run_day_one)
    with workspace_of(lakehouse.project).store.reading() as connection:
        return connection.scalar(text("SELECT run_id FROM runs"))


def move_to_another_host(lakehouse):
    with workspace_of(lakehouse.project).store.writing() as connection:
        for table in ("runs", "locks"):
            connection.execute(text(f"UPDATE {table} SET host = 'elsewhere'"))


def contend(root, target, barrier, results):
    with closing(Existing(root)) as lakehouse:
        barrier.wait(PATIENCE_SECONDS)
        results.put(lakehouse.run(1, target).code)


def at_once(lakehouse, targets):
    barrier, results = processes.Barrier(len(targets)), processes.SimpleQueue()
    rivals = [processes.Process(target=contend, args=(lakehouse.root, each, barrier, results)) for each in targets]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join(PATIENCE_SECONDS)
        rival.kill()
    assert [rival.exitcode for rival in rivals] == [0] * len(targets)
    return [results.get() for _ in rivals]


@pytest.mark.usefixtures("on_each_store")
def test_eight_processes_on_one_load_write_one_at_a_time(lakehouse):
    lakehouse.entity(KEYED | {"write": "append"})
    lakehouse.deliver(1, "id,v / 1,1 / 2,2 / 3,-3")
    codes = at_once(lakehouse, [LOAD] * 8)
    assert set(codes) - {"OPS-BUSY-01"} == {"RAW-QUARANTINE"}
    assert [len(lakehouse.rows(f"{schema}.t")) for schema in ("bronze", "silver", "quarantine")] == [3, 2, 1]
    held = lakehouse.sql("select acquired_at, released_at from control.lock_history order by holding_id")
    assert len(held) == codes.count("RAW-QUARANTINE") and all(released for _, released in held)


@pytest.mark.usefixtures("on_each_store")
def test_eight_different_loads_at_once_all_succeed(lakehouse):
    for n in range(8):
        lakehouse.load({f"t{n}": {"path": "t/{date}.csv", "contract": KEYED}}, source=f"S{n}")
    lakehouse.deliver(1, "id,v / 1,1")
    assert at_once(lakehouse, [f"Sales_S{n}" for n in range(8)]) == ["NONE"] * 8
    assert [lakehouse.rows(f"silver.t{n}") for n in range(8)] == [[(1, 1)]] * 8


@pytest.mark.usefixtures("on_each_store")
def test_a_live_holder_is_busy_and_once_unlocked_cannot_commit(lakehouse):
    feed(lakehouse, hold=True)
    project = lakehouse.project
    with started(lakehouse, "run") as first:
        worker = psutil.Process(pid_in(lakehouse.root / "calls"))
        worker.suspend()
        [holding] = project.locks()
        holder = holding.lock.holder
        assert (holding.alive, holding.lock.process.host) == (True, socket.gethostname())
        lakehouse.now = datetime.now(UTC) + timedelta(days=9)
        assert lakehouse.run().code == "OPS-BUSY-01"
        lakehouse.now = None
        with pytest.raises(UsageError, match="still going"):
            project.repair(holder)
        with pytest.raises(UsageError, match="is alive"):
            project.unlock(LOAD, holder, "stuck")
        project.unlock(LOAD, holder, "stuck", force=True)
        assert lakehouse.run().status == "OK"
        let_go(lakehouse)
        worker.resume()
        status, result = answer(first)
    assert (status, result["code"]) == (1, "OPS-BUSY-01")
    assert (lakehouse.rows("silver.t"), lakehouse.rows("bronze.t")) == ([(1, 1)], [(1, 1)])


@contextmanager
def paused_before_silver(monkeypatch, run):
    """Stops `run` between its last look at the lock and its commit."""
    paused, resume, confirm = threading.Event(), threading.Event(), LockedTables.confirm

    def confirm_and_pause(tables):
        confirm(tables)
        with tables.store.reading() as connection:
            announced = connection.scalar(text("SELECT count(*) FROM batches WHERE unsettled AND stage = 'landed'"))
        if announced and not paused.is_set():
            paused.set()
            resume.wait(PATIENCE_SECONDS)

    monkeypatch.setattr(LockedTables, "confirm", confirm_and_pause)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        try:
            assert paused.wait(PATIENCE_SECONDS)
            yield running
        finally:
            resume.set()


def test_a_holder_paused_past_its_last_check_cannot_commit_over_its_successor(lakehouse, monkeypatch):
    lakehouse.entity(retries=0)
    lakehouse.send(1, "id,v / 1,1")
    with paused_before_silver(monkeypatch, lambda: lakehouse.send(2, "id,v / 2,111")) as first:
        lakehouse.project.unlock(LOAD, lakehouse.project.locks()[0].lock.holder, "stuck", force=True)
        assert lakehouse.send(2, "id,v / 2,2").status == "OK"
    assert first.result().failed
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2)]


def test_a_dead_holder_is_reported_with_the_command_that_releases_it(lakehouse, dead):
    refused = lakehouse.run(1)
    assert refused.code == lakehouse.project.show(dead).code == "OPS-LOCK-01"
    assert f"goldseam unlock {LOAD} --run-id {dead} --reason" in refused.message
    [held] = json.loads(lakehouse.cli("locks", "--json").stdout)
    assert (held["target"], held["run_id"], held["alive"]) == (LOAD, dead, False)
    assert lakehouse.cli("unlock", LOAD, "--run-id", dead, "--reason", "host rebooted").returncode == 0
    assert lakehouse.sql("select is_locked, released_reason from control.lock_history") == [(False, "host rebooted")]


def test_unlock_needs_the_holder_and_a_reason(lakehouse, dead):
    lakehouse.write("models/m.yml", {"sql": "select 1 as one"})
    for target, holder, reason, why in (
        (LOAD, dead, " \t", "not blank"),
        (LOAD, "another", "gone", f"held by run {dead}"),
        ("gold.m", dead, "gone", "not locked"),
        ("Sales_Shoe", dead, "gone", "Unknown target"),
    ):
        with pytest.raises(UsageError, match=why):
            lakehouse.project.unlock(target, holder, reason, force=True)
    assert len(lakehouse.project.locks()) == 1


def test_a_repair_holds_under_an_id_of_its_own(lakehouse, dead):
    lakehouse.project.unlock(LOAD, dead, "gone")
    assert killed(lakehouse.root, Kill(step=2), repair)
    with pytest.raises(UsageError, match=f"held by run {dead}.2"):
        lakehouse.project.unlock(LOAD, dead, "gone")
    lakehouse.project.unlock(LOAD, f"{dead}.2", "gone")
    assert (repair(lakehouse).status, lakehouse.sql("select run_id from control.locks")) == ("OK", [(f"{dead}.3",)])


def test_a_project_may_release_holders_that_are_proved_dead(lakehouse, dead):
    lakehouse.settings(locks={"release_dead_holders": True})
    assert (lakehouse.run(1).status, lakehouse.project.show(dead).code) == ("OK", "OPS-CRASH-01")
    [(reason,)] = lakehouse.sql(f"select released_reason from control.lock_history where run_id = '{dead}'")
    assert "is gone" in reason


def test_time_reports_a_holder_on_another_host_and_never_releases_it(lakehouse, dead):
    lakehouse.settings(locks={"release_dead_holders": True, "zombie_after": "1h"})
    move_to_another_host(lakehouse)
    assert lakehouse.run(1).code == "OPS-BUSY-01"
    lakehouse.now = datetime.now(UTC) + timedelta(hours=2)
    assert lakehouse.run(1).code == "OPS-LOCK-01"
    assert [holding.alive for holding in lakehouse.project.locks()] == [None]
    with pytest.raises(UsageError, match="still going"):
        lakehouse.project.repair(dead)
    lakehouse.project.unlock(LOAD, dead, "the host is gone")
    assert lakehouse.project.repair(dead).status == "OK"


def test_a_run_on_another_host_that_holds_no_lock_is_repaired_only_once_canceled(lakehouse):
    lakehouse.entity()
    lakehouse.deliver(1, "id,v / 1,1")
    assert lakehouse.project.locks() == []
    assert killed(lakehouse.root, Kill(step=1), run_day_one)
    move_to_another_host(lakehouse)
    with pytest.raises(UsageError, match="still going"):
        repair(lakehouse)
    lakehouse.project.cancel()
    assert repair(lakehouse).status == "OK"
