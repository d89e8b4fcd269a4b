from datetime import date

import pytest

from tests.support.lakehouse import KEYED
from tests.support.spark import ON_EACH_ENGINE

pytestmark = ON_EACH_ENGINE

VERSIONED = KEYED | {"order_by": "seq", "columns": {"id": "long", "seq": "int", "v": "int"}}
KEYLESS = {"max_reject_ratio": 0.5, "columns": KEYED["columns"]}


def counts(task):
    return task.total_rows, task.loaded_rows, task.rejected_rows, task.duplicate_rows, task.withheld_rows


def test_rows_that_share_a_key_differ_and_have_no_order_are_all_rejected(lakehouse):
    lakehouse.entity()
    task = lakehouse.send(1, "id,v / 1,1 / 2,5 / 2,6 / 3,1 / 3,1 / 4,1")
    assert (task.code, counts(task)) == ("RAW-QUARANTINE", (6, 3, 2, 1, 0))
    assert lakehouse.rows("silver.t") == [(1, 1), (3, 1), (4, 1)]
    assert lakehouse.rows("quarantine.t", "v", "_reason") == [("5", "key.conflict"), ("6", "key.conflict")]


def test_within_a_batch_the_greatest_order_by_wins_and_a_tie_for_it_is_a_conflict(lakehouse):
    lakehouse.entity(VERSIONED)
    task = lakehouse.send(1, "id,seq,v / 1,1,10 / 1,1,11 / 1,2,12 / 2,,20 / 2,1,21 / 3,1,30 / 3,2,31 / 3,2,32")
    assert counts(task) == (8, 2, 2, 4, 0)
    assert lakehouse.rows("silver.t") == [(1, 2, 12), (2, 1, 21)]


def test_across_batches_order_by_wins_then_the_later_batch_and_the_loser_counts_as_loaded(lakehouse):
    lakehouse.entity(VERSIONED)
    lakehouse.send(1, "id,seq,v / 1,5,10 / 2,5,20 / 3,,30 / 4,1,40")
    task = lakehouse.send(2, "id,seq,v / 1,4,11 / 2,5,21 / 3,1,31 / 4,,41")
    assert counts(task) == (4, 4, 0, 0, 0)
    assert lakehouse.rows("silver.t") == [(1, 5, 10), (2, 5, 21), (3, 1, 31), (4, 1, 40)]


def test_null_matches_null_in_a_key_that_allows_it(lakehouse):
    columns = {"country": "string", "province": {"type": "string", "required": False}, "n": "int"}
    lakehouse.entity({"key": ["country", "province"], "columns": columns})
    for day in (1, 1, 2):
        lakehouse.send(day, "country,province,n / France,,10")
    assert lakehouse.rows("silver.t") == [("France", None, 10)]


@pytest.mark.repeats_on_spark
def test_days_loaded_out_of_order_give_the_silver_of_days_in_order(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,1 / 3,1")
    lakehouse.send(3, "id,v / 1,3")
    lakehouse.send(2, "id,v / 1,2 / 2,2")
    expected = [(1, 3, date(2026, 1, 3)), (2, 2, date(2026, 1, 2)), (3, 1, date(2026, 1, 1))]
    assert lakehouse.rows("silver.t", "id", "v", "_snapshot_date") == expected


def test_append_keeps_repeats_and_a_batch_replaces_only_its_own_rows(lakehouse):
    lakehouse.entity(KEYLESS)
    lakehouse.send(1, "id,v / 1,1 / 1,1")
    lakehouse.send(2, "id,v / 1,1 / 2,2")
    lakehouse.send(2, "id,v / 3,3")
    assert lakehouse.rows("silver.t") == [(1, 1), (1, 1), (3, 3)]


def test_replace_holds_the_newest_batch_whatever_ran_last(lakehouse):
    lakehouse.entity(KEYED | {"write": "replace"})
    lakehouse.send(1, "id,v / 1,1 / 2,1")
    lakehouse.send(3, "id,v / 3,3")
    assert lakehouse.send(2, "id,v / 2,2").status == "OK"
    assert lakehouse.rows("silver.t") == [(3, 3)]


@pytest.mark.parametrize(
    ("action", "code", "expected_counts"),
    [
        ("keep", "NONE", (3, 3, 0, 0, 0)),
        ("quarantine", "RAW-QUARANTINE", (3, 2, 1, 0, 0)),
        ("fail", "RAW-EXPECTATION", (3, 0, 1, 0, 2)),
    ],
)
def test_an_expectation_keeps_quarantines_or_fails_and_null_passes(lakehouse, action, code, expected_counts):
    lakehouse.entity(KEYED | {"expectations": {"small": {"sql": "v < 10", "on_violation": action}}})
    task = lakehouse.send(1, "id,v / 1,1 / 2,99 / 3,")
    assert (task.code, counts(task)) == (code, expected_counts)
    assert lakehouse.sql("select rule, failed_rows from control.rule_results") == [("small", 1)]


def test_quarantine_keeps_the_values_as_sent_with_every_reason(lakehouse):
    lakehouse.entity()
    task = lakehouse.send(1, "id,v,other / 1,1,a / x, -1 ,b / 3,1,c / 4,1,d / 5,1,e,f")
    columns = ("id", "v", "other", "_row_number", "_reason", "_reasons", "_malformed", "_source_file", "_run_id")
    assert lakehouse.rows("quarantine.t", *columns) == [
        (None, None, None, 5, "row.malformed", "row.malformed", "5,1,e,f", "t/2026-01-01.csv", task.run_id),
        ("x", " -1 ", "b", 2, "id.type", "id.type,v.min", None, "t/2026-01-01.csv", task.run_id),
    ]
