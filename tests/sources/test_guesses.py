"""What a reader has to guess is RAW-SUSPECT until it is declared, either way. What is evident stays OK."""

import gzip
import json

import openpyxl
import pytest

TEXTS = {"columns": {"name": "string", "city": "string"}}
AMOUNTS = {"columns": {"name": "string", "amount": "string"}}
TABLE = [["name", "amount"], ["Ann", 1], ["Bo", 2]]
ROWS = [("Ann", "1"), ("Bo", "2")]
RECORDS = [{"name": "Ann", "amount": 1}, {"name": "Bo", "amount": 2}]


def send(lakehouse, content, extension="csv", contract=None, **keys):
    """Loads one file. A dict of lists is a workbook's sheets."""
    path = f"t.{extension}"
    if extension == "xlsx":
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in content.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        book.save(lakehouse.write(f"landing/{path}", b""))
    else:
        lakehouse.write(f"landing/{path}", content.replace(" / ", "\n") if isinstance(content, str) else content)
    lakehouse.entity(contract, path=path, **keys)
    return lakehouse.run().tasks[0]


def read(**options):
    return {"read": options}


GUESSES = {
    "total": ("csv", "name,amount / Ann,1 / Total,1", (read(skip_footer=0), 2), (read(skip_footer=1), 1)),
    "no header": ("csv", "Ann,1 / Bo,2", (read(header=1), 1), (read(header=False), 2)),
    "no header, and a gap": ("csv", "Ann,n/a,1 / Bo,2,2", (read(header=1), 1), (read(header=False), 2)),
    "title over text": ("csv", "All staff, / Ann,Rome / Bo,Oslo", (read(header=2), 1), (read(header=1), 2)),
    "two header rows": ("csv", ",Plan,,Real, / k,n,eur,n,eur / a,1,2,3,4", (read(header=2), 1), (read(header=1), 2)),
    "header that goes on": (
        "xlsx",
        {"S": [["k", "Plan", None], [None, "n", "eur"], ["a", 1, 2], ["b", 3, 4]]},
        (read(header=1), 3),
        (read(header=2, names=["k", "n", "eur"]), 2),
    ),
    "rule": ("csv", "a,b / --,--- / x,y", (read(header=1), 2), (read(header=2, names=["a", "b"]), 1)),
    "delimiter": ("csv", "a;b,c / x;y,z", (read(delimiter=";"), 1), (read(delimiter=","), 1)),
    "sheets": ("xlsx", {"Jan": TABLE, "Feb": TABLE[:2]}, (read(sheet="Jan"), 2), (read(sheet="Feb"), 1)),
    "sheet after an empty one": ("xlsx", {"a": TABLE, "b": [], "c": TABLE[:2]}, (read(sheet=1), 2), (read(sheet=3), 1)),
    "sheet's total": (
        "xlsx",
        {"S": [*TABLE, ["Sum", 3], ["Printed"]]},
        (read(skip_footer=0), 4),
        (read(skip_footer=2), 2),
    ),
    "sheet's remark": ("xlsx", {"S": [*TABLE, [], ["Printed"]]}, (read(skip_footer=0), 3), (read(skip_footer=1), 2)),
    "sheet with no header": ("xlsx", {"S": TABLE[1:]}, (read(header=1), 1), (read(header=False), 2)),
    "list beside an id": ("json", {"id": 7, "data": RECORDS}, ({"records": "data"}, 2), ({"records": "$"}, 1)),
    "two lists": ("json", {"data": RECORDS, "old": RECORDS[:1]}, ({"records": "data"}, 2), ({"records": "old"}, 1)),
    "one row": ("json", {"order": 7, "lines": RECORDS}, ({"records": "$"}, 1), ({"records": "lines"}, 2)),
}


@pytest.mark.parametrize("guess", GUESSES)
def test_a_guess_is_suspect_until_it_is_declared_either_way(lakehouse, guess):
    extension, content, (assumed, rows), (other, other_rows) = GUESSES[guess]
    doubted = send(lakehouse, content, extension)
    assert (doubted.status, doubted.code, len(lakehouse.rows("bronze.t", "_row_number"))) == (
        "WARN",
        "RAW-SUSPECT",
        rows,
    )
    assert next(iter(assumed.get("read", assumed))) in doubted.message
    for keys, count in ((assumed, rows), (other, other_rows)):
        assert send(lakehouse, content, extension, **keys).status == "OK"
        assert len(lakehouse.rows("bronze.t", "_row_number")) == count


