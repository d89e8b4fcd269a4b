"""An API gives every page, or the outcome is not OK. One that is whole stays OK."""

import pytest

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import doubts_among
from goldseam.sources.base import Plan
from goldseam.sources.rest.source import RestSource
from tests.support.api import Answer
from tests.support.extracts import context_for, failure_of

ITEMS = [{"id": number} for number in range(1, 6)]
TWO = ITEMS[:2]
ALL = [1, 2, 3, 4, 5]


@pytest.fixture
def read(tmp_path):
    """Returns the ids that an API gave, and the text of the doubts."""

    def run(api, **entity):
        source = RestSource(context_for(tmp_path, {"type": "rest", "url": api.url}, path="items", **entity))
        ids = [int(record["id"]) for part in source.read(Plan()) for record in part.records]
        return ids, " ".join(map(str, doubts_among(source.notes)))

    return run


def beside(**fields):
    return {"data": TWO, **fields}, "data"


def headed(**headers):
    return Answer(TWO, headers={name.replace("_", "-"): value for name, value in headers.items()}), None


def graph(**page_info):
    issues = {"nodes": TWO, "pageInfo": page_info}
    others = {"stars": {"totalCount": 900}, "forks": {"nodes": TWO, "pageInfo": {"hasNextPage": True}}}
    return {"data": {"repository": {"issues": issues, **others}}}, "data.repository.issues.nodes"


def page_of(number, size=2):
    return ITEMS[number * size : number * size + size] if number >= 0 else []


SHOWING_MORE = [
    ({"totalSize": 5, "done": False, "nextRecordsUrl": "/query/01g-2", "records": TWO}, None),
    ({"done": False, "records": TWO}, None),
    ({"value": TWO, "@odata.nextLink": "/items?$skip=2"}, None),
    ({"value": TWO, "@odata.count": 5}, None),
    ({"d": {"results": TWO, "__next": "/items?$skiptoken=2"}}, "d.results"),
    ({"_embedded": {"orders": TWO}, "_links": {"next": {"href": "/2"}}}, "_embedded.orders"),
    ({"content": TWO, "last": False}, "content"),
    ({"hits": {"total": {"value": 5, "relation": "eq"}, "hits": TWO}}, "hits.hits"),
    ({"id": 1, "result": {"items": TWO, "total": 5}}, "result.items"),
    ({"users": TWO, "totalUsers": 5}, "users"),
    ([{"page": 1, "pages": 3}, TWO], "[1]"),
    graph(hasNextPage=True, endCursor="abc"),
    beside(has_more=True),
    beside(has_more=False, total=5),
    beside(id="request-7", total=5),
    beside(count=5),
    beside(links={"self": "/1", "next": "/2"}),
    beside(links=[{"rel": "self", "href": "/1"}, {"rel": "next", "href": "/2"}]),
    beside(meta={"page": {"total-pages": 3}}),
    beside(meta={"current_page": 1, "last_page": 3}),
    beside(paging={"next": {"after": "2"}}),
    beside(response={"Pagination": {"NextToken": "abc"}}),
    beside(additional_data={"pagination": {"more_items_in_collection": True}}),
    beside(LastEvaluatedKey={"id": {"N": "2"}}),
    beside(exceededTransferLimit=True),
    beside(offset="itr3/rec2"),
    beside(cursor="abc"),
    beside(limit=2, offset=0),
    headed(X_Total_Count="5"),
    headed(X_WP_TotalPages="3"),
    headed(X_Next_Page="2"),
    headed(Content_Range="items 0-1/5"),
    headed(x_ms_continuation="abc"),
    headed(X_Pagination='{"TotalCount": 5}'),
    headed(Link='</2>; REL="next"'),
]
WHOLE = [
    ({"totalSize": 2, "done": True, "records": TWO}, None),
    ({"id": 7, "total": 42, "next": "pack", "done": False, "lines": TWO}, "lines"),
    ({"data": [{**item, "total": 90, "next": "/2", "has_more": True} for item in TWO]}, None),
    ([{**item, "total": 90, "next": "/2"} for item in TWO], None),
    ({"content": TWO, "last": True, "size": 20, "totalPages": 1, "totalElements": 2}, "content"),
    graph(hasNextPage=False, endCursor="abc"),
    beside(count=2, next=None, previous=None),
    beside(total=2, page=1, per_page=2, cursor="abc"),
    beside(has_more=False, next_cursor="abc"),
    beside(next_cursor="", next_page=0, limit=2),
    beside(links={"self": "/1", "last": "/1", "next": {"href": None}}),
    beside(paging={"cursors": {"before": "a", "after": "b"}}),
    beside(paging={"count": 10, "start": 0, "total": 2}),
    beside(summary={"total": 1200}, next_update="2026-03-05", nextSyncToken="abc", offset=0, limit=100),
    headed(X_Total_Count="2", X_Next_Page="", X_RateLimit_Limit="60"),
    headed(Content_Range="0-1/*"),
    headed(Link='</0>; rel="prev"; title="a, </2>; rel=next"'),
    headed(Link='</2>; rel="next"; results="false"'),
]


