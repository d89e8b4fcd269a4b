"""Lists inside records, rows as lists, and objects with nothing between them."""

import gzip
import json
import random
from io import StringIO

import pytest

from goldseam.formats.base import FormatOptions, InputFile
from goldseam.formats.json import reader, stream
from goldseam.formats.json.nesting import Nesting
from goldseam.storage.folder import LocalFolder
from tests.support.formats import LocalEngine, land, refusal

ORDERS = [
    {"ref": "A", "lines": [{"sku": "x"}, {"sku": "y"}], "buyer": {"city": "Köln"}},
    {"ref": "B", "lines": []},
    {"ref": "C", "lines": None},
    {"ref": "D"},
    {"lines": {"sku": "z"}, "ref": "E", "buyer": None},
]
PARENT = {"order_ref": "ref", "city": "buyer.city"}
LINES = [("x", "A", "Köln"), ("y", "A", "Köln"), ("z", "E", None)]
TABLE = [["id", "city"], [1, "Köln"], [2, None]]
ROWS = [("1", "Köln"), ("2", None)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.json"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def lines_of(values, gap="\n"):
    return gap.join(map(json.dumps, values))


@pytest.mark.parametrize("chunk", [7, 2**20])
@pytest.mark.parametrize(
    ("name", "content", "path"),
    [
        ("a.json", {"orders": ORDERS}, "orders.*.lines"),
        ("a.json", gzip.compress(json.dumps({"orders": ORDERS}).encode(), mtime=0), "$.orders[*].lines[*]"),
        ("a.json", ORDERS, "*.lines"),
        ("a.jsonl", lines_of(ORDERS), "*.lines"),
        ("a.jsonl", lines_of(ORDERS), "lines"),
        ("a.jsonl", lines_of(ORDERS, ""), "lines"),
        ("a.jsonl", lines_of({"orders": [order]} for order in ORDERS), "orders.*.lines"),
    ],
    ids=range(7),
)
def test_lists_inside_records_land_with_their_parents_columns(saved, monkeypatch, chunk, name, content, path):
    monkeypatch.setattr(stream, "_CHUNK", chunk)
    landed = land(saved(content, name), records=path, parent=PARENT)
    assert (landed.header, landed.rows, landed.malformed) == (["sku", "order_ref", "city"], LINES, [])


def test_a_parent_longer_than_any_record_is_streamed_and_its_fields_may_follow_the_list(saved, monkeypatch):
    monkeypatch.setattr(stream, "_CHUNK", 100)
    monkeypatch.setattr(stream, "MAX_RECORD_CHARACTERS", 500)
    accounts = [{"moves": [{"n": n} for n in range(200)], "iban": iban} for iban in "AB"]
    landed = land(
        saved({"accounts": accounts, "day": "Mon"}), records="accounts.*.moves", parent={"a": "iban", "d": "$.day"}
    )
    assert landed.rows == [(str(n), "Mon", iban) for iban in "AB" for n in range(200)]


def test_plain_values_land_as_a_column_and_what_is_no_record_is_kept_whole(saved):
    landed = land(saved([{"id": 1, "tags": ["a", 2]}, "n/a"]), records="*.tags", parent={"id": "id"})
    assert (landed.header, landed.rows) == (["value", "id"], [("a", "1"), ("2", "1"), (None, None)])
    assert landed.malformed == [None, None, '"n/a"']


@pytest.mark.parametrize(
    ("records", "parent", "code", "expected"),
    [
        ("orders.*.line", {}, "RAW-SCHEMA", "Did you mean 'lines'"),
        ("orders.*.buyer.lnes", {}, "RAW-SCHEMA", "no key 'lnes'"),
        ("orders.lines", {}, "RAW-SCHEMA", "write `*.lines`"),
        ("orders.*.ref", {}, "RAW-UNREADABLE", "single value"),
        ("orders.*.lines", {"r": "reff"}, "RAW-SCHEMA", "Did you mean 'ref'"),
        ("orders.*.lines", {"r": "buyer.town"}, "RAW-SCHEMA", "'town'"),
        ("orders.*.lines", {"r": "day"}, "RAW-SCHEMA", "`../day`"),
        ("orders.*.lines", {"SKU": "ref"}, "RAW-SCHEMA", "a field 'sku' of their own"),
        ("orders.*.lines", {"r": "../../day"}, "CFG-INVALID-01", "climbs out"),
        ("orders.*.lines", {"r": "lines.*.sku"}, "CFG-INVALID-01", "one value"),
        (None, {"r": "ref"}, "CFG-INVALID-01", "needs `records`"),
    ],
)
def test_a_path_that_cannot_be_right_is_named(saved, records, parent, code, expected):
    assert expected in refusal(saved({"orders": ORDERS, "day": 1}), code, records=records, parent=parent)


def test_an_error_among_lines_is_not_taken_for_a_record_without_a_list(saved):
    path = saved(lines_of([ORDERS[0], {"error": "too many requests"}]), "a.jsonl")
    assert "line 2, reports an error" in refusal(path, "RAW-UNREADABLE", records="*.lines")


@pytest.mark.parametrize("seed", range(40))
def test_a_streamed_document_gives_the_rows_of_plain_loops(monkeypatch, seed):
    chance = random.Random(seed)

    def record(key, children):
        fields = [("id", f"é{chance.random()}"), ("pad", [["x" * chance.randrange(60)]])]
        fields += [("in", {key: [children() for _ in range(chance.randrange(4))]})] * (chance.random() < 0.9)
        return dict(chance.sample(fields, len(fields)))

    root = record("a", lambda: record("b", lambda: record("c", lambda: {"v": str(chance.random())})))
    root.setdefault("in", {"a": []})
    expected = [
        {**c, "root": root["id"], "a": a["id"], "b": b["id"]}
        for a in root["in"]["a"]
        for b in a.get("in", {}).get("b", [])
        for c in b.get("in", {}).get("c", [])
    ]
    monkeypatch.setattr(stream, "_CHUNK", chance.choice([1, 20, 150, 1000]))
    text = stream.JsonStream("a", StringIO(json.dumps(root, indent=chance.choice([None, 1])) * 2))
    nesting = Nesting("in.a.*.in.b.*.in.c", {"root": "$.id", "a": "../id", "b": "id"})
    assert [row for _ in range(2) for row in nesting.records(text, None, "a")] == expected * 2
    assert not text.peek()


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (TABLE, {}),
        (lines_of(TABLE), {}),
        (lines_of(TABLE), {"format": "jsonl"}),
        (lines_of([TABLE[:2], TABLE[2:]]), {}),
        (lines_of([TABLE[:2], [["city", "id"], [None, 2]]]), {}),
        ({"range": "A:B", "values": TABLE}, {"contract": {"columns": {"id": "int"}}}),
        ({"columns": TABLE[0], "index": [0, 1], "data": TABLE[1:]}, {}),
        ({"t": {"rows": TABLE[1:], "columns": [{"name": "id"}, {"name": "city"}]}}, {}),
        ({"data": TABLE[1:], "meta": [{"name": "id"}, {"name": "city"}]}, {"records": "data"}),
        ([{"columns": TABLE[0], "data": [row]} for row in TABLE[1:]], {"records": "*.data"}),
        (TABLE[1:], {"read": {"header": False, "names": TABLE[0]}}),
        ([["Title"], ["a", "b"], ["-", "-"], *TABLE[1:]], {"read": {"header": 2, "skip_rows": 1, "names": TABLE[0]}}),
    ],
)
def test_rows_as_lists_land_under_their_header(saved, content, keys):
    landed = land(saved(content), **keys)
    assert (landed.header, landed.rows, landed.malformed) == (TABLE[0], ROWS, [])
    assert "Declare" not in landed.notes


