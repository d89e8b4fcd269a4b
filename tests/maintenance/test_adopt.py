import json
import shutil
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from goldseam.lake.writer import Writer
from goldseam.project import Project
from tests.support.lakehouse import KEYED

LEDGER = (
    "select table_name, batch_id, delivery, stage, unsettled, total_rows, parts, superseded_parts, headers, run_id "
    "from control.batches order by all",
    "select * from control.ingested_files order by all",
    "select * from control.cursors order by all",
    "select name, table_id, data_version, row_count, inputs from control.tables order by all",
)


def ledger(lakehouse):
    return [lakehouse.sql(query) for query in LEDGER]


def lose_store(lakehouse):
    lakehouse.project.close()
    shutil.rmtree(lakehouse.root / ".goldseam")


def assert_adopts_the_same_ledger(lakehouse):
    before = ledger(lakehouse)
    lose_store(lakehouse)
    report = lakehouse.project.adopt()
    assert not report.failed, report
    assert ledger(lakehouse) == before


def increments(lakehouse, contract=KEYED):
    lakehouse.entity(contract, path="t/*.csv", mode="incremental")


def test_snapshots_keep_their_accepted_failed_and_replaced_deliveries(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,10 / 2,20")
    lakehouse.send(2, "id,v / 1,11")
    lakehouse.send(2, "id,v / 1,12 / 3,30 / 4,-1")
    assert lakehouse.send(2, "id,v / 1,-5 / 3,-6 / 5,50").status == "FAILED"
    assert lakehouse.send(3, "id,w / 9,9").status == "FAILED"
    rejects = lakehouse.rows("quarantine.t", "id", "v", "_delivery")

    assert_adopts_the_same_ledger(lakehouse)

    assert lakehouse.sql("select code from control.batches where batch_id = '2026-01-02' and delivery > 1") == [
        ("RAW-QUARANTINE",),
        ("RAW-REJECTS",),
    ]
    assert not lakehouse.project.rebuild("silver.t").failed
    assert lakehouse.rows("silver.t") == [(1, 12), (2, 20), (3, 30)]
    assert lakehouse.rows("quarantine.t", "id", "v", "_delivery") == rejects
    assert lakehouse.send(2, "id,v / 3,31").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 20), (3, 31)]
    assert lakehouse.rows("quarantine.t") == []


def test_a_run_is_refused_until_the_lake_is_adopted(lakehouse):
    lakehouse.entity(contract=None)
    lakehouse.send(1, "id / 1")
    lakehouse.send(1, "id / 2")
    lose_store(lakehouse)
    assert lakehouse.send(1, "id / 3").code == "CFG-STATE-01"

    done = lakehouse.cli("adopt", "--json")

    assert (done.returncode, json.loads(done.stdout)["tasks"][0]["result"]) == (0, "adopted")
    assert lakehouse.run(1).status == "OK"
    assert lakehouse.rows("bronze.t", "id", "_delivery") == [("3", 3)]
    assert [each.result for each in lakehouse.project.adopt().tasks] == ["unchanged"]


def test_increments_reload_nothing_and_keep_superseded_and_dismissed_files(lakehouse):
    increments(lakehouse)
    lakehouse.deliver("a", "id,v / 1,10")
    lakehouse.deliver("b", "id,v / 2,20")
    lakehouse.run(1)
    lakehouse.deliver("a", "id,v / 3,300")
    lakehouse.run(1)
    lakehouse.deliver("bad", "id,v / 4,-1")
    lakehouse.project.dismiss("t", lakehouse.run(2).tasks[0].batch_id, "garbage")
    lakehouse.deliver("c", "id,v / 5,50")
    lakehouse.run(2)
    lakehouse.project.maintain()

    assert_adopts_the_same_ledger(lakehouse)

    assert [(task.status, task.total_rows) for task in lakehouse.run(3).tasks] == [("OK", 0)]
    lakehouse.deliver("b", "id,v / 6,600")
    assert lakehouse.run(3).status == "OK"
    assert lakehouse.rows("silver.t") == [(3, 300), (5, 50), (6, 600)]
    assert not lakehouse.project.rebuild("silver.t").failed
    assert lakehouse.rows("silver.t") == [(3, 300), (5, 50), (6, 600)]


def test_a_file_whose_new_version_failed_still_counts_in_its_accepted_batch(lakehouse):
    increments(lakehouse)
    lakehouse.deliver("a", "id,v / 1,10")
    lakehouse.run(1)
    for text in ("id,v / 1,-1", "id,v / 1,-22"):
        lakehouse.deliver("a", text)
        assert lakehouse.run(2).failed

    assert_adopts_the_same_ledger(lakehouse)

    lakehouse.deliver("a", "id,v / 2,2000")
    assert lakehouse.run(3).status == "OK"
    assert lakehouse.rows("silver.t") == [(2, 2000)]


def test_a_cursor_carries_on_where_it_was(lakehouse):
    def insert(*ids):
        with closing(sqlite3.connect(lakehouse.root / "shop.db")) as database, database:
            database.execute("create table if not exists t (id integer)")
            database.executemany("insert into t values (?)", [(each,) for each in ids])

    connection = {"type": "sql", "url": f"sqlite:///{lakehouse.root / 'shop.db'}"}
    lakehouse.load({"t": {"source_table": "t", "mode": "incremental", "cursor": "id"}}, connection=connection)
    for ids in ((1, 2), (3,)):
        insert(*ids)
        lakehouse.run(1)

    assert_adopts_the_same_ledger(lakehouse)

    insert(4)
    assert lakehouse.run(1).tasks[0].total_rows == 1
    assert lakehouse.rows("bronze.t") == [(1,), (2,), (3,), (4,)]