@pytest.mark.parametrize(
    ("extension", "content", "contract", "keys"),
    [
        ("csv", "Staff list / name,city / Ann,Rome / Bo,Oslo", TEXTS, {}),
        ("csv", "Sales report / Account:,12 /  / name,amount / Ann,1 / Bo,2", None, {}),
        ("csv", "Report,Sales, / From,2026-01-01, / To,2026-01-31, / name,amount,vat / Ann,1,0 / Bo,2,0", AMOUNTS, {}),
        ("csv", "name,lat,1/22/20 / Ann,1.5,0 / Bo,2.5,3", None, {}),
        ("csv", "name,2025,2026 / Ann,1,2 / Bo,3,4", None, {}),
        ("csv", "Ann,1 / Bo,2", AMOUNTS, read(names=["name", "amount"])),
        ("csv", "Wer,Betrag / Ann,1 / Bo,2", AMOUNTS, read(names=["name", "amount"])),
        ("csv", "name;price, net / Ann;1,5 / Bo;2,5", None, {}),
        ("csv", "name,amount\nZoë,1\nBo,2".encode("utf-16-le"), AMOUNTS, {}),
        ("xlsx", {"S": [["Report"], [], *TABLE], "Sheet2": [], "Sheet3": [[" "]], "hidden": TABLE}, AMOUNTS, {}),
        ("xlsx", {"S": TABLE, "Other": TABLE}, AMOUNTS, read(range="S!A1:B")),
        ("xlsx", {"S": [[*TABLE[0], "twice"], [*TABLE[1], "=B2*2"], TABLE[2]]}, AMOUNTS, {}),
        ("json", {"data": RECORDS, "count": 2}, None, {}),
        ("json", {"id": 7, "data": RECORDS, "links": [{"rel": "self"}]}, AMOUNTS, {}),
    ],
)
def test_what_is_evident_stays_ok(lakehouse, extension, content, contract, keys):
    assert send(lakehouse, content, extension, contract, **keys).status == "OK"
    assert len(lakehouse.rows("bronze.t", "_row_number")) == 2


def test_names_over_a_first_row_of_text_are_suspect(lakehouse):
    content, names = "Wer,Wo / Ann,Rome", ["name", "city"]
    assert send(lakehouse, content, contract=TEXTS, read={"names": names}).code == "RAW-SUSPECT"
    for header, rows in ((False, [("Ann", "Rome"), ("Wer", "Wo")]), (1, [("Ann", "Rome")])):
        assert send(lakehouse, content, contract=TEXTS, read={"names": names, "header": header}).status == "OK"
        assert lakehouse.rows("silver.t") == rows


def test_rows_above_a_header_that_the_contract_finds_are_suspect(lakehouse):
    assert send(lakehouse, "Ann,1 / name,amount / Bo,2", contract=AMOUNTS).code == "RAW-SUSPECT"


@pytest.mark.parametrize(
    ("extension", "content", "line"),
    [
        ("csv", "who,sum / Cy,4 / Di,5 / name,amount / Bo,2", 4),
        ("csv", "who,sum,vat / Cy,4,1 / name,amount / Bo,2", 3),
        ("csv", "who,sum / Cy,unknown / name,amount / Bo,2", 3),
        ("csv", "Report / Cy,4 / name,amount / Bo,2", 3),
        ("csv", "sum,who / 4,Cy / 5,Di / name,amount,vat / Bo,2,1", 4),
        ("xlsx", {"S": [["who", "sum"], ["Cy", 4], [], ["name", "amount"], ["Bo", 2]]}, 4),
    ],
)
def test_a_table_above_the_contracts_header_is_suspect_until_that_is_declared(lakehouse, extension, content, line):
    doubted = send(lakehouse, content, extension, AMOUNTS)
    assert (doubted.code, f"header: {line}" in doubted.message) == ("RAW-SUSPECT", True)
    assert send(lakehouse, content, extension, AMOUNTS, **read(header=line)).status == "OK"
    assert lakehouse.rows("silver.t") == [("Bo", "2")]


