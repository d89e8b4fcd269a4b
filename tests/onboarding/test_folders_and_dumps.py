"""Which tables a draft finds in a folder, an archive, a workbook or a dump, and that it has been run."""

import json
import re
import zipfile
from datetime import date

import openpyxl
import pytest
from ruamel.yaml import YAML

from goldseam.codes.errors import LoadError
from goldseam.onboarding import draft
from goldseam.onboarding.scaffold import init

PG_DUMP = """\
--
-- PostgreSQL database dump
--

CREATE TABLE public.people (id integer, "Full, name" text);

COPY public.people (id, "Full, name") FROM stdin;
1\t"Ann"\\tLee
2\t\\N
\\.


COPY public.tags (tag) FROM stdin;
a

b
\\.

COPY public.unused (id) FROM stdin;
\\.

COPY public."Order" (id, paid) FROM stdin;
7\tt
8\tf
\\.

ALTER TABLE ONLY public.people ADD PRIMARY KEY (id);
"""
STOCK = [("A1", "Bolt M4", 5), ("A2", None, 170)]
OUTPUTS = {
    "psql.txt": " sku |  name   | qty \n-----+---------+-----\n A1  | Bolt M4 |   5\n"
    " A2  |         | 170\n(2 rows)\n\n",
    "mysql.txt": "+-----+---------+-----+\n| sku | name    | qty |\n+-----+---------+-----+\n| A1  | Bolt M4 |   5 |\n"
    "| A2  |         | 170 |\n+-----+---------+-----+\n2 rows in set (0.00 sec)\n",
    "sqlcmd.rpt.txt": "sku  name       qty\r\n---- ---------- -----\r\nA1   Bolt M4        5\r\n"
    "A2                170\r\n\r\n(2 rows affected)\r\n",
    "sqlplus.lst": "\nSKU  NAME      QTY\n---- -------- ----\nA1   Bolt M4     5\n"
    "\nSKU  NAME      QTY\n---- -------- ----\nA2             170\n\n2 rows selected.\n",
    "padded.txt": "sku  name       qty\nA1   Bolt M4      5\nA2              170\n",
}


def drafted(lakehouse, files):
    for name, content in files.items():
        lakehouse.write(f"in/{name}", content.encode() if isinstance(content, str) else content)
    text = draft.draft_load(lakehouse.root / "in", "in")
    lakehouse.write("loads/in.yml", text.encode())
    return YAML(typ="safe").load(text)["entities"], text


def test_the_output_of_each_query_tool_gives_the_same_rows(lakehouse):
    entities, _ = drafted(lakehouse, OUTPUTS)
    assert [task.message for task in lakehouse.run().tasks if task.status != "OK"] == []
    assert len(entities) == len(OUTPUTS)
    assert {name: lakehouse.rows(f"silver.{name}") for name in entities} == dict.fromkeys(entities, STOCK)


def test_a_row_count_that_the_rows_do_not_match_is_marked(lakehouse):
    broken = " id | note \n----+------\n  1 | a   +\n    | b\n(1 row)\n"
    assert "AMBIGUOUS: t.txt has 2 rows, but its footer counts 1" in drafted(lakehouse, {"t.txt": broken})[1]


def test_fixed_width_with_no_gaps_is_drafted_and_marked(lakehouse):
    entities, text = drafted(lakehouse, {"t.dat": "001Ann Lee   2026-01-05  12\n002Bo        2026-01-06 340\n"})
    assert (entities["t"]["format"], "AMBIGUOUS: fixed width" in text, lakehouse.run().status) == ("fixed", True, "OK")
    assert lakehouse.rows("silver.t") == [
        ("001", "Ann Lee", date(2026, 1, 5), 12),
        ("002", "Bo", date(2026, 1, 6), 340),
    ]


@pytest.mark.parametrize(
    "content", ["name\nAnn Lee\nBob Ray\n", "a, b\nAnn  Lee, 1\nBob  Ray, 2\n", "code\nAB1234\nCD5678\n"]
)
def test_delimited_text_is_not_taken_for_fixed_width(lakehouse, content):
    assert "format" not in drafted(lakehouse, {"t.txt": content})[0]["t"]


