"""Incremental loads of each kind of source, from YAML to silver."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.api import Answer
from tests.support.postgres import run_sql

CONTRACT = {"key": ["id"], "columns": {"id": "long", "at": "timestamp"}}
FEED = """
import json
from datetime import datetime

def rows():
    with open("rows.json") as file:
        return [{**row, "at": row["at"] and datetime.fromisoformat(row["at"])} for row in json.load(file)]
"""


class Shop:
    """A project, and a source whose rows a test sets."""

    def __init__(self, lakehouse, kind, fixture):
        self._lakehouse = lakehouse
        self.rows = []
        self._entity = {"source_table": "orders"}
        self._execute = None
        if kind == "sqlite":
            self._connection, self._execute = {"type": "sql", "url": "sqlite:///shop.db"}, self._in_sqlite
        elif kind == "postgres":
            url = fixture("postgres_url")
            self._connection, self._execute = {"type": "sql", "url": url}, lambda sql: run_sql(url, sql)
        elif kind == "rest":
            self._connection, self._entity = {"type": "rest", "url": fixture("serve")(lambda call: self.rows).url}, {}
        else:
            self._connection, self._entity = {"type": "python"}, {"function": "feed:rows"}
            lakehouse.write("feed.py", FEED)
        if self._execute:
            self._execute("CREATE TABLE orders (id bigint, at timestamptz)")

    def _in_sqlite(self, sql):
        with closing(sqlite3.connect(self._lakehouse.root / "shop.db")) as connection:
            connection.executescript(sql)

    def add(self, number, clock):
        at = clock and f"2026-03-04T{clock}:00+02:00"
        self.rows.append({"id": number, "at": at})
        if self._execute:
            self._execute(f"INSERT INTO orders VALUES ({number}, {repr(at) if at else 'NULL'})")

    def run(self, **keys):
        """The number of rows that the run landed."""
        entity = {**self._entity, "mode": "incremental", "cursor": "at", "contract": CONTRACT, **keys}
        self._lakehouse.load({"orders": entity}, connection=self._connection)
        self._lakehouse.write("rows.json", self.rows)
        result = self._lakehouse.run()
        assert result.status == "OK", result.message
        return result.tasks[0].total_rows

    def ids(self, schema):
        return [int(number) for (number,) in self._lakehouse.rows(f"{schema}.orders", "id")]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "rest", "python"])
def test_rows_committed_late_at_or_just_before_the_watermark_arrive_once(lakehouse, request, kind):
    shop = Shop(lakehouse, kind, request.getfixturevalue)
    assert shop.run() == 0
    for number, clock in ((1, "09:00"), (2, "10:00"), (3, None)):
        shop.add(number, clock)
    assert shop.run() == 3
    for number, clock in ((4, "10:00"), (5, None), (6, "09:58")):
        shop.add(number, clock)
    assert shop.run() == 2
    assert shop.run(lookback="5m") == 1
    assert shop.ids("bronze") == shop.ids("silver") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("keys", "landed"),
    [
        ({"key": ["id"]}, 3),
        ({"key": ["id"], "write": "replace"}, 3),
        ({"key": ["id"], "write": "append"}, 1),
        ({}, 1),
    ],
    ids=["merge", "replace", "append with a key", "append"],
)
def test_after_a_reset_silver_holds_each_row_once(lakehouse, request, keys, landed):
    shop, contract = Shop(lakehouse, "sqlite", request.getfixturevalue), {"columns": CONTRACT["columns"], **keys}
    shop.add(1, "09:00")
    shop.add(2, "10:00")
    shop.run(contract=contract)
    shop.add(3, "08:00")
    lakehouse.project.reset_cursor("Sales_Shop.orders")
    assert shop.run(contract=contract) == landed
    assert shop.ids("silver") == [1, 2, 3]


def test_a_timestamp_without_a_zone_is_placed_by_the_contract(lakehouse, postgres_url):
    contract = {"timezone": "Europe/Berlin", "columns": {"local": "timestamp", "zoned": "timestamp"}}
    query = "select timestamp '2026-03-04 10:00' as local, timestamptz '2026-03-04 10:00Z' as zoned"
    lakehouse.load({"t": {"query": query, "contract": contract}}, connection={"type": "sql", "url": postgres_url})
    assert lakehouse.run().status == "OK"
    assert [moment.hour for moment in lakehouse.rows("silver.t")[0]] == [9, 10]


def test_a_failure_on_a_later_page_lands_nothing_and_keeps_the_watermark(lakehouse, serve):
    api = serve([{"id": 9}], [], [{"id": 11}], Answer(status=403), [{"id": 10}, {"id": 11}], [])
    entity = {
        "mode": "incremental",
        "cursor": "id",
        "params": {"from": "{cursor}"},
        "paginate": {"type": "page", "start": 1},
    }
    lakehouse.load({"t": entity}, connection={"type": "rest", "url": api.url})
    assert [lakehouse.run().code for _ in range(3)] == ["NONE", "RAW-DENIED", "NONE"]
    assert api.calls[-1].query["from"] == "9"
    assert lakehouse.rows("bronze.t") == [("10",), ("11",), ("9",)]
