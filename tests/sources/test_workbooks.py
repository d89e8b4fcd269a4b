import shutil
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from goldseam.formats.workbooks import sheets
from tests.support.formats import land, refusal
from tests.support.real_data import real_data

SAMPLES = Path(__file__).parent / "workbooks"
TABLE = [["id", "name", "amount"], [1, "a", 1.5], [2, "b", 2]]
ROWS = [("1", "a", "1.5"), ("2", "b", "2")]


@pytest.fixture
def saved(tmp_path):
    def save(rows, change=lambda book: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def edited(path, old, new, member="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members[member]
    members[member] = members[member].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("is_1904", [False, True])
def test_cells_land_as_exact_text(saved, is_1904):
    cells = {
        "42": 42,
        "-0.1": -0.1,
        "0.00000012": 1.2e-7,
        "10000000000000000000000": 1e22,
        "007": "007",
        " a\nb ": " a\nb ",
        "true": True,
        "2026-12-25": date(2026, 12, 25),
        "1850-06-01": date(1850, 6, 1),
        "2026-12-25 10:00:00": datetime(2026, 12, 25, 10),
        "2026-12-25 10:00:00.12": datetime(2026, 12, 25, 10, 0, 0, 120_000),
        "00:00:00": time(),
        "30:05:00": timedelta(hours=30, minutes=5),
    }
    in_1904 = (lambda book: setattr(book, "epoch", CALENDAR_MAC_1904)) if is_1904 else lambda book: None
    assert land(saved([["v"], *([value] for value in cells.values())], in_1904)).column("v") == list(cells)


def test_a_whole_number_too_long_for_a_double_keeps_its_digits(saved):
    assert land(edited(saved([["n"], [77]]), ">77<", ">9007199254740993<")).rows == [("9007199254740993",)]


def test_a_column_blank_for_1500_rows_lands_its_first_value(saved):
    landed = land(saved([["id", "code"], *([number] for number in range(1500)), [1500, "A-17"]]))
    assert landed.column("code") == [None] * 1500 + ["A-17"]


def test_errors_and_formulas_without_a_result_are_never_null(saved):
    landed = land(saved([["id", "v"], [1, "#REF!"], ["#N/A", "#DIV/0!"], [3, "=A4*2"], ["=A4+1"]]))
    assert landed.rows == [("1", "#REF!"), ("#N/A", "#DIV/0!"), ("3", "=A4*2"), ("=A4+1", None)]
    assert "3, the first in B2" in landed.notes
    assert "2, the first in B4" in landed.notes


@pytest.mark.parametrize(
    ("result", "awaits_calculation", "text"), [(2, True, "2"), (0, False, "0"), (0, True, "=A2*2")]
)
def test_a_formula_lands_as_its_saved_result_unless_that_is_a_placeholder(saved, result, awaits_calculation, text):
    path = saved([["id", "v"], [1, 77]], lambda book: setattr(book.calculation, "fullCalcOnLoad", awaits_calculation))
    assert land(edited(path, "<v>77</v>", f"<f>A2*2</f><v>{result}</v>")).rows == [("1", text)]


def test_a_total_row_lands_with_a_note(saved):
    landed = land(saved([*TABLE, ["Total:", None, 3.5]]))
    assert len(landed.rows) == 3
    assert "row 4 looks like a total" in landed.notes


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        [[], [], *([None, None, *row] for row in TABLE)],
        [TABLE[0], [], TABLE[1], [None, " "], TABLE[2]],
        [["Sales report"], [], *([None, *row] for row in TABLE)],
        [["Sales"], ["Exported:", date(2026, 12, 25)], *TABLE],
    ],
)
def test_a_table_is_found_wherever_it_stands(saved, rows):
    landed = land(saved(rows))
    assert (landed.header, landed.rows) == (TABLE[0], ROWS)
    assert ("title row" in landed.notes) == ("Sales" in str(rows))


@pytest.mark.parametrize("header", [[None, "name", "amount"], ["id", 2025, 2026], ["id", "name"]])
def test_an_odd_header_is_still_the_header(saved, header):
    assert land(saved([header, *TABLE[1:]])).rows == ROWS


@pytest.mark.parametrize(
    ("read", "header", "rows"),
    [
        ({"header": 3, "skip_footer": 2}, TABLE[0], ROWS),
        ({"range": "A3:C5"}, TABLE[0], ROWS),
        ({"range": "Sheet!$b$3:$c$4", "header": 1}, ["name", "amount"], [("a", "1.5")]),
        ({"range": "A3:C", "skip_footer": 1, "names": ["x", "y", "z"]}, ["x", "y", "z"], ROWS),
        ({"range": "4:5", "names": ["x", "y", "z"]}, ["x", "y", "z"], ROWS),
        ({"range": "A4:C5", "header": False}, ["", "", ""], ROWS),
    ],
)
def test_declared_options_replace_detection(saved, read, header, rows):
    landed = land(saved([["a", "b", "c"], [], *TABLE, [], ["Total", None, 3.5]]), read=read)
    assert (landed.header, landed.rows) == (header, rows)


