"""`deletes: {when: …}` on flat change feeds and soft deletes, and a history by `order_by`."""

import random

import pytest

from tests.support.changes import CITIES, FEED, HISTORY, TASK, drop, history, rebuilt_is_the_same
from tests.support.histories import HISTORIES
from tests.support.spark import ONCE_ON_SPARK

HEADER = "id,city,seq,op"
# Databricks' worked example of a slowly changing dimension.
EXAMPLE = [
    *["124,Oaxaca,1,I", "123,Monterrey,1,I", "125,Tijuana,2,I", "126,Cancun,2,I"],
    *["123,,6,D", "125,Guadalajara,6,U", "125,Mexicali,5,U", "123,Chihuahua,5,U"],
]
UNTRACKED = {"columns": FEED["columns"] | {"city": {"type": "string", "track": False}}}
ANSWERS = {
    "history": (
        HISTORY,
        [
            *[(123, "Monterrey", 1, 5), (123, "Chihuahua", 5, 6), (124, "Oaxaca", 1, None)],
            *[(125, "Tijuana", 2, 5), (125, "Mexicali", 5, 6), (125, "Guadalajara", 6, None), (126, "Cancun", 2, None)],
        ],
    ),
    "untracked": (
        HISTORY | UNTRACKED,
        [(123, "Chihuahua", 1, 6), (124, "Oaxaca", 1, None), (125, "Guadalajara", 2, None), (126, "Cancun", 2, None)],
    ),
    "merge": ({}, [(124, "Oaxaca"), (125, "Guadalajara"), (126, "Cancun")]),
}


def feed(lakehouse, contract=FEED):
    lakehouse.entity(contract, path="in/*", mode="incremental")


def current(lakehouse):
    return lakehouse.rows("silver.t", "id", "city")


@pytest.mark.parametrize("seed", range(HISTORIES or 2))
@pytest.mark.parametrize("case", ANSWERS)
@ONCE_ON_SPARK
def test_the_worked_example_gives_its_answer_in_any_order_and_split(lakehouse, case, seed):
    contract, answer = ANSWERS[case]
    feed(lakehouse, FEED | contract)
    chance = random.Random(f"{case} {seed}")
    rows = chance.sample(EXAMPLE, len(EXAMPLE))
    cuts = sorted(chance.sample(range(1, len(rows)), (seed + 2) % 8))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        assert drop(lakehouse, f"{start}.csv", " / ".join([HEADER, *rows[start:end]])).status == "OK"
    assert (history(lakehouse) if contract else current(lakehouse)) == answer


def test_a_late_update_does_not_revive_a_deleted_row(lakehouse):
    feed(lakehouse)
    task = drop(lakehouse, "1.csv", f"{HEADER} / 1,Oslo,1,I / 2,Rome,1,I / 1,,9,D")
    assert (task.status, task.total_rows, task.loaded_rows, task.deleted_rows) == ("OK", 3, 3, 1)
    lakehouse.project.maintain(retain="0s", force=True)
    drop(lakehouse, "2.csv", f"{HEADER} / 1,Bern,5,U")
    assert current(lakehouse) == [(2, "Rome")]
    lakehouse.project.retract(TASK, "2026-01-01.000001", "wrong")
    assert current(lakehouse) == [(1, "Bern")]


def test_a_late_row_splits_versions_that_were_joined(lakehouse):
    feed(lakehouse, FEED | HISTORY)
    drop(lakehouse, "1.csv", f"{HEADER} / 1,a,5,I / 1,a,15,U")
    assert history(lakehouse) == [(1, "a", 5, None)]
    drop(lakehouse, "2.csv", f"{HEADER} / 1,b,12,U")
    assert history(lakehouse) == [(1, "a", 5, 12), (1, "b", 12, 15), (1, "a", 15, None)]


def test_changes_with_one_order_go_by_file_and_row_and_leave_no_version_of_no_length(lakehouse):
    feed(lakehouse, FEED | HISTORY)
    lakehouse.write("landing/in/part-9.csv", f"{HEADER}\n1,a,1,I\n1,b,2,U\n2,a,2,I\n3,a,2,I\n")
    task = drop(lakehouse, "part-10.csv", f"{HEADER} / 1,c,2,U / 1,a,2,U / 2,,2,D / 3,,2,D / 3,b,2,I")
    assert (task.status, task.rejected_rows) == ("OK", 0)
    assert history(lakehouse) == [(1, "a", 1, None), (3, "b", 2, None)]


def test_without_deletes_two_versions_of_one_order_conflict(lakehouse):
    feed(lakehouse, FEED | HISTORY | {"deletes": None})
    drop(lakehouse, "1.csv", f"{HEADER} / 1,a,1,U / 1,b,2,U / 1,c,2,U / 1,d,3,U")
    assert lakehouse.rows("quarantine.t", "_reasons") == [("key.conflict",)] * 2
    assert history(lakehouse) == [(1, "a", 1, 3), (1, "d", 3, None)]


