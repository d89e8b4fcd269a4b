"""A contract reads a value as it was sent, whatever type bronze holds it in."""

import os
import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.project import workspace_of
from goldseam.state.batches import batches
from tests.support.checking import readings
from tests.support.postgres import run_sql
from tests.support.spark import ONCE_ON_SPARK

GERMAN = {"type": "decimal(12,3)", "decimal_separator": ",", "thousands_separator": "."}
BERLIN = {"type": "timestamp", "timezone": "Europe/Berlin"}
DAY, NOON = date(2026, 7, 1), datetime(2026, 7, 1, 12)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def declare(lakehouse, column, **keys):
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"id": "long", "v": column}}, path="{date}/*", **keys)


def save(lakehouse, day, number, **columns):
    file = lakehouse.write(f"landing/2026-01-{day:02}/{number}.parquet", b"")
    pq.write_table(pa.table({"id": [number], **columns}), file)


def send(lakehouse, day, values):
    save(lakehouse, day, day, v=values)
    return lakehouse.run(day).tasks[0]


@pytest.mark.parametrize(
    ("column", "sent", "expected"),
    [
        (GERMAN, [["1.234"], [1.234], [D("1.234")]], [1234, D("1.234"), D("1.234")]),
        ("string", [[7], [7.0], [D("7.00")]], ["7", "7.0", "7.00"]),
        ("string", [[7.0], [7], pa.array([0.1], pa.float32()), [2**62]], ["7.0", "7", "0.1", str(2**62)]),
        (BERLIN, [[utc(2026, 7, 1)], [DAY], [NOON]], [utc(2026, 7, 1), utc(2026, 6, 30, 22), utc(2026, 7, 1, 10)]),
        (BERLIN, [[DAY], [utc(2026, 7, 1)]], [utc(2026, 6, 30, 22), utc(2026, 7, 1)]),
        ({"type": "date", "formats": ["%d.%m.%Y"]}, [["01.07.2026"], [DAY]], [DAY, DAY]),
    ],
)
@ONCE_ON_SPARK
def test_a_value_keeps_its_meaning_in_a_column_of_another_type(lakehouse, column, sent, expected):
    expected = list(enumerate(expected, start=1))
    declare(lakehouse, column)
    assert {send(lakehouse, day, values).code for day, values in enumerate(sent, start=1)} == {"NONE"}
    assert lakehouse.rows("silver.t") == expected

    declare(lakehouse, column, as_text=["v"])
    assert send(lakehouse, 9, sent[1]).code == "NONE"
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == [*expected, (9, expected[1][1])]


def test_a_double_before_text_is_still_a_number_after_as_text_and_a_rebuild(lakehouse):
    declare(lakehouse, GERMAN)
    send(lakehouse, 1, [1.234])
    assert send(lakehouse, 2, ["1.234"]).code == "RAW-SCHEMA"
    declare(lakehouse, GERMAN, as_text=["v"])
    assert lakehouse.run(2).code == lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == [(1, D("1.234")), (2, 1234)]


def test_a_resend_that_differs_only_in_its_type_is_read_anew(lakehouse):
    declare(lakehouse, GERMAN)
    send(lakehouse, 1, ["1.234"])
    send(lakehouse, 1, [1.234])
    assert lakehouse.rows("silver.t") == [(1, D("1.234"))]


@ONCE_ON_SPARK
def test_quarantine_shows_what_was_sent(lakehouse):
    declare(lakehouse, {"type": "int", "max": 0})
    for day, values in enumerate([[7.0], [7], pa.array([0.1], pa.float32())], start=1):
        send(lakehouse, day, values)
    assert lakehouse.rows("quarantine.t") == [("1", "7.0"), ("2", "7"), ("3", "0.1")]


@pytest.mark.parametrize(
    ("values", "expected"), [([{"a": 1.234}], D("1.234")), ([{"a": "1.234"}], 1234), (['{"a": 1.234}'], D("1.234"))]
)
@ONCE_ON_SPARK
def test_a_nested_number_is_no_text(engine, values, expected):
    assert readings(engine, GERMAN | {"from": "x.a"}, values) == [expected]


