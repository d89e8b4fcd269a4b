"""`retract` withdraws an accepted batch, and nothing but `replay --force` brings it back."""

import gzip
import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam import UsageError
from tests.support.lakehouse import KEYED
from tests.support.spark import ONCE_ON_SPARK
from tests.support.terminal import typed

TASK = "Sales_Shop.t"


@pytest.fixture
def two_days(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,10 / 2,20")
    lakehouse.send(2, "id,v / 2,99 / 3,30")
    return lakehouse


def retract(lakehouse, batch="2026-01-02", **options):
    return lakehouse.project.retract(TASK, batch, "test data", **options)


def drop(lakehouse, day=1, **files):
    for name, rows in files.items():
        lakehouse.write(f"landing/in/{name}.csv", "id,v\n" + rows.replace(" / ", "\n") + "\n")
    return lakehouse.run(day).tasks[0]


class TestOnEachEngine:
    pytestmark = ONCE_ON_SPARK

    @pytest.mark.parametrize("write", ["merge", "append", "replace"])
    def test_silver_becomes_what_it_would_have_been_and_models_follow(self, lakehouse, write, on_duckdb):
        lakehouse.entity(KEYED | {"write": write})
        lakehouse.write("models/total.yml", {"sql": "select sum(v) as v from silver.t"})
        with on_duckdb():
            lakehouse.send(1, "id,v / 1,10 / 2,20")
            lakehouse.send(2, "id,v / 2,99 / 3,30")
        assert [task.status for task in retract(lakehouse).tasks] == ["OK", "OK"]
        assert (lakehouse.rows("silver.t"), lakehouse.rows("gold.total")) == ([(1, 10), (2, 20)], [(30,)])
        assert retract(lakehouse, "2026-01-01").status == "OK"
        assert lakehouse.rows("silver.t") == []


def lose_the_store(lakehouse):
    lakehouse.lose_state_store()
    lakehouse.project.adopt()


def lose_the_store_and_silver(lakehouse):
    shutil.rmtree(lakehouse.root / "lake/silver")
    lose_the_store(lakehouse)
    lakehouse.project.replay(TASK, "2026-01-01")


@pytest.mark.parametrize(
    "afterwards",
    [
        lambda lakehouse: lakehouse.send(2, "id,v / 2,99 / 3,30"),
        lambda lakehouse: lakehouse.send(2, "v,id / 30,3 / 99,2"),
        lambda lakehouse: lakehouse.project.rebuild("silver.t"),
        lambda lakehouse: lakehouse.project.rebuild("bronze.t"),
        lambda lakehouse: lakehouse.project.maintain(retain="0s", force=True),
        retract,
        lose_the_store,
        lose_the_store_and_silver,
    ],
    ids=[
        "resend",
        "resend in another order",
        "rebuild silver",
        "rebuild bronze",
        "maintain",
        "retract",
        "adopt",
        "adopt without silver",
    ],
)
def test_a_retraction_is_a_recorded_fact(two_days, afterwards):
    retract(two_days)
    afterwards(two_days)
    assert two_days.project.rebuild("silver.t").status == "OK"
    assert two_days.rows("silver.t") == [(1, 10), (2, 20)]
    record = two_days.sql("select stage, dismissed_reason from control.batches where batch_id = '2026-01-02'")
    assert record == [("retracted", "test data")]


def test_the_repair_of_an_earlier_failure_does_not_bring_it_back(two_days):
    failed = two_days.send(3, "id,v / 4,-1")
    two_days.send(3, "id,v / 4,4")
    retract(two_days, "2026-01-03")
    [task] = two_days.project.repair(failed.run_id).tasks
    assert (task.loaded_rows, task.withheld_rows, "was retracted" in task.message) == (0, 1, True)
    assert two_days.rows("silver.t") == [(1, 10), (2, 99), (3, 30)]


def test_a_corrected_file_loads_and_the_retracted_one_stays_out(two_days):
    retract(two_days)
    assert two_days.send(2, "id,v / 2,22").status == "OK"
    two_days.send(2, "id,v / 2,99 / 3,30")
    assert two_days.rows("silver.t") == [(1, 10), (2, 22)]


@pytest.mark.parametrize(
    ("retracted", "corrected"),
    [
        ([3.0, 1e22, 1e-7, 1e15], [3.5, 1e22, 1e-7, 1e15]),
        ([datetime(2026, 1, 1, 10, 0, 0, 500000, UTC)], [datetime(2026, 1, 1, 10, tzinfo=UTC)]),
        ([datetime(2026, 1, 1)], [datetime(2026, 1, 1, 10)]),
        ([date(2026, 1, 1)], [date(2026, 1, 2)]),
        ([Decimal("1.50")], [Decimal("1.55")]),
        ([True], [False]),
        ([b"\xff"], [b"\xfe"]),
        ([[1.0]], [[2.0]]),
        (["1.10"], ["1.1"]),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_landing_a_column_as_text_does_not_bring_it_back(lakehouse, retracted, corrected):
    def send(values, **keys):
        lakehouse.entity({"columns": {"id": "long"}}, path="{date}.parquet", **keys)
        rows = pa.table({"id": range(len(values)), "v": values})
        pq.write_table(rows, lakehouse.write("landing/2026-01-02.parquet", b""))
        assert lakehouse.run(2).status == "OK"
        return len(lakehouse.rows("silver.t"))

    send(retracted)
    retract(lakehouse)
    assert (send(retracted, as_text=["v"]), send(corrected, as_text=["v"])) == (0, len(corrected))


def test_only_a_forced_replay_takes_it_back(two_days):
    retract(two_days)
    with pytest.raises(UsageError, match=r"was retracted: test data.*--force"):
        two_days.project.replay(TASK, "2026-01-02")
    assert two_days.project.replay(TASK, "2026-01-02", force=True).status == "OK"
    lose_the_store(two_days)
    two_days.project.rebuild("silver.t")
    assert two_days.rows("silver.t") == [(1, 10), (2, 99), (3, 30)]


@pytest.mark.parametrize(
    ("batch", "reason", "message"),
    [
        ("2026-01-09", "x", "has no batch"),
        ("2026-01-03", "x", "goldseam dismiss"),
        ("2026-01-02", " ", "Give a reason"),
    ],
)
def test_a_wrong_call_changes_nothing(two_days, batch, reason, message):
    two_days.send(3, "id,v / 4,-1")
    with pytest.raises(UsageError, match=message):
        two_days.project.retract(TASK, batch, reason)
    assert len(two_days.rows("silver.t")) == 3


def test_the_command_reports_as_json(two_days):
    ran = typed("-p", two_days.root, "retract", TASK, "--batch", "2026-01-02", "--reason", "wrong day", "--json")
    assert [(task["status"], task["batch_id"]) for task in json.loads(ran.out)["tasks"]] == [("OK", "2026-01-02")]
    assert two_days.rows("silver.t") == [(1, 10), (2, 20)]


def test_it_does_not_end_the_incident_of_another_batch(two_days):
    two_days.send(3, "id,v / 4,-1")
    retract(two_days)
    assert [each.code for each in two_days.project.incidents()] == ["RAW-REJECTS"]


def test_an_increment_is_not_read_again_even_after_a_reset(lakehouse):
    lakehouse.entity(KEYED | {"write": "append"}, path="in/*.csv", mode="incremental")
    drop(lakehouse, a="1,1")
    retract(lakehouse, drop(lakehouse, b="2,2").batch_id)
    drop(lakehouse, c="3,3")
    lakehouse.project.reset_cursor(TASK)
    assert drop(lakehouse).status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (3, 3)]
    assert drop(lakehouse, b="2,20").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1), (2, 20), (3, 3)]


