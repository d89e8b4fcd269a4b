import sqlite3
from contextlib import closing

import pytest

import goldseam
from tests.support.lakehouse import KEYED
from tests.support.spark import SAMPLED_ON_SPARK

pytestmark = SAMPLED_ON_SPARK


@pytest.fixture
def drop(lakehouse):
    lakehouse.entity(path="in/*.csv", mode="incremental")

    def drop(**files):
        for name, rows in files.items():
            lakehouse.write(f"landing/in/{name}.csv", "id,v\n" + rows.replace(" / ", "\n") + "\n")
        return lakehouse.run(1).tasks[0]

    return drop


def test_each_run_takes_what_is_new_and_nothing_new_is_ok(lakehouse, drop):
    tasks = [drop(a="1,1"), drop(), drop(b="1,2 / 2,2")]
    assert [(task.status, task.total_rows) for task in tasks] == [("OK", 1), ("OK", 0), ("OK", 2)]
    assert lakehouse.rows("silver.t", "id", "v", "_batch_id") == [
        (1, 2, "2026-01-01.000002"),
        (2, 2, "2026-01-01.000002"),
    ]


@pytest.mark.parametrize("write", ["merge", "append"])
def test_a_changed_file_supersedes_its_rows_everywhere(lakehouse, drop, write):
    lakehouse.entity(KEYED | {"write": write}, path="in/*.csv", mode="incremental")
    drop(a="1,1 / 2,1 / 3,-1", b="4,1")
    drop(a="1,2")
    assert lakehouse.rows("silver.t") == [(1, 2), (4, 1)]
    assert (lakehouse.rows("bronze.t"), lakehouse.rows("quarantine.t")) == ([("1", "2"), ("4", "1")], [])
    lakehouse.project.rebuild("silver.t")
    assert lakehouse.rows("silver.t") == [(1, 2), (4, 1)]


def test_silver_stops_at_a_failed_batch_while_bronze_keeps_landing(lakehouse, drop):
    drop(a="1,1")
    failed = drop(b="2,-1")
    blocked = drop(c="3,3")
    assert (blocked.code, blocked.batch_id) == ("RAW-REJECTS", failed.batch_id)
    assert (len(lakehouse.rows("bronze.t")), lakehouse.rows("silver.t")) == (3, [(1, 1)])
    with pytest.raises(goldseam.UsageError, match="reason"):
        lakehouse.project.dismiss("Sales_Shop.t", failed.batch_id, " ")
    assert lakehouse.project.dismiss("Sales_Shop.t", failed.batch_id, "test data").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (3, 3)]


@pytest.mark.repeats_on_spark
def test_a_replay_that_passes_lets_the_waiting_batches_through(lakehouse, drop):
    failed = drop(a="1,-1")
    drop(b="2,2")
    lakehouse.entity(KEYED | {"columns": {"id": "long", "v": "int"}}, path="in/*.csv", mode="incremental")
    assert lakehouse.project.replay("Sales_Shop.t", failed.batch_id).tasks[0].loaded_rows == 2
    assert lakehouse.rows("silver.t") == [(1, -1), (2, 2)]


def test_a_bad_file_mended_under_its_name_clears_the_way(lakehouse, drop):
    drop(a="1,-1")
    assert drop(a="1,1").status == "OK"
    assert (lakehouse.rows("silver.t"), lakehouse.rows("quarantine.t")) == ([(1, 1)], [])


def test_a_broken_change_to_a_file_leaves_its_accepted_rows(lakehouse, drop):
    drop(a="1,1")
    assert drop(a="1,-1").status == "FAILED"
    lakehouse.project.rebuild("silver.t")
    assert lakehouse.rows("silver.t") == [(1, 1)]


@pytest.mark.repeats_on_spark
def test_after_a_reset_files_are_read_again_and_no_row_doubles(lakehouse, drop):
    lakehouse.entity({"columns": KEYED["columns"]}, path="in/*.csv", mode="incremental")
    drop(a="1,1")
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert drop().total_rows == 1
    assert lakehouse.rows("silver.t") == [(1, 1)]


def test_a_row_that_changes_back_while_its_cursor_stands_still_ends_as_the_source_has_it(lakehouse):
    entity = {"source_table": "t", "cursor": "seq", "lookback": 5, "contract": KEYED}
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": "sqlite:///shop.db"}, mode="incremental")
    with closing(sqlite3.connect(lakehouse.root / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, seq INTEGER)")
        for value in (1, 2, 1):
            shop.execute("REPLACE INTO t VALUES (1, ?, 10)", [value])
            lakehouse.run(1)
            assert lakehouse.rows("silver.t") == [(1, value)]
