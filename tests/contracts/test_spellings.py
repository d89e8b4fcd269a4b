"""Counted times, symbols, locales and declared booleans."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal as D
from zoneinfo import ZoneInfo

import pytest
from babel import dates, numbers
from openpyxl.utils.datetime import CALENDAR_MAC_1904, to_excel
from pydantic import ValidationError

from goldseam.config.contract import Contract
from tests.support.checking import readings, typed
from tests.support.spark import ON_EACH_ENGINE

NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MARCH = date(2026, 3, 5)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def moment(*formats, **keys):
    return {"type": "timestamp", "formats": list(formats), **keys}


def day(*formats, **keys):
    return {"type": "date", "formats": list(formats), **keys}


def money(**keys):
    return {"type": "decimal(12,2)", **keys}


SPELLINGS = {
    "counted times": [
        (moment("epoch_s", timezone="Asia/Tokyo"), {
            "1767225600": NEW_YEAR, "1767225600.25": utc(2026, 1, 1, 0, 0, 0, 250000), "1.7672256E9": NEW_YEAR,
            "0": EPOCH, "-1.5": utc(1969, 12, 31, 23, 59, 58, 500000), "253402300799": utc(9999, 12, 31, 23, 59, 59),
            "1767225600000": "type", "100000000000": "ambiguous", "1767225600.1234567": "type", "2026-01-01": "type",
        }),
        (moment("epoch_ms"), {"1767225600000": NEW_YEAR, "1767225600": "ambiguous", "1767225600000000": "type"}),
        (moment("epoch_ms", min="1900-01-01"), {"864000000": utc(1970, 1, 11)}),
        (moment("epoch_us", "epoch_ms", "epoch_s"), {"1767225600" + "000" * n: NEW_YEAR for n in range(3)}),
        (moment("epoch_ns", round=True), {"1767225600000000999": NEW_YEAR, "1767225600000": "ambiguous"}),
        (day("epoch_s", timezone="Europe/Berlin"), {"1767222000": date(2026, 1, 1), "1767225600": "type"}),
        (day("excel"), {
            "45384": date(2024, 4, 2), "45384.0": date(2024, 4, 2), "2024-04-01": date(2024, 4, 1), "45384.5": "type",
            "1": date(1900, 1, 1), "59": date(1900, 2, 28), "60": "type", "61": date(1900, 3, 1), "0": "type",
            "2958465": date(9999, 12, 31), "2958466": "type", "20240401": "type", "-1": "type",
        }),
        (moment("excel", timezone="Europe/Berlin"), {
            "45384.520833333336": utc(2024, 4, 2, 10, 30), "45384,5": utc(2024, 4, 2, 10), "45.384": "type",
            "2024-04-02 12:00:00": utc(2024, 4, 2, 10),
        }),
        (moment("dotnet"), {
            "/Date(1767225600000)/": NEW_YEAR, r"\/Date(1767225600000+0100)\/": NEW_YEAR, "/Date(x)/": "type",
            "/Date(-62135596800000)/": utc(1, 1, 1), "/Date(999999999999999)/": "type",
        }),
        (day("dotnet"), {"/Date(1767245400000-0530)/": date(2026, 1, 1), "/Date(1767225600000)/": date(2026, 1, 1)}),
    ],
    "zone abbreviations": [
        (moment("%Y-%m-%d %I:%M %p %Z", timezone="America/Los_Angeles"), {
            "2026-11-01 1:30 AM PDT": utc(2026, 11, 1, 8, 30), "2026-11-01 1:30\u202fAM PST": utc(2026, 11, 1, 9, 30),
            "2026-11-01 1:30 AM EST": "type",
        }),
    ],
    "symbols": [
        (money(symbols=["$", "US$", "Rs", "€"]), {
            "$1,200.50": D("1200.5"), "($182.77)": D("-182.77"), "$ (5)": -5, "-$5": -5, "$-5": -5, "5\xa0€-": -5,
            "(5 €)": -5, "US$7": 7, "7": 7, "$.50": D("0.5"), "Rs.500": 500, "$1,234": "ambiguous",
            "$": "type", "$5€": "type", "£5": "type", "1$5": "type", "-$-5": "type", "($5": "type",
        }),
        (money(symbols=["kr"]), {"12,50 kr.": D("12.5"), "1.500 kr.": "ambiguous"}),
    ],
    "locales": [
        (money(locale="de"), {"-3.000": -3000, "1.234,5": D("1234.5"), "1.5": "type"}),
        (money(locale="fr"), {"1\u202f234,5": D("1234.5"), "1 234": 1234, "1.234": "type"}),
        (money(locale="de", decimal_separator="."), {"1.500": D("1.5"), "1,5": "type"}),
        (day(locale="de"), {
            "5. März 2026": MARCH, "Do., 05. MRZ 2026": MARCH, "5 Mar 2026": MARCH, "05.03.2026": MARCH,
            "2026-03-05": MARCH, "03/25/2026": "type", "5 mars 2026": "type", "5. März 26": "ambiguous",
        }),
        (day(locale="es"), {"mar, 3 de marzo de 2026": date(2026, 3, 3), "mar 5 2026": MARCH}),
        (day(locale="en"), {"03/05/2026": "ambiguous"}),
        (day("%d %b %Y", locale="fi"), {"5 marras 2026": date(2026, 11, 5), "5 mar 2026": "type"}),
        (day("%d %B %Y", locale="el"), {"5 Μάρτιος 2026": MARCH, "5 ΜΑΡΤΊΟΥ 2026": MARCH}),
    ],
    "blanks": [
        ({"type": "string", "trim": False, "null_values": [], "required": True}, {"": "", " ": " "}),
        ({"type": "string", "trim": False}, {"": None, " ": " "}),
    ],
    "booleans": [
        ({"type": "boolean", "locale": "de"}, {"Ja": True, "NEIN": False, "1": True, "oui": "type"}),
        ({"type": "boolean", "true_values": ["1", "Ü"], "false_values": ["2"]},
         {"1": True, "ü": True, "2": False, "false": False, "0": "type", "yes": "type"}),
        ({"type": "boolean", "true_values": ["0"]}, {"0": True, "no": False}),
    ],
}  # fmt: skip


def read_side_by_side(engine, cases):
    """Reads each column's texts, all in one query."""
    height = max(len(texts) for _, texts in cases)
    data = {f"c{at}": [*texts, *[None] * (height - len(texts))] for at, (_, texts) in enumerate(cases)}
    rows = typed(engine, {"columns": {f"c{at}": column for at, (column, _) in enumerate(cases)}}, data)

    def reading(row, name):
        rules = dict(reason.split(".") for reason in (row["_reasons"] or "").split(",") if reason)
        return rules.get(name, row[name])

    return [
        {text: reading(row, name) for text, row in zip(texts, rows, strict=True) if text is not None}
        for name, texts in data.items()
    ]