def test_a_first_row_that_looks_like_data_lands_and_is_doubted(saved):
    landed = land(saved([["2026-01-05", "a"], ["2026-01-06", "b"]]))
    assert (landed.header, len(landed.rows)) == (["column_1", "column_2"], 2)
    assert "header: false" in landed.notes


def test_a_row_of_another_width_is_kept_whole_and_a_repeated_name_loses_nothing(saved):
    landed = land(saved([["a", "a"], [1, 2], [3], [4, 5, 6]]))
    assert (landed.rows[0], landed.malformed) == (("1", "2"), [None, "[3]", "[4,5,6]"])
    assert "`read.names` has 1" in refusal(saved(TABLE), "RAW-UNREADABLE", read={"names": ["id"]})


@pytest.mark.parametrize("document", [{"columns": ["a"], "data": []}, [["a", "b"]]])
def test_a_header_alone_is_no_row(saved, document):
    assert land(saved(document)).table.num_rows == 0


def test_a_record_with_lists_of_numbers_stays_one_row(saved):
    assert land(saved({"type": "Line", "coordinates": [[1, 2]]})).rows == [("Line", "[[1,2]]")]


@pytest.mark.parametrize("seed", range(10))
def test_objects_land_whatever_stands_between_them(saved, seed):
    chance = random.Random(seed)
    records = [{"n": str(n), "text": chance.choice(["}{", '"}\n{"', "\\"])} for n in range(chance.randrange(2, 9))]
    gaps = chance.choice([[""], ["", " "], ["", "\n", "\r\n"]])
    content = "".join(json.dumps(record) + chance.choice(gaps) for record in records)
    landed = land(saved(content, "stream-1"), format=["json", "jsonl"][seed % 2])
    assert landed.rows == [tuple(record.values()) for record in records]


