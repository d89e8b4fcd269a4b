"""A dotted `from:` is held to the same rules as any other name."""

import json

import pytest


def declare(lakehouse, source, **keys):
    contract = {"key": ["id"], "max_reject_ratio": 1, "columns": {"id": "long", "c": {"type": "string", **keys}}}
    contract["columns"]["c"]["from"] = source
    lakehouse.entity(contract, path="t/{date}.jsonl")


def send(lakehouse, day, *addresses):
    lines = (json.dumps({"id": number, "address": address}) for number, address in enumerate(addresses))
    lakehouse.write(f"landing/t/2026-01-0{day}.jsonl", "\n".join(lines))
    return lakehouse.run(day).tasks[0]


@pytest.mark.parametrize(
    ("source", "addresses", "expected"),
    [
        ("address.city_name", [None, {}, {"City Name": "Köln"}], [None, None, "Köln"]),
        (["address.city", "address.town"], [{"town": "Ulm"}, {"city": "Bonn"}], ["Ulm", "Bonn"]),
        ("address.lines.1.text", [{"Lines": []}, {"Lines": [1, {"Text": "b"}]}], [None, "b"]),
        ("address.geo.zone", [None, {"geo": None}], [None, None]),
        ("address.city", [{}, {"city": None}], [None, None]),
        ("address.straße", [{"straße": "A"}], ["A"]),
        ("address.2024", [{"2024": "B"}], ["B"]),
    ],
)
def test_nested_keys_match_like_column_names(lakehouse, source, addresses, expected):
    declare(lakehouse, source)
    assert send(lakehouse, 1, *addresses).code == "NONE"
    assert lakehouse.rows("silver.t") == list(enumerate(expected))


def test_a_missing_nested_key_fails_instead_of_nulling_silver(lakehouse):
    declare(lakehouse, "address.ctiy")
    misspelt = send(lakehouse, 1, {"city": "Bonn"})
    assert (misspelt.code, "address.ctiy" in misspelt.message) == ("CFG-CONTRACT-01", True)
    assert lakehouse.project.rebuild("silver.t").code == "CFG-CONTRACT-01"

    declare(lakehouse, "address.city")
    assert lakehouse.run(1).code == "NONE"
    assert send(lakehouse, 2, {"town": "Ulm"}).code == "RAW-SCHEMA"
    assert lakehouse.project.rebuild("silver.t").code == "NONE"
    assert lakehouse.rows("silver.t") == [(0, "Bonn")]

    declare(lakehouse, "address.city", may_be_absent=True)
    assert lakehouse.run(2).code == "NONE"
    assert lakehouse.rows("silver.t") == [(0, None)]


def test_a_sensitive_key_under_a_dotted_header_is_masked(lakehouse):
    declare(lakehouse, "buyer.contact.mail", sensitive=True)
    lakehouse.write("landing/t/2026-01-01.jsonl", '{"id": "x", "buyer.contact": {"mail": "a@example.com"}}\n{"id": 1}')
    lakehouse.run(1)
    export = lakehouse.root / "rejects.csv"
    assert lakehouse.project.quarantine("t", export=export).rows == 1
    assert "example.com" not in export.read_text("utf-8")
