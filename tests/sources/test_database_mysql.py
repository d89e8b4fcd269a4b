"""MySQL's dialect and protocol, on a MariaDB server whose clock is Berlin's."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from goldseam.codes import is_transient
from goldseam.codes.registry import Code
from goldseam.sources.database.reader import Reader
from tests.support.extracts import failure_of, take
from tests.support.mysql import MysqlDatabase
from tests.support.receivers import dead_port


@pytest.fixture
def read(tmp_path, mysql):
    mysql.run("CREATE TABLE days (id int, day date); INSERT INTO days VALUES (1, '2026-03-03'), (2, '2026-03-04')")
    return lambda url=None, **entity: take(tmp_path, {"type": "sql", "url": url or mysql.url()}, **entity)


@pytest.fixture
def guest(mysql):
    """The URL of an account that may only read the column `days.id`."""
    name = mysql.name[:30]
    mysql.run(f"CREATE USER {name} IDENTIFIED BY 'p@ss word'; GRANT SELECT (id) ON days TO {name}")
    return mysql.url(name, "p%40ss%20word")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


VALUES = [
    ("bigint", "9007199254740993", 9007199254740993),
    ("decimal(19,2)", "12345678901234567.89", Decimal("12345678901234567.89")),
    ("double", "0.30000000000000004", 0.30000000000000004),
    ("float", "0.1", 0.1),
    ("float", "52.520008", 52.520008),
    ("float", "1234567", 1234567.0),
    ("float(7,2)", "12345.67", 12345.67),
    ("varchar(9)", "'é😀 '", "é😀 "),
    ("varbinary(2)", "0x00ff", b"\x00\xff"),
    ("enum('a', 'b')", "'b'", "b"),
    ("json", """'{"a": 1.10}'""", '{"a": 1.10}'),
    ("date", "'1000-01-01'", date(1000, 1, 1)),
    ("datetime(6)", "'2026-03-29 02:30:00.000001'", utc("2026-03-29 02:30:00.000001")),
    ("timestamp null", "'2026-01-01 00:00'", utc("2026-01-01 00:00")),
    ("timestamp(6) null", "'2026-07-01 00:00:00.999999'", utc("2026-07-01 00:00:00.999999")),
    ("timestamp null", "'1970-01-01 00:00:01'", utc("1970-01-01 00:00:01")),
    ("bigint unsigned", "18446744073709551615", Decimal(2**64 - 1)),
    ("int(5) unsigned zerofill", "4294967295", 2**32 - 1),
    ("decimal(10,2) unsigned", "99999999.99", Decimal("99999999.99")),
    ("decimal(38,0)", "-" + "9" * 38, Decimal(1 - 10**38)),
    ("decimal(40,3)", "1.234", "1.234"),
    ("bit(1)", "b'1'", True),
    ("bit(9)", "b'100000001'", 257),
    ("bit(64)", "0xffffffffffffffff", Decimal(2**64 - 1)),
    ("year", "2026", 2026),
    ("time", "'-838:59:59'", "-838:59:59"),
    ("time(3)", "'-00:00:00.25'", "-00:00:00.250"),
    ("set('a', 'b')", "'b,a'", "a,b"),
    ("blob", "'abc'", b"abc"),
    ("text collate utf8mb4_bin", "'abc'", "abc"),
]


def test_values_arrive_as_they_are_stored(read, mysql):
    columns = ", ".join(f"`c {number}%` {kind}" for number, (kind, _, _) in enumerate(VALUES))
    mysql.run(f"CREATE TABLE t ({columns}); INSERT INTO t () VALUES ()")
    without_values = read(source_table="t").types
    mysql.run(f"INSERT INTO t VALUES ({', '.join(each[1] for each in VALUES)})")
    taken = read(source_table="t")
    assert taken.rows == [(None,) * len(VALUES), tuple(each[2] for each in VALUES)]
    assert taken.types == without_values
    decimals = [(kind.precision, kind.scale) for kind in taken.types if pa.types.is_decimal(kind)]
    assert decimals == [(19, 2), (20, 0), (10, 2), (38, 0), (20, 0)]


def test_one_read_names_every_column_at_fault_however_late_its_value_comes(read, mysql):
    mysql.run("""
        CREATE TABLE t AS SELECT seq AS id, DATE '2026-01-01' AS a, DATE '2026-01-01' AS b FROM seq_1_to_500;
        UPDATE t SET a = '2026-00-00' WHERE id = 1; UPDATE t SET b = '2026-03-00' WHERE id = 500
    """)
    error = failure_of(read, source_table="t")
    assert error.code is Code.RAW_SCHEMA and "`as_text: [a, b]`" in error.message
    assert read(source_table="t", as_text=["a", "b"]).rows[-1] == (500, "2026-01-01", "2026-03-00")


def test_a_table_that_was_landed_in_the_earlier_types_goes_on_in_them(lakehouse, mysql, monkeypatch):
    mysql.run("""
        CREATE TABLE t (id bigint unsigned, active bit(1), starts time, price decimal(10,2), born date, gone date);
        INSERT INTO t VALUES (1, b'1', '09:30', 1.5, NULL, 0)
    """)
    columns = {"id": "long", "starts": "string", "price": "decimal(10,2)", "born": "date"}
    entity = {"source_table": "t", "mode": "incremental", "cursor": "id", "contract": {"columns": columns}}
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": mysql.url()})
    with monkeypatch.context() as earlier:
        # Goldseam 0.1.0 read MySQL by the driver's values.
        earlier.setattr("goldseam.sources.database.source.reader_class", lambda _: Reader)
        assert lakehouse.run().status == "OK"
    assert lakehouse.rows("bronze.t") == [(1, b"\1", "PT34200S", Decimal("1.5"), None, "0000-00-00")]
    mysql.run("INSERT INTO t VALUES (2, b'0', '00:01', 2.5, '2026-01-05', '2026-01-06')")
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("bronze.t", "active") == [(b"\0",), (b"\1",)]
    assert lakehouse.rows("silver.t") == [
        (1, "PT34200S", Decimal("1.5"), None),
        (2, "PT60S", Decimal("2.5"), date(2026, 1, 5)),
    ]


@pytest.mark.parametrize("scheme", ["mysql", "mariadb", "mariadb+pymysql"])
def test_a_url_needs_no_drivers_name(read, mysql, scheme):
    assert read(mysql.url(scheme=scheme), source_table=f"{mysql.name}.days").ids == [1, 2]


def test_a_query_keeps_its_own_syntax_and_binds_the_date(read):
    query = r"select id, date_format(day, '%d.%m. it\'s') from days where day = {date} # {date}; no more"
    assert read(query=query).rows == [(2, "04.03. it's")]


def test_a_query_runs_in_the_servers_zone_and_its_timestamps_are_moments(read, mysql):
    mysql.run("CREATE TABLE t (id int, at timestamp null); INSERT INTO t VALUES (2, '2026-03-03 23:30')")
    query = "select * from t join days on t.id = days.id where date(at) = {date}"
    for keys in ({}, {"cursor": "at", "since": "2026-03-03T23:00:00Z"}):
        assert read(query=query, **keys).rows == [(2, utc("2026-03-03 23:30"), 2, date(2026, 3, 4))]


def test_a_timestamp_as_text_has_its_offset_and_a_zero_one_is_no_moment(read, mysql):
    mysql.run(
        "CREATE TABLE t (at timestamp null); INSERT INTO t VALUES ('2026-10-25 00:30'), ('2026-10-25 01:30'), (0)"
    )
    taken = read(source_table="t")
    assert taken.rows[2] == (None,) and "Zero dates in at landed as null" in taken.notes
    texts = ["2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00", "0000-00-00 00:00:00"]
    assert read(source_table="t", as_text=["at"]).table["at"].to_pylist() == texts


def test_a_limit_that_the_server_sets_for_sessions_cuts_no_rows(read, mysql):
    assert read(f"{mysql.url()}?init_command=SET sql_select_limit%3D1", source_table="days").ids == [1, 2]


@pytest.mark.parametrize(
    ("kind", "values", "watermark"),
    [
        ("int", (8, 9, 10), "10"),
        ("decimal(5,2)", (9.25, 9.5, 10), "10.00"),
        ("float", (-0.5, 1.1, 1.5), "1.5"),
        ("varchar(9)", (8, 9, 10), "10"),
        ("date", ("'2026-03-03'", "'2026-03-04'", "'2026-03-05'"), "2026-03-05"),
        ("datetime(1)", ("'2026-03-04 10:00'", "'2026-03-04 10:00:00.5'", "'2026-03-04 11:00'"), "2026-03-04T11:00:00"),
        ("timestamp", ("'2026-10-25 00:10'", "'2026-10-25 00:50'", "'2026-10-25 01:05'"), "2026-10-25T01:05:00+00:00"),
        ("timestamp", ("'2026-10-25 00:50'", "'2026-10-25 01:10'", "'2026-10-25 01:20'"), "2026-10-25T01:20:00+00:00"),
        ("timestamp", ("'2026-03-29 00:10'", "'2026-03-29 00:59'", "'2026-03-29 01:00'"), "2026-03-29T01:00:00+00:00"),
        ("binary(2)", ("0x07d0", "0x07d1", "0x0801"), "0x0801"),
        ("varbinary(2)", ("0xfe", "0xff", "0x0100"), "0x0100"),
    ],
)
def test_an_increment_has_the_boundary_later_rows_and_null_cursors(read, mysql, kind, values, watermark):
    mysql.run(f"CREATE TABLE t (id int, at {kind} NULL, KEY (at)); INSERT INTO t VALUES (1, {values[0]})")
    mysql.run(f"INSERT INTO t VALUES (2, {values[1]})")
    first = read(source_table="t", cursor="at")
    mysql.run(f"INSERT INTO t VALUES (3, {values[2]}), (4, NULL)")
    second = read(source_table="t", cursor="at", since=first.cursor)
    assert (first.ids, sorted(second.ids), second.cursor) == ([1, 2], [2, 3, 4], watermark)


@pytest.mark.parametrize("kind", ["date", "datetime", "timestamp"])
def test_a_row_whose_cursor_is_a_zero_date_is_read(read, mysql, kind):
    mysql.run(f"CREATE TABLE t (id int, at {kind} NULL); INSERT INTO t VALUES (1, '2026-03-01'), (2, '2026-03-04')")
    keys = {"source_table": "t", "cursor": "at", "as_text": ["at"]}
    first = read(**keys)
    mysql.run("INSERT INTO t VALUES (3, 0)")
    assert read(**keys, since=first.cursor).ids == [2, 3]


@pytest.mark.parametrize("zone", ["-08:00", "+09:30"])
def test_a_timestamp_reaches_silver_as_its_moment_on_any_server(lakehouse, mysql, zone):
    mysql.run("CREATE TABLE t (id int, updated_at timestamp null)")
    contract = {"timezone": "Asia/Tokyo", "columns": {"id": "long", "updated_at": "timestamp"}}
    entity = {"source_table": "t", "mode": "incremental", "cursor": "updated_at", "contract": contract}
    url = f"{mysql.url()}?init_command=SET time_zone%3D{json.dumps(zone.replace('+', '%2B'))}"
    lakehouse.load({"t": entity}, connection={"type": "sql", "url": url})
    for number in (1, 2):
        mysql.run(f"INSERT INTO t VALUES ({number}, from_unixtime({1767225540 + 60 * number}))")
        assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t") == [(1, utc("2026-01-01 00:00")), (2, utc("2026-01-01 00:01"))]


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("select * from gone", Code.RAW_SCHEMA),
        ("select gone from days", Code.RAW_SCHEMA),
        ("select * from stale", Code.RAW_SCHEMA),
        ("selec 1", Code.CFG_INVALID),
        ("delete from days", Code.CFG_INVALID),
        ("select wipe()", Code.CFG_INVALID),
        ("select refuse(concat('priv', 'ate: access denied'))", Code.CFG_INVALID),
        ("select seq, if(seq = 50000, hang_up(), 0) from seq_1_to_60000", Code.RAW_UNREACHABLE),
        (
            "set statement max_statement_time = 0.01 for select count(md5(seq)) from seq_1_to_999999999",
            Code.RAW_UNREACHABLE,
        ),
    ],
)
def test_failures_have_their_codes_and_change_nothing(read, mysql, query, code):
    mysql.run("""
        CREATE TABLE old (id int); CREATE VIEW stale AS SELECT id FROM old; DROP TABLE old;
        CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM days; RETURN 1; END;
        CREATE FUNCTION hang_up() RETURNS int BEGIN KILL CONNECTION_ID(); RETURN 1; END;
        CREATE FUNCTION refuse(why text) RETURNS int BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = why; RETURN 1; END
    """)
    error = failure_of(read, query=query)
    assert error.code is code and "private" not in error.message
    assert mysql.run("SELECT count(*) FROM days") == [(2,)]


def test_refused_credentials_and_privileges_are_denied_and_not_retried(read, mysql, guest):
    mysql.run("CREATE TABLE other (id int); CREATE FUNCTION one() RETURNS int RETURN 1")
    refusals = {
        1045: (mysql.url(password="guessed"), "select 1"),
        1049: (MysqlDatabase(mysql.port, "gone").url(), "select 1"),
        1044: (guest.rpartition("/")[0] + "/mysql", "select 1"),
        1142: (guest, "select * from other"),
        1143: (guest, "select day from days"),
        1227: (guest, "select * from information_schema.innodb_trx"),
        1370: (guest, "select one()"),
    }
    for number, (url, query) in refusals.items():
        error = failure_of(read, url, query=query)
        assert error.code is Code.RAW_DENIED and not is_transient(error.code)
        assert f"error {number}" in error.message and "guessed" not in error.message + error.detail
    assert read(guest, query="select id from days").ids == [1, 2]
    mysql.run(f"ALTER USER {mysql.name[:30]} ACCOUNT LOCK")
    assert failure_of(read, guest, query="select 1").code is Code.RAW_DENIED


def test_a_locked_table_a_full_server_and_a_dead_one_are_retried(read, mysql, guest):
    with mysql.connect() as holder:
        holder.query("LOCK TABLES days WRITE")
        locked = failure_of(read, f"{mysql.url()}?init_command=SET lock_wait_timeout%3D0", source_table="days")
    mysql.run(f"ALTER USER {mysql.name[:30]} WITH MAX_USER_CONNECTIONS -1")
    full = failure_of(read, guest, query="select 1")
    with dead_port() as port:
        dead = failure_of(read, MysqlDatabase(port).url(password="hidden"), source_table="days")
    assert locked.code is full.code is dead.code is Code.RAW_UNREACHABLE and is_transient(dead.code)
    assert "hidden" not in dead.message