def test_each_table_of_a_postgresql_dump_is_an_entity(lakehouse):
    drafted(lakehouse, {"shop.sql": PG_DUMP})
    lakehouse.write("in/shop.sql", PG_DUMP.replace("2\t\\N\n", "2\t\\N\n3\tCy\n").encode())
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.people") == [(1, '"Ann"\tLee'), (2, None), (3, "Cy")]
    assert lakehouse.rows("silver.tags") == [("a",), ("b",)]
    assert lakehouse.rows("silver.order") == [(7, True), (8, False)]


def test_a_script_of_inserts_is_refused_with_advice(lakehouse):
    with pytest.raises(LoadError, match="Restore it to a database"):
        drafted(lakehouse, {"shop.sql": "-- MySQL dump 10.13\nINSERT INTO t VALUES (1,'a'),(2,'b');\n"})


def test_a_folder_is_sorted_into_tables_by_names_and_columns(lakehouse):
    files = {
        "orders_2026-01-05.csv": "id,n\n1,5\n2,6\n",
        "orders_2026-01-06.csv": "n,id,note\n7.5,3,x\n",
        "orders_items_2026-01-05.csv": "sku,qty\na,1\na,2\n",
        "table1.csv": "a,b\nx,y\n",
        "table2.csv": "c,d\nx,y\n",
        "events/2026/01/05/stream-1": '{"kind":"a"}{"kind":"b"}',
        "README.txt": "About these files",
        "terms.pdf": "%PDF-",
        "broken.json": '{"a": ',
    }
    entities, text = drafted(lakehouse, files)
    assert {name: (each["path"], each.get("mode")) for name, each in entities.items()} == {
        "stream": ("events/[0-9]*/[0-9]*/[0-9]*/stream-[0-9]*", "incremental"),
        "orders": ("orders_[0-9]*.csv", "incremental"),
        "orders_items": ("orders_items_[0-9]*.csv", "incremental"),
        "table1": ("table1.csv", None),
        "table2": ("table2.csv", None),
    }
    assert ("Not taken for data: README.txt" in text, "Left out: broken.json" in text) == (True, True)
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.orders") == [(1, 5, None), (2, 6, None), (3, 7.5, "x")]