@pytest.mark.parametrize(("answer", "records"), SHOWING_MORE)
def test_a_reply_that_shows_more_is_suspect_until_paging_is_declared(serve, read, answer, records):
    api = serve(answer)
    ids, doubts = read(api, records=records)
    assert ids == [1, 2] and "`paginate: none`" in doubts
    assert read(api, records=records, paginate="none") == ([1, 2], "")


@pytest.mark.parametrize("paginate", [None, {"type": "cursor"}, {"type": "next_link"}])
@pytest.mark.parametrize(("answer", "records"), WHOLE)
def test_a_reply_that_is_whole_raises_no_doubt(serve, read, answer, records, paginate):
    assert read(serve(answer), records=records, paginate=paginate) == ([1, 2], "")


def test_a_reply_that_is_one_record_may_have_any_fields(serve, read):
    assert read(serve({"id": 7, "total": 90, "next": "/8", "has_more": True})) == ([7], "")


def test_a_page_that_is_as_full_as_was_asked_for_is_suspect(serve, read):
    assert "fills the page" in read(serve(TWO), params={"per_page": "2"})[1]
    assert read(serve(TWO), params={"per_page": "3"}) == ([1, 2], "")
    assert read(serve({"data": TWO, "count": 50}), params={"count": "50"}) == ([1, 2], "")


@pytest.mark.parametrize(("paginate", "rows"), [({"type": "next_link"}, 5), ("none", 2), (False, 2)])
def test_salesforce_is_suspect_until_it_is_told_to_read_on_or_not(serve, lakehouse, paginate, rows):
    def answer(call):
        number = int(call.path.partition("01g-")[2] or 0)
        link = {"nextRecordsUrl": f"/query/01g-{number + 1}"} if number < 2 else {}
        return {"totalSize": 5, "done": not link, **link, "records": page_of(number)}

    connection = {"type": "rest", "url": serve(answer).url}
    entity = {"path": "query", "contract": {"columns": {"id": "int"}}}
    lakehouse.load({"t": entity}, connection=connection)
    first = lakehouse.run().tasks[0]
    assert (first.status, first.code) == ("WARN", "RAW-SUSPECT") and "{type: next_link}" in first.message
    lakehouse.load({"t": {**entity, "paginate": paginate}}, connection=connection)
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t") == [(each,) for each in ALL[:rows]]


@pytest.mark.parametrize(
    "header",
    [
        '<{}>; REL="next"',
        "<{}>;Rel=NEXT",
        '<{}>; rel="next last"',
        '<{}>; title="a, b; c=d"; rel="next"',
        '</no>; title="\\"; rel=next, <"; rel="prev", <{}>; rel="next"; title="x=y"',
        "</no>; rel=first,<{}>; type=application/json; rel='next'",
    ],
)
def test_every_spelling_of_a_link_header_is_followed(serve, read, header):
    def answer(call):
        number = int(call.query.get("p", 0))
        link = header.format(f"/items?f=a,b;c&p={number + 1}")
        return Answer(page_of(number), headers={"Link": link} if number < 2 else {})

    assert read(serve(answer), paginate={"type": "next_link"}) == (ALL, "")


