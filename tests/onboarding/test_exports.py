"""What other tools export reaches silver: files and databases with `init --from` and `run` alone."""

import json
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pytest

from goldseam.onboarding.scaffold import init
from tests.support.api import Answer
from tests.support.real_data import real_data

EXPORTS = [
    *("backslash-n-nulls", "backslash-quotes", "currency-signs", "delta-folder", "dotnet-dates", "epoch"),
    *("excel-serial", "firehose", "formula-text", "ga-two-tables", "german-thousands", "google-analytics"),
    *("hive-partitions", "label-rows", "nested-array", "sheet-per-month", "sqlcmd", "struct-drift"),
    *("two-row-header", "zip", "zone-names"),
]


def like(found, expected):
    """The expected value, in the type of the one that was found."""
    parse = {datetime: datetime.fromisoformat, date: date.fromisoformat}.get(type(found))
    is_number = isinstance(found, Decimal) or (type(found) is int and "." in str(expected))
    return parse(expected) if parse else Decimal(str(expected)) if is_number else expected


def require_expected(lakehouse, folder):
    expected = json.loads((folder / "expected.json").read_text())
    [task] = lakehouse.run().tasks
    assert task.status == "OK", task.message
    found = lakehouse.rows(f"silver.{task.task.partition('.')[2]}", *expected[0])
    kinds = [next((value for value in column if value is not None), None) for column in zip(*found, strict=True)]
    wanted = [
        tuple(value and like(kind, value) for kind, value in zip(kinds, row.values(), strict=True)) for row in expected
    ]
    assert Counter(found) == Counter(wanted)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_expected_rows(lakehouse, name):
    folder = real_data(f"exports/{name}")
    init(lakehouse.root, folder / "landing")
    require_expected(lakehouse, folder)


@pytest.mark.parametrize("name", ["mysql-bit-time", "mysql-timestamp-zone", "mysql-zero-dates"])
def test_a_mysql_table_gives_its_expected_rows(lakehouse, mysql, name):
    folder = real_data(f"exports/{name}")
    first, *later = sorted(folder.glob("before-run-*.sql"))
    # Other tests share the server, whose own zone is not UTC either.
    mysql.run("set sql_mode = '';" + first.read_text().replace("set global", "set session"))
    init(lakehouse.root, mysql.url())
    for statements in later:
        assert lakehouse.run().status == "OK"
        mysql.run(statements.read_text())
    require_expected(lakehouse, folder)


@pytest.mark.parametrize(
    ("name", "columns"),
    [("csv-endpoint", {"id": "int"}), ("rows-as-lists", {"name": "string", "pop": "int", "state": "string"})],
)
def test_a_reply_gives_its_expected_rows(lakehouse, serve, name, columns):
    folder = real_data(f"exports/{name}")
    [reply] = json.loads((folder / "api-run-1.json").read_text())
    body = reply["text"].encode() if "text" in reply else reply["body"]
    api = serve(Answer(body, headers={"Content-Type": reply.get("type", "application/json")}))
    entity = {"path": reply["path"], "contract": {"columns": columns}}
    lakehouse.load({"t": entity}, connection={"type": "rest", "url": api.url})
    require_expected(lakehouse, folder)
