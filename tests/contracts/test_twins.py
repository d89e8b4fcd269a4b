"""Columns whose names are one in bronze, such as `Margin` and `Margin %`, may change places."""

import re

import pytest
from ruamel.yaml import YAML

TWINS = [("Margin %", "Margin"), ("MARGIN", "margin"), ("margin's", "Margin.s")]


def declare(lakehouse, source, **keys):
    lakehouse.entity({"columns": {"id": "long", "m": {"type": "long", "from": source, **keys}}})


def last_advice(task):
    return YAML(typ="safe").load(re.findall("`(from: .*?)`", task.message)[-1])["from"]


@pytest.mark.parametrize(("other", "wanted"), TWINS)
def test_the_advised_name_follows_its_column(lakehouse, other, wanted):
    declare(lakehouse, other)
    declare(lakehouse, last_advice(lakehouse.send(1, f"id,{other},{wanted} / 1,19,100")))
    assert lakehouse.run(1).code == "NONE"
    assert lakehouse.send(2, f"id,{wanted},{other} / 2,200,19").code == "NONE"
    assert lakehouse.send(3, f"id,{other} / 3,19").code == "RAW-SCHEMA"
    assert lakehouse.rows("silver.t") == [(1, 100), (2, 200)]


def test_twins_of_one_spelling_are_chosen_by_place(lakehouse):
    declare(lakehouse, '"m"')
    declare(lakehouse, last_advice(lakehouse.send(1, "id,m,m / 1,19,100")))
    assert (lakehouse.run(1).code, lakehouse.rows("silver.t")) == ("NONE", [(1, 100)])


def test_a_quoted_name_leads_into_json_and_stays_masked(lakehouse):
    declare(lakehouse, '"Pay".net', sensitive=True)
    lakehouse.send(1, 'id,PAY,Pay / 1,x,{"net":5}')
    lakehouse.send(2, 'id,PAY,Pay / bad,x,{"net":987654}')
    export = lakehouse.root / "rejects.csv"
    assert (lakehouse.rows("silver.t"), lakehouse.project.quarantine("t", export=export).rows) == ([(1, 5)], 1)
    assert "987654" not in export.read_text("utf-8")


@pytest.mark.parametrize(
    ("source", "wanted", "rows"), [("margin_2", "Margin", [100, 200, 300]), ("margin_1", "Margin %", [17, 18, 19])]
)
def test_a_place_that_another_column_takes_is_suspect_until_a_name_is_chosen(lakehouse, source, wanted, rows):
    declare(lakehouse, source)
    assert lakehouse.send(1, "id,Margin %,Margin / 1,17,100").code == "NONE"
    assert lakehouse.send(2, "Margin %,id,Margin / 18,2,200").code == "NONE"
    swapped = lakehouse.send(3, "id,Margin,Margin % / 3,300,19")
    assert (swapped.code, f"`from: '\"{wanted}\"'`" in swapped.message) == ("RAW-SUSPECT", True)
    assert lakehouse.project.rebuild("silver.t").code == "RAW-SUSPECT"
    declare(lakehouse, f'"{wanted}"')
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate(rows, start=1))
    assert lakehouse.send(4, "id,Margin,Margin % / 4,400,20").code == "NONE"