@ON_EACH_ENGINE
@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_declared_spelling_is_read_exactly_or_rejected_by_name(engine, kind):
    assert read_side_by_side(engine, SPELLINGS[kind]) == [expected for _, expected in SPELLINGS[kind]]


@ON_EACH_ENGINE
def test_typed_numbers_are_counted_times_too(engine):
    columns = {"s": moment("epoch_s"), "us": moment("epoch_us"), "serial": moment("excel")}
    [row] = typed(engine, {"columns": columns}, {"s": [1767225600], "us": [1767225600e6], "serial": [D("46023.00")]})
    assert [row[name] for name in columns] == [NEW_YEAR] * 3


def test_what_python_writes_as_a_count_is_read_back(engine):
    draw, zone = random.Random(1), ZoneInfo("America/New_York")
    times = [NEW_YEAR + timedelta(milliseconds=draw.randrange(-(17 * 10**11), 2 * 10**12)) for _ in range(300)]
    times += [utc(1950, 1, 1) + timedelta(milliseconds=draw.randrange(5 * 10**11)) for _ in range(100)]

    def millis(time):
        return (time - EPOCH) // timedelta(milliseconds=1)

    writers = [
        (moment("epoch_s"), lambda time: str(D(millis(time)) / 1000)),
        (moment("epoch_ms"), lambda time: str(millis(time))),
        (moment("epoch_us"), lambda time: str(millis(time) * 1000)),
        (moment("dotnet"), lambda time: f"/Date({millis(time)}{time.astimezone(zone):%z})/"),
        (moment("excel"), lambda time: repr(to_excel(time.replace(tzinfo=None)))),
        (moment("excel_1904"), lambda time: repr(to_excel(time.replace(tzinfo=None), CALENDAR_MAC_1904))),
        (moment("%F %T.%f %Z", timezone=zone.key), lambda time: f"{time.astimezone(zone):%F %T.%f %Z}"),
    ]
    cases = [(column, {write(time): time for time in times}) for column, write in writers]
    assert read_side_by_side(engine, cases) == [expected for _, expected in cases]


