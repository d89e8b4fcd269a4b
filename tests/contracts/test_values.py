from datetime import UTC, date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pytest

from tests.support.checking import readings, typed
from tests.support.spark import ON_EACH_ENGINE

pytestmark = ON_EACH_ENGINE

XMAS = date(2026, 12, 25)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


SPELLINGS = {
    "int": (
        {"type": "int"},
        {
            "7": 7, " 7\xa0": 7, "+7": 7, "007": 7, "2.0": 2, "2,0": 2, "-0": 0, "1e3": 1000, "": None,
            "1,234": "ambiguous",
            "1.9": "type", "2147483648": "type", "0x10": "type", "1_000": "type", "1.000": "ambiguous", "٣": "type",
            "1 234": 1234, "1,234,567": 1234567, "1.234.567": 1234567, "(5)": -5, "5-": -5, "−5": -5, "-": "type",
        },
    ),
    "long": (
        {"type": "long"},
        {
            "9007199254740993": 9007199254740993, "9223372036854775807": 2**63 - 1, "9223372036854775808": "type",
            "1,234": 1234, "1,000": "ambiguous", "1.23457E+11": "type", "9007199254740993.0": 9007199254740993,
        },
    ),
    "decimal": (
        {"type": "decimal(12,2)"},
        {
            "1.23": D("1.23"), "1.230": D("1.23"), "1.239": "type", ".5": D("0.5"), "1,234.56": D("1234.56"),
            "1,234": "ambiguous", "1.5e3": D(1500), "1e-3": "type", "0e-9": 0, "12345678901": "type", "$5": "type",
            "1'234.50": D("1234.5"), "12,34,567.00": D(1234567), "1,23,4": "type", "NaN": "type", "1.2.3": "type",
        },
    ),
    "decimal commas": (
        {"type": "decimal(12,3)"},
        {"12,50": D("12.5"), "1.234,56": D("1234.56"), "0,125": D("0.125"), "48.669": "ambiguous", "48.66": D("48.66")},
    ),
    "wide decimal": ({"type": "decimal(38,2)"}, {"12345678901234567.89": D("12345678901234567.89")}),
    "declared separators": (
        {"type": "decimal(12,3)", "decimal_separator": ",", "thousands_separator": "."},
        {"1,234": D("1.234"), "1.234": D(1234), "1.234,5": D("1234.5"), "1.5": "type", "1,234.5": "type"},
    ),
    "declared point": ({"type": "int", "decimal_separator": "."}, {"1.000": 1, "1,000": "type", "12,0": "type"}),
    "round": ({"type": "decimal(5,2)", "round": True}, {"1.235": D("1.24"), "-1.235": D("-1.24"), "999.999": "type"}),
    "double": (
        {"type": "double"},
        {
            "48.669": 48.669, "1e-5": 1e-5, "-inf": float("-inf"), "1e400": "type", "1e-400": "type", "1f": "type",
            "9007199254740992": 2.0**53, "9007199254740993": "type", "0.0e0": 0.0,
            "9007199254740993.0": "type", "9007199254740993e0": "type", "-9.007199254740993E15": "type",
            "9 007 199 254 740 993.00": "type", "9007199254740994.0": 2.0**53 + 2, "6.02214076e23": 6.02214076e23,
            "1.2345678901234568e+16": 1.2345678901234568e16, "1.2345678901234568e+18": 1.2345678901234568e18,
        },
    ),
    "boolean": ({"type": "boolean"}, {"yes": True, "TRUE": True, "1": True, "N": False, "0": False, "2": "type"}),
    "date": (
        {"type": "date"},
        {
            "2026-12-25": XMAS, "2026/12/25": XMAS, "25.12.2026": XMAS, "25/12/2026": XMAS, "12/25/2026": XMAS,
            "25 Dec 2026": XMAS, "December 25, 2026": XMAS, "25-DEC-2026": XMAS, "20261225": XMAS,
            "Friday, 25th December 2026": XMAS, "2026-12-25 00:00:00": XMAS, "2026-12-25T00:00:00Z": XMAS,
            "2026-1-5": date(2026, 1, 5), "04/04/2026": date(2026, 4, 4), "4/04/2026": date(2026, 4, 4),
            "03/04/2026": "ambiguous", "25/12/26": "ambiguous", "2026-02-30": "type", "0000-01-01": "type",
            "2026-12-25 10:00": "type", "today": "type", "infinity": "type", "2026": "type", "2026-12-25x": "type",
        },
    ),
    "declared dates": (
        {"type": "date", "formats": ["%d/%m/%Y", "%d%b%y"]},
        {"03/04/2026": date(2026, 4, 3), "3/4/2026": date(2026, 4, 3), "01/02/08": "type", "2026-12-25": "type",
         "25dec26": XMAS, "01Jan99": date(1999, 1, 1)},
    ),
    "timestamp": (
        {"type": "timestamp"},
        {
            "2026-12-25 10:30:00": utc(2026, 12, 25, 10, 30), "2026-12-25T10:30:00Z": utc(2026, 12, 25, 10, 30),
            "2026-12-25T10:30:00+02:00": utc(2026, 12, 25, 8, 30), "2026-12-25 10:30 -0130": utc(2026, 12, 25, 12),
            "2026-12-25": utc(2026, 12, 25), "12/25/2026 1:05 PM": utc(2026, 12, 25, 13, 5),
            "25.12.2026 12:05:09 am": utc(2026, 12, 25, 0, 5, 9), "2026-12-25 24:00:00": "type",
            "2026-12-25 10:30:00.123456000": utc(2026, 12, 25, 10, 30, 0, 123456),
            "2026-12-25 10:30:00.1234567": "type", "Fri, 25 Dec 2026 10:30:00 GMT": utc(2026, 12, 25, 10, 30),
            "03/04/2026 10:00": "ambiguous", "2026-12-25 10:30:00 CET": "type", "2026-12-25 13:00 PM": "type",
        },
    ),
    "time zone": (
        {"type": "timestamp", "timezone": "Europe/Berlin"},
        {
            "2026-07-01 12:00:00": utc(2026, 7, 1, 10), "2026-07-01T12:00:00Z": utc(2026, 7, 1, 12),
            "2026-03-29 02:30:00": "type", "2026-10-25 02:30:00": "ambiguous", "2026-10-25 03:00": utc(2026, 10, 25, 2),
        },
    ),
    "declared timestamps": (
        {"type": "timestamp", "formats": ["%m/%d/%Y %I:%M %p", "%Y%m%d%H%M%S", "%Y-%m-%dT%H:%M:%S.%f%z"]},
        {"1/2/2026 12:00 AM": utc(2026, 1, 2), "20260102030405": utc(2026, 1, 2, 3, 4, 5), "2026010203045": "type",
         "2026-01-02T03:04:05.5+0100": utc(2026, 1, 2, 2, 4, 5, 500000)},
    ),
    "string rules": (
        {"type": "string", "required": True, "pattern": "[a-zé']+", "min_length": 2, "max_length": 3,
         "null_values": ["N/A"]},
        {" ab\t": "ab", "éé": "éé", "o'n": "o'n", "a": "min_length", "abcd1": "pattern,max_length", " ": "required",
         "N/A": "required", "ab\nc": "pattern,max_length"},
    ),
    "allowed": ({"type": "string", "allowed": ["NO", "007"]}, {"NO": "NO", "007": "007", "7": "allowed", "": None}),
    "bounds": (
        {"type": "double", "min": "0", "max": "1.5"},
        {"0": 0, "1.5": 1.5, "-1": "min", "2": "max", "nan": "min,max"},
    ),
    "date bounds": ({"type": "date", "min": "2026-12-25"}, {"2026-12-25": XMAS, "2026-12-24": "min"}),
}  # fmt: skip