def test_a_model_that_was_behind_still_is(lakehouse):
    lakehouse.entity()
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from silver.t"})
    lakehouse.send(1, "id,v / 1,10")
    lakehouse.deliver(2, "id,v / 2,20")
    lakehouse.run(2, "Sales_Shop")

    assert_adopts_the_same_ledger(lakehouse)

    assert [tuple(table.behind) for table in lakehouse.project.status().tables] == [(), ("silver.t",)]
    assert lakehouse.run(None, "gold.m").status == "OK"


@pytest.mark.parametrize("commits", [0, 1, 2])
def test_an_adopt_that_was_cut_short_can_run_again(lakehouse, monkeypatch, commits):
    increments(lakehouse)
    lakehouse.deliver("a", "id,v / 1,10")
    lakehouse.run(1)
    before, real, left = ledger(lakehouse), Writer.set_properties, iter(range(commits))
    lose_store(lakehouse)

    def dying(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "set_properties", dying)
        lakehouse.project.adopt()

    assert lakehouse.run(2).code == "CFG-STATE-01"
    assert not lakehouse.project.adopt().failed
    assert ledger(lakehouse) == before


def test_a_store_restored_from_a_backup_catches_up(lakehouse, tmp_path):
    increments(lakehouse)
    lakehouse.deliver("a", "id,v / 1,10")
    lakehouse.run(1)
    lakehouse.project.close()
    shutil.copytree(lakehouse.root / ".goldseam", tmp_path / "backup")
    lakehouse.deliver("b", "id,v / 2,20")
    lakehouse.run(1)
    before = ledger(lakehouse)
    lose_store(lakehouse)
    shutil.copytree(tmp_path / "backup", lakehouse.root / ".goldseam")

    assert not lakehouse.project.adopt().failed
    assert ledger(lakehouse) == before


def test_a_lake_moves_from_sqlite_to_postgresql(lakehouse, postgres_url):
    increments(lakehouse)
    lakehouse.deliver("a", "id,v / 1,10")
    lakehouse.run(1)
    lakehouse.project.maintain()
    before = ledger(lakehouse)
    lakehouse.settings(state=postgres_url)

    with Project(lakehouse.root) as moved:
        assert not moved.adopt().failed
        assert not moved.maintain().failed

    assert lakehouse.run(2).tasks[0].total_rows == 0
    assert ledger(lakehouse) == before


def test_another_tools_table_is_not_claimed(lakehouse):
    lakehouse.entity()
    write_deltalake(lakehouse.root / "lake/silver/t", pa.table({"id": [1]}))

    [refusal] = lakehouse.project.adopt().refused

    assert (refusal.code, "another tool" in refusal.message) == ("CFG-STATE-01", True)
    assert lakehouse.delta("silver.t").version() == 0


def test_another_tools_change_stays_noticed_and_can_be_undone(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,10 / 2,20")
    lakehouse.delta("bronze.t").delete("id = '2'")
    lose_store(lakehouse)

    assert [each.result for each in lakehouse.project.adopt().tasks] == ["damaged"]
    assert lakehouse.send(2, "id,v / 3,30").code == "OPS-IDEMPOTENCY-01"
    assert not lakehouse.project.rebuild("bronze.t").failed
    assert lakehouse.run(2).status == "OK"
    assert lakehouse.rows("bronze.t", "id") == [("1",), ("2",), ("3",)]


def test_a_batch_without_its_receipt_is_refused_not_guessed(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,10")
    shutil.rmtree(lakehouse.root / "lake/bronze/t/_goldseam")
    lose_store(lakehouse)

    [refusal] = lakehouse.project.adopt().refused

    assert "2026-01-01" in refusal.message
    assert lakehouse.run(1).code == "CFG-STATE-01"


@pytest.mark.parametrize(("is_old", "remark"), [(False, "In bronze and not in silver"), (True, "Taken for dismissed")])
def test_increments_that_silver_has_passed_still_wait_unless_their_receipts_cannot_tell(lakehouse, is_old, remark):
    lakehouse.entity({"columns": {"id": "int"}}, path="*.csv", mode="incremental")
    for name, value in enumerate("1x34"):
        lakehouse.write(f"landing/{name}.csv", f"id\n{value}\n")
        lakehouse.run("2026-01-01")
    lakehouse.project.dismiss("Sales_Shop.t", "2026-01-01.000004", "needed first")
    lakehouse.project.replay("Sales_Shop.t", "2026-01-01.000004")
    lakehouse.lose_state_store()
    for receipt in (lakehouse.root / "lake/bronze/t/_goldseam").rglob("*.json") if is_old else ():
        receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"bronze_version": None}))
    [adopted] = lakehouse.project.adopt().tasks
    assert f"{remark}: 2026-01-01.000002, 2026-01-01.000003" in adopted.message
    lakehouse.project.dismiss("Sales_Shop.t", "2026-01-01.000002", "will never pass")
    lakehouse.project.replay("Sales_Shop.t", "2026-01-01.000003")
    assert lakehouse.rows("silver.t") == [(1,), (3,), (4,)]


def test_a_batch_that_a_rebuild_left_out_keeps_a_file_whose_resend_never_passed(lakehouse):
    def declare(limit):
        lakehouse.entity(KEYED | {"max_reject_ratio": limit}, path="in/*", mode="incremental")

    declare(0.5)
    for rows in ("1,1\n2,-1", "1,-1"):
        lakehouse.write("landing/in/a.csv", f"id,v\n{rows}\n")
        lakehouse.run(1)
    declare(0.1)
    lakehouse.project.rebuild("silver.t", force=True)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    declare(0.5)
    lakehouse.run(1)
    assert lakehouse.rows("silver.t") == [(1, 1)]