def test_what_babel_writes_for_a_locale_is_read_back(engine):
    draw, cases = random.Random(2), []
    for locale in ("de_AT", "de_CH", "fr", "es", "nl", "pl", "cs", "ru", "tr", "en_IN"):
        days = [date(draw.randrange(1950, 2050), month, draw.randrange(1, 29)) for month in range(1, 13)]
        spelled = {dates.format_date(d, form, locale): d for d in days for form in ("EEE d MMM y", "EEEE d MMMM y")}
        amounts = [D(draw.randrange(-(10**digits), 10**digits)) / 100 for digits in range(1, 11)]
        form = draw.choice(["¤#,##0.00", "#,##0.00 ¤;(#,##0.00 ¤)", "¤ #,##0.00;¤ -#,##0.00"])
        priced = {numbers.format_currency(amount, "EUR", form, locale): amount for amount in amounts}
        cases += [(day("%a %d %b %Y", locale=locale), spelled), (money(locale=locale, symbols=["€", "EUR"]), priced)]
    assert read_side_by_side(engine, cases) == [expected for _, expected in cases]


def test_the_contracts_spelling_holds_until_a_column_has_its_own(engine):
    columns = {"eur": money(), "usd": money(locale="en_US", symbols=["$"]), "paid": "boolean", "note": "string"}
    contract = {"locale": "de", "symbols": ["€"], "true_values": ["x"], "trim": False, "columns": columns}
    [row] = typed(engine, contract, {"eur": [" 1.500 €"], "usd": ["$1,500"], "paid": ["X"], "note": [" 5 € "]})
    assert [row[name] for name in columns] == [1500, 1500, True, " 5 € "]


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        (money(locale="german"), "is not a locale"),
        (money(symbols=["-"]), "could be part of a number"),
        ({"type": "string", "symbols": ["$"]}, "does not apply to a string"),
        ({"type": "boolean", "true_values": ["j"], "false_values": ["J"]}, "among both"),
        ({"type": "boolean", "false_values": [""]}, "a blank is null"),
    ],
)
def test_a_spelling_that_cannot_work_is_refused(column, fault):
    with pytest.raises(ValidationError, match=fault):
        Contract.model_validate({"columns": {"x": column}})


@pytest.mark.parametrize(
    ("column", "sent", "expected"),
    [
        ({"type": "string", "sql": "upper(x)"}, ["ab"], ["AB"]),
        (money(sql="x / 100"), ["1999", "many"], [D("19.99"), "type"]),
        ({"type": "long", "sql": "x * 100"}, [19.99], [1999]),
        ({"type": "boolean", "sql": "coalesce(x, 'false')"}, ["yes", ""], [True, False]),
    ],
)
def test_sql_reads_the_source_column_of_its_own_name(engine, column, sent, expected):
    assert readings(engine, column, sent) == expected


def test_sql_that_only_seems_to_name_its_column_reads_no_source():
    columns = {"at": "date", "year": {"type": "int", "sql": "extract(year FROM \"at\") + length('year')"}}
    assert list(Contract.model_validate({"columns": columns}).resolved().columns) == ["at", "year"]
