"""A plain reading, and a parser that many columns share, give what one column's full parser gives."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from goldseam.config.contract import Contract
from goldseam.contracts import rules
from goldseam.contracts.plain import plain_readings
from goldseam.contracts.rules import doubtful_rows, typed_rows
from goldseam.contracts.spelling import Spelling, detect_spelling
from tests.support.checking import landed_as, readings, typed
from tests.support.spark import ON_EACH_ENGINE, ONCE_ON_SPARK

# Clocks go forward and back by an hour, by half of one, by two, and over a whole day.
CHANGES = {
    "Europe/Berlin": [datetime(2026, 3, 29, 2), datetime(2026, 10, 25, 2), datetime(1893, 4, 1)],
    "Australia/Lord_Howe": [datetime(2026, 4, 5, 2), datetime(2026, 10, 4, 2)],
    "Antarctica/Troll": [datetime(2026, 3, 29, 2), datetime(2026, 10, 25, 2)],
    "Pacific/Apia": [datetime(2011, 12, 30, hour) for hour in (0, 12, 23)],
}
ANY_TIME = [datetime(1969, 1, 1), datetime(2024, 2, 29, 12), datetime(2068, 12, 31, 23), datetime(1000, 1, 9)]


def mutated(chance, text):
    at = chance.randrange(len(text) + 1)
    piece = chance.choice(["", "", "0", "1", "9", "60", ",", ".", " ", "\xa0", "-", "+", "e", "Z", "x", "_"])
    return text[:at] + piece + text[at + chance.randrange(2) :] if chance.random() < 0.4 else text


def numbers(chance, column):
    texts = ["", None, "n/a", "-", "e", "x", "nan", "Infinity", "true", "#N/A", "-999,0", "0", "-0", "007", "kr", "1e3"]
    for _ in range(400):
        group, point = chance.choice([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")])
        whole = chance.randrange(10 ** chance.choice([1, 3, 4, 7, 10, 15, 16]))
        text = f"{whole:,}".replace(",", group) + chance.choice(["", *(point + "125000"[:n] for n in (1, 2, 3, 6))])
        symbol = chance.choice([*column.get("symbols", ()), ""])
        texts.append(
            mutated(chance, chance.choice(["{}{}", "-{}{}", "{1} {0}", "-{1}{0}", "{} {}"]).format(symbol, text))
        )
    return [text.strip() if text and chance.random() < 0.9 else text for text in texts]


def times(chance, column):
    iso = ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S%z"]
    texts = ["", None, "n/a", "epoch", "infinity", "today", "Jan 1, 1900"]
    for _ in range(400):
        near = chance.choice(CHANGES.get(column.get("timezone"), []) * 2 + ANY_TIME)
        time = near + timedelta(minutes=15 * chance.randrange(-24, 25), microseconds=chance.choice([0, 500_000, 1]))
        offset = chance.choice(["Z", "+00", "-05", "+05:30", "-0930", "+14:00", "UTC"])
        text = time.strftime(chance.choice(column.get("formats", iso)).replace("%z", offset))
        texts.append(mutated(chance, chance.choice([text, text, text.replace("00000", ""), text.upper()])))
    return texts


def moment(*formats, **keys):
    return {"type": "timestamp", **({"formats": list(formats)} if formats else {}), **keys}


COLUMNS = {
    "numbers": [
        *({"type": kind} for kind in ("int", "long", "double", "decimal(12,2)", "decimal(18,3)")),
        {"type": "decimal(12,2)", "thousands_separator": ",", "symbols": ["$"], "min": "0"},
        {"type": "decimal(12,3)", "thousands_separator": ".", "null_values": ["-999,0", " x"]},
        {"type": "decimal(12,2)", "null_values": ["-999,0", "0"], "round": True},
        {"type": "double", "decimal_separator": ",", "thousands_separator": " ", "symbols": ["kr"]},
        {"type": "long", "thousands_separator": "'", "max_length": 7},
        {"type": "decimal(12,2)", "symbols": ["Rs."]},
    ],
    "times": [
        {"type": "date"},
        {"type": "date", "formats": ["%m/%d/%Y", "%d/%m/%Y"]},
        {"type": "date", "formats": ["%d.%m.%y"]},
        {"type": "date", "formats": ["%Y%m%d", "%d.%m.%y", "%Y-%m"]},
        {"type": "date", "formats": ["%b %-d, %Y"], "null_values": ["Jan 1, 1900"]},
        moment(),
        *(moment(timezone=zone) for zone in CHANGES),
        moment("%d.%m.%Y %H:%M:%S", "%d.%m.%Y", timezone="Europe/Berlin"),
        moment("%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M:%S.%f", "%Y%m%d%H%M%S"),
        moment("%Y-%m-%dT%H:%M:%S%z", "%Y年%m月%d日 %H時", timezone="Pacific/Apia"),
    ],
}


def plain_rows(engine, column, values, zoneless=()):
    """Requires the full parser's result of each row that a plain reading does not doubt, or rejects while not odd.

    Returns how many rows each reading took.
    """
    contract = Contract.model_validate({"columns": {"x": column}}).resolved()
    landed = landed_as(engine, contract, {"x": values}, zoneless)

    def results(spelling):
        rows = typed_rows(engine, contract, landed, "duckdb", spelling)
        query = f"SELECT _row_number, CAST(x AS STRING), _reasons FROM ({rows}) AS t"
        return {number: (value, reasons) for number, value, reasons in engine.rows(query)}

    full, taken = results(Spelling({}, {}, ())), []
    for reading in plain_readings(engine.dialect, landed.inputs["x"], contract.columns["x"]):
        spelling = Spelling({"x": reading}, {}, ())
        read = rules.read_columns(engine, contract, landed, "duckdb", spelling)
        rows = read.layers.over(landed.rows, "_row_number")
        sure = [
            n for (n,) in engine.rows(f"SELECT _row_number FROM {rows} AS r WHERE NOT coalesce({read.odd[0]}, FALSE)")
        ]
        plain = results(spelling)
        assert [(values[n], plain[n], full[n]) for n in sure if plain[n] != full[n]] == [], column
        doubted = engine.rows(
            f"SELECT _row_number FROM ({doubtful_rows(engine, contract, landed, 'duckdb', spelling)}) AS d"
        )
        assert {n for n in full if full[n][1] or n not in sure} == {n for (n,) in doubted}, column
        taken.append(len(sure))
    return taken


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_plain_reading_gives_the_full_parsers_values_and_reasons(engine, kind):
    chance = random.Random(kind)
    for column in COLUMNS[kind]:
        taken = plain_rows(engine, column, (numbers if kind == "numbers" else times)(chance, column))
        assert taken, column
        assert min(taken) > 10, column


@ON_EACH_ENGINE
def test_each_engine_reads_grouped_numbers_and_zones_plainly(engine):
    chance = random.Random(3)
    amount, time = COLUMNS["numbers"][6], moment(timezone="Europe/Berlin")
    assert min(plain_rows(engine, amount, numbers(chance, amount)) + plain_rows(engine, time, times(chance, time))) > 10


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("int", pa.array([0, -(2**31), 2**31, None])),
        ("long", pa.array([-128, None], pa.int8())),
        ("decimal(4,2)", pa.array([99, 100, -100])),
        ("decimal(6,3)", pa.array([Decimal("999.99"), Decimal("1000.00")], pa.decimal128(18, 2))),
        ("long", pa.array([Decimal(2**63 - 1), Decimal(2**63)], pa.decimal128(20, 0))),
    ],
)
def test_a_typed_number_is_cast_where_no_digit_can_be_lost(engine, column, values):
    assert plain_rows(engine, {"type": column, "required": True}, values) == [len(values)]


@ONCE_ON_SPARK
@pytest.mark.parametrize("zone", ["Australia/Lord_Howe", "Antarctica/Troll", "Europe/Berlin"])
def test_a_time_that_comes_twice_is_ambiguous_however_far_the_clocks_go_back(engine, zone):
    def expected(local):
        first, second = (local.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1))
        return first if first == second else "ambiguous" if first < second else "type"

    clocks = [change + timedelta(minutes=15 * step) for change in CHANGES[zone][:2] for step in range(-24, 25)]
    assert readings(engine, moment(timezone=zone), [*map(str, clocks)]) == [*map(expected, clocks)]


def test_a_typed_time_with_no_zone_needs_no_text(engine):
    micros = [0, 1, -(10**16), 253_402_300_799_999_999, 253_402_300_800_000_000, None]
    assert plain_rows(engine, moment(), pa.array(micros, pa.timestamp("us", "UTC")), ["x"]) == [5]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ({"type": "decimal(12,2)"}, ["1,234.50", "7.25", "n/a"]),
        ({"type": "decimal(12,2)"}, ["1.234,50", "7,25", "7"]),
        ({"type": "date", "formats": ["%m/%d/%Y"]}, ["12/31/2026", "1/2/2026"]),
        (moment("%d.%m.%Y %H:%M", timezone="Europe/Berlin"), ["29.03.2026 06:30", "24.10.2026 22:15"]),
        (moment(), ["2026-01-01T10:00:00+01:00", "2026-01-01T10:00:00Z"]),
    ],
)
def test_usual_spellings_need_no_full_parser(engine, column, values):
    contract = Contract.model_validate({"columns": {"x": column}}).resolved()
    assert not detect_spelling(engine, contract, landed_as(engine, contract, {"x": values})).irregular


@ONCE_ON_SPARK
@pytest.mark.parametrize(
    "column", [moment("%d.%m.%Y %H:%M:%S", "epoch_s", timezone="Europe/Berlin"), moment(), {"type": "decimal(18,3)"}]
)
def test_columns_that_share_a_parser_are_read_as_each_alone(engine, monkeypatch, column):
    chance, made = random.Random(4), times if column["type"] == "timestamp" else numbers
    values = {
        name: made(chance, {**column, "formats": ["%d.%m.%Y %H:%M:%S"]} if "formats" in column else column)
        for name in "ab"
    }
    contract = {
        "columns": {
            "a": column,
            "b": {**column, "required": True, "max_length": 12},
            "c": {"type": "boolean", "sql": "a < b"},
        }
    }
    alone = typed(engine, contract, values)
    monkeypatch.setattr(rules, "MANY_ALIKE", 2)
    assert typed(engine, contract, values) == alone
    assert {row["c"] for row in alone} == {True, False, None}


def test_the_query_for_many_odd_columns_holds_one_parser(engine):
    def length(count):
        contract = Contract.model_validate({"columns": {f"c{n}": "timestamp" for n in range(count)}}).resolved()
        landed = landed_as(engine, contract, {name: ["3 Feb 2026"] for name in contract.columns})
        return len(typed_rows(engine, contract, landed, "duckdb"))

    assert length(30) < 3 * length(1)
