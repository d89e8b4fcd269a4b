"""Files as other tools export them reach silver with `init --from` and `run` alone."""

import json
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pytest

from goldseam.onboarding.scaffold import init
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


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_expected_rows(lakehouse, name):
    folder = real_data(f"exports/{name}")
    expected = json.loads((folder / "expected.json").read_text())
    init(lakehouse.root, folder / "landing")
    [task] = lakehouse.run().tasks
    assert task.status == "OK", task.message
    found = lakehouse.rows(f"silver.{task.task.partition('.')[2]}", *expected[0])
    kinds = [next((value for value in column if value is not None), None) for column in zip(*found, strict=True)]
    wanted = [
        tuple(value and like(kind, value) for kind, value in zip(kinds, row.values(), strict=True)) for row in expected
    ]
    assert Counter(found) == Counter(wanted)
