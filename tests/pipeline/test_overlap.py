"""Rows that are read again land once, also after their source has changed its columns."""

import shlex
from datetime import UTC, datetime

import pytest

from goldseam.sources.database import source
from tests.support.feeds import Feed
from tests.support.spark import ONCE_ON_SPARK

IDS = {"columns": {"id": "long"}}
MOMENTS = {"columns": {"id": "long", "at": "timestamp"}}


@pytest.fixture
def feed_of(request, lakehouse):
    def build(kind, columns="", contract=IDS):
        feed = Feed(request, kind)
        feed.create(columns)
        feed.entity["contract"] = contract
        return feed

    return build


@ONCE_ON_SPARK
@pytest.mark.repeats_on_spark
def test_a_row_that_changes_back_under_one_cursor_value_is_new_again(feed_of, lakehouse):
    feed = feed_of("python", contract={"key": ["id"], "columns": {"id": "long", "state": "string"}})
    for state, landed in (("open", 1), ("closed", 1), ("closed", 0), ("open", 1)):
        feed.rows = [{"id": 7, "at": 1, "state": state}]
        assert (feed.landed(), lakehouse.rows("silver.t")) == (landed, [(7, state)])
    feed.rows.append({"id": 7, "at": 1, "state": "closed"})
    assert feed.landed() == 0


@ONCE_ON_SPARK
@pytest.mark.repeats_on_spark
def test_a_new_column_with_a_default_doubles_no_row_and_hides_none(feed_of, lakehouse):
    feed = feed_of("sqlite", "id int, at int")
    for number, at in ((1, 1), (2, 2), (2, 2), (3, None)):
        feed.add(number, at)
    feed.landed()
    feed.execute("ALTER TABLE t ADD country text DEFAULT 'DE'")
    assert feed.landed() == 0
    feed.add(2, 2)
    feed.add(4, 2)
    assert (feed.landed(), feed.landed(), feed.ids()) == (2, 0, [1, 2, 2, 2, 3, 4])


@pytest.mark.parametrize(
    ("kind", "change", "as_text"),
    [
        ("sqlite", "DROP v", []),
        ("sqlite", "RENAME v TO w", []),
        ("postgresql", "ALTER v TYPE numeric(12,4)", []),
        ("postgresql", "ALTER v TYPE numeric(12,4)", ["v"]),
        ("postgresql", "ALTER v TYPE float8", ["v"]),
        ("postgresql", "ALTER at TYPE timestamp", ["at"]),
        ("postgresql", "ALTER code TYPE char(8)", []),
        ("postgresql", "ALTER ratio TYPE float8", []),
        ("mysql", "MODIFY at datetime", []),
    ],
)
def test_a_lost_or_widened_column_doubles_no_row(feed_of, kind, change, as_text):
    feed = feed_of(kind, "id int, at date, v numeric(6,2), code char(3), ratio real")
    feed.add(1, "2026-03-04", v=1.5, code="a", ratio=0.1)
    feed.landed()
    feed.execute(f"ALTER TABLE t {change}")
    feed.entity["as_text"] = as_text
    feed.add(2, "2026-03-04")
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2])


@pytest.mark.parametrize("kind", ["mysql", "python"])
def test_landing_columns_as_text_from_now_on_doubles_no_row(feed_of, kind):
    feed = feed_of(kind, "id int, at datetime(6), seen timestamp null, v double", {"timezone": "Asia/Tokyo", **IDS})
    moment = datetime(2026, 3, 4, 10, 0, 0, 500000)
    feed.add(1, moment, seen=moment, v=1e-7)
    feed.landed()
    feed.entity["as_text"] = ["at", "seen", "v"]
    assert (feed.landed(), feed.ids()) == (0, [1])


def test_the_lookbacks_rows_are_appended_once_after_an_api_gains_a_field(feed_of):
    feed = feed_of("rest", contract={"key": ["id"], "write": "append", **IDS})
    feed.entity["lookback"] = 5
    for number in (1, 2):
        feed.add(number, number, amount=7)
        feed.landed()
    feed.rows = [{**row, "amount": 7.0, "tags": []} for row in feed.rows]
    feed.add(3, 1, amount=7.0, tags=[])
    assert (feed.landed(), feed.ids()) == (1, [1, 2, 3])