def test_objects_on_one_line_may_be_longer_than_a_record_but_not_cut_short(saved, monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_CHARACTERS", 50)
    assert len(land(saved('{"id":1}' * 20, "a.jsonl")).rows) == 20
    assert "cut short" in refusal(saved('{"id":1}{"id":2}{"i', "a.jsonl"), "RAW-UNREADABLE")


@pytest.mark.parametrize(
    ("content", "start"), [({"data": ORDERS}, "data.*"), (ORDERS, "*"), (lines_of(ORDERS), "*")], ids=range(3)
)
def test_the_lists_inside_a_samples_records_are_named(saved, tmp_path, content, start):
    saved((content if isinstance(content, str) else json.dumps(content)).replace('"x"', '"x", "in": {"tax": [{}]}'))
    file = InputFile("a.json", LocalFolder(tmp_path), "a.json", FormatOptions(), LocalEngine(), tmp_path)
    assert reader.nested_lists(file) == {
        f"{start}.lines": ["ref"],
        f"{start}.lines.*.in.tax": ["sku"],
    }


@pytest.mark.parametrize(
    ("order", "path", "sign"),
    [
        ({"l": {"data": [{}], "has_more": True}}, "l.data", "l.has_more"),
        ({"l": {"data": [{}], "total_count": "7"}}, "l.data", "l.total_count"),
        (
            {"l": {"edges": [{"node": {}}], "pageInfo": {"hasNextPage": True}}},
            "l.edges.*.node",
            "l.pageInfo.hasNextPage",
        ),
        ({"l": {"comments": [{}], "maxResults": "1", "total": "7"}}, "l.comments", "l.total"),
        ({"l": [{}], "l@odata.nextLink": "/2"}, "l", "l@odata.nextLink"),
        ({"l": {"data": [{}], "has_more": False, "next_cursor": "a"}}, "l.data", None),
        ({"l": {"nodes": [{}], "totalCount": "1"}}, "l.nodes", None),
        ({"cart": {"items": [{}], "total": "99", "total_count": "3"}}, "cart.items", None),
        ({"data": [{}], "has_more": True}, "data", None),
    ],
)
def test_an_inner_list_that_has_more_is_doubted_until_its_sign_is_a_column(order, path, sign):
    def doubts(parent):
        nesting = Nesting(f"*.{path}", parent)
        assert len(list(nesting.records([order], None, "a"))) == 1
        return [doubt.message for doubt in nesting.doubts("a")]

    assert [f"'{sign}'" in message for message in doubts({})] == [True] * bool(sign)
    assert doubts({"more": "../" * path.count("*") + str(sign)}) == []


@pytest.mark.parametrize("gap", [None, "\n"])
def test_a_file_whose_inner_list_has_more_is_doubted(saved, tmp_path, gap):
    orders = [{"lines": {"data": [{"sku": "x"}], "has_more": more}} for more in (False, True)]
    saved(lines_of(orders) if gap else orders)
    file = InputFile(
        "a", LocalFolder(tmp_path), "a.json", FormatOptions(records="*.lines.data"), LocalEngine(), tmp_path
    )
    assert "'lines.has_more'" in reader.read(file).notes[-1].message