def test_a_cursor_is_found_at_the_depth_of_the_records(serve, read):
    def answer(call):
        number = int(call.query.get("cursor", 0))
        info = {"hasNextPage": number < 2, "endCursor": str(number + 1)}
        return {"data": {"orders": {"totalCount": 5, "nodes": page_of(number), "pageInfo": info}}}

    assert read(serve(answer), paginate={"type": "cursor"}) == (ALL, "")


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("told", ["nothing", "total", "declared total", "total_pages", "last"])
def test_a_page_zero_is_not_lost(serve, read, told, size):
    def answer(call):
        number, pages = int(call.query["page"]), -(-5 // size)
        fields = {"total": 5, "total_pages": pages, "last": number >= pages - 1, "nothing": None}
        return {"data": page_of(number, size), (key := told.removeprefix("declared ")): fields[key]}

    api, paginate = serve(answer), {"type": "page", **({"total": "total"} if told == "declared total" else {})}
    ids, doubts = read(api, paginate=paginate)
    assert sorted(ids) == ALL and "`paginate.start: 0`" in doubts
    assert read(api, paginate={**paginate, "start": 0}) == (ALL, "")


@pytest.mark.parametrize(
    "page_zero",
    [[], TWO, [{"id": 1, "at": "now"}], ITEMS, ITEMS[4:], {"error": "no"}, *(Answer({}, s) for s in (400, 404, 500))],
)
def test_an_api_that_counts_from_one_gives_each_record_once_whatever_page_zero_is(serve, read, page_zero):
    api = serve(lambda call: page_of(int(call.query["page"]) - 1) if call.query["page"] != "0" else page_zero)
    assert read(api, paginate={"type": "page"}) == (ALL, "")


def test_page_zero_is_asked_for_only_while_the_start_is_in_doubt(serve, read):
    def answer(call):
        return Answer({}, 503) if call.query["page"] == "0" else page_of(int(call.query["page"]) - 1)

    assert "`paginate.start: 1`" in read(serve(answer), paginate={"type": "page"})[1]
    assert read(serve(answer), paginate={"type": "page", "start": 1}) == (ALL, "")
    assert read(serve(lambda call: {"data": answer(call), "total": 5}), paginate={"type": "page"}) == (ALL, "")


def test_a_capped_page_size_that_skips_records_is_suspect(serve, read):
    def answer(call, step):
        start = (int(call.query["page"]) - 1) * step
        return Answer(ITEMS[start : start + 2] if start >= 0 else [], headers={"X-Total-Count": 5})

    paginate = {"type": "page", "size": 100}
    assert read(serve(lambda call: answer(call, 2)), paginate=paginate) == (ALL, "")
    assert "'X-Total-Count' counts 5" in read(serve(lambda call: answer(call, 100)), paginate=paginate)[1]


@pytest.mark.parametrize("kind", ["page", "offset"])
def test_a_404_is_the_end_only_if_nothing_lies_beyond_it(serve, read, kind):
    def answer(call, missing):
        number = int(call.query["page"]) - 1 if kind == "page" else -(-int(call.query["offset"]) // 2)
        return page_of(number) if page_of(number) and number != missing else Answer({}, 404)

    assert read(serve(lambda call: answer(call, None)), paginate={"type": kind}) == (ALL, "")
    assert failure_of(read, serve(lambda call: answer(call, 1)), paginate={"type": kind}).code is Code.RAW_UNREACHABLE


@pytest.mark.parametrize("fields", [{"pages": 2}, {"has_more": True}, {"nextPageToken": "a"}])
def test_a_404_for_a_page_that_was_promised_fails(serve, read, fields):
    api = serve({"data": TWO, **fields}, Answer({}, 404))
    assert failure_of(read, api, paginate={"type": "page"}).code is Code.RAW_DENIED


@pytest.mark.parametrize(
    ("answers", "paginate"),
    [
        ([{"data": TWO, "total": 5}, Answer({}, 404)], {"type": "page"}),
        ([{"data": TWO, "total": 5}, {"data": [], "total": 0}], {"type": "offset"}),
        ([{"data": TWO, "total": 5, "next": "a"}, {"data": ITEMS[2:4], "next": None}], {"type": "cursor"}),
        ([{"data": TWO, "links": {"prev": None, "next": "/2"}}], {"type": "next_link", "next": "links.prev"}),
        ([{"data": TWO, "meta": {"weiter": "a"}}], {"type": "cursor", "next": "weiter"}),
        ([{"data": TWO, "folge": "a"}], {"type": "cursor", "next": "meta.next", "size": 2}),
        ([{"data": TWO, "cursor": "a"}], {"type": "cursor"}),
        ([{"data": TWO, "total": 5}], {"type": "next_link", "next": "nxt"}),
        ([{"data": TWO, "n": 2, "has_more": True}], {"type": "offset", "total": "n"}),
        ([{"data": TWO, "done": False}], {"type": "offset", "has_more": "done"}),
        ([TWO, ITEMS[1:3], []], {"type": "offset"}),
    ],
)
def test_paging_that_ends_short_or_overlaps_is_suspect_until_the_check_is_off(serve, read, answers, paginate):
    assert "`paginate.check_end: false`" in read(serve(*answers), paginate=paginate)[1]
    assert read(serve(*answers), paginate={**paginate, "check_end": False})[1] == ""


def test_pages_may_overlap_where_a_key_drops_the_repeats(serve, read):
    contract = {"key": ["id"], "columns": {"id": "int"}}
    assert read(serve(TWO, ITEMS[1:3], []), paginate={"type": "offset"}, contract=contract) == ([1, 2, 2, 3], "")


@pytest.mark.parametrize(("fields", "paginate"), [({"total_pages": 3}, {}), ({"n": 5}, {"total": "n"})])
def test_a_next_link_on_the_last_of_the_counted_pages_is_passed_over(serve, read, fields, paginate):
    api = serve(lambda call: {"data": page_of(int(call.query["page"]) - 1), "next": "/on", **fields})
    assert read(api, paginate={"type": "page", **paginate}) == (ALL, "")


def test_a_total_that_names_the_pages_own_count_is_suspect(serve, read):
    api = serve(lambda call: {"data": page_of(int(call.query["page"]) - 1), "next": "/on", "n": 2})
    assert "'next' points to a next page" in read(api, paginate={"type": "page", "total": "n"})[1]


def test_a_later_start_is_no_shortfall(serve, read):
    api = serve(lambda call: {"data": page_of(int(call.query["page"]) - 1), "total": 5})
    assert read(api, paginate={"type": "page", "start": 2}) == ([3, 4, 5], "")


@pytest.mark.parametrize(("later", "is_suspect"), [(4, True), (5, False)])
def test_a_total_that_falls_between_pages_is_suspect(serve, read, later, is_suspect):
    api = serve({"data": TWO, "total": 5}, {"data": ITEMS[7 - later :], "total": later}, {"data": [], "total": later})
    assert ("its total fell" in read(api, paginate={"type": "offset"})[1]) == is_suspect


def test_a_page_that_is_not_ready_is_not_the_end(serve, read):
    api = serve(TWO, Answer(b"", 202))
    assert failure_of(lambda: read(api, paginate={"type": "page"})).code == Code.RAW_UNREACHABLE


def failing_on_page_two(first, second):
    return lambda call: second if call.query["page"] == "2" else {**first, "data": TWO}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"success": True}, {"success": False, "data": None, "message": "Internal error"}),
        ({"status": "ok"}, {"status": "ERROR", "data": []}),
        ({"ok": True}, {"ok": False}),
    ],
)
def test_a_page_that_reports_a_failure_is_not_the_last(serve, read, first, second):
    api, paging = serve(failing_on_page_two(first, second)), {"type": "page", "start": 1}
    with pytest.raises(LoadError, match=r"page 2 of items has no records, and .* reports a failure"):
        read(api, records="data", paginate=paging)
    assert read(api, records="data", paginate=paging | {"check_end": False}) == ([1, 2], "")


