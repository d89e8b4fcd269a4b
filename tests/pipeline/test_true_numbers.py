"""Declared separators are about text: a number that was sent as one keeps its value."""

from decimal import Decimal

import openpyxl
import pytest

EUROPEAN = {"type": "decimal(12,3)", "decimal_separator": ",", "thousands_separator": "."}
CASES = {
    "number": ([1.234, 2.5, "1.234,5", 1234], ["1.234", "2.5", "1234.5", "1234"]),
    "text": (["1.234", 2.5], ["1234", "2.5"]),
    "either": (["1.234", 1.234, 2.5], [None, None, "2.5"]),
}


@pytest.mark.parametrize("kind", ["xlsx", "json", "nested"])
def test_a_true_number_is_never_read_as_grouped_digits(lakehouse, kind):
    sent = [{name: (values + [None] * 4)[row] for name, (values, _) in CASES.items()} for row in range(4)]
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [["id", *CASES], *([number, *each.values()] for number, each in enumerate(sent))]:
            book.active.append([None, *row])
        book.save(lakehouse.write("landing/t.xlsx", b""))
    else:
        wrapped = [{name: {"v": v} if kind == "nested" else v for name, v in each.items()} for each in sent]
        lakehouse.write("landing/t.json", [{"id": number, **each} for number, each in enumerate(wrapped)])
    entities = {
        name: {
            "path": "t.*",
            "contract": {
                "max_reject_ratio": 1,
                "columns": {"id": "int", "v": EUROPEAN | {"from": f"{name}.v" if kind == "nested" else name}},
            },
        }
        for name in CASES
    }
    lakehouse.load(entities)
    lakehouse.run(1)
    # A nested value stays JSON in bronze, which tells the two apart.
    cases = CASES | ({"either": (None, ["1234", "1.234", "2.5"])} if kind == "nested" else {})
    for name, (_, read) in cases.items():
        expected = [(row, Decimal(value)) for row, value in enumerate(read) if value]
        assert [row for row in lakehouse.rows(f"silver.{name}") if row[1] is not None] == expected
    assert lakehouse.rows("quarantine.either", "_reasons") == [("v.ambiguous",)] * (0 if kind == "nested" else 2)
