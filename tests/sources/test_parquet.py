import csv
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.engines.base import ArrowScan
from goldseam.engines.types import plain_type
from tests.support.formats import land, refusal
from tests.support.real_data import real_data


@pytest.fixture
def saved(tmp_path):
    def save(table, **options):
        pq.write_table(pa.table(table), tmp_path / "a.parquet", **options)
        return tmp_path / "a.parquet"

    return save


def test_every_file_of_parquet_testing_lands_with_the_values_that_arrow_reads():
    paths = [path for path in real_data("parquet-testing").glob("*.parquet") if path.stem != "int96_from_spark"]
    assert len(paths) > 25
    for path in paths:
        sent = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        landed = land(path)
        assert landed.header == sent.column_names
        for name, ours, theirs in zip(landed.header, landed.columns, sent.columns, strict=True):
            expected = theirs.cast(plain_type(theirs.type))
            # NaN does not equal itself.
            assert ours.equals(expected) or repr(ours.to_pylist()) == repr(expected.to_pylist()), (path.name, name)


@pytest.mark.parametrize("name", ["delta_binary_packed", "delta_byte_array", "delta_encoding_required_column"])
def test_delta_encodings_equal_their_csv_twins(name):
    folder = real_data("parquet-testing")
    with (folder / f"{name}_expect.csv").open(newline="", encoding="utf-8") as twin:
        expected = list(csv.reader(twin))[1:]
    rows = land(folder / f"{name}.parquet").rows
    assert [["" if value is None else str(value) for value in row] for row in rows] == expected


def test_the_year_290000_is_refused_by_name_and_exact_as_text():
    path = real_data("parquet-testing") / "int96_from_spark.parquet"
    assert "the column 'a' holds dates outside the years" in refusal(path, "RAW-SCHEMA")
    texts = land(path, as_text=["a"]).column("a")
    assert (texts[0], texts[2]) == ("2024-01-01 20:34:56.123456+00", "9999-12-31 03:00:00+00")
    assert texts[4:] == [None, "290000-12-30 23:00:00+00"]


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_is_read_as_microseconds(saved, store_schema):
    moments = [datetime(9999, 12, 31, 3, 0, 0, 1, UTC), None, datetime(1600, 1, 1, 0, 0, 0, 999_999, UTC)]
    table = {"at": moments, "all": [[{"at": moment, "on": date(2000, 1, 1)}] for moment in moments]}
    landed = land(saved(table, use_deprecated_int96_timestamps=True, store_schema=store_schema, row_group_size=2))
    assert (landed.column("at"), landed.column("all")) == (table["at"], table["all"])


@pytest.mark.parametrize("int96", [True, False])
def test_nanoseconds_are_never_cut(saved, int96):
    path = saved({"at": pa.array([1_000_000_123], pa.timestamp("ns", "UTC"))}, use_deprecated_int96_timestamps=int96)
    assert "the column 'at' holds times with nanoseconds" in refusal(path, "RAW-SCHEMA")
    assert land(path, as_text=["at"]).rows == [("1970-01-01 00:00:01.000000123+00",)]


def test_an_ordinary_file_is_not_staged(saved):
    row = (1, "é", Decimal("12345678901234567.89"), date(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC))
    path = saved({**{f"Col {n}.'\"": [value] for n, value in enumerate(row)}, "none": pa.nulls(1, pa.int8())})
    landed = land(path)
    assert isinstance(landed.part.scan, ArrowScan)
    assert (landed.rows, landed.columns[5].type) == ([(*row, None)], pa.int8())


@pytest.mark.parametrize(
    "names", [["id", "ID"], ["a", "a"], ["", " "], ["_row_number", "file_row_number"], ["c1", "c0"]]
)
def test_awkward_column_names_keep_their_own_values(saved, names):
    landed = land(saved(pa.table([[7], [8]], names=names)))
    assert (landed.header, landed.rows, landed.table["_row_number"].to_pylist()) == (names, [(7, 8)], [1])


def test_a_file_without_rows_keeps_its_columns(saved):
    landed = land(saved({"n": pa.array([], pa.uint8()), "id": pa.array([], pa.uuid())}))
    assert (landed.header, landed.rows, landed.columns[0].type) == (["n", "id"], [], pa.int16())


def test_a_damaged_file_is_named_as_such(saved):
    path = saved({"n": range(1000)})
    content = path.read_bytes()
    for damaged, cause in [
        (content[:-20], "damaged or was cut short"),
        (content[:4] + b"\xff" * 100 + content[104:], "damaged or was cut short"),
        (b"id,name\n1,a\n", "is not a Parquet file"),
        (b"PARE" + content[4:-4] + b"PARE", "is encrypted"),
    ]:
        path.write_bytes(damaged)
        assert cause in refusal(path, "RAW-UNREADABLE")
