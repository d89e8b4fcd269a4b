"""What drafting makes of a column's values, judged by what the drafted keys then read."""

import csv
from datetime import UTC, date, datetime
from decimal import Decimal as D
from itertools import zip_longest

import openpyxl
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from ruamel.yaml import YAML

from goldseam.onboarding.draft import draft_load
from tests.support.checking import typed

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
TEXT = None
"""The column must stay as it was sent."""


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def require_readings(engine, tmp_path, cases, delimiter=","):
    """`cases` has for each column its texts, their values, and whether the draft must call it ambiguous."""
    rows = list(zip_longest(*(texts for texts, *_ in cases.values()), fillvalue=""))
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([cases, *rows])
    text = draft_load(tmp_path / "t.csv", ".")
    contract = YAML(typ="safe").load(text)["entities"]["t"]["contract"]
    read = typed(engine, contract, dict(zip(cases, map(list, zip(*rows, strict=True)), strict=True)))
    marked = {line.split(":")[0].strip() for line in text.splitlines() if "# AMBIGUOUS:" in line}
    found = {name: ([row[name] for row in read[: len(cases[name][0])]], name in marked) for name in cases}
    assert found == {name: (values or texts, bool(mark)) for name, (texts, values, *mark) in cases.items()}
    assert not any(row["_reasons"] for row in read)


def test_amounts_and_booleans_are_read_and_what_only_looks_like_them_is_not(engine, tmp_path):
    cases = {
        "usd": (["$1,200.50", "($182.77)", "-$5.00"], [D("1200.5"), D("-182.77"), -5]),
        "eur": (["4.711,98 €", "-9,13 €"], [D("4711.98"), D("-9.13")]),
        "dkk": (["kr. 12,50", "1 kr"], [D("12.5"), 1]),
        "chf": (["CHF 1'200.50"], [D("1200.5")]),
        "share": (["12.5%", "3 %"], [D("12.5"), 3]),
        "mixed": (["$5", "5 €"], TEXT),
        "rank": (["TOP10", "TOP20"], TEXT),
        "host": (["192.168.100.200", "10.100.200.100"], TEXT),
        "paid": (["ja", "Nein"], [True, False]),
        "language": (["ja", "no"], TEXT),
        "side": (["S", "N"], TEXT),
        "grade": (["F", "N"], TEXT),
    }
    require_readings(engine, tmp_path, cases)


def test_numbers_are_taken_for_times_only_with_evidence(engine, tmp_path):
    cases = {
        "created": (["1767225600"], [NEW_YEAR]),
        "seen_ms": (["1767225600000"], [NEW_YEAR]),
        "shipped": (["2024-04-01", "45384"], [date(2024, 4, 1), date(2024, 4, 2)]),
        "due_date": (["45384.5"], [utc(2024, 4, 2, 12)]),
        "order_date": (["20260105"], [date(2026, 1, 5)]),
        "stamp": (["/Date(1767225600000)/"], [NEW_YEAR]),
        **{name: (["1767225600"], [1767225600]) for name in ("x", "created_by", "time_id", "amount_due")},
        "phone": (["1767225600"], TEXT),
        **{name: (["45384"], [45384]) for name in ("salary", "response_time", "candidate", "units_shipped")},
        "updated": (["17"], [17]),
    }
    require_readings(engine, tmp_path, cases)


def test_zones_and_languages_are_recognised_and_their_doubts_marked(engine, tmp_path):
    cases = {
        "pacific": (
            ["Jan 5, 2026 3:23:54 PM PST", "Jul 5, 2026 3:23:54 PM PDT"],
            [utc(2026, 1, 5, 23, 23, 54), utc(2026, 7, 5, 22, 23, 54)],
        ),
        "java": (["Thu Jan 01 01:00:00 CET 2026"], [NEW_YEAR]),
        "apache": (["01/Jan/2026:01:00:00 +0100"], [NEW_YEAR]),
        "india": (["2026-01-01 05:30 IST"], [NEW_YEAR], "AMBIGUOUS"),
        "coasts": (["2026-01-01 05:30 PST", "2026-01-01 05:30 EST"], TEXT),
        "ticks": (["2026-01-01T00:00:00.1234567Z"], [utc(2026, 1, 1, 0, 0, 0, 123456)]),
        "german": (["5. März 2026", "1. Okt. 2026"], [date(2026, 3, 5), date(2026, 10, 1)]),
        "french": (["05-févr.-26", "05-mai-26"], [date(2026, 2, 5), date(2026, 5, 5)]),
        "slavic": (["5 listopada 2026"], [date(2026, 11, 5)], "AMBIGUOUS"),
        "street": (["12 Main 2024"], TEXT),
    }
    require_readings(engine, tmp_path, cases)


def test_semicolons_make_a_lone_dot_group_thousands_unless_the_file_shows_decimal_points(engine, tmp_path):
    texts = ["-3.000", "1.500", "-45"]
    cases = {"ref": (["a", "b", "c"], TEXT), "betrag": (texts, [-3000, 1500, -45], "AMBIGUOUS")}
    require_readings(engine, tmp_path, cases, ";")
    cases |= {"betrag": (texts, [-3, D("1.5"), -45], "AMBIGUOUS"), "rate": (["1.5"], [D("1.5")])}
    require_readings(engine, tmp_path, cases, ";")


def test_a_typed_columns_null_word_is_null_in_every_column(engine, tmp_path):
    cases = {
        "name": (["Bolt", "NULL", "-"], ["Bolt", None, "-"]),
        "qty": (["5", "NULL", "NA"], [5, None, None]),
        "country": (["DE", "NA"], ["DE", None], "AMBIGUOUS"),
    }
    require_readings(engine, tmp_path, cases)


def test_serial_numbers_count_from_their_workbooks_own_epoch(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    for row in (["item", "shipped"], ["a", date(2024, 4, 1)], ["b", 43922]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert "shipped: {type: date, formats: [excel_1904]}" in draft_load(tmp_path / "t.xlsx", ".")
