"""Replies in other formats than JSON, and JSON replies of other shapes."""

import gzip
import io
import json
import zipfile
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.config.common import EngineConfig
from goldseam.engines.duckdb.engine import DuckDbEngine
from goldseam.formats import content
from tests.support import extracts
from tests.support.api import Answer
from tests.support.extracts import failure_of, take

CSV = "id,city\n1,Köln\n2,Zürich\n"
ROWS = [("1", "Köln"), ("2", "Zürich")]
RECORDS = [{"id": 1, "city": "Köln"}, {"id": 2, "city": "Zürich"}]
XML = "<o><id>1</id><city>Köln</city></o><o><id>2</id><city>Zürich</city></o>"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    engine = DuckDbEngine(EngineConfig(), tmp_path_factory.mktemp("engine"))
    yield engine
    engine.close()


@pytest.fixture
def read(tmp_path, monkeypatch, engine):
    monkeypatch.setattr(extracts, "LocalEngine", lambda: engine)
    return lambda api, since=None, path="export", **keys: take(
        tmp_path, {"type": "rest", "url": api.url}, since, path=path, **keys
    )


def reply(body, content_type="text/plain", **headers):
    return Answer(body if isinstance(body, bytes) else body.encode(), headers={"Content-Type": content_type, **headers})


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("answer", "keys"),
    [
        (reply(CSV), {"format": "csv"}),
        (reply(CSV, "text/csv"), {}),
        (reply(CSV), {"path": "export.csv"}),
        (reply(CSV.encode("cp1252"), "text/csv; charset=windows-1252"), {}),
        (reply(gzip.compress(CSV.encode())), {"format": "csv"}),
        (reply(zipped(a="id,city\n1,Köln\n", b="city,id\nZürich,2\n"), "application/zip"), {}),
        (reply("1;Köln\n2;Zürich\n"), {"format": "csv", "read": {"header": False, "names": ["id", "city"]}}),
        (reply("1Köln  \n2Zürich\n"), {"read": {"widths": {"id": 1, "city": 6}}}),
        (reply(f"<os>{XML}</os>"), {"format": "xml", "records": "o"}),
        (reply("\n".join(map(json.dumps, RECORDS)), "application/x-ndjson"), {}),
        (reply("".join(map(json.dumps, RECORDS))), {}),
        (reply("\n".join(json.dumps({"in": [each]}) for each in RECORDS)), {"format": "jsonl", "records": "in"}),
        (reply(json.dumps(RECORDS), "text/csv"), {}),
        ([["id", "city"], *ROWS], {}),
        ({"columns": ["id", "city"], "data": ROWS}, {}),
    ],
)
def test_the_same_rows_land_in_whatever_format_they_come(serve, read, answer, keys):
    taken = read(serve(answer), **keys)
    assert (taken.table.column_names, taken.rows) == (["id", "city"], ROWS)
    assert "eclare" not in taken.notes


def test_a_broken_row_is_kept_whole(serve, read):
    taken = read(serve(reply("id,city\n" + "1,a\n" * 2000 + "2,b,c\n")), format="csv")
    assert (len(taken.rows), taken.malformed) == (2001, ["2,b,c"])


def test_parquet_keeps_its_types_and_takes_a_cursor(serve, read):
    pq.write_table(pa.table({"id": [1, 2, 3], "at": [datetime(2026, 1, 5)] * 3}), packed := io.BytesIO())
    taken = read(serve(reply(packed.getvalue())), "2", format="parquet", cursor="id")
    assert (taken.ids, taken.cursor, taken.types[0]) == ([2, 3], "3", pa.int64())


@pytest.mark.parametrize("kind", ["page", "offset", "next_link"])
def test_csv_is_paged_by_its_rows_or_its_headers(serve, read, kind):
    def answer(call):
        start = int(call.query.get("offset", max(int(call.query.get("page", 1)), 1) * 2 - 2))
        link = {"Link": f'<?offset={start + 2}>; rel="next"'} if start < 3 else {}
        return reply("id,v\n" + "".join(f"{n},x\n" for n in range(5)[start:][:2]), "text/csv", **link)

    api = serve(answer)
    assert read(api, paginate={"type": kind}).ids == [0, 1, 2, 3, 4]
    assert "Only the first page" in read(api).notes