def test_a_total_in_only_some_files_is_not_dropped_from_all(lakehouse):
    entities, text = drafted(lakehouse, {"t_20260105.csv": "k,n\na,1\nTotal,1\n", "t_20260106.csv": "k,n\nb,2\nc,3\n"})
    assert ("read" in entities["t"], "AMBIGUOUS: t_20260105.csv: the last row looks like a total" in text) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("members", "tables"),
    [
        ({"north.csv": "k,n\na,1\n", "south.csv": "k,n\nb,2\n"}, {"t": 2}),
        (
            {"x/a.csv": "k,n\na,1\n", "x/b_1.json": '[{"v": 1}]', "x/b_2.json": '[{"v": 2}]', "readme.md": "#"},
            {"a": 1, "b": 2},
        ),
    ],
)
def test_an_archive_holds_one_table_or_several(lakehouse, members, tables):
    with zipfile.ZipFile(lakehouse.write("in/t.zip", b""), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    entities, _ = drafted(lakehouse, {})
    assert lakehouse.run().status == "OK"
    assert {name: len(lakehouse.rows(f"silver.{name}")) for name in entities} == tables


def test_sheets_are_grouped_by_their_columns_and_a_summary_stands_apart(lakehouse):
    book, sales = openpyxl.Workbook(), [["item", "n"], ["a", 1]]
    book.active.append(["Cover"])
    for name, rows in {"Jan": sales, "Feb": sales, "Total": sales, "Staff": [["who", "age"], ["Bo", 3]]}.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(lakehouse.write("in/t.xlsx", b""))
    sheets = {name: each["read"]["sheet"] for name, each in drafted(lakehouse, {})[0].items()}
    assert sheets == {"t": ["*", "!Sheet", "!Total", "!Staff"], "t_staff": "Staff", "t_total": "Total"}


def test_a_list_inside_records_is_an_entity_that_knows_its_parent(lakehouse):
    orders = [{"id": 1, "lines": [{"id": 1, "n": 5}, {"id": 2, "n": 6}]}, {"id": 2, "lines": [{"id": 3, "n": 7}]}]
    entities, _ = drafted(lakehouse, {"orders.json": json.dumps({"data": orders})})
    assert ([*entities], lakehouse.run().status) == (["orders", "orders_lines"], "OK")
    assert lakehouse.rows("silver.orders_lines", "order_id", "n") == [(1, 5), (1, 6), (2, 7)]


def test_a_draft_with_malformed_rows_still_runs(lakehouse):
    written = init(lakehouse.root, lakehouse.write("t.csv", "a,b\n1,2\n3\n4,5\n"))
    assert (lakehouse.run().code, written.notes) == (
        "RAW-QUARANTINE",
        ["Check 1 line marked AMBIGUOUS in loads/t.yml."],
    )


def test_a_draft_that_fails_on_its_sample_is_not_handed_over(lakehouse):
    # Only the first and last of so many files, and every second one between them, are sampled.
    for number in range(103):
        lakehouse.write(f"in/t_{number}.csv", "n\n" + "many\n" * 9 if number == 1 else "n\n1\n")
    with pytest.raises(LoadError, match="The draft of t fails on the sample"):
        init(lakehouse.root, lakehouse.root / "in")
    assert not (lakehouse.root / "loads").exists()


@pytest.mark.parametrize(
    ("rows", "marked"),
    [("Bo,unknown,3 / Cy,n/a,NULL", None), ("Section,north,east", "8"), ("A note,,", "8"), ("Bo,,3", None)],
)
def test_rows_unlike_the_others_are_marked(lakehouse, rows, marked):
    _, text = drafted(lakehouse, {"t.csv": f"who,n,m / {'Ann,1,2 / ' * 7}{rows}".replace(" / ", "\n")})
    assert re.findall(r"unlike the others: ([\d, ]+)", text) == ([marked] if marked else [])


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ("name   city\n------ ----\nAnn    Rome\nBo     Oslo\n", "dropped a row that looks like data"),
        ("name      city\n--------- ----\nAnnabelle Rome\n\n(1 row affected)\n", "add up to 11|other columns"),
    ],
)
def test_a_later_file_that_the_drafted_keys_misread_is_not_ok(lakehouse, later, said):
    drafted(lakehouse, {"t.txt": "name   city\n------ ----\nAnn    Rome\n\n(1 row affected)\n"})
    lakehouse.write("in/t.txt", later.encode())
    [task] = lakehouse.run().tasks
    assert (task.status != "OK", bool(re.search(said, task.message))) == (True, True)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("zip,n\n90210,1\n", "zip: string"),
        ("version,n\n1.1,1\n1.10,2\n", "version: string"),
        ("country,n\nNO,1\nSI,2\n", "country: string\n"),
        ("country,n\nDE,NA\nFR,2\n", "country: string\n"),
        ("day,n\n26-01-01,1\n26-01-30,2\n", "may be first"),
        ("dob,n\n25/12/55,1\n", "AMBIGUOUS: the years"),
        ('a\tb\tc\n1\t"Big"\t\\N\n', 'quote: ""'),
    ],
)
def test_what_a_later_file_would_misread_is_kept_as_text_or_marked(lakehouse, content, line):
    text = drafted(lakehouse, {"t.csv": content})[1]
    assert (line in text, "\n      null_values" in text) == (True, False)


def test_a_series_is_found_by_short_dates_and_beside_a_stray_copy(lakehouse):
    files = dict.fromkeys(["t_260130.csv", "t_260131.csv", "t_260131 (1).csv"], "k,n\na,1\n")
    series = next(each for each in drafted(lakehouse, files)[0].values() if "(" not in each["path"])
    assert (series["path"], series["mode"]) == (f"t_{'[0-9]' * 6}.csv", "incremental")
