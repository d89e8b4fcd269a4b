"""A reject says what would have read the value, and goes to whoever can declare it."""

import random

import pytest

from goldseam.config.contract import Column, Contract
from goldseam.config.time_formats import NAMED_FORMATS
from goldseam.contracts import guesses, time_guesses
from goldseam.contracts.check import check
from goldseam.contracts.hints import hints
from goldseam.contracts.parse.times import Format
from goldseam.contracts.rules import typed_rows
from tests.support.checking import landed_as
from tests.support.spark import ONCE_ON_SPARK

MONEY = {"type": "decimal(12,2)"}
DAY_FIRST = {"type": "date", "formats": ["%d/%m/%Y"]}


@ONCE_ON_SPARK
@pytest.mark.repeats_on_spark
@pytest.mark.parametrize(
    ("column", "values", "choices", "is_undeclared"),
    [
        (MONEY, ["$1.50", "2", "secret"], ['symbols: ["$"]'], True),
        (MONEY | {"symbols": ["€"]}, ["1 €", "$2"], None, None),
        (MONEY, ["1", "N/A"], ['null_values: ["N/A"]'], False),
        (MONEY, ["1,50", "1.500"], ['decimal_separator: ",", thousands_separator: "."'], True),
        (MONEY | {"sql": "x / 100"}, ["100 kr"], ['symbols: ["kr"]'], True),
        ({"type": "boolean"}, ["ja", "nein", "1"], ['locale: "de"'], True),
        ({"type": "timestamp"}, [1767225600], ['formats: ["epoch_s"]'], True),
        ({"type": "timestamp", "formats": ["epoch_s"]}, ["1767225600000"], ['formats: ["epoch_s", "epoch_ms"]'], False),
        (
            {"type": "timestamp"},
            ["2026-01-05 15:23 PST"],
            ['timezone: "America/Los_Angeles", formats: ["%Y-%m-%d %H:%M %Z"]'],
            True,
        ),
        ({"type": "date"}, ["03/04/2026"], ['formats: ["%d/%m/%Y"]', 'formats: ["%m/%d/%Y"]'], True),
        # The other order would change a value that passed.
        (DAY_FIRST, ["03/04/2026", "12/25/2026"], None, None),
        ({"type": "date"}, ["2026-02-30", "soon"], None, None),
    ],
)
def test_only_keys_that_read_rejects_and_change_no_other_value_are_named(
    engine, column, values, choices, is_undeclared
):
    contract = Contract.model_validate({"columns": {"x": column}}).resolved()
    landed = landed_as(engine, contract, {"x": values})
    checked = check(engine, contract, typed_rows(engine, contract, landed, "duckdb"))
    found = [(hint.choices, hint.is_undeclared) for hint in hints(engine, contract, landed, "duckdb", checked)]
    assert found == ([(choices, is_undeclared)] if choices else [])


def test_an_undeclared_spelling_goes_to_the_contracts_owner_and_a_bad_value_to_the_sources(lakehouse):
    lakehouse.settings(owners={"shop": {}, "data": {}}, roles={"source": "shop", "silver": "data"})
    amount = {**MONEY, "sensitive": True}
    lakehouse.entity({"columns": {"id": "long", "amount": amount}})
    spelled = lakehouse.send(1, "id,amount / 1,$4711.50 / 2,$3")
    assert (spelled.code, spelled.owner) == ("RAW-REJECTS", "data")
    assert '2 for amount.type. `symbols: ["$"]` would read the rejected values of amount.' in spelled.message
    assert "4711" not in spelled.message
    assert lakehouse.rows("quarantine.t", "_reasons") == [("amount.type",)] * 2
    broken = lakehouse.send(2, "id,amount / 1,$1 / 2,oops / 3,oops")
    assert (broken.code, broken.owner) == ("RAW-REJECTS", "shop")
    assert "would read some rejected values" in broken.message


def test_whatever_the_text_a_guess_is_valid_and_shows_none_of_it():
    draw, formats = random.Random(3), set()
    starts = ["", "2026-01-05", "05.03.26", "5 Mai 2026", "Mon Jan 5", "$7"]
    pieces = [*" ,.-/:%T(€\u2000", " 10:30", ":07", ",5", " PM", " CET", "+01", " 2026", " secret", " de", "٣"]
    for _ in range(3000):
        values = [draw.choice(starts) + "".join(draw.choices(pieces, k=draw.randrange(5)))]
        found = [*time_guesses.times(values), *time_guesses.counted_times(values)]
        for guess in (*found, *guesses.numbers(values, european=False)):
            assert "secret" not in str(guess)
            formats.update(Column.model_validate(guess.keys).formats)
    assert len([Format.declared(each) for each in formats.difference(NAMED_FORMATS)]) > 100