@pytest.mark.parametrize(("code", "doubted"), [(50012, True), (0, False)])
def test_an_empty_page_with_another_status_is_doubted(serve, read, code, doubted):
    api = serve(failing_on_page_two({"code": 0}, {"code": code, "data": []}))
    ids, doubts = read(api, records="data", paginate={"type": "page", "start": 1})
    assert (ids, "another 'code' than the first" in doubts, bool(doubts)) == ([1, 2], doubted, doubted)


@pytest.mark.parametrize(
    ("field", "entity"), [("id", {}), ("No", {"contract": {"key": "no", "columns": {"no": "int"}}})]
)
def test_a_record_that_moves_to_the_end_does_not_count_twice_towards_the_total(serve, read, field, entity):
    def answer(call):
        offset = int(call.query["offset"])
        numbers = ([2, 3, 4, 5, 1] if offset else ALL)[offset : offset + 2]
        return {"data": [{"id": offset + place, field: n, "at": offset} for place, n in enumerate(numbers)], "total": 5}

    assert (
        "counts 5, and 1 came twice. A record may have moved"
        in read(serve(answer), paginate={"type": "offset", "total": "total"}, **entity)[1]
    )


def test_ids_that_repeat_within_a_page_tell_nothing(serve, read):
    rows = [{"id": 1, "line": line} for line in range(4)]
    api = serve(lambda call: {"data": rows[int(call.query["offset"]) :][:2], "total": 4})
    assert read(api, paginate={"type": "offset"}) == ([1, 1, 1, 1], "")


