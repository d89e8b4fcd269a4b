"""`deletes: missing` on whole snapshots."""

import pytest

from tests.support.changes import CITIES, HISTORY, MISSING, TASK, history, rebuilt_is_the_same
from tests.support.spark import ONCE_ON_SPARK

DAYS = {1: "id,city / 1,Oslo / 2,Rome", 2: "id,city / 1,Bern / 3,Riga", 3: "id,city / 1,Oslo / 2,Rome / 3,Riga"}


def snapshot(keys):
    return " / ".join(["id,city", *(f"{key},Oslo" for key in keys)])


def ids(lakehouse):
    return [key for (key,) in lakehouse.rows("silver.t", "id")]


def test_a_key_that_a_later_snapshot_lacks_is_deleted(lakehouse):
    lakehouse.entity(MISSING)
    lakehouse.send(1, DAYS[1])
    task = lakehouse.send(2, DAYS[2])
    assert (task.status, task.total_rows, task.loaded_rows, task.deleted_rows) == ("OK", 2, 2, 1)
    assert lakehouse.rows("silver.t") == [(1, "Bern"), (3, "Riga")]
    assert lakehouse.run(2).tasks[0].to_json() == task.to_json()
    assert lakehouse.sql("select deleted_rows from control.load_runs order by check_id") == [(0,), (1,), (1,)]


@pytest.mark.parametrize("order", [(3, 1, 2), (1, 2, 3), (2, 3, 1)], ids=str)
@ONCE_ON_SPARK
def test_history_is_the_same_in_any_order_and_a_row_that_returns_is_reopened(lakehouse, order):
    lakehouse.entity(MISSING | HISTORY)
    assert [lakehouse.send(day, DAYS[day]).status for day in order] == ["OK"] * 3
    assert history(lakehouse) == [
        *[(1, "Oslo", 1, 2), (1, "Bern", 2, 3), (1, "Oslo", 3, None)],
        *[(2, "Rome", 1, 2), (2, "Rome", 3, None), (3, "Riga", 2, None)],
    ]


def test_a_late_snapshot_does_not_revive_a_deleted_row(lakehouse):
    lakehouse.entity(MISSING)
    lakehouse.send(3, snapshot([1]))
    lakehouse.send(2, snapshot([1, 2]))
    assert ids(lakehouse) == [1]


def test_a_resend_and_a_retraction_restate_the_past(lakehouse):
    lakehouse.entity(MISSING | HISTORY)
    for day, text in DAYS.items():
        lakehouse.send(day, text)
    lakehouse.send(2, "id,city / 1,Oslo / 4,Kyiv")
    assert history(lakehouse) == [
        *[(1, "Oslo", 1, None), (2, "Rome", 1, 2), (2, "Rome", 3, None)],
        *[(3, "Riga", 3, None), (4, "Kyiv", 2, 3)],
    ]
    lakehouse.project.retract(TASK, "2026-01-02", "wrong")
    assert history(lakehouse) == [(1, "Oslo", 1, None), (2, "Rome", 1, None), (3, "Riga", 3, None)]
    assert rebuilt_is_the_same(lakehouse)


def test_an_untracked_column_opens_no_version_and_has_its_last_value(lakehouse):
    lakehouse.entity(MISSING | HISTORY | {"columns": CITIES["columns"] | {"seen": {"type": "int", "track": False}}})
    for day, row in ((1, "Oslo,1"), (3, "Oslo,3"), (4, "Bern,4"), (2, "Oslo,2")):
        lakehouse.send(day, f"id,city,seen / 1,{row}")
    assert history(lakehouse, "city", "seen") == [(1, "Oslo", 3, 1, 4), (1, "Bern", 4, 4, None)]


def test_a_partial_snapshot_is_stopped_until_it_is_forced(lakehouse):
    lakehouse.entity(MISSING)
    lakehouse.send(1, snapshot(range(50)))
    task = lakehouse.send(2, snapshot(range(39)))
    assert (task.status, task.code, task.withheld_rows, task.deleted_rows) == ("FAILED", "RAW-DELETES", 39, 0)
    assert "lacks 11 of the 50 keys" in task.message
    assert lakehouse.project.replay(TASK, "2026-01-02").code == "RAW-DELETES"
    assert len(ids(lakehouse)) == 50
    assert lakehouse.project.replay(TASK, "2026-01-02", force=True).tasks[0].deleted_rows == 11
    assert len(ids(lakehouse)) == 39
    assert (lakehouse.run(2).status, lakehouse.project.rebuild("silver.t").status) == ("OK", "OK")
    lakehouse.deliver(3, snapshot([1]))
    assert (lakehouse.run(3).code, lakehouse.run(3, force=True).status, ids(lakehouse)) == ("RAW-DELETES", "OK", [1])


@pytest.mark.parametrize(("before", "after", "limit"), [(11, 1, 0.2), (100, 80, 0.2), (50, 25, 0.5)])
def test_ten_rows_or_the_allowed_share_may_go(lakehouse, before, after, limit):
    lakehouse.entity(MISSING | {"max_delete_ratio": limit})
    lakehouse.send(1, snapshot(range(before)))
    assert lakehouse.send(2, snapshot(range(after))).deleted_rows == before - after


