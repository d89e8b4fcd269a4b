"""A batch's date is not trusted blindly: it may be mistyped, or not the day of its rows."""

from datetime import UTC, datetime

import pytest

from goldseam import UsageError
from tests.support.lakehouse import KEYED

TASK = "Sales_Shop.t"


@pytest.fixture
def shop(lakehouse):
    lakehouse.now = datetime(2026, 1, 10, 12, tzinfo=UTC)
    return lakehouse


def send(shop, rows, day=None, name="t", **options):
    shop.write(f"landing/{name}.csv", "id,v\n" + rows.replace(" / ", "\n") + "\n")
    return shop.run(day, **options).tasks[0]


@pytest.mark.parametrize("mode", ["snapshot", "incremental"])
@pytest.mark.parametrize("day", ["2062-12-25", "2026-10-01", "0226-01-10"])
def test_an_implausible_date_is_refused_before_anything_runs(shop, mode, day):
    shop.entity(path="t.csv", mode=mode)
    with pytest.raises(UsageError, match="add --force"):
        send(shop, "1,1", day)
    assert shop.project.runs() == []


def test_a_range_may_not_end_far_ahead_but_a_feed_that_looks_ahead_may(shop):
    shop.entity()
    with pytest.raises(UsageError, match="days from now"):
        shop.run(1, through="2027-01-01")
    shop.entity(date_offset=30)
    assert shop.send("2026-02-09", "id,v / 1,1").status == "OK"


@pytest.mark.parametrize("write", ["replace", "merge"])
@pytest.mark.parametrize("mistake", ["forced", "clock"])
def test_a_table_that_a_future_batch_freezes_says_so_and_retract_mends_it(shop, write, mistake):
    shop.entity(KEYED | {"write": write}, path="t.csv")
    if mistake == "forced":
        frozen = send(shop, "1,1 / 2,1", "2062-12-25", force=True)
    else:
        shop.now = shop.now.replace(year=2027)
        frozen = send(shop, "1,1 / 2,1")
        shop.now = shop.now.replace(year=2026)
    task = send(shop, "1,2 / 2,2")
    assert (task.status, task.code) == ("WARN", "RAW-SUSPECT")
    assert f"goldseam retract {TASK} --batch {frozen.batch_id}" in task.message
    assert [each.kind for each in shop.project.audit() if each.subject == TASK] == ["dated_ahead"]
    assert shop.project.retract(TASK, frozen.batch_id, "wrong date").status == "OK"
    assert shop.rows("silver.t") == [(1, 2), (2, 2)]
    assert send(shop, "1,3 / 2,3").status == "OK"


def test_a_date_that_was_retracted_as_a_mistake_loads_when_it_comes(shop):
    shop.entity(path="t.csv")
    shop.project.retract(TASK, send(shop, "1,1", "2026-02-10", force=True).batch_id, "wrong date")
    send(shop, "1,2")
    shop.now = shop.now.replace(month=2)
    assert (send(shop, "1,1").status, shop.rows("silver.t")) == ("OK", [(1, 1)])


@pytest.mark.parametrize(("write", "overruled"), [("replace", "2 rows"), ("merge", "1 row")])
def test_a_backfill_is_ok_and_says_what_a_later_batch_overrules(shop, write, overruled):
    shop.entity(KEYED | {"write": write})
    shop.send(5, "id,v / 1,5")
    task = shop.send(2, "id,v / 1,2 / 2,2")
    assert (task.status, f"passes over {overruled} of it for the later batch 2026-01-05" in task.message) == (
        "OK",
        True,
    )


