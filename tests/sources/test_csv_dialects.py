"""Escapes, other quotes, joined headers, and rows around a table: read as declared, and doubted until then."""

import random

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from pydantic import ValidationError

from goldseam.codes.doubts import doubts_among
from goldseam.config.read_options import ReadOptions
from tests.support.formats import land, refusal

DUMP = {"escape": "\\"}
ROWS = [("Ann", "1"), ("Bo", "2")]
LONG = " / ".join(f"n{number},{number % 7 + 1}" for number in range(30_000))


def text(lines):
    return lines.replace(" / ", "\n") + "\n"


def likely(landing, content, name="t.csv", **keys):
    landing.put(name, content)
    return [doubt.likely for doubt in doubts_among(landing.extract(name, **keys).notes)]


SIGNS = {
    "null": ("a,b / \\N,1 / x,\\N", {"escape": "\\", "quote": ""}, [(None, "1"), ("x", None)]),
    "escaped quote": ('"a","b" / "The \\"Big\\" one","C:\\\\x"', DUMP, [('The "Big" one', "C:\\x")]),
    "quote at the end": ('"a","b" / "27\\"","x"', DUMP, [('27"', "x")]),
    "line break": ("a\tb / x\\ny\t1", {"escape": "\\", "quote": ""}, [("x\ny", "1")]),
    "single quotes": ("a,b / 'x, y',1 / 'it''s',2", {"quote": "'"}, [("x, y", "1"), ("it's", "2")]),
    "wrapper": ('a,b / ="007","=""01""" / ="",=A1', {"formulas": "unwrap"}, [("007", "01"), ("", "=A1")]),
    "rule": ("a,b / -,--- / Ann,1 / Bo,2", {"skip_rows": 1}, ROWS),
    "psql": ("a|b / ---+-- / Ann|1 / Bo|2", {"skip_rows": 1, "quote": ""}, ROWS),
    "labels": ('FullName,AmountDue / "Full\nName",Amount due / Ann,1 / Bo,2', {"skip_rows": 1}, ROWS),
    "units": ("a,b / ,[kg] / Ann,1 / Bo,2", {"skip_rows": 1}, ROWS),
    "total above": ("a,b / ,3,Grand total / Ann,1 / Bo,2", {"skip_rows": 1}, ROWS),
    "bare total above": ("a,b / ,3 / Ann,1 / Bo,2", {"skip_rows": 1}, ROWS),
    "bare total": ("a,b / Ann,1 / Bo,2 / ,3", {"skip_footer": 1}, ROWS),
    "row count": ("a,b / Ann,1 / Bo,2 /  / (2 rows affected) /  / Completion time: 10:00", {"skip_footer": 3}, ROWS),
    "end of copy": ("a,b / Ann,1 / Bo,2 / \\.", {"skip_footer": 1}, ROWS),
    "trailer": ("a,b / Ann,1 / Bo,2 / TRL,2", {"skip_footer": 1}, ROWS),
    "exact total": ("a,b / Ann,1 / Bo,2 / Cy,4 / All,7", {"skip_footer": 1}, [*ROWS, ("Cy", "4")]),
    "total and mean": ("a,b / Ann,1 / Bo,2 / Total général,3 / Average,1.5", {"skip_footer": 2}, ROWS),
    "record types": ("H,20260105,X / D,1,5 / D,2,6", {"header": False, "skip_rows": 1}, [tuple("D15"), tuple("D26")]),
    "closing record": ("a,b / D,1 / D,5 / T,2", {"skip_footer": 1}, [("D", "1"), ("D", "5")]),
    "survey choices": ("Id,Which?, / ,Red,Green / 7,Red,", {"header": [1, 2]}, [("7", "Red", None)]),
    "remark": ("a,b / Ann,1 / Bo,2 / , / Printed today,", {"skip_footer": 1}, ROWS),
    "second table": ("a,b / Ann,1 / Bo,2 /  / # Days / day,n / 1/1/26,3", {"stop_at_blank": True}, ROWS),
    "two header rows": ("k,Plan, / ,n,eur / a,1,2", {"header": [1, 2]}, [("a", "1", "2")]),
    "upper header row": (",Plan,,Real, / k,n,eur,n,eur / a,1,2,3,4", {"header": [1, 2]}, [tuple("a1234")]),
}


@pytest.mark.parametrize("sign", SIGNS)
def test_a_sign_is_doubted_and_names_the_keys_that_read_it(landing, sign):
    content, keys, rows = SIGNS[sign]
    assert likely(landing, text(content))[0] == keys
    assert likely(landing, text(content), read=keys) == []
    assert landing.csv(text(content), **keys).rows == rows


