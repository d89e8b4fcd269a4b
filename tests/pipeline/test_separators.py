"""A number that loaded although its separator could mean something else makes the batch RAW-SUSPECT."""

from decimal import Decimal as D

import pytest

from goldseam.contracts import screening
from tests.support.spark import ON_EACH_ENGINE

MONEY = {"type": "decimal(12,2)"}


def declare(lakehouse, column, **keys):
    lakehouse.entity({"max_reject_ratio": 1, "columns": {"ref": "string", "betrag": column}, **keys}, path="{date}/*")


def save(lakehouse, name, *values):
    lines = ["Ref;Betrag", *(f"{name}{place};{value}" for place, value in enumerate(values))]
    lakehouse.write(f"landing/2026-01-01/{name}.csv", "\n".join(lines) + "\n")


def amounts(lakehouse):
    return [amount for _, amount in lakehouse.rows("silver.t", "ref", "betrag")]


@pytest.mark.parametrize(
    ("column", "values", "sign", "as_decimals", "as_thousands"),
    [
        (MONEY, ["-3.000", "1.500", "-45"], ".", [-3, D("1.5"), -45], [-3000, 1500, -45]),
        ({"type": "decimal(9,0)", "round": True}, [" (1.234)", "7"], ".", [-1, 7], [-1234, 7]),
        ({"type": "long", "round": True}, ["1,500", "7"], ",", [2, 7], [1500, 7]),
    ],
)
def test_declaring_either_separator_ends_the_doubt(lakehouse, column, values, sign, as_decimals, as_thousands):
    declare(lakehouse, column)
    save(lakehouse, "a", *values)
    task = lakehouse.run(1).tasks[0]
    assert (task.status, task.code) == ("WARN", "RAW-SUSPECT")
    for key, expected in (("decimal_separator", as_decimals), ("thousands_separator", as_thousands)):
        assert f'`{key}: "{sign}"`' in task.message
        declare(lakehouse, column, **{key: sign})
        assert (lakehouse.run(1).code, amounts(lakehouse)) == ("NONE", expected)


@pytest.mark.parametrize(
    ("kind", "values", "code"),
    [
        ("decimal(12,2)", ["1.500", "2.25"], "NONE"),
        ("decimal(12,2)", ["1.500", "0.250"], "NONE"),
        ("decimal(12,2)", ["1.500", "1234.500"], "NONE"),
        ("decimal(12,2)", ["1.500", "1,234.500"], "NONE"),
        ("decimal(12,3)", ["1.500", "48.669"], "NONE"),
        ("long", ["1,500", "45"], "NONE"),
        ("decimal(12,2)", ["1.500", "2,25"], "RAW-QUARANTINE"),
        ("decimal(12,2)", ["-3,000", "1,500", "-45"], "RAW-QUARANTINE"),
        ("long", ["-3.000", "1.500", "-45"], "RAW-QUARANTINE"),
    ],
)
def test_there_is_no_doubt_where_the_file_or_the_type_settles_it_or_the_rows_are_rejected(
    lakehouse, kind, values, code
):
    declare(lakehouse, kind)
    save(lakehouse, "a", *values)
    assert lakehouse.run(1).code == code


def test_a_true_number_is_never_in_doubt(lakehouse):
    declare(lakehouse, MONEY)
    lakehouse.write("landing/2026-01-01/a.jsonl", '{"ref": "a", "betrag": 1.500}')
    assert (lakehouse.run(1).code, amounts(lakehouse)) == ("NONE", [D("1.5")])


@pytest.mark.parametrize("screened", [False, True])
def test_another_file_settles_nothing(lakehouse, monkeypatch, screened):
    monkeypatch.setattr(screening, "WORTH_ROWS", 0 if screened else 10**6)
    declare(lakehouse, MONEY)
    save(lakehouse, "a", "1.500", *["2.25"] * 50)
    assert lakehouse.run(1).code == "NONE"
    save(lakehouse, "b", "1.500", *["45"] * 50)
    task = lakehouse.run(1).tasks[0]
    assert (task.code, "In 2026-01-01/b.csv, " in task.message) == ("RAW-SUSPECT", True)


@ON_EACH_ENGINE
def test_a_number_that_is_derived_from_text_is_in_doubt_too(lakehouse):
    columns = {"betrag": "string", "n": MONEY | {"sql": "replace(betrag, '€', '')"}}
    lakehouse.entity({"columns": columns}, path="{date}/*")
    save(lakehouse, "a", "1.500 €", "45 €")
    assert lakehouse.run(1).code == "RAW-SUSPECT"
