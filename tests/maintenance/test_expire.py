"""`keep_bronze`: old batches leave bronze, and everything else goes on as if they had not."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam import UsageError
from tests.support.changes import CITIES, FEED, HISTORY, MISSING, TASK, drop, event, history, rebuilt_is_the_same
from tests.support.lakehouse import KEYED
from tests.support.spark import SAMPLED_ON_SPARK
from tests.support.terminal import typed


def expire(house, before):
    """Expires the batches before a day of January, given that `keep_bronze` is 10 days."""
    house.now = datetime(2026, 1, before + 10, tzinfo=UTC)
    report = house.project.maintain(TASK, retain="0s", force=True)
    assert report.refused == []
    return report.expired[0] if report.expired else None


def days_in(house, table):
    return sorted({int(batch[8:10]) for (batch,) in house.rows(table, "_batch_id")})


def three_days(house, contract=KEYED):
    house.entity(contract, keep_bronze="10d")
    house.send(1, "id,v,w / 1,10,a / 2,10,a / 9,-1,a")
    house.send(2, "id,v,w / 2,20,b / 3,20,b")
    house.send(5, "id,v,w / 2,50,c / 4,50,c / 8,-1,c")
    return expire(house, 3)


def with_columns(**columns):
    return KEYED | {"columns": KEYED["columns"] | columns}


def rebuilt(house, **options):
    return house.project.rebuild("silver.t", **options).tasks[0]


@SAMPLED_ON_SPARK
def test_old_batches_leave_and_a_resend_and_a_rebuild_go_on_from_the_baseline(lakehouse):
    expired = three_days(lakehouse)
    assert (expired.batches, expired.rows) == (["2026-01-01", "2026-01-02"], 5)
    assert (days_in(lakehouse, "bronze.t"), days_in(lakehouse, "quarantine.t")) == ([5], [5])
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 50), (3, 20), (4, 50)]
    assert lakehouse.send(5, "id,v / 4,51").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 20), (3, 20), (4, 51)]
    assert rebuilt_is_the_same(lakehouse)


@pytest.mark.parametrize(
    ("contract", "after"),
    [
        ({"columns": KEYED["columns"], "max_reject_ratio": 0.5}, [(1, 10), (2, 10), (2, 20), (3, 20)]),
        (KEYED | {"write": "replace"}, [(2, 20), (3, 20)]),
        (KEYED, [(1, 10), (2, 20), (3, 20)]),
        (KEYED | {"deletes": "missing"}, [(2, 20), (3, 20)]),
        (KEYED | HISTORY, [(1, 10), (2, 10), (2, 20), (3, 20)]),
    ],
    ids=["append", "replace", "merge", "deletes", "history"],
)
def test_retracting_the_last_batch_brings_back_what_the_expired_ones_give(lakehouse, contract, after):
    three_days(lakehouse, contract)
    assert rebuilt_is_the_same(lakehouse)
    assert lakehouse.project.retract(TASK, "2026-01-05", "wrong").status == "OK"
    assert lakehouse.rows("silver.t") == after
    assert expire(lakehouse, 9).batches == ["2026-01-05"]
    assert (lakehouse.rows("bronze.t"), rebuilt_is_the_same(lakehouse)) == ([], True)


def test_the_entity_overrules_the_load_and_that_the_project(lakehouse):
    lakehouse.settings(keep_bronze="10d")
    entities = {name: {"path": "t/{date}.csv", "contract": KEYED} for name in ("t", "kept")}
    entities["kept"]["keep_bronze"] = "forever"
    lakehouse.load(entities)
    lakehouse.load({"long": entities["t"]}, source="Other", keep_bronze="900d")
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.now = datetime(2026, 3, 1, tzinfo=UTC)
    dry = typed("-p", lakehouse.root, "maintain", "--dry-run").out
    assert "Sales_Shop.t: 1 batch expired (2026-01-01), with 1 row." in dry and days_in(lakehouse, "bronze.t") == [1]
    assert [each.task for each in lakehouse.project.maintain().expired] == [TASK]
    assert [each for each in lakehouse.project.audit() if "baseline" in each.subject] == []


def test_an_expired_batch_is_not_sent_again_retracted_or_replayed(lakehouse):
    three_days(lakehouse)
    project = lakehouse.project
    for attempt in (
        lambda: lakehouse.send(2, "id,v / 7,7"),
        lambda: lakehouse.run(2, force=True),
        lambda: project.retract(TASK, "2026-01-02", "wrong"),
        lambda: project.replay(TASK, "2026-01-02"),
    ):
        with pytest.raises(UsageError, match="Batch 2026-01-02 has expired under `keep_bronze`"):
            attempt()
    lakehouse.now = datetime(2026, 1, 2, tzinfo=UTC)
    assert lakehouse.run().code == "RAW-EXPIRED"
    assert lakehouse.rows("silver.t") == [(1, 10), (2, 50), (3, 20), (4, 50)]


def test_a_waiting_batch_stays_and_a_missing_day_can_still_come(lakehouse):
    lakehouse.entity(MISSING | HISTORY, keep_bronze="10d")
    lakehouse.send(1, "id,city / 1,Oslo")
    lakehouse.send(3, "id,city / 1,Oslo / 2,Bern")
    assert lakehouse.send(4, "id,city / 1,Far too long a name").failed
    lakehouse.send(5, "id,city / 1,Oslo")
    expired = expire(lakehouse, 9)
    assert (days_in(lakehouse, "bronze.t"), days_in(lakehouse, "quarantine.t")) == ([4], [4])
    assert list(expired.kept) == ["2026-01-04"]
    assert lakehouse.send(2, "id,city / 1,Rome").status == "OK"
    assert history(lakehouse) == [(1, "Oslo", 1, 2), (1, "Rome", 2, 3), (1, "Oslo", 3, None), (2, "Bern", 3, 5)]
    assert rebuilt_is_the_same(lakehouse)


def test_an_accepted_batch_stays_while_its_resend_waits(lakehouse):
    lakehouse.entity(keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1")
    assert lakehouse.send(1, "id,v / 1,-1").failed
    assert expire(lakehouse, 9).batches == []
    assert lakehouse.send(1, "id,v / 2,2").status == "OK"
    assert lakehouse.rows("silver.t") == [(2, 2)]


def test_types_widen_and_derived_columns_follow(lakehouse):
    three_days(lakehouse)
    lakehouse.entity(
        with_columns(v={"type": "decimal(12,2)", "min": 0}, twice={"type": "long", "sql": "id * 2"}), keep_bronze="10d"
    )
    assert rebuilt(lakehouse).status == "OK"
    assert lakehouse.rows("silver.t")[0] == (1, Decimal("10.00"), 2)
    lakehouse.send(6, "id,v / 5,0.5")
    assert expire(lakehouse, 9).batches == ["2026-01-05", "2026-01-06"]
    assert rebuilt_is_the_same(lakehouse)


def test_a_renamed_column_keeps_its_values(lakehouse):
    three_days(lakehouse)
    lakehouse.entity(KEYED | {"columns": {"id": "long", "total": {"type": "int", "from": "v", "min": 0}}})
    assert (rebuilt(lakehouse).status, lakehouse.rows("silver.t", "id", "total")[0]) == ("OK", (1, 10))


@pytest.mark.parametrize(
    ("contract", "said"),
    [
        (with_columns(w="string"), "w is null in the rows of expired batches"),
        (with_columns(v={"type": "int", "from": "id"}), "the `from` of v"),
        (with_columns(v="string"), "the `type` of v"),
        (KEYED | HISTORY, "the write mode"),
    ],
)
def test_what_the_baseline_cannot_give_is_doubted(lakehouse, contract, said):
    three_days(lakehouse)
    lakehouse.entity(contract)
    task = rebuilt(lakehouse)
    assert (task.code, said in task.message) == ("RAW-SUSPECT", True), task.message
    assert {1, 3} < {key for (key,) in lakehouse.rows("silver.t", "id")}


def test_a_new_rule_that_expired_rows_break_stops_a_rebuild_until_it_is_forced(lakehouse):
    three_days(lakehouse)
    lakehouse.entity(with_columns(v={"type": "int", "min": 15}))
    task = rebuilt(lakehouse)
    assert (task.code, "1 for v.min" in task.message, len(lakehouse.rows("silver.t"))) == ("CFG-CONTRACT-01", True, 4)
    assert rebuilt(lakehouse, force=True).code == "RAW-SUSPECT"
    assert lakehouse.rows("silver.t") == [(2, 50), (3, 20), (4, 50)]
    assert "a change to the `min` of v" in rebuilt(lakehouse).message


def test_nothing_expires_under_a_contract_that_rejects_what_silver_has(lakehouse):
    lakehouse.entity(keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1 / 2,20 / 3,30")
    lakehouse.entity(with_columns(v={"type": "int", "min": 15}), keep_bronze="10d")
    lakehouse.now = datetime(2026, 3, 1, tzinfo=UTC)
    [refusal] = lakehouse.project.maintain(TASK).refused
    assert (refusal.code, days_in(lakehouse, "bronze.t")) == ("CFG-CONTRACT-01", [1])


def test_a_key_that_is_declared_later_reduces_the_expired_rows(lakehouse):
    lakehouse.entity({"columns": KEYED["columns"]}, keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1 / 1,1 / 2,2")
    lakehouse.send(2, "id,v / 2,3")
    expire(lakehouse, 9)
    lakehouse.entity()
    assert (rebuilt(lakehouse).status, lakehouse.rows("silver.t")) == ("OK", [(1, 1), (2, 3)])


@SAMPLED_ON_SPARK
def test_a_history_may_become_a_plain_merge_and_back(lakehouse):
    three_days(lakehouse, KEYED | HISTORY)
    before = history(lakehouse, "v")
    lakehouse.entity()
    assert (rebuilt(lakehouse).status, len(lakehouse.rows("silver.t"))) == ("OK", 4)
    lakehouse.entity(KEYED | HISTORY)
    assert (rebuilt(lakehouse).status, history(lakehouse, "v")) == ("OK", before)


def test_a_delete_never_expires(lakehouse):
    lakehouse.entity(FEED, keep_bronze="10d")
    lakehouse.send(1, "id,city,seq,op / 1,,5,D / 2,Bern,1,U")
    expire(lakehouse, 9)
    assert rebuilt_is_the_same(lakehouse)
    lakehouse.send(10, "id,city,seq,op / 1,Oslo,4,U")
    assert lakehouse.rows("silver.t", "id") == [(2,)]


def test_events_that_left_a_value_unchanged_keep_it(lakehouse):
    loud = {"loud": {"type": "string", "sql": "upper(city)"}}
    contract = CITIES | HISTORY | {"columns": CITIES["columns"] | {"n": "int"} | loud}
    lakehouse.entity(contract, path="in/*", mode="incremental", changes="debezium", keep_bronze="10d")
    rows = [{"id": 1, "city": city, "n": n} for n, city in enumerate(("Oslo", "__debezium_unavailable_value"))]
    drop(lakehouse, "a.jsonl", [event("c", 1, rows[0]), event("u", 2, rows[1]), event("d", 3, {"id": 1})])
    assert expire(lakehouse, 9).rows == 3
    assert lakehouse.rows("silver.t") == [(1, "Oslo", 0, "OSLO"), (1, "Oslo", 1, "OSLO")]
    assert rebuilt_is_the_same(lakehouse)


def test_files_of_expired_increments_are_not_read_again_and_may_not_change(lakehouse):
    lakehouse.entity({"columns": KEYED["columns"]}, path="in/*", mode="incremental", keep_bronze="10d")
    drop(lakehouse, "a.csv", "id,v / 1,1")
    expire(lakehouse, 9)
    lakehouse.project.reset_cursor(TASK)
    assert drop(lakehouse, "b.csv", "id,v / 2,2").loaded_rows == 1
    task = drop(lakehouse, "a.csv", "id,v / 1,9")
    assert (task.code, "a.csv changed" in task.message) == ("RAW-EXPIRED", True)
    with pytest.raises(UsageError, match="has expired"):
        lakehouse.project.retract(TASK, "2026-01-01", "wrong")
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 2)]


def test_rows_that_a_cursor_reads_again_stay_so_that_none_is_doubled(lakehouse):
    entity = {"source_table": "t", "mode": "incremental", "cursor": "id", "contract": {"columns": KEYED["columns"]}}
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": "sqlite:///shop.db"}, keep_bronze="10d")
    with closing(sqlite3.connect(lakehouse.root / "shop.db")) as shop:
        shop.execute("CREATE TABLE t (id bigint, v int)")
        for day, rows in enumerate(("(1, 1)", "(2, 2), (NULL, 0)", "(3, 3)", "(4, 4)"), start=1):
            shop.executescript(f"INSERT INTO t VALUES {rows}")
            lakehouse.run(day)
    expire(lakehouse, 9)
    assert days_in(lakehouse, "bronze.t") == [2, 4]
    assert lakehouse.run().tasks[0].total_rows == 0
    with pytest.raises(UsageError, match="would double"):
        lakehouse.project.reset_cursor(TASK)
    lakehouse.project.reset_cursor(TASK, "3")
    assert lakehouse.run().code == "RAW-EXPIRED"
    lakehouse.project.reset_cursor(TASK, "4")
    assert (lakehouse.run().status, len(lakehouse.rows("silver.t"))) == ("OK", 5)


def test_audit_rows_expire_and_an_entity_with_no_contract_loses_its_old_rows(lakehouse):
    lakehouse.entity(None, path="t/{date}.parquet", parquet_date_fix={"columns": ["born"]}, keep_bronze="10d")
    for day in (1, 5):
        file = lakehouse.write(f"landing/t/2026-01-0{day}.parquet", b"")
        pq.write_table(pa.table({"born": [date(1, 1, day)]}), file)
        lakehouse.run(day)
    expire(lakehouse, 3)
    assert (lakehouse.rows("audit.t", "batch_id"), days_in(lakehouse, "bronze.t")) == ([("2026-01-05",)], [5])


@pytest.mark.parametrize("fate", ["lost", "restored"])
def test_the_lake_alone_knows_what_has_expired(lakehouse, fate):
    lakehouse.entity(keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1")
    lakehouse.back_up("before")
    expire(lakehouse, 9)
    if fate == "lost":
        lakehouse.lose_state_store()
        assert not lakehouse.project.adopt().failed
    else:
        lakehouse.restore("before", ".goldseam")
    assert rebuilt_is_the_same(lakehouse)
    assert lakehouse.sql("select stage from control.batches") == [("expired",)]


def test_a_rebuild_undoes_a_foreign_delete_from_silver_and_the_baseline(lakehouse):
    three_days(lakehouse)
    for table in ("silver.t", "baseline.t"):
        lakehouse.delta(table).delete("id = 1")
    assert (rebuilt(lakehouse).status, lakehouse.rows("silver.t")[0]) == ("OK", (1, 10))
    assert expire(lakehouse, 9).batches == ["2026-01-05"]


@pytest.mark.parametrize(("contract", "schema"), [(KEYED, "baseline"), (KEYED | {"deletes": "missing"}, "versions")])
def test_a_lost_baseline_never_shrinks_silver(lakehouse, contract, schema):
    lakehouse.entity(contract, keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1")
    expire(lakehouse, 9)
    shutil.rmtree(lakehouse.root / "lake" / schema)
    task = rebuilt(lakehouse)
    assert (task.code, f"{schema}.t has lost" in task.message) == ("OPS-IDEMPOTENCY-01", True)
    assert (rebuilt(lakehouse, force=True).code, lakehouse.rows("silver.t")) == ("RAW-SUSPECT", [(1, 1)])
    assert rebuilt(lakehouse).status == "OK"


def test_json_names_the_expired_batches(lakehouse):
    lakehouse.entity(keep_bronze="1d")
    lakehouse.send(1, "id,v / 1,1")
    report = json.loads(typed("-p", lakehouse.root, "maintain", "--json").out)
    assert report["expired"] == [{"task": TASK, "batches": ["2026-01-01"], "rows": 1, "kept": {}}]


def test_a_batch_stays_while_a_later_one_that_waits_would_take_its_files(lakehouse):
    lakehouse.entity(path="in/*.csv", mode="incremental", keep_bronze="10d")
    drop(lakehouse, "a.csv", "id,v / 1,1 / 2,1")
    assert drop(lakehouse, "a.csv", "id,v / 2,2 / 3,-1 / 4,-1").failed
    assert expire(lakehouse, 3).batches == []
    lakehouse.entity(KEYED | {"max_reject_ratio": 1}, path="in/*.csv", mode="incremental")
    lakehouse.project.replay(TASK, "2026-01-01.000002")
    assert lakehouse.rows("silver.t") == [(2, 2)]


def test_a_retracted_increment_stays_until_it_is_purged_so_that_its_return_is_noticed(lakehouse):
    lakehouse.entity(path="in/*.csv", mode="incremental", keep_bronze="10d")
    drop(lakehouse, "a.csv", "id,v / 1,1")
    drop(lakehouse, "b.csv", "id,v / 1,666")
    lakehouse.project.retract(TASK, "2026-01-01.000002", "wrong")
    assert list(expire(lakehouse, 3).kept) == ["2026-01-01.000002"]
    assert drop(lakehouse, "c.csv", "id,v / 1,666").code == "RAW-SUSPECT"
    lakehouse.project.retract(TASK, "2026-01-01.000002", "wrong", purge=True)
    assert expire(lakehouse, 3).kept == {}


@pytest.mark.parametrize(("path", "versions"), [("in/rates.csv", 1), ("in/*.csv", 2)])
def test_the_present_version_of_a_file_that_is_overwritten_stays(lakehouse, path, versions):
    lakehouse.entity(path=path, mode="incremental", keep_bronze="10d")
    for version in range(versions):
        drop(lakehouse, "rates.csv", f"id,v / 1,{10**version} / 2,1")
    assert expire(lakehouse, 3).batches == []
    assert (drop(lakehouse, "rates.csv", "id,v / 1,7").status, lakehouse.rows("silver.t")) == ("OK", [(1, 7)])


def test_a_changed_file_of_an_expired_batch_lands_as_new_rows_by_force(lakehouse):
    lakehouse.entity(path="in/*.csv", mode="incremental", keep_bronze="10d")
    drop(lakehouse, "a.csv", "id,v / 1,1 / 2,1")
    expire(lakehouse, 3)
    assert drop(lakehouse, "a.csv", "id,v / 1,7").code == "RAW-EXPIRED"
    assert not lakehouse.run(2, force=True).failed
    lakehouse.lose_state_store()
    assert not lakehouse.project.adopt().failed
    assert (lakehouse.rows("silver.t"), rebuilt_is_the_same(lakehouse)) == ([(1, 7), (2, 1)], True)


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({"type": "decimal(9,1)", "round": True}, {"type": "decimal(9,2)", "round": True}, "RAW-SUSPECT"),
        ({"type": "decimal(9,1)", "round": True}, {"type": "decimal(12,1)", "round": True}, "NONE"),
        ({"type": "string", "null_values": ["-1", "NA"]}, {"type": "string", "null_values": ["NA"]}, "RAW-SUSPECT"),
        ("string", {"type": "string", "trim": False}, "RAW-SUSPECT"),
        ({"type": "double", "min": 0}, "double", "RAW-SUSPECT"),
        ({"type": "double", "min": -5}, "double", "NONE"),
        ("int", "double", "RAW-SUSPECT"),
        ("double", {"type": "double", "sql": "v * 100"}, "RAW-SUSPECT"),
        ({"type": "double", "sql": "v * 10"}, {"type": "double", "sql": "v * 100"}, "RAW-SUSPECT"),
        ("double", {"type": "double", "sql": "w * 100"}, "CFG-INVALID-01"),
    ],
)
def test_a_rebuild_says_when_the_baseline_lacks_what_the_new_contract_would_have_kept(lakehouse, before, after, code):
    lakehouse.entity(with_columns(v=before), keep_bronze="10d")
    lakehouse.send(1, "id,v / 1,1.26 / 2,-1 / 3,1")
    expire(lakehouse, 3)
    lakehouse.entity(with_columns(v=after))
    assert rebuilt(lakehouse).code == code


def test_what_reads_bronze_is_told_that_it_loses_rows(lakehouse):
    lakehouse.entity(None, keep_bronze="10d")
    lakehouse.write("models/m.yml", {"sql": "select count(*) as n from bronze.t"})
    assert any("loses the rows of batches" in each.message for each in lakehouse.project.validate())
    lakehouse.send(1, "id,v / 1,1")
    expire(lakehouse, 3)
    lakehouse.entity(keep_bronze="3m")
    assert any("not a number of days" in each.message for each in lakehouse.project.validate())
    lakehouse.entity()
    assert "expired before there was a contract" in rebuilt(lakehouse).message