def test_a_row_that_only_resembles_one_that_is_sent_again_lands(feed_of, lakehouse):
    feed = feed_of("rest")
    feed.add(1, 1, version="1.1")
    feed.landed()
    feed.rows[:0] = [{"id": 1, "at": 1, "version": "1.10"}, {"id": 1, "at": 1, "version": "1.1", "note": "x"}]
    assert feed.landed() == 2
    assert lakehouse.rows("bronze.t", "version", "note") == [("1.1", None), ("1.1", "x"), ("1.10", None)]


def test_a_merged_table_gets_a_new_columns_values(feed_of, lakehouse):
    columns = {"id": "long", "country": {"type": "string", "may_be_absent": True}}
    feed = feed_of("sqlite", "id int, at int", {"key": ["id"], "columns": columns})
    feed.add(1, 1)
    feed.landed()
    feed.execute("ALTER TABLE t ADD country text DEFAULT 'DE'")
    assert (feed.landed(), lakehouse.rows("silver.t")) == (1, [(1, "DE")])


@ONCE_ON_SPARK
def test_an_edit_above_a_watermark_that_is_held_back_doubles_no_row(feed_of):
    feed = feed_of("sqlite", "id int, at int, state text")
    for number, at in ((1, 1), (2, 5000), (3, None)):
        feed.add(number, at)
    feed.landed()
    feed.execute("UPDATE t SET state = 'paid' WHERE id = 2")
    feed.add(4, 5001)
    feed.add(5, None)
    assert (feed.landed(), feed.landed(), feed.ids()) == (2, 0, [1, 2, 3, 4, 5])


def test_rows_that_differ_below_a_watermark_that_was_given_up_wait_for_a_reset(feed_of, lakehouse):
    feed = feed_of("sqlite", "id int, at int")
    for number in (1, 2, 3, 4):
        feed.add(number, number)
    feed.landed()
    feed.execute("DELETE FROM t WHERE id = 4; UPDATE t SET id = 5 WHERE at = 1")
    result = feed.run()
    assert (result.code, feed.ids()) == ("RAW-SUSPECT", [1, 2, 3, 4]) and "reset-cursor" in result.message
    assert feed.landed() == 0
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert (feed.landed(), feed.ids()) == (1, [1, 2, 3, 4, 5])


def test_a_recreated_table_that_uses_old_cursor_values_lands_and_is_suspect_without_a_key(feed_of, lakehouse):
    feed = feed_of("sqlite", "id int, at int, state text")
    feed.add(1, 1)
    feed.add(2, 2)
    feed.landed()
    feed.create("id int, at int, state text")
    feed.add(1, 1, state="new")
    result = feed.run()
    assert (result.code, feed.ids()) == ("RAW-SUSPECT", [1, 1, 2]) and "`key`" in result.message
    feed.entity["contract"] = {"key": ["id"], **IDS}
    feed.save()
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert (feed.landed(), feed.ids()) == (0, [1, 2])


def test_a_retracted_batchs_rows_come_back_only_after_a_reset(feed_of, lakehouse):
    feed = feed_of("sqlite", "id int, at int")
    for number in (1, 2):
        feed.add(number, number)
        batch = feed.run().batch_id
    lakehouse.project.retract("Sales_Shop.t", batch=batch, reason="wrong source")
    assert (feed.landed(), feed.ids()) == (0, [1])
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2])


@pytest.fixture
def read_again(feed_of, lakehouse):
    """A feed with no key, and its batch that was retracted and then read again. One row lies far ahead."""
    feed = feed_of("sqlite", "id int, at int")
    feed.add(1, 1)
    feed.landed()
    feed.add(2, 2)
    feed.add(3, 10**12)
    batch = feed.run().batch_id
    lakehouse.project.retract("Sales_Shop.t", batch=batch, reason="wrong source")
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert feed.landed() == 2
    return feed, batch