@pytest.mark.parametrize("sign", SIGNS)
def test_a_sign_is_settled_by_declaring_what_was_assumed(landing, sign):
    landing.put("t.csv", text(SIGNS[sign][0]))
    doubt = doubts_among(landing.extract("t.csv").notes)[0]
    declared = {doubt.key.removeprefix("read."): doubt.assumed}
    assert doubt not in landing.extract("t.csv", read=declared).notes


@pytest.mark.parametrize(
    ("end", "keys"),
    [
        ("\\N,1", {"escape": "\\", "quote": ""}),
        (" / day,n / 1/1/26,3", {"stop_at_blank": True}),
        (",999999", {"skip_footer": 1}),
    ],
)
def test_a_sign_at_the_end_of_a_long_file_is_seen(landing, end, keys):
    assert likely(landing, text(f"a,b / {LONG} / {end}")) == [keys]


@pytest.mark.parametrize(
    "content",
    [
        "a,b / C:\\temp\\new,1 / \\\\server\\share,2",
        "a,b / C:\\temp\\,1",
        'a,b / "{""x"": ""say \\""hi\\"", then\\nstop""}",1',
        'a\tb / {"x":"a\\"b\\n"}\t1',
        "a,b / 'tis,1 / the dogs',2",
        "a,b / Ann,unknown / Bo,2",
        "a,b / Ann,1 /  / Bo,2 /  / Cy,3",
        "a,b / Ann,1 / Bo,2 / ,2",
        "a,b / Total,1 / Total,2 / Bo,3",
        "a,b / -,- / Bo,2",
        'a,b / "x /  / name,n / y,1",1',
        "a / x /  / y",
        "a,b / Ann,12e3456789 / Bo,9e9999999 / Cy,1e5",
    ],
)
def test_plain_data_is_not_doubted(landing, content):
    assert likely(landing, text(content)) == []


def test_a_backslash_that_escapes_nothing_is_kept_and_doubted(landing):
    read = landing.csv("a\nC:\\data\n", **DUMP)
    assert (read.rows, "escape nothing" in read.notes) == ([("C:\\data",)], True)


def dumped(cell, delimiter, quote, as_letters):
    if cell is None:
        return "\\N"
    special = {
        "\\": "\\\\",
        delimiter: f"\\{delimiter}",
        "\n": "\\\n",
        "\0": "\\0",
        **({quote: f"\\{quote}"} if quote else {}),
    }
    special |= {"\n": "\\n", "\r": "\\r", "\t": "\\t"} if as_letters else {}
    return quote + "".join(special.get(character, character) for character in cell) + quote


def any_cell(rng, pieces):
    """MySQL leaves a CR as it is, so at the end of a line it would be half of a CRLF."""
    return rng.choice([None, "".join(rng.choices(pieces, k=rng.randint(1, 5))).rstrip("\r") or None])


def test_any_table_that_a_database_dumps_is_read_back_equal(landing):
    rng = random.Random(7)
    pieces = [*"abN n,;\t\"'\\\r\n\0é", "\\N"]
    for _ in range(120):
        delimiter, quote, as_letters = rng.choice(",\t;"), rng.choice(['"', "'", ""]), rng.random() < 0.5
        plain = rng.choice([pieces, ["a", "\\", "\t", "\n"]])
        rows = [(f"k{number}", any_cell(rng, plain), any_cell(rng, plain)) for number in range(rng.randint(1, 6))]
        lines = (
            delimiter.join(dumped(cell, delimiter, quote, as_letters) for cell in row)
            for row in [("a", "b", "c"), *rows]
        )
        read = landing.csv("".join(f"{line}\n" for line in lines), delimiter=delimiter, quote=quote, header=1, **DUMP)
        assert read.rows == rows


def test_escaped_line_breaks_may_span_blocks(landing):
    rows = [(str(number), "x" * 40 + "\n" + "y") for number in range(8_000)]
    assert (
        landing.csv("a\tb\n" + "".join(f"{a}\t{dumped(b, chr(9), '', False)}\n" for a, b in rows), **DUMP).rows == rows
    )


def test_a_malformed_row_keeps_its_escapes(landing):
    assert landing.csv("a,b\n1\\,2\n3,4\n", **DUMP).rows == ["1\\,2", ("3", "4")]