def test_options_that_do_not_fit_are_named(saved):
    path = saved(TABLE)
    assert "not a range of cells" in refusal(path, "CFG-INVALID-01", read={"range": "C5:A1"})
    assert "Row 9" in refusal(path, "RAW-SCHEMA", read={"header": 9})
    assert "3 columns" in refusal(path, "RAW-SCHEMA", read={"header": 1, "names": ["a"]})
    assert "Did you mean 'Sheet'" in refusal(path, "RAW-SCHEMA", read={"sheet": "Shet"})


def test_a_sheet_is_picked_by_name_or_number_and_else_is_the_first_visible(saved):
    def add_sheets(book):
        book.active.sheet_state = "hidden"
        for name in ("Data", "1"):
            book.create_sheet(name).append([f"in {name}"])

    path = saved(TABLE, add_sheets)
    assert [land(path, read={"sheet": sheet}).header for sheet in ("data", "2", "1")] == [["in Data"]] * 2 + [["in 1"]]
    assert "read the sheet 'Data' and not '1'" in land(path).notes


def test_an_empty_sheet_holds_nothing(saved):
    assert land(saved([])).part is None


@pytest.mark.parametrize("name", ["cells.xls", "cells.xlsb"])
def test_binary_workbooks_land_the_same_under_any_extension(tmp_path, name):
    landed = land(shutil.copy(SAMPLES / name, tmp_path / "a.xlsx"), read={"sheet": "cells"})
    assert landed.column("value") == ["#REF!", "2026-12-25", "1898-12-30", "1.5", "true"]


def test_an_opendocument_sheet_keeps_its_errors(tmp_path):
    def row(*cells):
        inside = "".join(f"<table:table-cell {cell}</table:table-cell>" for cell in cells)
        return f"<table:table-row>{inside}</table:table-row>"

    text = 'office:value-type="string"><text:p>{}</text:p>'.format
    error = 'office:value-type="string" office:string-value="" calcext:value-type="error"><text:p>#REF!</text:p>'
    rows = [
        row(text("a"), text("b"), text("c")),
        row('table:number-columns-repeated="2" office:value-type="float" office:value="1.5">', error),
        row('office:value-type="date" office:date-value="2026-12-25">', 'table:formula="of:=1+1">'),
    ]
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="S">{"".join(rows)}</table:table>'
        archive.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    assert land(tmp_path / "a.ods").rows == [("1.5", "1.5", "#REF!"), ("2026-12-25", "=1+1", None)]


def test_a_file_that_cannot_be_read_is_named_for_what_it_is(saved):
    path = saved(TABLE)
    old = (SAMPLES / "cells.xls").read_bytes()
    entry = "Workbook".encode("utf-16-le").ljust(64, b"\0") + b"\x12"
    for content, cause in [
        (path.read_bytes()[:-100], "damaged or was cut short"),
        (edited(path, "</sheetData>", "").read_bytes(), "damaged or was cut short"),
        (old[:1000], "damaged or was cut short"),
        (old.replace(entry, "EncryptionInfo".encode("utf-16-le").ljust(64, b"\0") + b"\x1e"), "password"),
        (b"<html><table>", "HTML or XML"),
        (b"id,name\n", "format: csv"),
    ]:
        path.write_bytes(content)
        assert cause in refusal(path, "RAW-UNREADABLE")


def test_xml_entities_neither_swell_nor_read_other_files(saved, tmp_path):
    def declaring(entities):
        path = edited(saved([["v"], [77]]), ">77<", ">&e9;<")
        return edited(path, "<worksheet", f"<!DOCTYPE worksheet [{entities}]><worksheet")

    nested = '<!ENTITY e0 "7777777777">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    assert "damaged" in refusal(declaring(nested), "RAW-UNREADABLE")
    (tmp_path / "other").write_text("12345")
    assert land(declaring(f'<!ENTITY e9 SYSTEM "{(tmp_path / "other").as_uri()}">')).rows == []


def test_a_workbook_past_a_limit_is_refused(saved, monkeypatch):
    assert "stray value" in refusal(saved(TABLE, lambda book: book.active.cell(1_048_576, 16_384, 1)), "RAW-UNREADABLE")
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to" in refusal(saved(TABLE), "RAW-UNREADABLE")


@pytest.mark.parametrize(
    ("name", "read", "count", "row"),
    [
        ("geometry", {}, 3, ("B4", "C4", "D4")),
        ("type-me", {}, 10, ("2016-01-01", "datetime")),
        ("deaths", {"range": "A5:F15"}, 10, ("David Bowie", "musician", "69", "true", "1947-01-08", "2016-01-10")),
    ],
)
def test_the_workbooks_of_readxl(name, read, count, row):
    rows = land(real_data("messy-exports") / "readxl" / f"{name}.xlsx", read=read).rows
    assert len(rows) == count
    assert row in rows