@pytest.mark.parametrize("contract", [KEYED, {"columns": {"id": "long", "v": "int"}}])
def test_increments_after_a_future_one_say_so_until_they_are_loaded_again(shop, contract):
    shop.entity(contract, path="*.csv", mode="incremental")
    send(shop, "1,1", name="a")
    send(shop, "2,2", "2062-12-25", name="b", force=True)
    task = send(shop, "3,3", name="c")
    assert (task.code, f"retract {TASK} --batch 2062-12-25 " in task.message) == ("RAW-SUSPECT", True)
    assert shop.project.retract(TASK, "2062-12-25", "wrong date", purge=True).status == "OK"
    shop.project.reset_cursor(TASK)
    assert shop.run().status == "OK"
    assert shop.rows("silver.t", "id", "_snapshot_date") == [(id, shop.now.date()) for id in (1, 2, 3)]
    shop.lose_state_store()
    shop.project.adopt()
    assert [(task.status, task.total_rows) for task in shop.run().tasks] == [("OK", 0)]
    assert send(shop, "2,20", name="b").batch_id.startswith("2026-01-10.")
    assert shop.rows("silver.t") == [(1, 1), (2, 20), (3, 3)]


@pytest.mark.parametrize("day", [3, 9, 13])
@pytest.mark.parametrize("contract", [KEYED, None])
def test_another_date_for_a_source_that_shows_only_the_present_is_suspect(shop, day, contract):
    shop.entity(contract, path="t.csv")
    task = send(shop, "1,1", day)
    assert (task.status, task.code, "`date_offset`" in task.message) == ("WARN", "RAW-SUSPECT", True)
    assert send(shop, "1,1", day, force=True).status == "OK"


def test_a_declared_offset_ends_that_doubt(shop):
    shop.entity(path="t.csv", date_offset=-1)
    assert [send(shop, "1,1", day).status for day in (9, None, 10)] == ["OK"] * 3


@pytest.mark.parametrize(("write", "rows"), [("merge", [(1, 5), (2, 3)]), ("replace", [(1, 5)])])
def test_an_increment_of_a_missed_date_comes_before_later_ones(shop, write, rows):
    shop.entity(KEYED | {"write": write}, path="{date:%d%m%y}/*.csv", mode="incremental")
    sent = [(5, "a", "1,5"), (2, "a", "1,2 / 2,2"), (2, "b", "2,3"), (2, "a", "1,3")]
    tasks = [send(shop, text, day, f"0{day}0126/{name}") for day, name, text in sent]
    assert [(task.status, task.batch_id) for task in tasks[1:]] == [("OK", f"2026-01-02.00000{n}") for n in (1, 2, 3)]
    assert shop.rows("silver.t") == rows
    shop.lose_state_store()
    shop.project.adopt()
    assert (shop.run(2).tasks[0].total_rows, shop.project.rebuild("silver.t").status) == (0, "OK")
    assert shop.rows("silver.t") == rows


@pytest.mark.parametrize(
    ("form", "names"), [("%Y-%m", ["2025-12/a", "2026-01/a", "2025-12/b"]), ("%a", ["Wed/a", "Fri/a", "Wed/a"])]
)
def test_a_missed_date_follows_the_batches_that_read_its_folder(shop, form, names):
    shop.entity(path=f"{{date:{form}}}/*.csv", mode="incremental")
    send(shop, "1,1", "2025-12-31", names[0])
    send(shop, "2,2", 2, names[1])
    assert (send(shop, "1,3", "2025-12-24", names[2]).status, shop.rows("silver.t")) == ("OK", [(1, 3), (2, 2)])


@pytest.mark.parametrize("write", ["merge", "replace"])
def test_a_snapshot_that_loses_to_an_increment_of_its_day_is_suspect(shop, write):
    shop.entity(KEYED | {"write": write}, path="t.csv", mode="incremental")
    increment = send(shop, "1,1").batch_id
    shop.entity(KEYED | {"write": write}, path="t.csv")
    task = send(shop, "1,2")
    assert (task.code, f"retract {TASK} --batch {increment} " in task.message) == ("RAW-SUSPECT", True)
    shop.project.retract(TASK, increment, "mode changed")
    assert (shop.rows("silver.t"), send(shop, "1,3").status) == ([(1, 2)], "OK")
