import gzip
import json
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldseam.formats.xml import stream
from tests.support.formats import read, refusal

XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
EXPORT = """<?xml version="1.0"?>
<export batch="7"><header><sent>2026-01-05</sent></header>
  <orders>
    <order id="1"><lines><line><sku>a</sku></line><line><sku>b</sku></line></lines><ref>A</ref></order>
    <order id="2"><ref>B</ref><lines/></order>
    <order id="3"><lines><line><sku>c</sku></line></lines></order>
  </orders>
</export>"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.xml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def records(path, **entity):
    return [{key: value for key, value in row.items() if value is not None} for row in read(path, **entity).records]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '<r id="1"><a>x &amp; &#233;</a><b><![CDATA[<i>]]>!</b><!-- c --></r>',
            {"id": "1", "a": "x & é", "b": "<i>!"},
        ),
        (f'<r {XSI}><a/><b xsi:nil="true"/><c> 007 </c><d>1<!-- c -->2</d></r>', {"c": " 007 ", "d": "12"}),
        ('<r><price currency="EUR">1.50</price></r>', {"price": "1.50", "price_currency": "EUR"}),
        ('<r code="USD">1.17</r>', {"code": "USD", "r": "1.17"}),
        ('<r id="1"><id>2</id></r>', {"id": "2", "id_attribute": "1"}),
        ('<r xmlns:d="u"><d:t>1</d:t><t>2</t><d:u>3</d:u></r>', {"d_t": "1", "t": "2", "u": "3"}),
        ("<r><p>a &lt; <b>c</b>!</p></r>", {"p": "a &lt; <b>c</b>!"}),
        ('<r><to><city>X</city><land code="DE"/></to></r>', {"to": '{"city":"X","land":{"code":"DE"}}'}),
        ("<r><tags><tag>a</tag></tags></r>", {"tags": '{"tag":["a"]}'}),
        ('<r><p k="h">1</p><p>2</p></r>', {"p": '[{"k":"h","p":"1"},{"p":"2"}]'}),
    ],
)
def test_attributes_and_children_are_columns(saved, content, expected):
    assert records(saved(f"<all>{content}</all>"), records="r") == [expected]


def test_an_element_is_a_list_in_every_row_if_it_repeats_in_one_or_the_contract_takes_an_item(saved):
    assert read(saved("<a><r><p>1</p></r><r><p>2</p><p>3</p></r></a>")).rows == [('["1"]',), ('["2","3"]',)]
    contract = {"columns": {"first": {"type": "int", "from": "p.0"}}}
    assert read(saved("<a><r><p>1</p></r></a>"), contract=contract).rows == [('["1"]',)]


@pytest.mark.parametrize(
    "path",
    [
        None,
        "export.orders.order",
        "orders.order",
        "/export/orders/order",
        "orders/*",
        "*.order",
        "//order",
        "Order",
        "orders",
    ],
)
def test_records_are_found_by_any_spelling_of_their_path(saved, path):
    found = read(saved(EXPORT.replace("<export ", '<export xmlns="urn:x" ')), records=path)
    assert ([row["id"] for row in found.records], found.doubts) == (["1", "2", "3"], [])


def test_parent_takes_values_from_enclosing_elements_before_or_after_the_records(saved):
    parent = {"order_id": "order.id", "order_ref": "ref", "batch": "@batch", "sent": "header/sent"}
    assert read(saved(EXPORT), records="orders.*.lines", parent=parent).rows == [
        ("a", "1", "A", "7", "2026-01-05"),
        ("b", "1", "A", "7", "2026-01-05"),
        ("c", "3", None, "7", "2026-01-05"),
    ]
    assert "Did you mean 'ref'" in refusal(saved(EXPORT), "RAW-SCHEMA", records="line", parent={"r": "reff"})
    assert "their own 'sku'" in refusal(saved(EXPORT), "RAW-SCHEMA", records="line", parent={"sku": "ref"})


@pytest.mark.parametrize(
    ("content", "columns", "assumed", "rows"),
    [
        ("<a><r><n>1</n></r></a>", (), None, 1),
        ("<ids><id>1</id><id>2</id></ids>", (), None, 2),
        (EXPORT, ("sku",), None, 3),
        ('<a><x n="1"/><x n="2"/><y m="1"/><y m="2"/><y m="3"/></a>', ("m",), None, 3),
        ('<a><x n="1"/><x n="2"/><y m="1"/><y m="2"/><y m="3"/></a>', (), "a.x", 2),
        ('<a><new><x n="1"/><x n="2"/></new><old><x n="3"/></old></a>', ("n",), "a.new.x", 2),
        ('<a><x n="1"/><x n="2"/><y n="3"/></a>', (), "a.x", 2),
        ('<order id="1"><line n="1"/><line n="2"/></order>', (), "order.line", 2),
        ("<export><orders/></export>", (), None, 0),
        ("<export><status>down</status><orders/></export>", (), "export", 1),
    ],
)
def test_a_guess_at_the_records_is_doubted_unless_it_is_evident(saved, content, columns, assumed, rows):
    contract = {"contract": {"columns": dict.fromkeys(columns, "string")}} if columns else {}
    found = read(saved(content), **contract)
    assert [(doubt.key, doubt.assumed) for doubt in found.doubts] == [("records", assumed)] * bool(assumed)
    assert len(found.rows) == rows
    assert not assumed or read(saved(content), records=assumed).rows == found.rows


@pytest.mark.parametrize("content", ["", " \n", "<orders/>", '<export><header>x</header><orders n="0"/></export>'])
@pytest.mark.parametrize("path", ["orders.order", "order"])
def test_a_document_with_no_records_has_no_rows(saved, content, path):
    assert read(saved(content), records=path).rows == []


@pytest.mark.parametrize("content", [EXPORT, '<error code="500"/>', "<export><none/><sale>1</sale></export>"])
@pytest.mark.parametrize("path", ["orders.ordr", "ordr", "*.ordr"])
def test_a_path_that_matches_nothing_is_an_error(saved, content, path):
    assert f"nothing under `records: {path}`" in refusal(saved(content), "RAW-SCHEMA", records=path)


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("windows-1250", "cp1250"), ("UTF-16", "utf-16"), ("utf-16", "utf-8"), ("UTF-8", "utf-8-sig")],
)
def test_the_declared_encoding_is_read_in_a_gzipped_file_too(saved, declared, encoding):
    content = f'\r\n<?xml version="1.0" encoding="{declared}"?><a><r n="Čížek"/></a>'.encode(encoding)
    found = read(saved(gzip.compress(content), "a.xml.gz"))
    assert (found.rows, found.doubts) == ([("Čížek",)], [])


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><a><r n="&e;"/></a>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "own.txt">]><a><r>&e;</r></a>', "entities"),
        ('<!DOCTYPE a SYSTEM "own.dtd"><a><r>&e;</r></a>', "entities"),
        ('<!DOCTYPE a SYSTEM "own.dtd"><a><r n="x&e;"/></a>', "entities"),
        ("<a><r>&nbsp;</r></a>", "entities"),
        (EXPORT[:-20], "is cut short"),
        ("<a><r>R & D;</r></a>", "not escaped"),
        ("<a>\n<r></x></a>", "not well-formed XML on line 2"),
        ("<a><r>1</r></a>\n<a><r>2</r></a>", "goes on after its root"),
        ("id,v\n1,2\n", "is not XML"),
        ("<html><body>Busy</body></html>", "web page"),
        ("<a>" * 300 + "</a>" * 300, "past a limit"),
        ("<a>" + "".join(f"<n{n}/>" for n in range(20_001)) + "</a>", "20,000 different"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_whole_is_refused(saved, content, fault):
    saved('<!ENTITY e "x">', "own.dtd")
    saved("x", "own.txt")
    assert fault in refusal(saved(content), "RAW-UNREADABLE")


def test_an_error_beside_an_empty_list_is_no_empty_day(saved):
    assert "reports an error" in refusal(saved("<a><error>Busy</error><rows/></a>"), "RAW-UNREADABLE", records="rows.r")


def test_a_dtd_is_never_read(saved):
    dtd = saved("not a DTD <", "own.dtd")
    assert "entities" in refusal(saved(f'<!DOCTYPE a [<!ENTITY % e SYSTEM "{dtd}"> %e;]><a/>'), "RAW-UNREADABLE")
    assert read(saved(f'<!DOCTYPE a SYSTEM "{dtd}"><a><r n="1"/></a>')).rows == [("1",)]


def test_only_a_record_is_limited_in_size(saved, monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD_CHARACTERS", 100)
    monkeypatch.setattr(stream, "_BLOCK", 20)
    assert len(read(saved(EXPORT), records="line", parent={"sent": "header.sent"}).rows) == 3
    assert "the limit for a record" in refusal(saved(EXPORT), "RAW-UNREADABLE", records="$")


TEXTS = st.text("a <&>\"'é😀]\n", min_size=1).filter(str.strip)
LINES = st.lists(st.tuples(TEXTS, st.none() | TEXTS), max_size=3)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(TEXTS, LINES, st.booleans()), min_size=1, max_size=4), st.integers(1, 60), st.booleans())
def test_any_document_gives_back_its_values_wherever_the_blocks_end(tmp_path_factory, orders, block, is_indented):
    root = Element("orders")
    for ref, lines, is_ref_first in orders:
        order = SubElement(root, "order")
        holder = SubElement(order, "lines")
        for sku, note in lines:
            SubElement(SubElement(holder, "line", sku=sku), "note").text = note
        order.insert(0 if is_ref_first else 1, own := Element("ref"))
        own.text = ref
    if is_indented:
        indent(root)
    path = tmp_path_factory.mktemp("xml") / "a.xml"
    path.write_bytes(tostring(root, "utf-8"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "_BLOCK", block)
        flat, nested = read(path, records="order.lines.line", parent={"ref": "ref"}).records, read(path).records
    assert [(row["sku"], row["note"], row["ref"]) for row in flat] == [
        (*line, ref) for ref, lines, _ in orders for line in lines
    ]
    assert [(row["ref"], json.loads(row["lines"] or "{}").get("line", [])) for row in nested] == [
        (ref, [{"sku": sku, "note": note} for sku, note in lines]) for ref, lines, _ in orders
    ]