def test_a_partial_resend_is_stopped_too(lakehouse):
    lakehouse.entity(MISSING)
    lakehouse.send(1, snapshot(range(30)))
    assert (lakehouse.send(1, snapshot(range(3))).code, len(ids(lakehouse))) == ("RAW-DELETES", 30)


@pytest.mark.parametrize(("allow_empty", "code"), [(False, "RAW-EMPTY"), (True, "RAW-DELETES")])
def test_an_empty_snapshot_closes_no_row(lakehouse, allow_empty, code):
    lakehouse.entity(MISSING | HISTORY, allow_empty=allow_empty)
    lakehouse.send(1, snapshot(range(20)))
    assert lakehouse.send(2, "id,city").code == code
    assert {end for *_, end in history(lakehouse)} == {None}
    lakehouse.run(2, force=True)
    assert {end for *_, end in history(lakehouse)} == {2 if allow_empty else None}


@pytest.mark.parametrize("bad", ["2,Llanfairpwllgwyngyll", "2,Rome / 2,Riga"])
def test_a_quarantined_row_is_present_and_changes_nothing(lakehouse, bad):
    lakehouse.entity(MISSING | {"max_reject_ratio": 1})
    lakehouse.send(1, snapshot([1, 2, 3]))
    task = lakehouse.send(2, f"id,city / 1,Bern / {bad} / 9,Llanfairpwllgwyngyll")
    assert (task.code, task.deleted_rows) == ("RAW-QUARANTINE", 1)
    assert lakehouse.rows("silver.t") == [(1, "Bern"), (2, "Oslo")]
    assert (lakehouse.send(3, snapshot([1])).deleted_rows, ids(lakehouse)) == (1, [1])


@pytest.mark.parametrize("bad", ["two,Rome", ",Rome", "2,Rome,Italy"])
def test_deletes_wait_while_a_key_is_unreadable(lakehouse, bad):
    lakehouse.entity(MISSING | HISTORY)
    lakehouse.send(1, snapshot([1, 2, 3, 4]))
    task = lakehouse.send(2, f"id,city / 1,Bern / 4,Oslo / {bad}")
    assert (task.status, task.deleted_rows, "deletes wait" in task.message) == ("WARN", 0, True)
    assert lakehouse.send(3, "id,city / 1,Bern / 2,Oslo / 4,Oslo").deleted_rows == 1
    assert history(lakehouse)[1:4] == [(1, "Bern", 2, None), (2, "Oslo", 1, None), (3, "Oslo", 1, 3)]
    assert rebuilt_is_the_same(lakehouse)


def test_a_snapshot_dated_in_the_future_is_doubted_by_the_next(lakehouse):
    lakehouse.entity(MISSING | HISTORY)
    lakehouse.deliver("2062-01-01", snapshot([1]))
    lakehouse.run("2062-01-01", force=True)
    assert "2062-01-01 is in the future" in lakehouse.send(1, "id,city / 1,Bern").message


def test_a_rebuild_gives_a_merged_table_its_past_and_doubts_a_partial_day(lakehouse):
    lakehouse.entity(CITIES)
    for day, keys in ((1, range(20)), (2, range(2)), (3, range(19))):
        lakehouse.send(day, snapshot(keys))
    lakehouse.entity(MISSING | HISTORY)
    assert lakehouse.send(4, snapshot(range(19))).next_command == "goldseam rebuild silver.t"
    [task] = lakehouse.project.rebuild("silver.t").tasks
    assert (task.code, task.deleted_rows) == ("RAW-SUSPECT", 18)
    assert "Batch 2026-01-02 lacks 18 of the 20 keys" in task.message
    lakehouse.project.retract(TASK, "2026-01-02", "partial")
    assert history(lakehouse) == [*((key, "Oslo", 1, None) for key in range(19)), (19, "Oslo", 1, 3)]

    lakehouse.entity(CITIES)
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert (len(ids(lakehouse)), lakehouse.rows("versions.t")) == (20, [])


def test_a_late_snapshot_that_shows_a_later_one_to_be_partial_is_doubted(lakehouse):
    lakehouse.entity(MISSING)
    lakehouse.send(3, snapshot(range(5)))
    assert "Batch 2026-01-03 lacks 25 of the 30 keys" in lakehouse.send(1, snapshot(range(30))).message
    lakehouse.deliver(2, snapshot(range(5)))
    assert lakehouse.run(2, force=True).status == "OK"
    assert lakehouse.project.retract(TASK, "2026-01-02", "partial").code == "RAW-SUSPECT"


@pytest.mark.parametrize("column", [{"type": "string", "sql": "upper(city)"}, {"type": "string", "from": "zip"}])
def test_a_new_tracked_column_that_has_a_past_needs_a_rebuild(lakehouse, column):
    lakehouse.entity(MISSING | HISTORY)
    lakehouse.send(1, "id,city,zip / 1,a,7")
    lakehouse.entity(MISSING | HISTORY | {"columns": CITIES["columns"] | {"new": column}})
    assert lakehouse.send(2, "id,city,zip / 1,a,7").code == "CFG-CONTRACT-01"
    lakehouse.project.rebuild("silver.t")
    assert (lakehouse.run(2).status, history(lakehouse)) == ("OK", [(1, "a", 1, None)])
