"""The table of versions, when it and silver tell different stories."""

import shutil

import pytest

from goldseam.codes import Code, LoadError
from goldseam.pipeline.tables import LockedTables
from tests.support.changes import HISTORY, MISSING, TASK, history


@pytest.fixture
def failing_silver(monkeypatch):
    """Calls a function while silver takes no commit, as if the task were killed just before it."""
    apply = LockedTables.apply

    def refuse(tables, table, change):
        if table.name == "silver.t":
            raise LoadError(Code.OPS_TIMEOUT, "Stopped.")
        return apply(tables, table, change)

    def call(function):
        with monkeypatch.context() as patch:
            patch.setattr(LockedTables, "apply", refuse)
            assert function().failed

    return call


def two_days(lakehouse):
    lakehouse.entity(MISSING | HISTORY)
    lakehouse.send(1, "id,city / 1,a")
    lakehouse.send(3, "id,city / 1,a")


def test_versions_that_never_reached_silver_do_not_count(lakehouse, failing_silver):
    two_days(lakehouse)
    failing_silver(lambda: lakehouse.send(1, "id,city / 1,wrong"))
    lakehouse.project.dismiss(TASK, "2026-01-01", "wrong")
    lakehouse.project.maintain(retain="0s", force=True)
    assert lakehouse.send(2, "id,city / 1,b").status == "OK"
    assert history(lakehouse) == [(1, "a", 1, 2), (1, "b", 2, 3), (1, "a", 3, None)]
    assert lakehouse.rows("versions.t", "city") == [(None,)] * 3 + [("a",), ("a",), ("b",)]


def test_a_rebuild_under_another_contract_that_never_reached_silver_is_undone(lakehouse, failing_silver):
    two_days(lakehouse)
    failing_silver(lambda: lakehouse.send(4, "id,city / 1,wrong"))
    lakehouse.entity(MISSING | {"columns": {"id": "string"}})
    failing_silver(lambda: lakehouse.project.rebuild("silver.t"))
    lakehouse.entity(MISSING | HISTORY)
    assert lakehouse.send(2, "id,city / 1,b").status == "OK"
    assert history(lakehouse) == [(1, "a", 1, 2), (1, "b", 2, 3), (1, "a", 3, None)]


def test_a_first_batch_that_never_reached_silver_leaves_no_versions(lakehouse, failing_silver):
    lakehouse.entity(MISSING | HISTORY)
    failing_silver(lambda: lakehouse.send(1, "id,city / 1,wrong"))
    lakehouse.send(3, "id,city / 1,a")
    lakehouse.send(2, "id,city / 1,b")
    assert history(lakehouse) == [(1, "b", 2, 3), (1, "a", 3, None)]


@pytest.mark.parametrize("damage", ["deleted", "restored", "deleted with the store"])
def test_versions_that_are_lost_or_older_stop_the_load_until_a_rebuild(lakehouse, damage):
    lakehouse.entity(MISSING | HISTORY)
    lakehouse.send(1, "id,city / 1,a")
    lakehouse.back_up("old")
    lakehouse.send(3, "id,city / 1,a")
    if damage == "restored":
        lakehouse.restore("old", "lake/versions")
    else:
        shutil.rmtree(lakehouse.root / "lake/versions")
    if "store" in damage:
        lakehouse.lose_state_store()
        lakehouse.project.adopt()
    task = lakehouse.send(2, "id,city / 1,b")
    assert task.code == "OPS-IDEMPOTENCY-01"
    assert lakehouse.project.rebuild(task.next_command.split()[-1]).status == "OK"
    assert lakehouse.run(2).status == "OK"
    assert history(lakehouse) == [(1, "a", 1, 2), (1, "b", 2, 3), (1, "a", 3, None)]
