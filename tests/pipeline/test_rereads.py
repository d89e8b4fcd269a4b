"""An incremental file that is read again keeps its place in the order, or the outcome says what it overrules."""

import pytest

from tests.support.lakehouse import KEYED
from tests.support.spark import ONCE_ON_SPARK

TASK = "Sales_Shop.t"


def declare(lakehouse, write="merge"):
    lakehouse.entity(KEYED | {"write": write, "max_reject_ratio": 0}, path="t/*.csv", mode="incremental")


@pytest.mark.parametrize("write", ["merge", "replace"])
def test_a_reset_leaves_silver_as_it_was(lakehouse, write):
    declare(lakehouse, write)
    lakehouse.send(1, "id,v / 1,1 / 2,1")
    lakehouse.send(2, "id,v / 1,2")
    before = lakehouse.rows("silver.t", "id", "v", "_batch_id")
    for _ in range(2):
        lakehouse.project.reset_cursor(TASK)
        assert [(task.status, task.total_rows) for task in lakehouse.run(3).tasks] == [("OK", 3)]
        lakehouse.project.maintain(TASK)
        lakehouse.lose_state_store()
        lakehouse.project.adopt()
    assert (lakehouse.run(3).tasks[0].total_rows, len(lakehouse.rows("bronze.t"))) == (0, 3)
    assert lakehouse.rows("silver.t", "id", "v", "_batch_id") == before
    assert lakehouse.send(1, "id,v / 2,5").status == {"merge": "OK", "replace": "WARN"}[write]
    assert lakehouse.rows("silver.t") == {"merge": [(1, 2), (2, 5)], "replace": [(2, 5)]}[write]


@pytest.mark.parametrize("write", ["merge", "replace"])
def test_a_mended_file_comes_before_those_that_waited_for_it(lakehouse, write):
    declare(lakehouse, write)
    lakehouse.send(1, "id,v / 1,1 / 2,-1")
    assert lakehouse.send(2, "id,v / 1,2").code == "RAW-REJECTS"
    assert lakehouse.send(1, "id,v / 1,1").status == "OK"
    assert (lakehouse.rows("silver.t"), lakehouse.rows("quarantine.t")) == ([(1, 2)], [])


@pytest.mark.parametrize(("write", "rows"), [("merge", [(1, 2), (2, 1)]), ("replace", [(1, 2)])])
def test_a_purged_file_that_is_read_again_keeps_its_place(lakehouse, write, rows):
    declare(lakehouse, write)
    first = lakehouse.send(1, "id,v / 1,1 / 2,1")
    lakehouse.send(2, "id,v / 1,2")
    lakehouse.project.retract(TASK, first.batch_id, "misread", purge=True)
    lakehouse.project.reset_cursor(TASK)
    assert (lakehouse.run(3).status, lakehouse.rows("silver.t")) == ("OK", rows)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    assert lakehouse.run(3).status == lakehouse.project.rebuild("silver.t").status == "OK"
    assert (lakehouse.rows("silver.t"), len(lakehouse.rows("bronze.t"))) == (rows, 3)


def test_a_file_that_bronze_lost_overrules_no_later_one(lakehouse):
    declare(lakehouse)
    lakehouse.send(1, "id,v / 1,1 / 2,1")
    lakehouse.send(2, "id,v / 1,2")
    next((lakehouse.root / "lake/bronze/t").glob("*2026-01-01/*.parquet")).unlink()
    lakehouse.project.rebuild("bronze.t")
    assert lakehouse.run(3).status == lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, 2), (2, 1)]


class TestOnEachEngine:
    pytestmark = ONCE_ON_SPARK

    @pytest.mark.parametrize(("later", "code"), [("1,2", "RAW-SUSPECT"), ("3,2", "NONE")])
    @pytest.mark.repeats_on_spark
    def test_part_of_a_failed_batch_lands_last_and_says_if_that_replaces_later_rows(self, lakehouse, later, code):
        declare(lakehouse)
        lakehouse.deliver(1, "id,v / 1,-1")
        lakehouse.send(2, "id,v / 2,1")
        lakehouse.send(3, f"id,v / {later}")
        assert lakehouse.send(1, "id,v / 1,1").code == code