@pytest.mark.parametrize("is_adopted", [False, True])
def test_retracted_rows_that_were_read_again_hide_no_new_row(read_again, lakehouse, is_adopted):
    feed, _ = read_again
    if is_adopted:
        lakehouse.lose_state_store()
        lakehouse.project.adopt("Sales_Shop.t")
    feed.add(2, 2)
    feed.add(4, 10**12)
    assert (feed.landed(), feed.landed(), feed.ids()) == (2, 0, [1, 2, 2, 3, 4])


def test_taking_back_a_retraction_whose_rows_were_read_again_is_suspect(read_again, lakehouse):
    feed, batch = read_again
    [task] = lakehouse.project.replay("Sales_Shop.t", batch, force=True).tasks
    assert (task.code, feed.ids()) == ("RAW-SUSPECT", [1, 2, 2, 3, 3])
    assert lakehouse.cli(*shlex.split(task.next_command)[1:]).returncode == 0
    assert (feed.landed(), feed.ids()) == (0, [1, 2, 3])


@pytest.fixture
def as_first_release(monkeypatch):
    """Loads a feed as Goldseam 0.1.0 did, which had no reader for MySQL, and so took a TIMESTAMP's clock time."""

    def load(feed):
        with monkeypatch.context() as patch:
            patch.setattr(source, "_READERS", {})
            feed.landed()
        feed.as_first_release_left_it()

    return load


def utc(clock):
    return datetime.fromisoformat(f"2026-10-25 {clock}").replace(tzinfo=UTC)


@ONCE_ON_SPARK
@pytest.mark.parametrize("keys", [{}, {"key": ["id"], "order_by": "at"}], ids=["append", "merge"])
@pytest.mark.repeats_on_spark
def test_mysql_clock_times_in_bronze_are_suspect_until_their_zone_is_declared(
    feed_of, lakehouse, as_first_release, keys, on_duckdb
):
    feed = feed_of("mysql", "id int, at timestamp null", MOMENTS | keys)
    feed.add(1, "2026-10-25 08:00")
    with on_duckdb():
        as_first_release(feed)
    assert feed.watermark == "2026-10-25T09:00:00"
    feed.add(2, "2026-10-25 08:15")
    result = feed.run()
    assert (result.code, feed.ids()) == ("RAW-SUSPECT", [1, 2])
    assert "`timezone`" in result.message and "goldseam rebuild silver.t" in result.message
    feed.entity["contract"] |= {"timezone": "Europe/Berlin"}
    assert feed.landed() == 0
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == [(1, utc("08:00")), (2, utc("08:15"))]


@pytest.mark.parametrize("keys", [{}, {"cursor": "id"}, {"as_text": ["at"]}], ids=["by time", "by id", "as text"])
def test_after_mysql_clock_times_in_a_declared_zone_each_row_arrives_once(feed_of, as_first_release, keys):
    feed = feed_of(
        "mysql", "id int, at timestamp null, gone timestamp null, lat float", {"timezone": "Europe/Berlin", **IDS}
    )
    feed.entity |= keys
    feed.add(1, "2026-10-24 22:00")
    as_first_release(feed)
    feed.add(2, "2026-10-25 00:50", gone="2026-01-01", lat=52.520008)
    as_first_release(feed)
    assert feed.landed() == 0
    feed.add(3, "2026-10-25 01:10")
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2, 3])


def test_clock_times_that_were_utc_raise_no_doubt(feed_of, lakehouse):
    feed = feed_of("python", contract=MOMENTS)
    lakehouse.now = utc("08:30")
    feed.rows = [{"id": 1, "at": utc(clock).replace(tzinfo=None)} for clock in ("07:00", "08:00")]
    feed.landed()
    lakehouse.now = utc("10:00")
    feed.rows = [{"id": 1, "at": utc(clock)} for clock in ("08:00", "09:00")]
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 1, 1])


KEYED_VALUES = {"key": ["id"], "columns": {"id": "long", "v": "string"}}