@pytest.mark.parametrize("case", SPELLINGS)
def test_text_is_read_exactly_or_rejected_by_name(engine, case):
    column, expected = SPELLINGS[case]
    assert dict(zip(expected, readings(engine, column, list(expected)), strict=True)) == expected


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ({"type": "int"}, [2.9, 2.0, 1e20, None], ["type", 2, "type", None]),
        ({"type": "int"}, pa.array([D("1.000")]), [1]),
        ({"type": "decimal(20,2)", "decimal_separator": ","}, [0.1, 1.239, 1e17], [D("0.1"), "type", D(10**17)]),
        ({"type": "double"}, [2**53 + 1, 5], ["type", 5.0]),
        ({"type": "string"}, [7], ["7"]),
        ({"type": "date"}, [utc(2026, 12, 25), utc(2026, 12, 25, 1)], [XMAS, "type"]),
        ({"type": "date", "formats": ["%Y%m%d"]}, [20261225], [XMAS]),
        ({"type": "timestamp", "formats": ["%d/%m/%Y"]}, [XMAS], [utc(2026, 12, 25)]),
        ({"type": "long", "null_values": ["-1"]}, [-1, 1], [None, 1]),
    ],
)
def test_a_typed_value_is_never_cast_silently(engine, column, values, expected):
    assert readings(engine, column, values) == expected


def test_the_contracts_zone_applies_only_to_timestamps_sent_without_one(engine):
    noon = [utc(2026, 7, 1, 12)]
    contract = {"timezone": "Europe/Berlin", "columns": {"bare": "timestamp", "zoned": "timestamp"}}
    [row] = typed(engine, contract, {"bare": noon, "zoned": noon}, zoneless=["bare"])
    assert (row["bare"], row["zoned"]) == (utc(2026, 7, 1, 10), noon[0])


def test_a_dotted_source_reads_nested_values_exactly(engine):
    columns = {
        "total": {"type": "decimal(20,2)", "from": "order.sums.Net"},
        "city": {"type": "string", "from": "customer.city"},
    }
    data = {"order": ['{"note": "1.5 \\" 2", "sums": {"Net": 12345678901234567.89}}'], "customer": [{"city": "Köln"}]}
    [row] = typed(engine, {"columns": columns}, data)
    assert (row["total"], row["city"]) == (D("12345678901234567.89"), "Köln")


def test_derived_columns_build_on_each_other_and_must_fit_too(engine):
    columns = {
        "gross": {"type": "decimal(8,2)", "sql": '"Net Price" * 1.19'},
        "is_large": {"type": "boolean", "sql": "gross > 100 -- in euros"},
        "Net Price": "decimal(8,2)",
    }
    fits, cut = typed(engine, {"columns": columns}, {"net_price": ["100", "0.01"]})
    assert (fits["gross"], fits["is_large"], fits["_reasons"]) == (D(119), True, None)
    assert cut["_reasons"] == "gross.type"


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("int", ["0", "-0", "007", "2147483647", "2147483648", "", None]),
        ("double", ["0.1", "-0.0", "999999999999999.99999999999999999"]),
        ("decimal(4,2)", ["99.99", "100", "-0.5"]),
        ("date", ["2024-02-29", "2026-02-29", "0001-01-01", "2026-13-01"]),
        ("timestamp", [f"2026-01-31T23:59:59{end}" for end in ("", "Z", ".5+00", ".000001+00:00")]),
        ("timestamp", ["2026-02-30 00:00:00Z", "9999-12-31 23:59:59+00"]),
    ],
)
def test_plain_values_are_read_alike_with_and_without_an_odd_one_beside_them(engine, kind, values):
    assert readings(engine, kind, values) == readings(engine, kind, [*values, "?"])[:-1]
