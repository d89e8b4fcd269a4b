import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from goldseam.codes.registry import Code
from goldseam.sources.database.errors import failure
from tests.support.extracts import failure_of, take


@pytest.fixture
def fill(tmp_path):
    def run(script):
        with closing(sqlite3.connect(tmp_path / "shop #1.db")) as connection:
            connection.executescript(script)

    run("CREATE TABLE days (id INTEGER, day TEXT); INSERT INTO days VALUES (1, '2026-03-03'), (2, '2026-03-04')")
    return run


@pytest.fixture
def read(tmp_path, fill):
    return lambda url="sqlite:///shop #1.db", **entity: take(tmp_path, {"type": "sql", "url": url}, **entity)


def test_types_follow_declarations_and_values_stay_exact(fill, read):
    fill("CREATE TABLE t (i BIGINT, r REAL, s VARCHAR(5), b BLOB, d DECIMAL(12,2), day DATE)")
    types = [pa.int64(), pa.float64(), pa.string(), pa.binary(), pa.string(), pa.string()]
    fill("INSERT INTO t VALUES (9007199254740993, 0.1, '007', x'00ff', 1.239, '2026-03-04'), (1, 2, 3, x'', 1e-7, 5)")
    assert read(query="select * from t where 0").types == types
    for taken in (read(source_table="t"), read(query="select * from t;")):
        assert taken.types == types
        assert taken.rows == [
            (9007199254740993, 0.1, "007", b"\x00\xff", "1.239", "2026-03-04"),
            (1, 2.0, "3", b"", "0.0000001", "5"),
        ]


def test_an_empty_result_and_a_late_first_value_have_the_same_types(fill, read):
    fill("CREATE TABLE t (i INTEGER, r REAL, anything)")
    empty = read(source_table="t")
    fill("WITH n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n LIMIT 500) INSERT INTO t SELECT NULL, NULL, k FROM n")
    fill("INSERT INTO t VALUES (1, 1.5, 'x')")
    full = read(source_table="t")
    assert empty.types == full.types == [pa.int64(), pa.float64(), pa.string()]
    assert (empty.rows, full.rows[-2:]) == ([], [(None, None, "500"), (1, 1.5, "x")])


@pytest.mark.parametrize(("stray", "text"), [("2.9", "2.9"), ("'n/a'", "n/a")])
def test_a_stray_value_in_an_integer_column_is_never_cast(fill, read, stray, text):
    fill(f"CREATE TABLE t (qty INTEGER); INSERT INTO t VALUES (1), ({stray})")
    error = failure_of(read, source_table="t")
    assert error.code is Code.RAW_SCHEMA and "as_text: [qty]" in error.message and text not in error.message
    assert read(source_table="t", as_text="qty").rows == [("1",), (text,)]


@pytest.mark.parametrize(
    "test",
    ["day = {date}", "day = '{date}'", "day = date('{date}')", "day like '%{date:%m-%d}'", "id = {date:%d} - 2"],
)
def test_dates_are_filled_in(read, test):
    assert read(query=f"select * from days where {test} -- it's {{date}}; really").ids == [2]


def test_signs_in_a_query_stay_text(read):
    query = """select ':a ? %s %(b)s ;', 7 % 4, '{date:%Y''s}', "day" as "x:y?" from days where day = {date}"""
    assert read(query=query).rows == [(":a ? %s %(b)s ;", "3", "2026's", "2026-03-04")]


def test_odd_names_are_quoted(fill, read):
    fill("""CREATE TABLE "a ""b"".c" (id INT, "Changed; At" INT); INSERT INTO "a ""b"".c" VALUES (1, 5), (2, 6)""")
    assert read(source_table='main."a ""b"".c"', cursor="changed_at", since="6").ids == [2]
    assert failure_of(read, source_table="days; drop table days").code is Code.RAW_SCHEMA


def test_a_date_may_be_part_of_a_name(fill, read):
    fill("CREATE TABLE t_202603 AS SELECT 7 AS id")
    assert read(query="select id, id from t_{date:%Y%m}").table.column_names == ["id", "id"]


