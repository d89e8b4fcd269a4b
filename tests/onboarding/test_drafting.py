import json
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from goldseam.codes.errors import LoadError
from goldseam.config.reader import read_project
from goldseam.onboarding.draft import draft_load, entity_name
from goldseam.onboarding.scaffold import init
from tests.support.checking import typed


@pytest.fixture
def draft(tmp_path):
    def drafted(name, content=None):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        text = draft_load(tmp_path / name, ".")
        (tmp_path / "goldseam.yml").touch()
        (tmp_path / "loads").mkdir(exist_ok=True)
        (tmp_path / "loads" / "draft.yml").write_text(text, encoding="utf-8")
        assert read_project(tmp_path).errors == []
        (entity,) = YAML(typ="safe").load(text)["entities"].values()
        return entity, text

    return drafted


@pytest.mark.parametrize(
    ("values", "column", "comment"),
    [
        (["1", "-20", ""], "long", ""),
        (["007", "12"], "string", "leading zeros"),
        (["+4915112345678", "+3312345678"], "string", "code"),
        (["1.5", "20.25"], "decimal(18,2)", ""),
        (["1.5e-9", "2"], "double", ""),
        (["1.234,5", "2,25"], {"type": "decimal(18,2)", "decimal_separator": ",", "thousands_separator": "."}, ""),
        (["1,234", "12"], {"type": "decimal(18,3)", "decimal_separator": ","}, "AMBIGUOUS"),
        (["-3.000", "1.500", "-45"], {"type": "long", "thousands_separator": "."}, "AMBIGUOUS"),
        (["1.500", "0.250"], "decimal(18,3)", ""),
        (["1.234.567", "1.500"], {"type": "long", "thousands_separator": "."}, ""),
        (["1", "N/A"], "long", ""),
        (["Yes", "no"], "boolean", ""),
        (["F", "F"], "string", ""),
        (["2026-03-04", "2026-12-25"], "date", ""),
        (["03/04/2026", "25/12/2026"], {"type": "date", "formats": ["%d/%m/%Y"]}, ""),
        (["03/04/2026", "05/06/2026"], {"type": "date", "formats": ["%d/%m/%Y"]}, "AMBIGUOUS: guessed day first"),
        (["04-Mar-26", "25-Dec-26"], {"type": "date", "formats": ["%d-%b-%y"]}, ""),
        (["1/22/20 5:00 PM"], {"type": "timestamp", "formats": ["%m/%d/%y %I:%M %p"]}, "UTC"),
        (["2026-03-04T10:00:00+01:00"], "timestamp", ""),
        (["1.2.10", "1.3.11"], "string", ""),
        ([*"123456789", "many"], "string", "would reject 1 of 10 rows"),
        (["", ""], "string", "empty"),
    ],
)
def test_a_column_gets_a_type_that_all_its_values_pass(draft, engine, values, column, comment):
    entity, text = draft("t.csv", "kind;x\n" + "".join(f"a;{value}\n" for value in values))
    assert entity["contract"]["columns"]["x"] == column
    assert comment in text.splitlines()[-1]
    assert ("AMBIGUOUS" in text) == ("AMBIGUOUS" in comment)
    assert not any(row["_reasons"] for row in typed(engine, entity["contract"], {"kind": values, "x": values}))


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("Order ID,n\n1,5\n2,5\n", ["order_id"]),
        ("Order ID,n\n1,5\n1,6\n", None),
        ("Order ID,n\n1,5\n,6\n", None),
        ("Invoice #,n\nA,5\nB,5\n", ["invoice"]),
        ("eventId,n\n1,5\n2,5\n", ["eventid"]),
        ("paid,n\n1,5\n2,5\n", None),
        ("n,customer_id\n1,5\n2,6\n", None),
    ],
)
def test_only_an_evident_key_is_drafted(draft, content, key):
    assert draft("orders.csv", content)[0]["contract"].get("key") == key


