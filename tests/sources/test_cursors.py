from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldseam.codes.registry import Code
from goldseam.sources.cursor_values import cursor_value
from goldseam.sources.cursors import Cursor
from tests.support.extracts import context_for, failure_of


@pytest.fixture(scope="module")
def cursor(tmp_path_factory):
    root = tmp_path_factory.mktemp("cursors")

    def build(watermark, **entity):
        return Cursor(context_for(root, {"type": "python"}, function="m:f", cursor="at", **entity), watermark)

    return build


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("9", "10"),
        ("-10", "-9"),
        ("1.5", "1.25e+1"),
        ("9007199254740992", "9007199254740993"),
        ("2026-03-04T12:00:00+02:00", "2026-03-04T11:00:00Z"),
        ("2026-03-04T09:00:00", "2026-03-04 10:00:00"),
        ("2026-03-04T10:00:00Z", "2026-03-04T10:00:00.5Z"),
        ("2026-03-04", "2026-03-04 00:00:01 UTC"),
        ("INV-9", "INV-10"),
    ],
)
def test_values_are_compared_by_what_they_spell(cursor, older, newer):
    rising, falling = cursor(older), cursor(newer)
    assert rising.takes(older) and rising.takes(newer) and not falling.takes(older)
    assert rising.watermark() == falling.watermark() == newer


@pytest.mark.parametrize(
    ("watermark", "lookback", "start"),
    [
        ("100", 5, "95"),
        ("1" + "0" * 35, 1, "9" * 35),
        ("2026-03-04T10:00:00.250Z", "1h", "2026-03-04T09:00:00.250Z"),
        ("2026-03-04 00:10+02:00", "90s", "2026-03-04 00:08+02:00"),
        ("2026-03-04", "1h", "2026-03-03"),
        ("0001-01-01", "2d", "0001-01-01"),
    ],
)
def test_lookback_keeps_the_sources_spelling(cursor, watermark, lookback, start):
    assert cursor(watermark, lookback=lookback).start.text == start


@pytest.mark.parametrize(("value", "lookback"), [("5", "1h"), ("2026-03-04", 5), ("INV-1", 5)])
def test_a_lookback_of_the_wrong_kind_fails_the_first_run(cursor, value, lookback):
    first = cursor(None, lookback=lookback)
    first.takes(value)
    assert failure_of(first.watermark).code is Code.CFG_INVALID


@pytest.mark.parametrize("stray", [None, "", "n/a", "25/12/2026", "Fri, 25 Dec 2026", "2026-13-45", float("nan"), 7])
def test_a_value_without_order_is_read_and_never_becomes_the_watermark(cursor, stray):
    reading = cursor("2026-03-04")
    assert reading.takes(stray) and reading.takes("2026-03-04")
    assert reading.watermark() == "2026-03-04"
    assert "in 1 of the rows" in reading.notes()[0]


def test_a_watermark_of_another_kind_reads_everything_and_is_replaced(cursor):
    reading = cursor("2026")
    assert reading.takes("2001-01-01")
    assert reading.watermark() == "2001-01-01"
    assert "every row was read" in reading.notes()[0]


def test_a_watermark_without_order_is_refused(cursor):
    assert "reset-cursor" in failure_of(cursor, "04/03/2026").message


def test_a_watermark_in_the_future_is_pointed_out(cursor):
    reading = cursor(None)
    reading.takes(date(9999, 12, 31))
    assert "future" in reading.notes()[0]


ZONES = st.sampled_from([UTC, timezone(timedelta(hours=-7))])
COLUMNS = st.one_of(
    st.lists(st.none() | values, min_size=2, max_size=8)
    for values in (
        st.integers(-(2**63), 2**63 - 1),
        st.decimals(-1000, 1000, places=2).map(lambda number: number + Decimal("0.00")),
        st.floats(allow_nan=False, allow_infinity=False),
        st.dates(max_value=date(2026, 12, 25)),
        st.datetimes(datetime(1900, 1, 1), datetime(2026, 12, 24), timezones=ZONES),
    )
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(COLUMNS)
def test_a_typed_batch_keeps_the_rows_from_the_watermark_on(cursor, values):
    batch = pa.record_batch({"at": values})
    first = cursor(None)
    first.filter(batch.slice(0, 1), 0)
    second = cursor(first.watermark())
    kept = second.filter(batch.slice(1), 0)["at"].to_pylist()
    assert kept == [value for value in values[1:] if value is None or values[0] is None or value >= values[0]]
    one_by_one = cursor(None)
    assert all(map(one_by_one.takes, values[:1]))
    one_by_one = cursor(one_by_one.watermark())
    assert [value for value in values[1:] if one_by_one.takes(value)] == kept
    ranks = [each.watermark() and cursor_value(each.watermark()).rank for each in (second, one_by_one)]
    assert ranks[0] == ranks[1]
