"""Accepted batches are worked out again under today's contract. What that changes in them is never passed over."""

import pytest

from goldseam.pipeline import runners_up
from tests.support.lakehouse import KEYED
from tests.support.spark import ONCE_ON_SPARK

TASK = "Sales_Shop.t"
STEPS = {
    "retract": lambda lakehouse, _: lakehouse.project.retract(TASK, "2026-01-02", "test data").tasks[0],
    "resend": lambda lakehouse, header: lakehouse.send(2, f"{header} / 3,30"),
    "rebuild": lambda lakehouse, _: lakehouse.project.rebuild("silver.t").tasks[0],
}


def declare(lakehouse, write="merge", **columns):
    lakehouse.entity(KEYED | {"write": write, "max_reject_ratio": 1, "columns": KEYED["columns"] | columns})


@pytest.mark.parametrize(("write", "step"), [("replace", "retract"), ("merge", "resend"), ("merge", "rebuild")])
def test_a_column_that_from_no_longer_names_is_suspect_until_it_does(lakehouse, write, step):
    declare(lakehouse, write)
    lakehouse.send(1, "id,v / 1,10 / 2,20")
    declare(lakehouse, write, v={"type": "int", "from": "w"})
    assert lakehouse.send(2, "id,w / 2,99").status == "OK"
    result = STEPS[step](lakehouse, "id,w")
    assert (result.code, "`from: [w, v]`" in result.message) == ("RAW-SUSPECT", True)
    declare(lakehouse, write, v={"type": "int", "from": ["w", "v"]})
    assert (lakehouse.project.rebuild("silver.t").status, lakehouse.rows("silver.t")[0]) == ("OK", (1, 10))


def test_a_column_that_is_new_is_null_in_earlier_batches_without_a_doubt(lakehouse):
    declare(lakehouse)
    lakehouse.send(1, "id,v,other / 1,10,x")
    declare(lakehouse, w="int")
    lakehouse.send(2, "id,v,w / 1,99,5")
    assert (STEPS["retract"](lakehouse, "").status, lakehouse.rows("silver.t")) == ("OK", [(1, 10, None)])


@ONCE_ON_SPARK
def test_rows_that_no_longer_pass_do_not_fail_to_come_back_in_silence(lakehouse, on_duckdb):
    declare(lakehouse)
    with on_duckdb():
        lakehouse.send(1, "id,v / 1,10 / 2,20")
        declare(lakehouse, v={"type": "int", "min": 15})
        lakehouse.send(2, "id,v / 1,99")
    result = STEPS["retract"](lakehouse, "")
    assert (result.code, result.next_command) == ("RAW-SUSPECT", "goldseam rebuild silver.t")
    rebuilt = STEPS["rebuild"](lakehouse, "")
    assert (rebuilt.code, rebuilt.message.endswith("Quarantine has 1 more row.")) == ("RAW-QUARANTINE", True)
    assert (STEPS["rebuild"](lakehouse, "").status, lakehouse.rows("silver.t")) == ("OK", [(2, 20)])


def test_a_key_that_can_no_longer_be_read_is_missed_too(lakehouse):
    declare(lakehouse, id={"type": "date", "formats": ["%d.%m.%Y"]})
    lakehouse.send(1, "id,v / 25.01.2026,10")
    declare(lakehouse, id={"type": "date", "formats": ["%Y%m%d"]})
    lakehouse.send(2, "id,v / 20260125,99")
    assert STEPS["retract"](lakehouse, "").code == "RAW-SUSPECT"


def test_rows_that_were_rejected_from_the_start_raise_no_doubt(lakehouse):
    declare(lakehouse)
    lakehouse.send(1, "id,v / 1,x / ,5 / 2,20")
    lakehouse.send(2, "id,v / 1,99 / 2,99")
    assert (STEPS["retract"](lakehouse, "").status, lakehouse.rows("silver.t")) == ("OK", [(2, 20)])


@pytest.mark.parametrize(
    ("days", "checked", "back"),
    [
        (["1,1 / 2,1", "1,2 / x,2", "1,3 / 2,3", "2,4"], [3], (1, 3)),
        (["1,1 / 2,1", "2,2", "1,-3 / 2,3", "2,4"], [3, 1], (1, 1)),
    ],
)
def test_only_the_batches_that_can_bring_a_key_back_are_checked_again(lakehouse, monkeypatch, days, checked, back):
    declare(lakehouse)
    for day, rows in enumerate([*days, "1,5 / 2,5"], start=1):
        lakehouse.send(day, f"id,v / {rows}")
    seen, check = [], runners_up.check_delivery

    def watched(task, delivery, *arguments, **options):
        seen.append(delivery.batch_id.day.day)
        return check(task, delivery, *arguments, **options)

    monkeypatch.setattr(runners_up, "check_delivery", watched)
    assert lakehouse.send(5, "id,v / 2,6").status == "OK"
    assert (seen, lakehouse.rows("silver.t")) == (checked, [back, (2, 6)])