def test_it_says_when_the_rows_that_an_increment_replaced_are_gone(lakehouse):
    lakehouse.entity(path="in/*.csv", mode="incremental")
    drop(lakehouse, a="1,1", b="2,2")
    [task] = retract(lakehouse, drop(lakehouse, a="1,5").batch_id).tasks
    assert (task.code, "earlier rows of in/a.csv" in task.message) == ("RAW-SUSPECT", True)
    assert lakehouse.rows("silver.t") == [(2, 2)]


def test_retracted_rows_that_come_again_take_the_place_of_a_failed_delivery(lakehouse):
    lakehouse.entity()
    retract(lakehouse, lakehouse.send(1, "id,v / 1,1").batch_id)
    assert lakehouse.send(1, "id,v / 2,-1").code == "RAW-REJECTS"
    assert lakehouse.send(1, "id,v / 1,1").code == "NONE"
    assert [lakehouse.rows(f"{schema}.t") for schema in ("bronze", "quarantine", "silver")] == [[("1", "1")], [], []]


def test_without_a_contract_it_takes_a_purge(lakehouse):
    lakehouse.entity(contract=None)
    lakehouse.send(1, "id / 1")
    lakehouse.send(2, "id / 2")
    with pytest.raises(UsageError, match="--purge"):
        retract(lakehouse)
    assert retract(lakehouse, purge=True).status == "OK"
    lose_the_store(lakehouse)
    assert lakehouse.rows("bronze.t") == [("1",)]
    assert lakehouse.sql("select stage from control.batches order by batch_id") == [("landed",), ("retracted",)]


@pytest.mark.parametrize(("name", "pack"), [("b.csv.gz", gzip.compress), ("bad/b.csv", bytes), ("b_old.csv", bytes)])
def test_a_retracted_file_that_comes_back_under_another_name_is_suspect(lakehouse, name, pack):
    lakehouse.entity(path="in/**/*.csv*", mode="incremental")
    drop(lakehouse, a="1,10")
    retract(lakehouse, drop(lakehouse, b="1,99").batch_id)
    bad = lakehouse.root / "landing/in/b.csv"
    lakehouse.write(f"landing/in/{name}", pack(bad.read_bytes()))
    bad.unlink()
    result = lakehouse.run(1).tasks[0]
    assert (result.code, name in result.message) == ("RAW-SUSPECT", True)
    assert (retract(lakehouse, result.batch_id).status, lakehouse.rows("silver.t")) == ("OK", [(1, 10)])
    assert drop(lakehouse, c="2,20").status == "OK"


@pytest.mark.parametrize("purge", [False, True])
def test_only_the_version_that_replaced_a_files_rows_is_blamed_for_their_loss(lakehouse, purge):
    lakehouse.entity(path="in/*.csv", mode="incremental")
    drop(lakehouse, a="1,1")
    codes = [retract(lakehouse, drop(lakehouse, a=rows).batch_id, purge=purge).code for rows in ("1,22", "1,333")]
    assert codes == ["RAW-SUSPECT", "NONE"]
