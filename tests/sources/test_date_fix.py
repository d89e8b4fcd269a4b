from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from ruamel.yaml import YAML

import goldseam
from goldseam.formats.parquet.ancient_dates import calendar_of, rebased
from tests.support.formats import land, refusal
from tests.support.real_data import real_data

ANCIENT, OLD, MODERN = date(1001, 1, 7), date(1899, 12, 31), date(1900, 1, 1)
SPARK_2 = {"org.apache.spark.version": "2.4.6"}
SPARK_KINDS = ["date", "timestamp_micros", "timestamp_millis", "timestamp_int96_plain", "timestamp_int96_dict"]
CODE = "CFG-DATE-FIX-01"


@pytest.fixture
def saved(tmp_path):
    def save(columns, metadata=None):
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet", row_group_size=2)
        return tmp_path / "a.parquet"

    return save


def fix(*columns, **keys):
    return {"parquet_date_fix": {"columns": list(columns), **keys}}


def printed_block(message):
    return YAML(typ="safe").load(message[message.index("\nparquet_date_fix:") :])


def test_undeclared_ancient_dates_fail_with_counts_and_a_block_that_works(saved):
    path = saved({"Shipped On": [ANCIENT, ANCIENT, OLD], "null": [ANCIENT, None, MODERN], "fine": [OLD] * 3})
    message = refusal(path, CODE)
    assert "2 in shipped_on, 1 in null." in message
    assert "1001" not in message
    assert land(path, **printed_block(message)).rows == [(None, None, OLD), (None, None, OLD), (None, MODERN, OLD)]


def test_the_first_gregorian_day_needs_no_fix(saved):
    assert land(saved({"on": [date(1582, 10, 15)]})).rows == [(date(1582, 10, 15),)]
    refusal(saved({"at": [datetime(1582, 10, 14, 23, 59, 59, 999_999)]}), CODE)


def test_every_nulled_value_is_audited_with_its_row(saved):
    landed = land(saved({"on": [MODERN, ANCIENT, None, OLD]}, SPARK_2), **fix("ON"))
    assert landed.column("on") == [MODERN, None, None, None]
    assert landed.audit == [
        {"column_name": "on", "original_value": "1001-01-07", "calendar": "julian", "row_id": "a.parquet:2"},
        {"column_name": "on", "original_value": "1899-12-31", "calendar": "julian", "row_id": "a.parquet:4"},
    ]


def test_a_high_cutoff_nulls_modern_dates_too(saved):
    path = saved({"at": pa.array([datetime(1950, 1, 1), datetime(1970, 1, 1)], pa.timestamp("ns"))})
    landed = land(path, **fix("at", cutoff_date="1970-01-01"))
    assert (landed.column("at"), len(landed.audit)) == ([None, datetime(1970, 1, 1, tzinfo=UTC)], 1)


@pytest.mark.parametrize("declared", [fix("other"), fix("on", cutoff_date="1000-01-01"), fix("on", enabled=False)])
def test_a_fix_that_does_not_cover_an_ancient_date_fails_with_one_that_does(saved, declared):
    path = saved({"on": [ANCIENT], "other": [MODERN]})
    assert land(path, **printed_block(refusal(path, CODE, **declared))).rows == [(None, MODERN)]


def test_a_listed_column_that_holds_no_dates_draws_a_note(saved):
    assert "Did you mean 'shipped'" in land(saved({"shipped": [MODERN]}), **fix("shiped")).notes


def test_nested_dates_are_found_nulled_and_audited(saved):
    stops = [None, [{"on": MODERN}, None], [{"on": MODERN}, {"on": ANCIENT}]]
    due = pa.array([None, [("a", MODERN), ("b", ANCIENT)], []], pa.map_(pa.string(), pa.date32()))
    path = saved({"stops": stops, "due": due})
    assert "1 in stops, 1 in due" in refusal(path, CODE)
    landed = land(path, **fix("stops", "due"))
    assert landed.column("stops") == [*stops[:2], [{"on": MODERN}, {"on": None}]]
    assert landed.column("due") == [None, [("a", MODERN), ("b", None)], []]
    audited = {(row["column_name"], row["row_id"]) for row in landed.audit}
    assert audited == {("stops.on", "a.parquet:3"), ("due.value", "a.parquet:2")}


