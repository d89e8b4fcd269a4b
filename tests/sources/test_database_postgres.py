import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from goldseam.codes.registry import Code
from goldseam.engines.types import TIMESTAMP
from goldseam.sources.database import source
from goldseam.sources.database.reader import Reader
from tests.support.extracts import failure_of, take
from tests.support.postgres import run_sql
from tests.support.receivers import dead_port

TEXT = pa.string()
VALUES = [
    ("true", pa.bool_(), True),
    ("1::int2", pa.int16(), 1),
    ("9007199254740993", pa.int64(), 9007199254740993),
    ("1.5::float4", pa.float32(), 1.5),
    ("0.1::float8 + 0.2::float8", pa.float64(), 0.30000000000000004),
    ("'-Infinity'::float8", pa.float64(), float("-inf")),
    ("12345678901234567.89::numeric(19,2)", pa.decimal128(19, 2), Decimal("12345678901234567.89")),
    ("1.500", TEXT, "1.500"),
    ("'NaN'::numeric", TEXT, "NaN"),
    ("1e40::numeric(50,1)", TEXT, "1" + "0" * 40 + ".0"),
    ("1234.5::money", TEXT, "1234.50"),
    ("'é'::char(3)", TEXT, "é  "),
    ("''::varchar", TEXT, ""),
    (r"'\x00ff'::bytea", pa.binary(), b"\x00\xff"),
    ("'0001-01-01'::date", pa.date32(), date(1, 1, 1)),
    ("'2026-03-04 10:00:00.000001'::timestamp", TIMESTAMP, datetime(2026, 3, 4, 10, 0, 0, 1, UTC)),
    ("'2026-03-04 10:00+02'::timestamptz", TIMESTAMP, datetime(2026, 3, 4, 8, tzinfo=UTC)),
    ("'24:00'::time", TEXT, "24:00:00"),
    ("'1 mon 2 days 0.5 s'::interval", TEXT, "P1M2DT0.5S"),
    ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", TEXT, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("""'{"a": 1.10,  "a": 9007199254740993}'::json""", TEXT, '{"a": 1.10,  "a": 9007199254740993}'),
    ("'null'::jsonb", TEXT, "null"),
    ("'{{1.10,NULL},{3,4}}'::numeric[]", TEXT, "[[1.10,null],[3,4]]"),
    ("int4range(1, 5)", TEXT, "[1,5)"),
]


@pytest.fixture
def url(postgres_url):
    """A database whose own settings would spell dates, intervals and floats in other ways."""
    name = postgres_url.rpartition("/")[2]
    settings = ("TimeZone = 'Asia/Tokyo'", "DateStyle = 'German'", "extra_float_digits = -3")
    run_sql(postgres_url, ";".join(f"ALTER DATABASE {name} SET {setting}" for setting in settings))
    run_sql(
        postgres_url, "CREATE TABLE days AS SELECT n AS id, date '2026-03-02' + n AS day FROM generate_series(1, 2) n"
    )
    return postgres_url


@pytest.fixture(params=["adbc", "sqlalchemy"])
def read(request, tmp_path, url, monkeypatch):
    """Every test runs on both paths, and each path is made the only one."""
    if request.param == "adbc":
        pytest.importorskip("adbc_driver_postgresql")
        monkeypatch.delattr(Reader, "_chunks")
    else:
        monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    return lambda url=url, **entity: take(tmp_path, {"type": "sql", "url": url}, **entity)


def test_every_type_lands_exactly_and_the_same_with_or_without_values(read, url):
    columns = ", ".join(f"{sql} AS c{number}" for number, (sql, _, _) in enumerate(VALUES))
    run_sql(url, f"CREATE TABLE one AS SELECT {columns}; CREATE TABLE t (LIKE one)")
    empty = read(source_table="t")
    run_sql(url, "INSERT INTO t (c0) SELECT NULL FROM generate_series(1, 400); INSERT INTO t TABLE one")
    full = read(source_table="public.t")
    assert empty.types == full.types == [kind for _, kind, _ in VALUES]
    assert full.rows == [(None,) * len(VALUES)] * 400 + [tuple(value for _, _, value in VALUES)]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("NaN", "numeric(5,2)"),
        ("infinity", "date"),
        ("-infinity", "timestamptz"),
        ("infinity", "timestamp"),
        ("0044-03-15 BC", "date"),
        ("10000-01-01 00:00:00", "timestamp"),
    ],
)
def test_a_value_that_delta_cannot_hold_fails_until_it_lands_as_text(read, text, kind):
    query = f"select '{text}'::{kind} as odd"
    error = failure_of(read, query=query)
    assert error.code is Code.RAW_SCHEMA and "as_text: [odd]" in error.message
    assert read(query=query, as_text="odd").rows == [(text,)]


def test_dates_are_bound_however_they_are_written(read):
    tests = [
        *("day = {date}", "day = '{date}'", "day = DATE '{date}'", "day = '{date}'::date", "day - 1 = {date} - 1"),
        *("day >= '{date} 00:00'::timestamp", "to_char(day, 'YYYY-MM-DD') = {date}", "id + 20260302 = {date:%Y%m%d}"),
        *("to_char(day, 'YYYY-MM-DD')::char(10) = '{date}'", "day = any(array[{date}])", "day = '{date:%d.%m.%Y}'"),
    ]
    for test in tests:
        assert read(query=f"select * from days where {test}; -- {{date}}").ids == [2], test


def test_bound_values_never_reach_the_server_as_sql(read):
    (row,) = read(query="select current_query() from days where day = {date}").rows
    assert "2026" not in row[0]


@pytest.mark.parametrize("where", ["id = 2", "day = {date}"])
def test_signs_in_a_query_stay_text(read, where):
    query = (
        rf"""select ':a %s %(b)s $1 ;', 7 % 4, $x$it's;$x$, E'\';', '{{"k":1}}'::jsonb ? 'k' from days where {where}"""
    )
    assert read(query=query).rows == [(":a %s %(b)s $1 ;", 3, "it's;", "';", True)]


def test_odd_and_repeated_names_land(read, url):
    run_sql(
        url, '''CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop"."50% ""off""" AS SELECT id, id AS "%s:x" FROM days'''
    )
    assert read(source_table='My Shop.50% "off"', cursor="%s:x", since="2").rows == [(2, 2)]
    assert read(query="select id, id from days").table.column_names == ["id", "id"]


@pytest.mark.parametrize(
    ("kind", "values", "watermark"),
    [
        ("int", (8, 9, 10), "10"),
        ("numeric", (9.25, 9.5, 10), "10"),
        ("float4", (-0.5, 1.1, 1.5), "1.5"),
        ("text", (8, 9, 10), "10"),
        ("bytea", (r"\x07d0", r"\x07d1", r"\x0801"), "0x0801"),
        ("bytea", (r"\xfe", r"\xff", r"\x0100"), "0x0100"),
        ("date", ("2026-03-03", "2026-03-04", "2026-03-05"), "2026-03-05"),
        ("timestamp", ("2026-03-04 10:00", "2026-03-04 10:00:00.5", "2026-03-04 11:00"), "2026-03-04T11:00:00"),
        (
            "timestamptz",
            ("2026-03-04 12:00+05", "2026-03-04 09:00Z", "2026-03-04 08:00-02"),
            "2026-03-04T10:00:00+00:00",
        ),
        ("text", ("2020-01-01T00:00Z", "2026-03-04T09:00Z", "2026-03-03T23:00-11:00"), "2026-03-03T23:00-11:00"),
    ],
)
def test_an_increment_has_the_boundary_later_rows_and_null_cursors(read, url, kind, values, watermark):
    run_sql(url, f"CREATE TABLE t (id int, at {kind}); INSERT INTO t VALUES (1, '{values[0]}'), (2, '{values[1]}')")
    first = read(source_table="t", cursor="at")
    run_sql(url, f"INSERT INTO t VALUES (3, '{values[2]}'), (4, NULL)")
    second = read(source_table="t", cursor="at", since=first.cursor)
    assert (first.ids, second.ids, second.cursor) == ([1, 2], [2, 3, 4], watermark)


def test_the_server_leaves_out_old_rows(read):
    assert read(query="select id, 1 / (id - 1) from days", cursor="id", since="2").ids == [2]


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("select * from gone", Code.RAW_SCHEMA),
        ("select gone from days", Code.RAW_SCHEMA),
        ("selec 1", Code.CFG_INVALID),
        ("delete from days returning id", Code.CFG_INVALID),
        ("select wipe()", Code.CFG_INVALID),
        (
            "select (case when n < 50000 then '1' else 'priv' || 'ate' end)::int from generate_series(1, 50000) n",
            Code.CFG_INVALID,
        ),
        (
            "select n, n = 50000 and pg_terminate_backend(pg_backend_pid()) from generate_series(1, 60000) n",
            Code.RAW_UNREACHABLE,
        ),
    ],
)
def test_failures_have_their_codes_and_change_nothing(read, url, query, code):
    run_sql(url, "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM days RETURNING id'")
    error = failure_of(read, query=query)
    assert error.code is code and "private" not in error.message
    assert run_sql(url, "SELECT count(*) FROM days") == [(2,)]


def test_refused_credentials_and_privileges_are_denied(read, url, postgres_server):
    database = url.rpartition("/")[2]
    run_sql(url, f"CREATE ROLE {database} LOGIN PASSWORD 'p@ss word'")
    guest = postgres_server.url(database, database, "p%40ss%20word")
    for wrong in (postgres_server.url(password="guessed"), postgres_server.url("gone"), guest):
        error = failure_of(read, wrong, source_table="days")
        assert error.code is Code.RAW_DENIED and "guessed" not in error.message + error.detail
    run_sql(url, f"GRANT SELECT ON days TO {database}")
    assert read(guest.replace("postgresql:", "postgres:"), source_table="days").ids == [1, 2]


def test_a_server_that_does_not_answer_is_unreachable(tmp_path):
    pytest.importorskip("psycopg")
    with dead_port() as port:
        connection = {"type": "sql", "url": f"postgresql://me:hidden@127.0.0.1:{port}/shop"}
        error = failure_of(take, tmp_path, connection, source_table="t")
    assert error.code is Code.RAW_UNREACHABLE and "hidden" not in error.message


@pytest.mark.parametrize(
    ("module", "scheme", "advice"),
    [("psycopg", "postgresql", '"goldseam[postgres]"'), ("pymysql", "mysql+pymysql", '"goldseam[mysql]"')],
)
def test_a_missing_driver_names_what_to_install(tmp_path, monkeypatch, module, scheme, advice):
    monkeypatch.setitem(sys.modules, module, None)
    error = failure_of(take, tmp_path, {"type": "sql", "url": f"{scheme}://127.0.0.1/shop"}, source_table="t")
    assert error.code is Code.CFG_INVALID and advice in error.message


def test_the_reader_for_other_databases_goes_by_the_drivers_values(tmp_path, url, monkeypatch):
    monkeypatch.setattr(source, "_READERS", {})
    query = "select id, day, 1.5::numeric(5,2), id * 0.10, null::int from days where day <= {date}"
    whole = take(tmp_path, {"type": "sql", "url": url}, query=query)
    assert whole.types[:4] == [pa.int64(), pa.date32(), pa.decimal128(5, 2), TEXT] and whole.untyped == {4}
    latest = take(tmp_path, {"type": "sql", "url": url}, query=query, cursor="day", since="2026-03-04")
    assert latest.rows == whole.rows[1:] == [(2, date(2026, 3, 4), Decimal("1.50"), "0.20", None)]