def test_quotes_may_be_plain_text(landing):
    assert landing.csv('a\tb\n"x\t1\n"y"\t2\n', quote="").rows == [('"x', "1"), ('"y"', "2")]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (
            "Region,Actual,,Budget, / ,Units,EUR,Units,EUR",
            ["Region", "Actual Units", "Actual EUR", "Budget Units", "Budget EUR"],
        ),
        (",,Actual,, / Id,Name,Units,EUR,", ["Id", "Name", "Actual Units", "Actual EUR", ""]),
        ("Id,,A,,B / ,Name,x,y,B", ["Id", "Name", "A x", "A y", "B"]),
        ("25,,,26, / Q1,,Q2,, / a,b,a,a,b", ["25 Q1 a", "25 Q1 b", "25 Q2 a", "26 a", "26 b"]),
    ],
)
def test_header_rows_are_joined(landing, top, names):
    read = landing.csv(text(f"Title / {top} / 1,2,3,4,5"), header=list(range(2, top.count(" / ") + 3)))
    assert (list(read.header), read.rows) == (names, [tuple("12345")])


def test_a_table_may_start_after_a_line_and_stop_at_a_blank_one(landing):
    content = text("x,y / 9,9 /  / [Data] / a,b / Ann,1 / Bo,2 / ,3 /  / [End]")
    assert landing.csv(content, start_after="[Data]", stop_at_blank=True, skip_footer=1).rows == ROWS
    assert "[Nothing]" in refusal(landing.root / "t.csv", "RAW-SCHEMA", read={"start_after": "[Nothing]"})


def test_rows_below_the_blank_one_that_ends_a_table_are_doubted(landing):
    assert "seems to go on" in landing.csv(text("a,b / Ann,1 /  / Bo,2"), stop_at_blank=True).notes


def test_without_a_header_rows_are_skipped_from_the_top(landing):
    assert landing.csv(text("HDR;2026 / Ann,1 / Bo,2"), header=False, skip_rows=1).rows == ROWS


@pytest.mark.parametrize(
    "keys",
    [
        {"header": [2, 1]},
        {"header": []},
        {"quote": "ab"},
        {"escape": ";", "delimiter": ";"},
        {"sheet": []},
        {"skip_rows": -1},
    ],
)
def test_keys_that_cannot_work_are_refused(keys):
    with pytest.raises(ValidationError):
        ReadOptions.model_validate(keys)