def test_a_map_key_cannot_be_nulled(saved):
    path = saved({"by_day": pa.array([[(ANCIENT, 1)]], pa.map_(pa.date32(), pa.int32()))})
    assert "keys of a map" in refusal(path, CODE, **fix("by_day"))
    assert land(path, **fix("by_day", action="KEEP")).rows == [([(ANCIENT, 1)],)]


@pytest.mark.parametrize(("metadata", "kept"), [(SPARK_2, date(1001, 1, 1)), (None, ANCIENT)])
def test_keep_converts_only_the_old_calendar(saved, metadata, kept):
    landed = land(saved({"on": [ANCIENT, None, OLD]}, metadata), **fix("on", action="KEEP"))
    assert (landed.column("on"), landed.audit) == ([kept, None, OLD], None)


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        (date(1582, 10, 14), date(1582, 10, 4)),
        (date(1500, 3, 9), date(1500, 2, 28)),
        (date(1500, 3, 10), date(1500, 3, 1)),
        (date(1500, 3, 11), date(1500, 3, 1)),
        (date(250, 6, 1), date(250, 6, 1)),
        (date(1, 1, 1), date(1, 1, 3)),
    ],
)
def test_julian_days_keep_their_year_month_and_day(stored, meant):
    epoch = date(1970, 1, 1)
    assert epoch + timedelta(rebased((stored - epoch).days)) == meant


@pytest.mark.parametrize(
    ("metadata", "is_int96", "calendar"),
    [
        ({b"org.apache.spark.version": b"3.0.1"}, False, "gregorian"),
        ({b"org.apache.spark.version": b"3.0.1"}, True, "julian"),
        ({b"org.apache.spark.version": b"3.5.0", b"org.apache.spark.legacyDateTime": b""}, False, "julian"),
        ({b"org.apache.spark.version": b"3.5.0", b"org.apache.spark.legacyDateTime": b""}, True, "gregorian"),
        ({b"org.apache.spark.version": b"10.0.0", b"org.apache.spark.legacyINT96": b""}, True, "julian"),
        ({b"writer.date.proleptic": b"false"}, False, "julian"),
        ({}, False, "unknown"),
    ],
)
def test_the_calendar_is_read_from_the_footer(metadata, is_int96, calendar):
    assert calendar_of(metadata, "parquet-mr version 1.13", is_int96=is_int96) == calendar


@pytest.mark.parametrize("version", ["2_4_5", "2_4_6"])
@pytest.mark.parametrize("kind", SPARK_KINDS)
def test_files_that_spark_2_wrote(kind, version):
    path = real_data("spark-ancient-dates") / f"before_1582_{kind}_v{version}.snappy.parquet"
    assert "8 in dict, 8 in plain" in refusal(path, CODE)
    nulled = land(path, **fix("dict", "plain"))
    assert nulled.rows == [(None, None)] * 8
    assert [row["original_value"][:7] for row in nulled.audit] == ["1001-01"] * 16
    keep = fix("dict", "plain", action="KEEP")
    if version == "2_4_5":
        assert "does not say whether" in refusal(path, CODE, **keep)
    else:
        assert [str(value)[:10] for value in land(path, **keep).column("plain")] == [
            f"1001-01-0{n}" for n in range(1, 9)
        ]


def test_pasting_the_printed_block_turns_a_failed_run_into_an_audited_one(saved, tmp_path):
    saved({"on": [MODERN, ANCIENT]})
    (tmp_path / "goldseam.yml").touch()
    (tmp_path / "loads").mkdir()

    def run(**keys):
        load = {"domain": "D", "source": "S", "connection": {"type": "files", "root": "."}}
        YAML().dump({**load, "entities": {"t": {"path": "a.parquet", **keys}}}, tmp_path / "loads" / "s.yml")
        return goldseam.open(tmp_path).run("D_S")

    def rows(schema):
        return pa.table(DeltaTable(tmp_path / "lake" / schema / "t").scan().read_all()).to_pylist()

    failed = run()
    assert failed.code == CODE
    fixed = run(**printed_block(failed.tasks[0].message))
    assert {row["_row_number"]: row["on"] for row in rows("bronze")} == {1: MODERN, 2: None}
    [audited] = rows("audit")
    assert (audited["run_id"], audited["row_id"]) == (fixed.run_id, "a.parquet:2")