def test_an_object_and_its_list_that_fit_the_contract_alike_are_suspect(lakehouse):
    document, contract = {"id": 7, "data": [{"id": 1}, {"id": 2}]}, {"columns": {"id": "int"}}
    assert send(lakehouse, document, "json", contract).code == "RAW-SUSPECT"
    assert send(lakehouse, document, "json", contract, records="data").status == "OK"
    assert lakehouse.rows("silver.t") == [(1,), (2,)]


def test_a_formula_without_a_result_is_suspect_unless_its_text_is_wanted(lakehouse):
    sheets = {"S": [*TABLE, ["Cy", "=B2+B3"]]}
    assert send(lakehouse, sheets, "xlsx", AMOUNTS).code == "RAW-SUSPECT"
    assert send(lakehouse, sheets, "xlsx", AMOUNTS, **read(formulas="text")).status == "OK"
    assert lakehouse.rows("silver.t") == [*ROWS, ("Cy", "=B2+B3")]


def czech(extension, encoding, rows_before=0):
    records = [{"name": "Ann", "city": "Rome"}] * rows_before + [{"name": "Dvořák", "city": "Plzeň"}]
    text = {
        "csv": "name,city\n" + "".join(f"{each['name']},{each['city']}\n" for each in records),
        "json": json.dumps(records, ensure_ascii=False),
        "jsonl": "\n".join(json.dumps(each, ensure_ascii=False) for each in records) + "\n",
    }[extension.removesuffix(".gz")]
    return gzip.compress(text.encode(encoding)) if extension.endswith(".gz") else text.encode(encoding)


@pytest.mark.parametrize(
    ("extension", "rows_before"), [("csv", 0), ("csv", 40_000), ("csv.gz", 0), ("json", 0), ("jsonl", 40_000)]
)
def test_a_guessed_code_page_is_suspect_until_one_is_declared(lakehouse, extension, rows_before):
    content = czech(extension, "cp1250", rows_before)
    assert send(lakehouse, content, extension, TEXTS).code == "RAW-SUSPECT"
    assert send(lakehouse, content, extension, TEXTS, **read(encoding="windows-1250")).status == "OK"
    assert lakehouse.rows("silver.t")[-1] == ("Dvořák", "Plzeň")


@pytest.mark.parametrize(("declared", "status"), [("Windows-1252", "OK"), ("cp1250", "WARN")])
def test_declaring_the_guessed_code_page_clears_a_batch_that_has_landed(lakehouse, declared, status):
    doubted = send(lakehouse, "name,city\nJürgen,Köln\n".encode("cp1252"), contract=TEXTS)
    assert "cp1252" in doubted.message
    lakehouse.entity(TEXTS, path="t.csv", **read(encoding=declared))
    assert lakehouse.project.replay("Sales_Shop.t", batch=doubted.batch_id).status == status


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_a_feed_that_moves_to_utf8_is_not_garbled_by_its_declared_code_page(lakehouse, extension):
    assert send(lakehouse, czech(extension, "utf-8"), extension, TEXTS, **read(encoding="cp1250")).status == "OK"
    assert lakehouse.rows("silver.t") == [("Dvořák", "Plzeň")]


def test_a_code_pages_text_that_is_valid_utf8_by_chance_is_read_as_declared(lakehouse):
    send(lakehouse, "name,city\nPÓŁ,x\n".encode("cp1250"), contract=TEXTS, **read(encoding="cp1250"))
    assert lakehouse.rows("silver.t") == [("PÓŁ", "x")]


@pytest.mark.parametrize(
    ("extension", "encoding", "declared"),
    [("jsonl", "utf-16-le", "cp1250"), ("jsonl", "utf-16-be", "utf-16-le"), ("csv", "utf-8", "utf-16-le")],
)
def test_a_declared_encoding_of_another_width_is_named(lakehouse, extension, encoding, declared):
    refused = send(lakehouse, czech(extension, encoding, 1), extension, **read(encoding=declared))
    assert (refused.code, "`read.encoding`" in refused.message) == ("RAW-UNREADABLE", True)