def test_the_advice_for_missed_pages_takes_a_cursor_back(serve, lakehouse):
    def newest_first(call):
        number = int(call.query.get("page", 1))
        return {"data": ITEMS[::-1][2 * number - 2 : 2 * number], "has_more": number < 3}

    connection = {"type": "rest", "url": serve(newest_first).url}
    entity = {"mode": "incremental", "cursor": "id", "contract": {"key": "id", "columns": {"id": "int"}}}
    lakehouse.load({"t": entity}, connection=connection)
    assert "`goldseam reset-cursor Sales_Shop.t` first" in lakehouse.run().tasks[0].message
    lakehouse.load({"t": entity | {"paginate": {"type": "page", "start": 1}}}, connection=connection)
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert (lakehouse.run().status, lakehouse.rows("silver.t")) == ("OK", [(number,) for number in ALL])


BLANK = Answer(b"")


@pytest.mark.parametrize(
    ("answers", "kind"),
    [
        ([{"data": TWO, "has_more": True}, BLANK], "page"),
        ([{"data": TWO, "has_more": True, "next": "a"}, BLANK], "cursor"),
        ([{"data": TWO}, Answer({"data": []}, 202)], "offset"),
        ([{"data": TWO}, {"data": None, "errorCode": 504}], "offset"),
    ],
)
def test_a_page_that_was_cut_off_or_is_not_ready_is_worth_another_attempt(serve, read, answers, kind):
    assert failure_of(read, serve(*answers), paginate={"type": kind}).code is Code.RAW_UNREACHABLE


@pytest.mark.parametrize(
    ("answers", "kind", "is_suspect"),
    [
        ([{"data": TWO, "next_cursor": "a"}, BLANK], "cursor", True),
        ([{"data": TWO}, BLANK], "offset", True),
        ([{"data": TWO, "total": 2}, BLANK], "offset", False),
        ([Answer({"data": TWO}, 202), Answer({"data": []}, 202)], "offset", False),
        ([{"data": TWO, "errmsg": "fine"}, {"data": [], "errmsg": "fine"}], "offset", False),
    ],
)
def test_an_end_that_may_be_an_error_is_suspect(serve, read, answers, kind, is_suspect):
    ids, doubts = read(serve(*answers), paginate={"type": kind})
    assert (ids, "no body" in doubts, bool(doubts)) == ([1, 2], is_suspect, is_suspect)


@pytest.mark.parametrize(("again", "is_suspect"), [({"id": 1, "at": 9}, True), ({"id": 2}, False)])
def test_a_record_that_comes_again_changed_is_suspect_with_no_total(serve, read, again, is_suspect):
    contract = {"key": "id", "columns": {"id": "int"}}
    doubts = read(serve(TWO, [again, ITEMS[3]], []), paginate={"type": "page", "start": 1}, contract=contract)[1]
    assert ("1 came again" in doubts, bool(doubts)) == (is_suspect, is_suspect)
