"""Columns that silver does not hold, the file's path as a value, and SQL that reads its own name."""

from decimal import Decimal as D

import pytest
from pydantic import ValidationError

from goldseam.config.contract import Contract

CONTRACT = {
    "key": ["id", "file"],
    "order_by": "seq",
    "deletes": {"when": "op IS NULL"},
    "columns": {
        "id": "long",
        "seq": "long",
        "path": {"type": "string", "from": "_source_file", "publish": False},
        "file": {"type": "string", "sql": "right(path, 3)"},
        "op": {"type": "string", "publish": False},
        "price": {"type": "decimal(8,2)", "from": "cents", "sql": "price / 100"},
        "twice": {"type": "decimal(8,2)", "sql": "price * 2"},
    },
    "expectations": {"known_op": {"sql": "op = 'U'"}},
}


def test_helpers_decide_rows_that_outlive_their_batch_and_are_in_no_typed_table(lakehouse):
    lakehouse.entity(CONTRACT | {"max_reject_ratio": 0.5}, keep_bronze="1d")
    first = lakehouse.send(1, "id,seq,op,cents / 1,1,U,150 / 2,1,U,300 / 3,1,U,many / 4,1,X,1")
    assert first.code == "RAW-QUARANTINE"
    assert lakehouse.rows("quarantine.t", "op", "_reasons") == [("U", "price.type"), ("X", "known_op")]
    assert lakehouse.send(2, "id,seq,op,cents / 2,2,,").status == "OK"
    expected = [(1, 1, "csv", D("1.50"), D(3))]
    assert lakehouse.rows("silver.t") == expected
    assert not lakehouse.project.maintain().failed
    assert lakehouse.rows("bronze.t", "id") == []
    assert lakehouse.project.rebuild("silver.t").status == "OK"
    assert lakehouse.rows("silver.t") == expected


def test_a_column_with_two_of_the_contracts_currencies_is_doubted_until_it_lists_them(lakehouse):
    amount = {"type": "decimal(8,2)"}
    contract = {"symbols": ["€", "kr"], "columns": {"a": amount, "b": {**amount}}}
    lakehouse.entity(contract)
    assert lakehouse.send(1, "a,b / 1 €,kr 2 / 3,kr. 4").status == "OK"
    mixed = lakehouse.send(2, "a,b / 1 €,kr 2 / 3 kr,1.500 kr")
    assert mixed.code == "RAW-SUSPECT"
    assert "Amounts of a came in kr" in mixed.message
    assert "dots of b were read as decimal points" in mixed.message
    amount["symbols"] = ["€", "kr"]
    lakehouse.entity(contract)
    assert lakehouse.send(3, "a,b / 1 €,kr 2 / 3 kr,kr 4").status == "OK"


@pytest.mark.parametrize(
    ("keys", "column", "fault"),
    [
        ({"key": "x"}, {"publish": False}, "silver must hold it"),
        ({"key": "id", "order_by": "x"}, {"publish": False}, "silver must hold it"),
        ({}, {"publish": False, "subject": "customer"}, "needs the column in silver"),
        ({}, {"from": "_source_file", "sensitive": True}, "a file's path"),
        ({}, {"from": "y", "sql": "id"}, "not both"),
    ],
)
def test_a_helper_that_could_not_keep_its_promise_is_refused(keys, column, fault):
    with pytest.raises(ValidationError, match=fault):
        Contract.model_validate({**keys, "columns": {"id": "long", "x": {"type": "string", **column}}})
