"""A state store that fails after a task's commit changes neither the run's result nor its later record."""

import json
import os
from contextlib import contextmanager
from itertools import count

import pytest
from sqlalchemy import text

from goldseam.cli.app import main
from goldseam.lake.writer import Writer
from goldseam.project import workspace_of
from goldseam.runner.observers import Observer
from goldseam.runner.plan import RunRequest
from goldseam.state.store import Store
from tests.support.crashes import DAY, SCENARIOS, Kill, Sweep, killed, lake_and_watermarks, run_log

resource = pytest.importorskip("resource", reason="needs POSIX limits")


@contextmanager
def store_filling_up(lakehouse, table, transactions=0):
    """Lets the store's log grow no more, from that many transactions after the commit that publishes to the table.

    Gives a list that holds True once that point has come.
    """
    limits, left, filled = resource.getrlimit(resource.RLIMIT_FSIZE), [], []
    commit, writing = Writer.apply, Store.writing

    def committing(writer, target, change):
        committed = commit(writer, target, change)
        if target.name == table and "outcome" in change.note:
            left.append(transactions)
        return committed

    def counting(store):
        if left and (left.append(left.pop() - 1) or left[0] == -1):
            size = os.path.getsize(lakehouse.root / ".goldseam/state.db-wal")
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            filled.append(True)
        return writing(store)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Writer, "apply", committing)
        patch.setattr(Store, "writing", counting)
        try:
            yield filled
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["resend", "changed file", "model"])
def test_at_every_transaction_after_the_commit(tmp_path, name):
    scenario = SCENARIOS[name]
    sweep = Sweep(scenario, tmp_path)
    with sweep.copy() as undisturbed:
        right = scenario.run(undisturbed)
        state, log = lake_and_watermarks(undisturbed), run_log(undisturbed)
    for transactions in count():
        with sweep.copy() as lakehouse:
            with store_filling_up(lakehouse, scenario.table, transactions) as filled:
                result = scenario.run(lakehouse)
            if not filled:
                break
            assert (result.status, result.code) == (right.status, right.code), transactions
            assert result.tasks[0].to_json() == right.tasks[0].to_json()
            assert lakehouse.project.locks() == lakehouse.project.incidents() == []
            assert run_log(lakehouse) == log
            assert lake_and_watermarks(lakehouse) == state
    assert transactions > 2


def test_the_command_exits_0_and_says_what_is_not_on_record(lakehouse, capsys, monkeypatch):
    SCENARIOS["first snapshot"].prepare(lakehouse)
    monkeypatch.setattr("goldseam.opening.open_project", lambda *_, **__: lakehouse.project)
    with store_filling_up(lakehouse, "silver.t"), pytest.raises(SystemExit) as ending:
        main(["run", "--date", f"2026-01-0{DAY}"])
    printed = capsys.readouterr().out
    assert ending.value.code == 0
    assert "RAW-QUARANTINE" in printed and "Not on record yet. The state store failed" in printed
    assert lakehouse.project.show().code == "RAW-QUARANTINE"
    assert lakehouse.send(3, "id,v / 3,3").status == "OK"


def test_only_the_model_that_could_not_begin_fails(lakehouse):
    SCENARIOS["model"].prepare(lakehouse)
    lakehouse.deliver(3, "id,v / 3,1")
    with store_filling_up(lakehouse, "silver.t"):
        result = lakehouse.run(3)
    assert (result.code, [task.status for task in result.tasks]) == ("OPS-STORAGE-01", ["OK", "FAILED"])
    assert lakehouse.project.locks() == []
    assert [task.status for task in lakehouse.project.show().tasks] == ["OK", "FAILED"]
    assert [task.attempts for task in lakehouse.project.repair().tasks] == [1, 2]
    assert lakehouse.rows("gold.total") == [(3, 16)]


def run_on_a_filling_store(lakehouse):
    with store_filling_up(lakehouse, "silver.t") as filled:
        assert lakehouse.run(DAY).store_failed and filled


def test_the_next_command_records_the_outcome_through_a_real_worker(lakehouse):
    SCENARIOS["first snapshot"].prepare(lakehouse)
    assert not killed(lakehouse.root, Kill(), run_on_a_filling_store)
    shown = json.loads(lakehouse.cli("show", "last", "--json").stdout)
    assert (shown["status"], shown["tasks"][0]["loaded_rows"]) == ("WARN", 1)


def test_a_rebuild(lakehouse):
    SCENARIOS["resend"].prepare(lakehouse)
    with store_filling_up(lakehouse, "silver.t"):
        assert not lakehouse.project.rebuild("silver.t").failed
    assert lakehouse.project.locks() == [] and not lakehouse.project.show().failed


class Filler(Observer):
    """Writes more than the store has room for when a task ends, once. SQLite then drops the whole transaction."""

    has_filled = False

    def task_ended(self, connection, run, task):
        if not self.has_filled:
            self.has_filled = True
            connection.execute(text(f"PRAGMA max_page_count = {connection.scalar(text('PRAGMA page_count'))}"))
            try:
                connection.execute(text("UPDATE store SET store_id = zeroblob(1000000) WHERE rowid = 1"))
            finally:
                connection.execute(text("PRAGMA max_page_count = 1000000"))


def test_a_store_that_is_full_for_an_observer_loses_no_outcome(lakehouse):
    SCENARIOS["first snapshot"].prepare(lakehouse)
    workspace = workspace_of(lakehouse.project)
    runner = workspace.runner(workspace.config)
    runner.observers.insert(0, Filler())
    result = runner.start(RunRequest.from_json(RunRequest().to_json() | {"first": f"2026-01-0{DAY}"}), "me")
    assert [task.code for task in (*result.tasks, *lakehouse.project.show().tasks)] == ["RAW-QUARANTINE"] * 2