def workbook(landing, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(landing.root / "t.xlsx")
    return landing.root / "t.xlsx"


@pytest.mark.parametrize(
    "sign", ["rule", "units", "total above", "bare total", "row count", "remark", "second table", "two header rows"]
)
def test_a_workbook_shows_the_same_signs(landing, sign):
    content, keys, rows = SIGNS[sign]
    path = workbook(landing, S=[[cell or None for cell in line.split(",")] for line in content.split(" / ")])
    assert doubts_among(landing.extract("t.xlsx").notes)[0].likely == keys
    assert (land(path, read=keys).rows, doubts_among(landing.extract("t.xlsx", read=keys).notes)) == (rows, ())


def test_merged_cells_say_how_far_a_name_reaches(landing):
    path = workbook(landing, ["B1:C1"], S=[[None, "Plan"], ["k", "n", "eur", "note"], ["a", 1, 2, "x"]])
    assert land(path, read={"header": [1, 2]}).header == ["k", "Plan n", "Plan eur", "note"]


@pytest.mark.parametrize(
    ("sheet", "ids"), [("*", [1, 2, 3]), (["feb", 1, "Jan"], [1, 2]), ("?e*", [2]), (["hidden"], [4])]
)
def test_several_sheets_are_one_table(lakehouse, landing, sheet, ids):
    path = workbook(
        landing,
        Jan=[["id", "n"], [1, 1]],
        Feb=[["n", "id"], [1, 2]],
        Nil=[],
        Mar=[["Title"], ["id", "n"], [3, 1]],
        hidden=[["id", "n"], [4, 1]],
    )
    lakehouse.entity({"columns": {"id": "int", "n": "int"}}, path=str(path), read={"sheet": sheet})
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t", "id") == [(each,) for each in ids]


def test_a_sheet_that_lacks_a_column_fails_by_name(lakehouse, landing):
    path = workbook(landing, Jan=[["id", "n"], [1, 1]], Notes=[["Made by"], ["Accounts"]])
    lakehouse.entity({"columns": {"id": "int"}}, path=str(path), read={"sheet": "*"})
    [task] = lakehouse.run().tasks
    assert (task.status, "Notes" in task.message) == ("FAILED", True)


@pytest.mark.parametrize(
    ("contract", "is_doubted"),
    [
        ({"null_values": ["\\N"], "columns": {"a": "string", "b": "int"}}, False),
        ({"columns": {"a": "string", "b": {"type": "int", "null_values": ["\\N"]}}}, True),
    ],
)
def test_a_null_mark_is_no_sign_where_the_contract_reads_it_in_every_text(landing, contract, is_doubted):
    assert bool(likely(landing, text("a,b / \\N,\\N"), contract=contract)) == is_doubted


@pytest.mark.parametrize(("kind", "is_doubted"), [("string", True), ("int", False)])
def test_a_header_that_comes_again_is_doubted_unless_a_type_rejects_it(landing, kind, is_doubted):
    contract = {"columns": {"a": "string", "b": kind}}
    assert bool(likely(landing, text("a,b / Ann,1 / \ufeffa,b / Bo,2"), contract=contract)) == is_doubted


@pytest.mark.parametrize(("declared", "is_doubted"), [("excel", True), ("excel_1904", False)])
def test_serials_of_the_other_date_system_are_doubted(landing, declared, is_doubted):
    book = openpyxl.load_workbook(path := workbook(landing, S=[["day"], [45384]]))
    book.epoch = CALENDAR_MAC_1904
    book.save(path)
    extract = landing.extract("t.xlsx", contract={"columns": {"day": {"type": "date", "formats": [declared]}}})
    assert bool(doubts_among(extract.notes)) == is_doubted


@pytest.mark.parametrize(
    ("content", "keys", "said"),
    [
        ("a,b / Ann,1 / Bo,2 / Cy,1", {"skip_footer": 1}, "`read.skip_footer` dropped a row"),
        ("a,b / 1,Ann / 2,Bo / 3,Cy", {"skip_footer": 1}, "`read.skip_footer` dropped a row"),
        ("a,b / Ann,1 / Bo,2 / Cy,9", {"skip_footer": 1}, "`read.skip_footer` dropped a row"),
        ("Title / a,b / Ann,1 / Bo,2", {"skip_rows": 1}, "`read.skip_rows` dropped a row"),
        ("a,b / Ann,1 / Subtotal,1 / Bo,2", {}, "a subtotal"),
        ("b,a / 1,Ann", {"names": ["a", "b"]}, "at another place"),
        ("page,views / home,10 / cart,5 /  / day,views,users / 2026-01-01,7,3", {}, "passed over 3 title rows"),
    ],
)
def test_rows_that_may_be_lost_or_misread_are_doubted_in_files_and_sheets(landing, content, keys, said):
    landing.put("t.csv", text(content))
    workbook(landing, S=[[cell or None for cell in line.split(",")] for line in content.split(" / ")])
    for name in ("t.csv", "t.xlsx"):
        assert said in doubts_among(landing.extract(name, read=keys).notes)[0].message


@pytest.mark.parametrize(("last", "keys"), [("Zusammen,3", {}), ("Cy,1", {"check_skipped": False})])
def test_a_dropped_total_is_not_doubted_nor_data_that_is_meant_to_go(landing, last, keys):
    assert likely(landing, text(f"a,b / Ann,1 / Bo,2 / {last}"), read={"skip_footer": 1, **keys}) == []


def test_a_dumped_row_of_nulls_is_a_row(landing):
    content = text("a\tb / \\N\t\\N / 1\t / \\. / SELECT 1;")
    assert landing.csv(content, stop_before="\\.", **DUMP).rows == [(None, None), ("1", None)]
    assert "stop_before" in refusal(landing.root / "t.csv", "RAW-SCHEMA", read={"stop_before": "END"})


@pytest.mark.parametrize(
    ("sheet", "parts", "is_doubted"), [("*", 2, True), (["*", "!sum*"], 1, False), (["*", "Summary"], 2, False)]
)
def test_a_summary_among_the_sheets_is_doubted_until_it_is_named(landing, sheet, parts, is_doubted):
    workbook(landing, Jan=[["id", "n"], [1, 1]], Summary=[["id", "n"], [1, 1]])
    extract = landing.extract("t.xlsx", read={"sheet": sheet})
    assert (len(extract.parts), bool(doubts_among(extract.notes))) == (parts, is_doubted)


@pytest.mark.parametrize("before", [2, 300])
def test_a_row_that_is_shifted_into_a_trailing_delimiter_is_doubted(landing, before):
    content = "id,name,city,\n" + "1,Ann,Bern,\n" * before + "3,Smith, John,Basel\n4,Eve,Zug,\n"
    assert "may be shifted" in landing.csv(content).notes
    settled = landing.csv(content, names=["id", "name", "city"], header=1)
    assert (settled.rows[-2:], settled.notes) == (["3,Smith, John,Basel", ("4", "Eve", "Zug")], "")