@pytest.mark.parametrize(
    ("name", "deletes"),
    [
        ("2.csv", f"{HEADER} / 1,,2,D"),
        ("2.csv", "id,seq,op / 1,2,D"),
        ("2.jsonl", [{"id": 1, "seq": 2, "op": "D"}]),
    ],
)
def test_a_delete_needs_only_its_key_and_order(lakehouse, name, deletes):
    feed(lakehouse, FEED | {"expectations": {"named": {"sql": "city is not null", "on_violation": "fail"}}})
    drop(lakehouse, "1.csv", f"{HEADER} / 1,Oslo,1,I")
    assert (drop(lakehouse, name, deletes).status, current(lakehouse)) == ("OK", [])
    assert rebuilt_is_the_same(lakehouse)
    assert drop(lakehouse, "3.csv", "id,seq,op / 2,3,D / 1,3,I").code == "RAW-SCHEMA"


@pytest.mark.parametrize(("row", "rule"), [("1,,,D", "seq.required"), ("1,,x,D", "seq.type"), (",,2,D", "id.required")])
def test_a_rejected_delete_is_named(lakehouse, row, rule):
    feed(lakehouse)
    task = drop(lakehouse, "1.csv", f"{HEADER} / 1,Oslo,1,I / {row}")
    assert (task.code, task.deleted_rows, "includes 1 delete, so silver may keep" in task.message) == (
        "RAW-QUARANTINE",
        0,
        True,
    )
    assert lakehouse.rows("quarantine.t", "_reason", "_reasons") == [(rule, f"{rule},delete.rejected")]


def test_an_unreadable_flag_is_no_delete(lakehouse):
    columns = {"id": "long", "city": "string", "active": "boolean"}
    lakehouse.entity(CITIES | {"deletes": {"when": "not coalesce(active, false)"}, "columns": columns})
    lakehouse.send(1, "id,city,active / 1,Oslo,true / 2,Rome,true")
    assert lakehouse.send(2, "id,city,active / 1,Oslo,ture / 2,Rome,false").code == "RAW-QUARANTINE"
    assert current(lakehouse) == [(1, "Oslo")]


def test_only_the_columns_that_the_condition_reads_are_untracked(lakehouse):
    columns = {"id": "long", "op": "string", "op_type": "string"}
    lakehouse.entity(CITIES | HISTORY | {"deletes": {"when": "op_type = 'op'"}, "columns": columns})
    for day, row in enumerate(["a,I", "a,U", "b,U", "b,op"], start=1):
        lakehouse.send(day, f"id,op,op_type / 1,{row}")
    assert history(lakehouse, "op") == [(1, "a", 1, 3), (1, "b", 3, 4)]


def test_snapshots_that_repeat_their_versions_keep_one_history(lakehouse):
    lakehouse.entity(FEED | HISTORY)
    for day, rows in ((1, "1,a,1,I / 2,a,1,I"), (2, "1,a,1,I / 2,,2,D"), (3, "1,b,3,U / 2,,2,D"), (4, "1,b,3,U")):
        lakehouse.send(day, f"{HEADER} / {rows}")
    assert history(lakehouse) == [(1, "a", 1, 3), (1, "b", 3, None), (2, "a", 1, 2)]
    assert rebuilt_is_the_same(lakehouse)


def test_a_large_feed_is_screened_to_the_same_rows(lakehouse, monkeypatch):
    monkeypatch.setattr("goldseam.contracts.screening.WORTH_ROWS", 1)
    feed(lakehouse)
    task = drop(lakehouse, "1.csv", f"{HEADER} / 1,a,1,I / 2,a,1,I / 3,a,1,I / 1,,2,D / 2,a,2,D / 4,,1,I")
    assert (task.rejected_rows, task.deleted_rows, current(lakehouse)) == (1, 2, [(3, "a")])


def test_a_new_column_is_null_in_earlier_versions(lakehouse):
    feed(lakehouse, FEED | HISTORY)
    drop(lakehouse, "1.csv", f"{HEADER} / 1,a,1,I / 1,a,5,U")
    feed(lakehouse, FEED | HISTORY | {"columns": {"zip": "int", **FEED["columns"]}})
    assert drop(lakehouse, "2.csv", f"{HEADER},zip / 1,a,3,U,7").status == "OK"
    assert history(lakehouse, "zip") == [(1, None, 1, 3), (1, 7, 3, 5), (1, None, 5, None)]


def test_the_placeholder_of_a_flattened_event_is_not_stored(lakehouse):
    feed(lakehouse)
    drop(lakehouse, "1.csv", f"{HEADER} / 1,a,1,I / 1,__debezium_unavailable_value,2,U")
    assert (lakehouse.rows("quarantine.t", "_reasons"), current(lakehouse)) == ([("city.unavailable",)], [(1, "a")])