@pytest.mark.parametrize(
    ("kind", "values", "since", "watermark"),
    [
        ("INTEGER", (8, 9, 10), "9", "10"),
        ("TEXT", ("'8'", "'9'", "'10'"), "9", "10"),
        ("", (8, "'9'", 10.5), "9", "10.5"),
        ("REAL", (0.1, 0.2, 0.3), "0.2", "0.3"),
        (
            "DATETIME",
            ("'2026-03-04T12:00:00+05:00'", "'2026-03-04 10:00:00'", "'2026-03-03T23:30:00-11:00'"),
            "2026-03-04T10:00:00",
            "2026-03-03T23:30:00-11:00",
        ),
    ],
)
def test_an_increment_has_the_boundary_later_rows_and_null_cursors(fill, read, kind, values, since, watermark):
    fill(f"CREATE TABLE t (id INT, at {kind})")
    fill("INSERT INTO t VALUES (1, {}), (2, {}), (3, {}), (4, NULL)".format(*values))
    taken = read(source_table="t", cursor="at", since=since)
    assert (taken.ids, taken.cursor) == ([2, 3, 4], watermark)


@pytest.mark.parametrize(
    ("entity", "code", "words"),
    [
        ({"source_table": "gone"}, Code.RAW_SCHEMA, "gone"),
        ({"query": "select gone from days"}, Code.RAW_SCHEMA, "gone"),
        ({"source_table": "days", "cursor": "dai"}, Code.RAW_SCHEMA, "Did you mean 'day'"),
        ({"query": "select '#' from days where day > '{cursor}'", "cursor": "day"}, Code.CFG_INVALID, "{cursor}"),
        ({"query": "select '--' from days where id > {cursor}", "cursor": "id"}, Code.CFG_INVALID, "{cursor}"),
        ({"query": "selec 1"}, Code.CFG_INVALID, "syntax"),
        ({"query": "delete from days returning id"}, Code.CFG_INVALID, "syntax"),
        ({"query": "select 1; delete from days"}, Code.CFG_INVALID, "more than one statement"),
        ({"query": "select cast(x'ff' as text)"}, Code.RAW_UNREADABLE, "event log"),
        ({"url": "shop.db"}, Code.CFG_INVALID, "not a database URL"),
        ({"url": "sqlite://"}, Code.CFG_INVALID, "three slashes"),
        ({"url": "nosuch://127.0.0.1/x"}, Code.CFG_INVALID, "nosuch"),
    ],
)
def test_failures_have_their_codes_and_change_nothing(read, entity, code, words):
    error = failure_of(read, **({"source_table": "days"} if "url" in entity else {}), **entity)
    assert error.code is code and words in error.message
    assert read(source_table="days").ids == [1, 2]


def test_a_missing_file_is_not_created(read, tmp_path):
    assert failure_of(read, "sqlite:///typo.db", source_table="t").code is Code.RAW_UNREACHABLE
    assert not (tmp_path / "typo.db").exists()


def test_a_file_that_is_no_database_is_unreadable(read, tmp_path):
    (tmp_path / "notes.db").write_text("id,name\n" * 100)
    assert failure_of(read, "sqlite:///notes.db", source_table="t").code is Code.RAW_UNREADABLE


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (Exception(1146, "Table 'shop.orders' doesn't exist"), Code.RAW_SCHEMA),
        (Exception(1213, "Deadlock found when trying to get lock"), Code.RAW_UNREACHABLE),
        (Exception(208, b"Invalid object name 'orders'."), Code.RAW_SCHEMA),
        (Exception(1292, "Truncated incorrect INTEGER value: 'private no such table'"), Code.CFG_INVALID),
        (Exception('Cannot convert "private\'s deadlock, SQLSTATE: 42P01" to a number'), Code.CFG_INVALID),
    ],
)
def test_a_value_in_a_drivers_error_neither_chooses_the_code_nor_is_quoted(error, code):
    coded = failure(error, "The database", connected=True)
    assert coded.code is code and "private" not in coded.message