def test_a_functions_numbers_stay_numbers_where_they_land_as_text(lakehouse):
    lakehouse.write("rows.py", "def read(): return [{'id': 1, 'v': 1.234}, {'id': 2, 'v': '1.234,5'}]")
    entity = {"function": "rows:read", "as_text": ["v"], "contract": {"columns": {"id": "long", "v": GERMAN}}}
    lakehouse.load({"t": entity}, connection={"type": "python"})
    assert lakehouse.run().code == "NONE"
    assert lakehouse.rows("silver.t") == [(1, D("1.234")), (2, D("1234.5"))]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_databases_numeric_is_a_number_though_it_lands_as_text(lakehouse, request, database):
    statements = "CREATE TABLE t (v NUMERIC, s TEXT); INSERT INTO t VALUES (1.234, '1.234'), (2.5, '2,5'), (3, '3')"
    if database == "sqlite":
        url = "sqlite:///shop.db"
        with closing(sqlite3.connect(lakehouse.root / "shop.db")) as connection:
            connection.executescript(statements)
    else:
        run_sql(url := request.getfixturevalue("postgres_url"), statements)
    contract = {"thousands_separator": ".", "columns": {"v": "decimal(12,3)", "s": "decimal(12,3)"}}
    lakehouse.load({"t": {"source_table": "t", "contract": contract}}, connection={"type": "sql", "url": url})
    assert lakehouse.run().code == lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("bronze.t", "v") == [("1.234",), ("2.5",), ("3",)]
    assert lakehouse.rows("silver.t") == [(D("1.234"), 1234), (D("2.5"), D("2.5")), (3, 3)]


def test_a_delivery_with_no_record_of_its_types_keeps_bronzes_through_as_text(lakehouse):
    declare(lakehouse, GERMAN)
    send(lakehouse, 1, [1.234])
    with workspace_of(lakehouse.project).store.writing() as connection:
        connection.execute(batches.update().values(sent_files=None))
    declare(lakehouse, GERMAN, as_text=["v"])
    assert send(lakehouse, 2, ["1.234"]).code == lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == [(1, D("1.234")), (2, 1234)]


def test_a_double_key_under_as_text_is_suspect_beside_deliveries_with_no_record_of_their_types(lakehouse):
    def declare_key(kind):
        lakehouse.entity({"key": ["v"], "columns": {"id": "long", "v": kind}}, path="{date}/*", as_text=["v"])

    declare_key("string")
    assert [send(lakehouse, day, [7.0]).code for day in (1, 2)] == ["NONE", "NONE"]
    with workspace_of(lakehouse.project).store.writing() as connection:
        connection.execute(batches.update().values(sent_files=None))
    assert send(lakehouse, 3, [7.0]).code == "RAW-SUSPECT"
    assert lakehouse.project.rebuild("silver.t").code == "RAW-SUSPECT"
    declare_key("long")
    assert lakehouse.project.rebuild("silver.t").code == send(lakehouse, 4, [7.0]).code == "NONE"
    assert lakehouse.rows("silver.t") == [(4, 7)]


NUMBERS = [
    [7], [7.0], [1.234], [1e16], [2**62], [D("1.234")], [D("7.00")], [D("1.000")], pa.array([0.1], pa.float32()),
    pa.array([7], pa.int8()), ["1.234"], ["2,5"], [True], [None],
]  # fmt: skip
TIMES = [[DAY], [NOON], [datetime(2026, 7, 1)], [utc(2026, 7, 1)], [utc(2026, 7, 1, 12)], ["01.07.2026"], [None]]
CASES = {
    "numbers": (NUMBERS, [{"type": kind} for kind in ("long", "double", "boolean")] + [GERMAN]),
    "times": (TIMES, [{"type": "date"}, BERLIN, BERLIN | {"formats": ["%d.%m.%Y"]}]),
}
SEEDS = range(int(os.environ.get("GOLDSEAM_HISTORIES", "3")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES)
def test_any_history_of_types_gives_each_row_what_it_gets_alone(lakehouse, case, seed):
    """Each file also goes to a table of its own. Where bronze's type refuses a value, `as_text` is added."""
    chance, (pool, kinds) = random.Random(seed), CASES[case]
    columns = {"id": "long", "v": chance.choice(kinds), "text": {"type": "string", "from": "v"}}
    entity = {"path": "{date}/*", "contract": {"max_reject_ratio": 1, "columns": columns}}
    days = sorted([1, 2, 3, chance.randint(1, 3)])
    for number, day in enumerate(days):
        save(lakehouse, day, number, v=chance.choice(pool))

    alone = {f"alone{n}": entity | {"path": f"2026-01-0{day}/{n}.parquet"} for n, day in enumerate(days)}
    lakehouse.load(alone)
    assert all(task.succeeded for task in lakehouse.run(1).tasks)

    def held(*tables):
        silver = [row for table in tables for row in lakehouse.rows(f"silver.{table}")]
        return silver, [row for table in tables for row in lakehouse.rows(f"quarantine.{table}", "id", "v", "_reasons")]

    lakehouse.load({"t": entity})
    for day in chance.sample([1, 2, 3], 3):
        if lakehouse.run(day).code == "RAW-SCHEMA":
            lakehouse.load({"t": entity | {"as_text": ["v"]}})
            assert lakehouse.run(day).tasks[0].succeeded
    assert held("t") == held(*alone)
    assert lakehouse.project.rebuild("silver.t").tasks[0].succeeded
    assert held("t") == held(*alone)
