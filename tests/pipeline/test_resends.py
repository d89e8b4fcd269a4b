import pytest

from tests.support.lakehouse import KEYED
from tests.support.spark import SAMPLED_ON_SPARK

pytestmark = SAMPLED_ON_SPARK

BROKEN = "id,v / 1,-1 / 2,-2 / 3,3"


@pytest.mark.repeats_on_spark
def test_a_rerun_changes_no_row_and_keeps_each_reject_once(lakehouse):
    lakehouse.entity()
    for _ in range(2):
        assert lakehouse.send(1, "id,v / 1,1 / 2,-2").code == "RAW-QUARANTINE"
    assert lakehouse.rows("bronze.t", "id", "_delivery") == [("1", 1), ("2", 1)]
    assert lakehouse.rows("quarantine.t") == [("2", "-2")]


def test_a_corrected_file_takes_its_old_rejects_away(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,-2")
    assert lakehouse.send(1, "id,v / 1,1 / 2,2").status == "OK"
    assert lakehouse.rows("quarantine.t") == []
    assert lakehouse.rows("bronze.t") == [("1", "1"), ("2", "2")]


def test_a_file_that_is_now_empty_leaves_earlier_rows(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    assert [lakehouse.send(1, text).code for text in ("id,v", "")] == ["RAW-EMPTY", "RAW-EMPTY"]
    assert (lakehouse.rows("bronze.t"), lakehouse.rows("silver.t")) == ([("1", "1")], [(1, 1)])


def test_a_key_that_a_resend_drops_is_worked_out_from_the_other_deliveries(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,10")
    lakehouse.send(2, "id,v / 1,99 / 2,5 / 3,5")
    lakehouse.send(2, "id,v / 2,6")
    assert lakehouse.rows("silver.t", "id", "v", "_batch_id") == [(1, 10, "2026-01-01"), (2, 6, "2026-01-02")]


def test_a_resend_with_an_older_version_lets_the_one_it_had_beaten_back_in(lakehouse):
    lakehouse.entity(KEYED | {"order_by": "v"})
    lakehouse.send(1, "id,v / 1,5")
    lakehouse.send(2, "id,v / 1,9")
    lakehouse.send(2, "id,v / 1,2")
    assert lakehouse.rows("silver.t") == [(1, 5)]


def test_a_broken_resend_lies_beside_the_accepted_delivery_until_another_replaces_both(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    version = lakehouse.delta("silver.t").version()
    assert lakehouse.send(1, BROKEN).code == "RAW-REJECTS"
    assert lakehouse.delta("silver.t").version() == version
    assert lakehouse.rows("bronze.t", "_delivery") == [(1,), (2,), (2,), (2,)]
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 1)]
    assert lakehouse.rows("quarantine.t", "_delivery") == [(2,), (2,)]
    lakehouse.send(1, "id,v / 7,7")
    assert lakehouse.rows("bronze.t", "id", "_delivery") == [("7", 3)]
    assert (lakehouse.rows("silver.t"), lakehouse.rows("quarantine.t")) == ([(7, 7)], [])


def test_a_replay_needs_no_source_and_uses_the_current_contract(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, BROKEN)
    (lakehouse.root / "landing/t/2026-01-01.csv").unlink()
    lakehouse.entity(KEYED | {"columns": {"id": "long", "v": "int"}})
    assert lakehouse.project.replay("Sales_Shop.t", "2026-01-01").status == "OK"
    assert (lakehouse.rows("silver.t"), lakehouse.rows("quarantine.t")) == ([(1, -1), (2, -2), (3, 3)], [])


def limit_rejects(lakehouse, ratio, **entity):
    lakehouse.entity({"columns": {"id": "int", "v": {"type": "int", "min": 0}}, "max_reject_ratio": ratio}, **entity)


def test_an_accepted_resend_displaces_a_delivery_that_a_forced_rebuild_left_out(lakehouse):
    limit_rejects(lakehouse, 1)
    lakehouse.deliver(1, "id,v / 1,10 / 2,-1")
    lakehouse.run("2026-01-01")
    limit_rejects(lakehouse, 0)
    lakehouse.deliver(1, "id,v / 1,11 / 3,-1")
    assert lakehouse.run("2026-01-01").status == "FAILED"
    lakehouse.project.rebuild("silver.t", force=True)
    limit_rejects(lakehouse, 1)
    lakehouse.project.replay("Sales_Shop.t", "2026-01-01")
    assert lakehouse.rows("silver.t") == [(1, 11)]
    assert lakehouse.rows("bronze.t", "id") == [("1",), ("3",)]
    assert lakehouse.rows("quarantine.t", "id") == [("3",)]


def test_a_file_that_a_forced_rebuild_left_out_cannot_return_beside_its_resend(lakehouse):
    entity = {"path": "*.csv", "mode": "incremental"}
    limit_rejects(lakehouse, 1, **entity)
    lakehouse.write("landing/a.csv", "id,v\n1,10\n2,-1\n")
    lakehouse.write("landing/b.csv", "id,v\n5,50\n")
    lakehouse.run("2026-01-01")
    limit_rejects(lakehouse, 0, **entity)
    lakehouse.write("landing/a.csv", "id,v\n1,11\n30,-1\n")
    assert lakehouse.run("2026-01-02").status == "FAILED"
    lakehouse.project.rebuild("silver.t", force=True)
    limit_rejects(lakehouse, 1, **entity)
    lakehouse.project.dismiss("Sales_Shop.t", "2026-01-01.000001", "too many rejects")
    assert lakehouse.rows("silver.t") == [(1, 11)]
    lakehouse.project.replay("Sales_Shop.t", "2026-01-01.000001")
    assert lakehouse.rows("silver.t") == [(1, 11), (5, 50)]