def test_xml_is_paged_by_what_its_root_says(serve, read):
    def answer(call):
        more = "" if call.query else "<meta><nextToken>t</nextToken></meta>"
        return reply(f"<r>{more}<os>{XML.replace('1', '3').replace('2', '4') if call.query else XML}</os></r>")

    api, keys = serve(answer), {"format": "xml", "records": "os.o"}
    assert read(api, **keys, paginate={"type": "cursor"}).ids == [1, 2, 3, 4]
    assert "Only the first page" in read(api, **keys).notes


def test_pages_count_the_outer_records_and_not_their_lists(serve, read):
    orders = [{"ref": n, "lines": [{"id": n * 10 + at} for at in range(size)]} for n, size in enumerate([3, 0, 0, 1])]
    api = serve(lambda call: {"total": 4, "orders": orders[int(call.query["offset"]) :][:1]})
    taken = read(api, records="orders.*.lines", parent={"ref": "ref"}, paginate={"type": "offset"})
    assert (taken.rows, taken.notes) == ([("0", "0"), ("1", "0"), ("2", "0"), ("30", "3")], "")
    assert "no key 'line'" in failure_of(read, api, records="orders.*.line", paginate={"type": "offset"}).message


def test_a_header_on_each_page_of_lists_is_no_record(serve, read):
    api = serve(lambda call: [["id"], *[[n] for n in range(3)][int(call.query["offset"]) :][:2]])
    assert read(api, paginate={"type": "offset"}).ids == [0, 1, 2]


@pytest.mark.parametrize(
    ("answers", "keys", "expected"),
    [
        ([reply("<!DOCTYPE html><p>Sign in")], {"format": "csv"}, "sign-in page"),
        ([{"error": "quota"}], {"format": "csv"}, "not csv"),
        ([reply(CSV)], {}, "declare `format`"),
        ([reply(CSV, "text/csv"), {"error": "quota"}], {"paginate": {"type": "page"}}, "another format"),
        ([reply(CSV), reply("a,Bern\nb,Graz\n")], {"format": "csv", "paginate": {"type": "page"}}, "other columns"),
        ([reply(CSV)], {"format": "csv", "paginate": {"type": "page"}}, "repeats the records"),
        ([reply("id\n" + "1234567\n" * 1000)], {"format": "csv"}, "which is the limit"),
    ],
)
def test_a_reply_that_would_give_wrong_rows_is_refused(serve, read, monkeypatch, answers, keys, expected):
    monkeypatch.setattr(content, "MAX_ROWS_BYTES", 5000)
    assert expected in failure_of(read, serve(*answers), **keys).message


def test_the_advice_for_a_header_on_the_first_page_alone_leads_to_its_rows(serve, read):
    api = serve(lambda call: reply({"1": "ID,City\n1,Köln\n", "2": "2,Zürich\n"}.get(call.query["page"], "")))
    keys = {"format": "csv", "paginate": {"type": "page", "start": 1}}
    assert "`read: {header: false, names: [...]}`" in failure_of(read, api, **keys).message
    advised = {"header": False, "names": ["id", "city"]}
    taken = read(api, **keys, read=advised)
    assert taken.rows == ROWS and "eclare" not in taken.notes
    assert "lost other lines to `read.skip_rows`" in read(api, **keys, read=advised | {"skip_rows": 1}).notes


def test_an_inner_list_that_has_more_is_doubted(serve, read):
    api = serve({"data": [{"id": 9, "lines": {"data": RECORDS, "has_more": True}}], "has_more": False})
    taken = read(api, records="data.*.lines.data")
    assert taken.rows == ROWS and "'lines.has_more' says that its list has more" in taken.notes