@pytest.mark.parametrize("contract", [KEYED_VALUES, {"columns": KEYED_VALUES["columns"]}], ids=["merge", "append"])
def test_another_cursor_does_not_go_on_from_the_old_watermark(feed_of, lakehouse, contract):
    feed = feed_of("sqlite", "id int, at int, seq int, v text", contract)
    feed.add(1, 100, seq=1, v="a")
    feed.add(2, 101, seq=2, v="b")
    feed.landed()
    feed.entity["cursor"] = "seq"
    assert (feed.landed(), feed.watermark) == (0, "2")
    feed.entity["cursor"] = "at"
    feed.add(3, 102, seq=3, v="c")
    feed.landed()
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    feed.entity["cursor"] = "seq"
    feed.add(4, 103, seq=4, v="d")
    feed.add(5, 104, seq=150, v="e")
    assert (feed.landed(), feed.landed(), feed.ids()) == (2, 0, [1, 2, 3, 4, 5])


def test_with_no_key_a_cursor_that_earlier_rows_lack_needs_a_value_to_go_on_from(feed_of, lakehouse):
    feed = feed_of("sqlite", "id int, at int")
    feed.add(1, 100)
    feed.landed()
    feed.execute("ALTER TABLE t ADD seq int DEFAULT 7")
    feed.add(2, 101, seq=8)
    feed.entity["cursor"] = "seq"
    refused = feed.run()
    assert (refused.code, refused.next_command) == ("CFG-INVALID-01", "goldseam reset-cursor Sales_Shop.t --to VALUE")
    lakehouse.project.reset_cursor("Sales_Shop.t", to="8")
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2])


@pytest.mark.parametrize(("before", "after"), [("2026-01-01", "2026-01-02"), (1, 2)])
def test_a_source_that_is_restored_gives_a_key_its_older_version_back(feed_of, lakehouse, before, after):
    feed = feed_of("python", contract=KEYED_VALUES)
    good = [{"id": number, "at": before, "v": "good"} for number in (1, 2)]
    for rows, landed in ((good, 2), ([good[0], {"id": 2, "at": after, "v": "bad"}], 1), (good, 1), (good, 0)):
        feed.rows = rows
        assert feed.landed() == landed
    assert lakehouse.rows("silver.t") == [(1, "good"), (2, "good")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([{"id": 1, "at": 1, "url": "signed once"}], [{"id": 1, "at": 1, "url": "signed again"}]),
        ([{"id": 1, "at": datetime(2026, 1, 1, 1, tzinfo=UTC)}], [{"id": 1, "at": datetime(2026, 1, 1, 10)}]),
    ],
    ids=["a column that is not read", "a cursor that has lost its zone"],
)
def test_rows_that_silver_cannot_tell_from_earlier_ones_are_suspect_until_there_is_a_key(
    feed_of, lakehouse, first, second
):
    feed = feed_of("python")
    feed.rows = first
    feed.landed()
    feed.rows = second
    result = feed.run()
    assert (result.code, "declare a `key`" in result.message) == ("RAW-SUSPECT", True)
    feed.entity["contract"] = IDS | {"key": ["id"]}
    feed.save()
    assert (lakehouse.project.rebuild("silver.t").status, feed.ids()) == ("OK", [1])


@pytest.mark.parametrize(("batch", "lookback", "is_doubted"), [(2, None, True), (1, None, False), (1, 5, True)])
def test_a_purge_says_when_the_next_run_would_bring_rows_back(feed_of, lakehouse, batch, lookback, is_doubted):
    feed = feed_of("sqlite", "id int, at int", IDS | {"key": ["id"]})
    feed.entity |= {"lookback": lookback} if lookback else {}
    for number in (1, 2):
        feed.add(number, number)
        feed.landed()
    batch_id = lakehouse.sql("select batch_id from control.batches order by 1")[batch - 1][0]
    result = lakehouse.project.retract("Sales_Shop.t", batch_id, "test data", purge=True)
    assert (result.code == "RAW-SUSPECT", bool(feed.landed())) == (is_doubted, is_doubted)
