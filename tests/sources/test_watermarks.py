"""Watermarks that are ahead of their source, or of another type, lose no row and double none."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.feeds import Feed
from tests.support.spark import ON_EACH_ENGINE

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)
EPOCH = int(NOW.timestamp())
IDS = {"columns": {"id": "long"}}
TASK = "Sales_Shop.t"


@pytest.fixture
def feed_of(request, lakehouse):
    lakehouse.now = NOW

    def build(kind, at, contract=IDS):
        feed = Feed(request, kind)
        feed.create(f"id int, at {at}")
        feed.entity["contract"] = contract
        return feed

    return build


def add(feed, *values):
    for value in values:
        feed.add(len(feed.rows) + 1, value)


OUTLIERS = {
    "sqlite": ("sqlite", "text", ["2026-03-01 10:00", "2062-03-01 10:00", "2026-03-02 10:00"]),
    "postgresql": ("postgresql", "timestamptz", ["2026-03-01 10:00Z", "2062-03-01 10:00Z", "2026-03-02 10:00Z"]),
    "mysql": ("mysql", "date", ["2026-03-01", "9999-12-31", "2026-03-02"]),
    "an hour ahead": ("rest", "", ["2026-03-04T11:00:00Z", "2026-03-04T13:00:00Z", "2026-03-04T11:30:00Z"]),
    "epoch": ("rest", "", [EPOCH - 900, EPOCH + 86400 * 30, EPOCH - 60]),
    "epoch in milliseconds": ("python", "", [EPOCH * 1000 - 900, EPOCH * 1600, EPOCH * 1000 - 60]),
    "date as digits": ("sqlite", "int", [20260301, 20620301, 20260302]),
    "number": ("sqlite", "int", [17, 999_999_999, 18]),
    "text": ("python", "", ["INV-17", "TEST-1", "INV-18"]),
}


@pytest.mark.parametrize(("kind", "column", "values"), OUTLIERS.values(), ids=OUTLIERS)
def test_rows_after_one_far_ahead_arrive_and_it_lands_once(feed_of, kind, column, values):
    feed = feed_of(kind, column)
    add(feed, *values[:2])
    assert (feed.landed(), feed.landed()) == (2, 0)
    add(feed, values[2])
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2, 3])


@pytest.mark.parametrize("case", OUTLIERS)
def test_a_watermark_that_the_first_release_took_from_such_a_row_is_given_up(feed_of, case):
    kind, column, (early, far, late) = OUTLIERS[case]
    feed = feed_of(kind, column)
    add(feed, early, far)
    feed.landed()
    sound = feed.watermark
    feed.as_first_release_left_it(str(far))
    assert (feed.landed(), feed.watermark) == (0, sound)
    feed.as_first_release_left_it(str(far))
    add(feed, late)
    assert (feed.landed(), feed.landed(), feed.ids()) == (1, 0, [1, 2, 3])


@ON_EACH_ENGINE
def test_several_outliers_of_the_first_release_are_found_in_bronze(feed_of):
    feed = feed_of("rest", "")
    add(feed, 9, 10, 999_999, 88_888_888, None)
    feed.landed()
    feed.as_first_release_left_it("88888888")
    add(feed, 11)
    assert (feed.landed(), feed.watermark) == (1, "11")


def test_a_quarantined_row_in_the_future_is_reported_once_and_holds_nothing_back(feed_of, lakehouse):
    at = {"type": "timestamp", "max": "2030-01-01"}
    feed = feed_of("sqlite", "text", {"key": ["id"], "max_reject_ratio": 0.5, "columns": {"id": "long", "at": at}})
    add(feed, "2026-03-01 10:00", "2062-03-01 10:00")
    assert feed.run().rejected_rows == 1
    add(feed, "2026-03-02 10:00")
    assert (feed.landed(), feed.landed(), feed.ids(), feed.ids("quarantine")) == (1, 0, [1, 3], [2])


@pytest.mark.parametrize(("zone", "hours"), [(None, 9), ("Asia/Tokyo", 9), ("America/Los_Angeles", -8)])
def test_local_clock_times_load_steadily_and_one_set_ahead_hides_none(feed_of, lakehouse, zone, hours):
    feed = feed_of("python", "", {"timezone": zone, "columns": {"id": "long", "at": "timestamp"}})
    local = NOW.replace(tzinfo=None) + timedelta(hours=hours)
    add(feed, local - timedelta(minutes=1), local + timedelta(hours=5))
    assert feed.landed() == 2
    for later in (timedelta(hours=1), timedelta(days=1), timedelta(days=2)):
        lakehouse.now = NOW + later
        add(feed, local + later - timedelta(minutes=1))
        assert feed.landed() == 1
    assert feed.ids() == [1, 2, 3, 4, 5] and feed.watermark > "2026-03-05"


def test_no_local_clock_time_is_passed_over_when_clocks_go_back(feed_of, lakehouse):
    feed = feed_of("sqlite", "text", {"timezone": "America/New_York", **IDS})
    for utc, clock in (("05:55", "01:50"), ("06:15", "01:10")):
        lakehouse.now = datetime.fromisoformat(f"2026-11-01 {utc}Z")
        add(feed, f"2026-11-01 {clock}")
        assert feed.landed() == 1


def test_the_watermark_follows_a_source_that_has_really_leapt(feed_of):
    feed = feed_of("python", "")
    add(feed, 1, *range(5_000_000, 5_000_500))
    assert (feed.landed(), feed.watermark) == (501, "1")
    add(feed, *range(5_000_500, 5_001_100))
    assert (feed.landed(), feed.watermark) == (600, "5001099")


@pytest.mark.parametrize("kind", ["sqlite", "mysql", "rest"])
def test_a_recreated_table_whose_cursor_starts_again_is_read(feed_of, kind):
    feed = feed_of(kind, "int")
    add(feed, 70, 71)
    feed.landed()
    feed.create("id int, at int")
    assert feed.landed() == 0
    feed.add(3, 1)
    assert (feed.landed(), feed.landed(), feed.ids(), feed.watermark) == (1, 0, [1, 2, 3], "1")


def test_deleting_the_newest_row_moves_the_watermark_back_and_lands_nothing(feed_of):
    feed = feed_of("sqlite", "int")
    add(feed, 1, 2, 3)
    feed.landed()
    feed.execute("DELETE FROM t WHERE id = 3")
    assert (feed.landed(), feed.watermark, feed.ids()) == (0, "2", [1, 2, 3])


@pytest.mark.parametrize("value", ["2026-03-01", "INV-1"])
def test_a_cursor_of_a_new_type_is_followed(feed_of, value):
    feed = feed_of("sqlite", "text")
    add(feed, 70)
    feed.landed()
    feed.create("id int, at text")
    feed.add(2, value)
    assert (feed.landed(), feed.landed(), feed.watermark) == (1, 0, value)


def test_a_reset_beyond_the_source_is_kept_and_one_to_the_future_is_suspect(feed_of, lakehouse):
    feed = feed_of("sqlite", "text")
    add(feed, "2026-03-01")
    feed.landed()
    add(feed, "2026-03-02")
    lakehouse.project.reset_cursor(TASK, "2062-03-03")
    result = feed.run()
    assert result.code == "RAW-SUSPECT" and f"reset-cursor {TASK}" in result.message
    lakehouse.project.reset_cursor(TASK, "2026-03-03")
    assert (feed.landed(), feed.landed(), feed.watermark) == (0, 0, "2026-03-03")


def test_repairing_a_failed_read_does_not_undo_a_later_reset(feed_of, lakehouse):
    feed = feed_of("sqlite", "int")
    feed.entity["retries"] = 0
    add(feed, 5)
    feed.landed()
    add(feed, 6, 1)
    database = lakehouse.root / "shop.db"
    database.rename(away := lakehouse.root / "away.db")
    failed = lakehouse.run()
    assert failed.code == "RAW-UNREACHABLE"
    away.rename(database)
    lakehouse.project.reset_cursor(TASK)
    assert lakehouse.project.repair(failed.run_id).status == "OK"
    assert feed.ids() == [1, 2, 3]


VERSIONS = [0x7D1, 0x801, 0x809, 0x80A, 0x891, 0x8C3, 0x901]
BINARY = {
    "sqlite blob": ("sqlite", "blob", []),
    "sqlite binary": ("sqlite", "binary(8)", []),
    "postgresql": ("postgresql", "bytea", []),
    "mysql": ("mysql", "binary(8)", []),
    "mysql as text": ("mysql", "binary(8)", ["at"]),
    "python": ("python", "", []),
    "base64": ("rest", "", []),
}


@pytest.mark.parametrize(("kind", "column", "as_text"), BINARY.values(), ids=BINARY)
def test_a_binary_cursor_is_compared_as_a_number(feed_of, kind, column, as_text):
    feed = feed_of(kind, column)
    feed.entity["as_text"] = as_text
    for version in (*VERSIONS, 0x9F8, 0xA00):
        add(feed, b64encode(version.to_bytes(8)).decode() if kind == "rest" else version.to_bytes(8))
        assert feed.landed() == 1
    assert feed.ids() == list(range(1, 10))


@pytest.mark.parametrize(
    ("version", "stored"), [(0x7D1, "00000000000007d1"), (0x891, "0000000000000891"), (0x841, "\0\0\0\0\0\0\x08A")]
)
def test_rows_that_the_first_release_skipped_behind_a_binary_watermark_arrive(feed_of, version, stored):
    feed = feed_of("sqlite", "blob")
    add(feed, version.to_bytes(8))
    feed.landed()
    feed.as_first_release_left_it(stored)
    add(feed, (0x701).to_bytes(8), (0x901).to_bytes(8))
    assert (feed.landed(), feed.ids(), feed.watermark) == (2, [1, 2, 3], "0x0000000000000901")


@pytest.mark.parametrize("to", ["2049", "0x801"])
def test_a_binary_cursor_takes_a_number_for_a_reset_and_for_lookback(feed_of, lakehouse, to):
    feed = feed_of("sqlite", "blob", {"key": ["id"], **IDS})
    feed.entity["lookback"] = 1
    add(feed, *(version.to_bytes(8) for version in (0x7FF, 0x800, 0x801, 0x802)))
    feed.landed()
    lakehouse.project.reset_cursor(TASK, to)
    assert (feed.landed(), feed.watermark) == (3, "0x0000000000000802")
