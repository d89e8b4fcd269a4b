"""Databases with awkward names and types reach silver by `init --from` and `run`, and equal their sources.

With GOLDSEAM_WHOLE_DATABASE=1, plain tables bring each of them up to 25.
"""

import os
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import goldseam
from goldseam.config.reader import read_project
from tests.support.postgres import PASSWORD, run_sql

ODD_TABLE = 'Order "Lines". {date} ${HOME} 100%'
REMARK = 'Say "hi": ${HOME} {date} \\ # é\nsecond\x85line'


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


# Each has a declaration, a value, and what silver must hold.
SHARED = [
    ("varchar(9) NOT NULL DEFAULT ''", "' é😀 '", " é😀 "),
    ("varchar(9)", "''", ""),
    ("varchar(9)", "'NULL'", "NULL"),
    ("smallint", "-32768", -32768),
    ("bigint", "9007199254740993", 9007199254740993),
    ("decimal(10,3)", "1.234", Decimal("1.234")),
    ("decimal(50,3)", "1.234", Decimal("1.234")),
    ("decimal(50,0)", "1" * 45, "1" * 45),
    ("double precision", "0.30000000000000004", 0.30000000000000004),
    ("boolean", "true", True),
    ("date", "NULL", None),
    ("date", "'9999-12-31'", date(9999, 12, 31)),
    ("time", "'09:30'", "09:30:00"),
    ("json", """'{"a": 1.10}'""", '{"a": 1.10}'),
    ("uuid", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"),
]
POSTGRES = [
    ("char(4)", "'a'", "a   "),
    ("real", "0.1", 0.1),
    ("real", "'Infinity'", float("inf")),
    ("double precision", "'-Infinity'", float("-inf")),
    ("numeric", "0.12345678901234567890123", Decimal("0.12345678901234567890123")),
    ("numeric", "'NaN'", "NaN"),
    ("numeric(5,2)", "'NaN'", "NaN"),
    ("money", "1234.56", Decimal("1234.56")),
    ("date", "'infinity'", "infinity"),
    ("timestamptz", "'-infinity'", "-infinity"),
    ("timestamptz", "'2026-01-05 10:00+02'", utc("2026-01-05 08:00")),
    ("timestamp", "'0001-01-01 00:00:00.000001'", utc("0001-01-01 00:00:00.000001")),
    ("interval", "'1 month 2 days'", "P1M2D"),
    ("int[]", "'{1,NULL}'", "[1,null]"),
    ("bytea", r"'\x00ff'", "00ff"),
    ("bit(3)", "B'101'", "101"),
    ("mood", "'ok'", "ok"),
    ("price", "1.5", Decimal("1.5")),
    ("point", "'(1,2)'", "(1,2)"),
]
MARIADB = [
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("int unsigned", "4294967295", 2**32 - 1),
    ("bit(1) DEFAULT b'0'", "b'1'", True),
    ("bit(8)", "b'101'", 5),
    ("tinyint(1)", "2", 2),
    ("year", "2026", 2026),
    ("time(1)", "'-26:00:00.5'", "-26:00:00.5"),
    ("float", "52.520008", 52.520008),
    ("enum('a', 'it''s')", "'it''s'", "it's"),
    ("set('a', 'b')", "'a,b'", "a,b"),
    ("blob", "0x00ff", "00ff"),
    ("date NOT NULL DEFAULT 0", "'0000-00-00'", None),
    ("date", "'2026-00-00'", "2026-00-00"),
    ("datetime(6)", "'1000-01-01 00:00:00.000001'", utc("1000-01-01 00:00:00.000001")),
    ("timestamp NULL", "'2026-07-01 10:00'", utc("2026-07-01 10:00")),
]
ODD_COLUMNS = ["select", "a b", "a_b", "A.B", 'q"uo`te', "名前", "कीमत", "%", "${HOME}", "{date}", "_batch_id", "null"]


def name(text):
    return '"' + text.replace('"', '""') + '"'


def schema(kinds, odd_columns, updated_at):
    more = range(20 if os.environ.get("GOLDSEAM_WHOLE_DATABASE") else 0)
    return f"""
        CREATE TABLE customers (id int PRIMARY KEY, name varchar(9) NOT NULL, updated_at {updated_at});
        INSERT INTO customers VALUES (1, 'Ann', '2026-01-01'), (2, '', '2026-01-02'), (3, 'Cy', '2026-01-03');
        CREATE TABLE {name(ODD_TABLE)} (
            "Order No" int, code varchar(3), customer int, created_at date NOT NULL,
            PRIMARY KEY ("Order No", code), FOREIGN KEY (customer) REFERENCES customers (id)
        );
        INSERT INTO {name(ODD_TABLE)} VALUES (1, '', 1, '2026-01-01'), (1, ' a', NULL, '2026-01-01'),
            (1, 'a', 3, '2026-01-01');
        CREATE TABLE kinds (id int PRIMARY KEY, {", ".join(f"c{at} {each[0]}" for at, each in enumerate(kinds))});
        INSERT INTO kinds VALUES (1, {", ".join(each[1] for each in kinds)});
        CREATE TABLE "Kinds" ({", ".join(f"{name(each)} int" for each in odd_columns)});
        INSERT INTO "Kinds" VALUES {", ".join([str(tuple(range(len(odd_columns))))] * 2)};
        CREATE TABLE "offset" (id int NOT NULL UNIQUE, note text);
        CREATE VIEW "顧客" AS SELECT * FROM customers;
        {"".join(f"CREATE TABLE t{n} (id int PRIMARY KEY); INSERT INTO t{n} VALUES ({n}), (99);" for n in more)}
    """


CHANGES = f"""
    UPDATE customers SET name = 'Ann ', updated_at = '2026-01-04' WHERE id = 1;
    DELETE FROM {name(ODD_TABLE)} WHERE customer = 3; DELETE FROM customers WHERE id = 3;
    UPDATE {name(ODD_TABLE)} SET customer = 2 WHERE code = ' a';
    DELETE FROM "Kinds"; INSERT INTO "offset" VALUES (1, ' ');
"""


@pytest.fixture
def postgres(postgres_url):
    run_sql(postgres_url, "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,2)")
    run_sql(postgres_url, schema(SHARED + POSTGRES, [*ODD_COLUMNS, "A B"], "timestamp NOT NULL"))
    run_sql(postgres_url, f"COMMENT ON TABLE customers IS '{REMARK}'; COMMENT ON COLUMN customers.name IS '{REMARK}'")
    return postgres_url, lambda sql: run_sql(postgres_url, sql), SHARED + POSTGRES


@pytest.fixture
def mariadb(mysql):
    def run(sql):
        with mysql.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
            cursor.execute(sql)
            return list(cursor.fetchall())

    run(schema(SHARED + MARIADB, ODD_COLUMNS, "datetime NULL DEFAULT NULL ON UPDATE now()"))
    run(f"ALTER TABLE customers COMMENT '{REMARK}', MODIFY name varchar(9) NOT NULL COMMENT '{REMARK}'")
    return mysql.url(), run, SHARED + MARIADB


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_database_reaches_silver_in_two_commands_and_follows_its_changes(lakehouse, request, server):
    url, run, kinds = request.getfixturevalue(server)
    written = goldseam.init(lakehouse.root, url)
    assert [file.name for file in written if PASSWORD in file.read_text()] == [".env"]
    assert [each for each in lakehouse.project.validate() if "has no owner" not in each.message] == []
    specs = {spec.name: spec for spec in read_project(lakehouse.root).entities.values()}
    customers, lines = specs["customers"], specs["order_lines_date_home_100"]
    assert customers.description == customers.contract.columns["name"].description == REMARK
    assert customers.contract.columns["name"].required
    assert {spec.name: spec.entity.cursor for spec in specs.values() if spec.entity.cursor} == {
        "customers": "updated_at"
    }
    assert lines.contract.references == {"customer": "silver.customers.id"}
    assert (lines.contract.key, specs["offset"].contract.key) == (("order_no", "code"), ("id",))

    sources = {"order_lines_date_home_100": ODD_TABLE, "kinds_2": "Kinds"}
    for changes, names in (("SELECT 1", None), (CHANGES, [*specs.keys() - {"kinds"}])):
        run(changes)
        tasks = lakehouse.run(entities_filter=names).tasks
        assert [(task.task, task.message) for task in tasks if task.status != "OK"] == []
        assert lakehouse.rows("silver.kinds") == [(1, *(each[2] for each in kinds))]
        for table in specs.keys() - {"kinds"}:
            rows = run(f"SELECT * FROM {name(sources.get(table, table))}")
            rows = [tuple(each.replace(tzinfo=UTC) if type(each) is datetime else each for each in row) for row in rows]
            assert sorted(lakehouse.rows(f"silver.{table}"), key=repr) == sorted(rows, key=repr), table
    again = goldseam.init(lakehouse.root, url)
    assert again == [] and len(again.notes) == 1 and "gained and lost nothing" in again.notes[0]
