import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from goldseam.codes.errors import LoadError
from goldseam.formats.json.records import stage_records
from goldseam.formats.staging import stage_batches
from tests.support.formats import LocalEngine, scanned

ID = uuid.UUID(int=7)


@pytest.fixture
def stage(tmp_path):
    def one_column(*arrays, as_text=()):
        batches = (pa.record_batch([array], names=["The Value"]) for array in arrays)
        return scanned(stage_batches(LocalEngine(), tmp_path, "t", batches, as_text), tmp_path)

    return one_column


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
        (pa.array([1000], pa.timestamp("ns")), datetime(1970, 1, 1, 0, 0, 0, 1, UTC)),
        (pa.array([0], pa.timestamp("s", "Asia/Tokyo")), datetime(1970, 1, 1, tzinfo=UTC)),
        (pa.array([date(1, 1, 1)], pa.date64()), date(1, 1, 1)),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array(["a"], pa.string_view()), "a"),
        (pa.array([time(1, 2, 3, 450_000)]), "01:02:03.45"),
        (pa.array([timedelta(days=-1, microseconds=1)]), "PT-86399.999999S"),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "P1M2DT0.000000003S"),
        (pa.array([ID.bytes], pa.uuid()), str(ID)),
        (pa.array([Decimal("1E-20")], pa.decimal256(50, 20)), "0.00000000000000000001"),
        (pa.array([[9], [255, None]], pa.large_list(pa.uint8()))[1:], [255, None]),
        (pa.array([[("a", 1)], [("b", 2)]], pa.map_(pa.string(), pa.uint8()))[1:], [("b", 2)]),
        (pa.array([{"at": time(1), "n": [1]}]), {"at": "01:00:00", "n": [1]}),
    ],
)
def test_a_type_that_delta_lacks_is_widened_without_loss(stage, array, expected):
    assert stage(array, pa.nulls(1, array.type)).column("The Value") == [expected, None]


@pytest.mark.parametrize(
    ("array", "cause", "text"),
    [
        (pa.array([1], pa.timestamp("ns", "UTC")), "nanoseconds", "1970-01-01 00:00:00.000000001+00"),
        (pa.array([[1]], pa.list_(pa.timestamp("ns"))), "nanoseconds", '["1970-01-01 00:00:00.000000001"]'),
        (pa.array([-719_163], pa.date32()), "outside the years", "0000-12-31"),
        (pa.array([{"a": 1, "A": float("nan")}]), "differ only in case", '{"a":1,"A":NaN}'),
    ],
)
def test_a_value_that_would_change_is_refused_by_name_and_lands_as_text(stage, array, cause, text):
    with pytest.raises(LoadError, match=rf"'The Value' .*{cause}.*as_text: \[the_value\]"):
        stage(array)
    assert stage(array, as_text=["the_value"]).rows == [(text,)]


def test_a_type_may_widen_between_batches(stage):
    landed = stage(pa.nulls(1), pa.array([Decimal("1.5")]), pa.array([Decimal("100.125")]))
    assert landed.rows == [(None,), (Decimal("1.5"),), (Decimal("100.125"),)]
    assert landed.table["_row_number"].to_pylist() == [1, 2, 3]
    assert not landed.part.untyped


@pytest.mark.parametrize("first", [2**53 + 1, Decimal("12345678901234567.89"), "a"])
def test_types_that_no_one_type_holds_are_refused(stage, first):
    with pytest.raises(LoadError, match=r"mixes .* and double"):
        stage(pa.array([first]), pa.array([1.5]))


def test_a_column_of_nulls_is_untyped_unless_it_came_with_a_type(stage):
    assert stage(pa.nulls(2)).part.untyped == {0}
    for typed in (stage(pa.array([], pa.date32())), stage(pa.nulls(2, pa.date32()))):
        assert (typed.columns[0].type, typed.part.untyped) == (pa.date32(), set())


def test_timestamps_without_a_zone_are_marked_and_never_mixed_with_others(stage):
    local, instant = pa.array([1], pa.timestamp("s")), pa.array([1], pa.timestamp("s", "UTC"))
    assert (stage(local).part.zoneless, stage(instant).part.zoneless) == ({0}, set())
    with pytest.raises(LoadError, match="with and without a zone"):
        stage(local, instant)


def test_text_that_is_not_utf8_is_refused(stage):
    with pytest.raises(LoadError, match="not UTF-8"):
        stage(pa.array([b"\xff"]).view(pa.string()))


def test_python_values_in_records_land_as_exact_text(tmp_path):
    record = {"d": Decimal("1E-8"), "f": 0.1, "on": date(2026, 1, 2), 1: [Decimal("1.10"), ID, b"\xff"]}
    landed = scanned(stage_records(LocalEngine(), tmp_path, "t", [record]), tmp_path)
    assert landed.header == ["d", "f", "on", "1"]
    assert landed.rows == [("0.00000001", "0.1", "2026-01-02", f'[1.10,"{ID}","ff"]')]
