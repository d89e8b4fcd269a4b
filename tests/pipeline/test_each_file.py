"""A file's rows come out the same beside other files as they would alone."""

import json
from decimal import Decimal as D

import pytest

from tests.support.spark import ONCE_ON_SPARK


def declare(lakehouse, column, **keys):
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"id": "long", "v": column}, **keys}, path="{date}/*")


def send(lakehouse, day=1, **files):
    """A text is a CSV file, and a list is JSON Lines."""
    for name, content in files.items():
        is_csv = isinstance(content, str)
        text = content.replace(" / ", "\n") if is_csv else "\n".join(map(json.dumps, content))
        lakehouse.write(f"landing/2026-01-0{day}/{name}.{'csv' if is_csv else 'jsonl'}", text + "\n")
    return lakehouse.run(day).tasks[0]


@pytest.mark.parametrize(
    ("source", "files", "named"),
    [
        ("amount", {"a": "id,amount / 1,5", "b": "id,amt / 2,6"}, "b.csv"),
        ("amount", {"a": [{"id": 1}], "b": [{"id": 2, "amount": 5}]}, "a.jsonl"),
        ("o.sum", {"a": [{"id": 1, "o": {"sum": 5}}], "b": [{"id": 2, "o": {"total": 6}}]}, "b.jsonl"),
    ],
)
def test_a_file_that_lacks_a_column_fails_by_name(lakehouse, source, files, named):
    declare(lakehouse, {"type": "int", "from": source})
    task = send(lakehouse, **files)
    assert (task.code, f"2026-01-01/{named} lacks" in task.message) == ("RAW-SCHEMA", True)
    declare(lakehouse, {"type": "int", "from": source, "may_be_absent": True})
    assert lakehouse.run(1).code == "NONE"
    assert lakehouse.rows("silver.t", "v") == [(None,), (5,)]


def test_a_file_with_no_rows_decides_nothing(lakehouse):
    declare(lakehouse, "int")
    assert send(lakehouse, a="id,v / 1,5", b="id,other").code == "NONE"


@pytest.mark.parametrize(
    ("source", "files", "expected"),
    [
        (["a", "b"], {"x": "id,a,b / 1,,B", "y": "id,b / 2,C"}, [None, "C"]),
        (["a", "b"], {"x": "id,b / 1,C", "y": "id,b,a / 2,B, / 3,B,A"}, ["C", None, "A"]),
        ("o.city", {"x": [{"id": 1, "o": {"City": "Ulm"}}], "y": [{"id": 2, "o": {"city": "Bonn"}}]}, ["Ulm", "Bonn"]),
        (["o.a", "b"], {"x": [{"id": 1, "o": {"c": 1}, "b": "B"}], "y": [{"id": 2, "o": {"A": "A"}}]}, ["B", "A"]),
    ],
)
@ONCE_ON_SPARK
def test_each_file_is_read_by_its_own_names(lakehouse, source, files, expected):
    declare(lakehouse, {"type": "string", "from": source})
    assert send(lakehouse, **files).code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate(expected, start=1))
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate(expected, start=1))


def test_a_required_column_that_is_null_throughout_one_file_fails(lakehouse):
    declare(lakehouse, {"type": "int", "required": True})
    assert send(lakehouse, 1, a="id,v / 1,5 / 2,", b="id,v / 3,6").code == "RAW-QUARANTINE"
    task = send(lakehouse, 2, a="id,v / 1,5 / 2,6", b="id,v / 3, / 4,")
    assert (task.code, "b.csv: v" in task.message) == ("RAW-SCHEMA", True)


@pytest.mark.parametrize(("shown", "value"), [("2,5", D("2.5")), ("1.234.567", D(1234567))])
def test_a_decimal_comma_makes_dots_ambiguous_in_its_own_file_only(lakehouse, shown, value):
    declare(lakehouse, "decimal(12,3)")
    send(lakehouse, a="id;v / 1;1.234", b=f"id;v / 2;{shown} / 3;1.234")
    assert lakehouse.rows("silver.t") == [(1, D("1.234")), (2, value)]
    assert lakehouse.rows("quarantine.t", "id", "_reasons") == [("3", "v.ambiguous")]


@ONCE_ON_SPARK
def test_a_number_in_one_file_and_its_lookalike_in_another_keep_their_meanings(lakehouse):
    declare(lakehouse, "decimal(12,3)", thousands_separator=".")
    task = send(lakehouse, a=[{"id": 1, "v": 1.234}], b=[{"id": 2, "v": "1.234"}], c="id;v / 3;1.234")
    assert (task.code, lakehouse.rows("silver.t")) == ("NONE", [(1, D("1.234")), (2, 1234), (3, 1234)])


@pytest.mark.parametrize(
    ("source", "records", "expected"),
    [
        (["a", "b"], [{"a": "A"}, {"b": "B"}, {"a": "A", "b": "B"}, {}], ["A", "B", "A", None]),
        (["a", "b", "c"], [{"c": 1.5}, {"b": "B", "c": "C"}, {"a": "A"}], ["1.5", "B", "A"]),
        (["a", "o.b"], [{"a": "A"}, {"o": {"B": "B"}}], ["A", "B"]),
        (["a", "b"], [{"a": None, "b": "B"}, {"a": "A"}], [None, "A"]),
    ],
)
def test_each_json_record_is_read_by_its_own_names(lakehouse, source, records, expected):
    declare(lakehouse, {"type": "string", "from": source})
    records = [{"id": number, **record} for number, record in enumerate(records, start=1)]
    assert send(lakehouse, x=records, y="id,a,b / 0,,B").code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate([None, *expected]))
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate([None, *expected]))


@pytest.mark.parametrize("between", ["", "yield pa.record_batch({'id': [3], 'a': [7]})"])
def test_each_of_a_functions_dicts_is_read_by_its_own_names(lakehouse, between):
    body = ["yield {'id': 1, 'b': 5}", between, "yield {'id': 2, 'a': 6}"]
    lakehouse.write("renamed.py", "import pyarrow as pa\ndef rows():\n    " + "\n    ".join(body))
    contract = {"columns": {"id": "long", "v": {"type": "long", "from": ["a", "b"]}}}
    lakehouse.load({"t": {"function": "renamed:rows", "contract": contract}}, connection={"type": "python"})
    assert lakehouse.run().code == "NONE"
    assert lakehouse.rows("silver.t")[:2] == [(1, 5), (2, 6)]