def test_awkward_headers_give_a_contract_that_binds(draft, engine):
    entity, text = draft("t.csv", "My report\nid,ID,,null,a: #b\n1,x,2,3,4\n2,y,3,4,5\nbroken\n")
    sent = pa.table([["1"], ["x"], ["2"], ["3"], ["4"]], names=["id", "id_2", "column_3", "null", "a_b"])
    assert entity["contract"]["columns"].pop("id") == {"type": "long", "from": "id_1"}
    assert typed(engine, entity["contract"] | {"key": []}, sent)[0]["a_b"] == 4
    assert "title row" in text
    assert "quarantine: 1" in text


def test_a_first_row_of_data_is_not_taken_for_a_header(draft):
    entity, _ = draft("t.csv", "Ann;12,5\nBo;3,25\n")
    assert (entity["read"], list(entity["contract"]["columns"])) == ({"header": False}, ["column_1", "column_2"])


def test_json_lines_and_parquet_are_drafted(draft, tmp_path):
    entity, _ = draft("t.jsonl", json.dumps({"n": 1.25, "address": {"city": "Oslo"}}))
    assert entity["contract"]["columns"] == {"n": "decimal(18,2)", "address": "string"}
    stored = {"n": pa.array([1], pa.int8()), "d": [date(2026, 3, 4)], "m": [Decimal("1.50")], "s": ["1"], "l": [[1]]}
    pq.write_table(pa.table(stored), tmp_path / "t.parquet")
    columns = draft("t.parquet")[0]["contract"]["columns"]
    assert columns == {"n": "int", "d": "date", "m": "decimal(3,2)", "s": "string", "l": "string"}


def test_a_drafted_load_holds_each_row_once_and_no_total(lakehouse):
    sample = lakehouse.write("sales_20260102.csv", 'item,price\na,"$1,200.50"\nb,($3.00)\nTotal,"$1,197.50"\n')
    [load] = [file for file in init(lakehouse.root, sample) if file.suffix == ".yml"]
    assert 'for a file a day: "sales_{date:%Y%m%d}.csv"' in load.read_text()
    assert [lakehouse.run(day, force=True).status for day in (1, 2)] == ["OK", "OK"]
    assert lakehouse.rows("silver.sales", "item", "price") == [("a", Decimal("1200.50")), ("b", Decimal(-3))]


def test_a_workbooks_cover_sheet_is_passed_over(draft, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet."])
    stock = book.create_sheet("Stock")
    for row in (["sku", "weight"], ["A", 1.234], ["B", "1.234,5"], ["C", 2.5]):
        stock.append(row)
    book.save(tmp_path / "t.xlsx")
    entity, _ = draft("t.xlsx")
    assert (entity["read"], list(entity["contract"]["columns"])) == ({"sheet": "Stock"}, ["sku", "weight"])


def test_a_true_number_is_not_drafted_as_grouped_digits(draft):
    entity, _ = draft("t.jsonl", json.dumps({"price": "12,50", "weight": 1.234}))
    assert entity["contract"]["columns"]["weight"] == "decimal(18,3)"


def test_an_empty_sample_is_refused(draft):
    with pytest.raises(LoadError, match="is empty"):
        draft("t.csv", "")


@pytest.mark.parametrize(("file", "name"), [("Web Orders_2026-03-04.csv.gz", "web_orders"), ("03-04-2026.csv", "data")])
def test_the_entity_is_named_after_the_file(tmp_path, file, name):
    assert entity_name(tmp_path / file) == name


def test_a_sample_with_ancient_dates_is_drafted_with_their_fix(draft, tmp_path):
    pq.write_table(pa.table({"Shipped On": [date(1, 1, 1), date(2026, 1, 1)]}), tmp_path / "a.parquet")
    entity, text = draft("a.parquet")
    assert (entity["parquet_date_fix"]["columns"], entity["parquet_date_fix"]["action"]) == (["shipped_on"], "NULL")
    assert "nulled and audited" in text


def test_a_guess_that_shapes_the_columns_is_declared_and_marked(draft):
    entity, text = draft("t.json", '{"id": 7, "data": [{"a": 1}, {"a": 2}]}')
    assert (entity["records"], "# AMBIGUOUS: t.json" in text) == ("data", True)
