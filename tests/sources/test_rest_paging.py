import pytest

from goldseam.codes.registry import Code
from tests.support.api import Answer
from tests.support.extracts import failure_of, take

ITEMS = [{"id": number} for number in range(1, 6)]
ALL = [1, 2, 3, 4, 5]


@pytest.fixture
def read(tmp_path):
    return lambda api, **entity: take(tmp_path, {"type": "rest", "url": api.url}, **{"path": "items", **entity})


def two_from(position):
    return ITEMS[int(position) : int(position) + 2]


def after(position):
    return int(position) + 2 if int(position) + 2 < len(ITEMS) else None


def test_an_api_that_sends_two_items_when_asked_for_a_hundred_gives_every_item_once(serve, read):
    pages = serve(lambda call: two_from(int(call.query["page"]) * 2 - 2))
    offsets = serve(lambda call: two_from(call.query["skip"]))
    assert read(pages, paginate={"type": "page", "size": 100}).ids == ALL
    assert read(offsets, paginate={"type": "offset", "param": "skip", "size": 100}).ids == ALL
    assert (pages.calls[0].query["per_page"], offsets.calls[0].query["limit"]) == ("100", "100")


@pytest.mark.parametrize("last", [None, {"data": None}, {"data": []}, {}, {"n": 0}, Answer(b"", 204), Answer({}, 404)])
def test_any_kind_of_empty_page_is_the_end(serve, read, last):
    assert read(serve({"data": ITEMS, "n": 5}, last), records="data", paginate={"type": "page"}).ids == ALL


@pytest.mark.parametrize(
    ("envelope", "paginate"),
    [
        ({"has_more": False}, {}),
        ({"meta": {"total_pages": 1}}, {}),
        ({"n": 5}, {"total": "n"}),
        ({"more": 0}, {"has_more": "more"}),
    ],
)
def test_a_reply_can_say_that_it_is_the_last(serve, read, envelope, paginate):
    assert read(serve({"data": ITEMS, **envelope}), records="data", paginate={"type": "page", **paginate}).ids == ALL


@pytest.mark.parametrize(
    ("second", "paginate", "code"),
    [
        ({"data": None, "errors": [{"message": "slow down"}]}, {}, Code.RAW_UNREADABLE),
        ({"message": "slow down"}, {}, Code.RAW_SCHEMA),
        ({"data": []}, {"total": "n"}, Code.RAW_UNREADABLE),
        (Answer({}, 404), {"total": "n"}, Code.RAW_DENIED),
        (Answer({}, 500), {}, Code.RAW_UNREACHABLE),
    ],
)
def test_a_broken_page_is_not_taken_for_the_end(serve, read, second, paginate, code):
    api = serve({"data": ITEMS, "n": 9}, second)
    assert failure_of(read, api, records="data", paginate={"type": "page", **paginate}).code is code


@pytest.mark.parametrize("paginate", [{}, {"next": "meta.next_cursor"}])
def test_cursors_are_followed(serve, read, paginate):
    def answer(call):
        position = call.query.get("cursor", 0)
        return {"data": two_from(position), "meta": {"next_cursor": after(position)}}

    assert read(serve(answer), paginate={"type": "cursor", **paginate}).ids == ALL


def test_the_last_records_id_can_be_the_cursor(serve, read):
    api = serve(lambda call: {"data": two_from(call.query.get("after", 0))})
    assert read(api, records="data", paginate={"type": "cursor", "param": "after", "next": "data.-1.id"}).ids == ALL


def test_an_empty_page_with_a_cursor_is_not_the_end(serve, read):
    api = serve({"data": [], "next": "a+b/="}, {"data": ITEMS, "next": ""})
    assert read(api, records="data", paginate={"type": "cursor"}).ids == ALL
    assert api.calls[1].query == {"cursor": "a+b/="}


@pytest.mark.parametrize("where", ["header", "next", "@odata.nextLink"])
def test_next_links_are_followed(serve, read, where):
    def answer(call):
        position = call.query.get("at", 0)
        link = after(position) and f"/items?f=a,b&at={after(position)}"
        if where == "header":
            return Answer(
                two_from(position), headers={"Link": f'</>; rel="first", <{link}>; rel="next"'} if link else {}
            )
        return {"value": two_from(position), where: link}

    api = serve(answer)
    assert read(api, paginate={"type": "next_link"}).ids == ALL
    assert api.calls[1].target == "/items?f=a,b&at=2"


@pytest.mark.parametrize("kind", ["page", "offset", "cursor", "next_link"])
def test_an_api_that_does_not_move_on_fails(serve, read, kind):
    api = serve(lambda call: {"data": ITEMS, "next": f"n{len(api.calls)}"})
    error = failure_of(read, api, records="data", paginate={"type": kind})
    assert error.code is Code.RAW_UNREADABLE and "repeats the records" in error.message and len(api.calls) == 2


def test_a_cursor_that_comes_round_again_fails(serve, read):
    api = serve(lambda call: {"data": [{"id": len(api.calls)}], "next": "ab"[len(api.calls) % 2]})
    assert "repeats the cursor" in failure_of(read, api, records="data", paginate={"type": "cursor"}).message


def test_endless_pages_stop_at_the_limit(serve, read):
    api = serve(lambda call: [{"id": call.query["page"]}])
    error = failure_of(read, api, paginate={"type": "page", "max_pages": 3})
    assert error.code is Code.RAW_UNREADABLE and "max_pages" in error.message and len(api.calls) == 3


def test_a_misspelt_pointer_does_not_cut_the_batch_short(serve, read):
    error = failure_of(read, serve({"data": ITEMS, "next_cursor": "x"}), paginate={"type": "cursor", "next": "nxt"})
    assert error.code is Code.CFG_INVALID and "next_cursor" in error.message


def test_the_cursor_is_sent_from_the_second_run_on_and_old_records_are_dropped(serve, read):
    times = ["2026-03-04T07:00:00+02:00", "2026-03-04T10:00:00+02:00", "2026-03-04T09:30:00+02:00", None]
    api = serve([{"id": number, "meta": {"at": at}} for number, at in enumerate(times, 1)])
    entity = {"path": "items?from={cursor}", "params": {"q": "at>{cursor}", "day": "{date}"}, "cursor": "meta.at"}
    first = read(api, **entity, lookback="1h")
    second = read(api, **entity, lookback="1h", since=first.cursor)
    start = "2026-03-04T09:00:00+02:00"
    assert [call.query for call in api.calls] == [
        {"day": "2026-03-04"},
        {"from": start, "q": f"at>{start}", "day": "2026-03-04"},
    ]
    assert (first.ids, second.ids, second.cursor) == ([1, 2, 3, 4], [2, 3, 4], times[1])


def test_a_cursor_that_no_record_has_is_a_changed_schema(serve, read):
    assert failure_of(read, serve(ITEMS), cursor="updated").code is Code.RAW_SCHEMA


@pytest.mark.parametrize("entity", [{"paginate": {"type": "page", "start": 0}}, {"params": {"page": "0"}}])
def test_pages_may_be_counted_from_zero(serve, read, entity):
    api = serve(lambda call: {"orders": two_from(int(call.query["page"]) * 2)})
    assert read(api, **{"paginate": {"type": "page"}, **entity}).ids == ALL


@pytest.mark.parametrize(
    ("document", "contract", "ids"),
    [
        ({"id": 7, "data": [{"id": 1}]}, None, [1]),
        ({"jsonrpc": "2.0", "id": 7, "result": [{"id": 1}, {"id": 2}]}, None, [1, 2]),
        ({"id": 7, "data": []}, None, []),
        ({"id": 7, "lines": [{"id": 1}]}, None, [7]),
        ({"id": 7, "data": [{"id": 1}]}, {"id": "int"}, [7]),
        ({"id": 7, "data": [{"id": 1, "n": 2}]}, {"id": "int", "n": "int"}, [1]),
        ({"people": [{"id": 1}], "count": 1}, None, [1]),
        ({"status": "ok", "data": [{"id": 1}]}, {"id": "int", "status": "string"}, [1]),
        ({"status": "ok", "data": []}, {"id": "int", "status": "string"}, []),
        ({"items": [], "took": 3}, None, []),
        ({"id": 7, "items": [{"id": 1}]}, None, [7]),
        ({"kind": "x", "items": [{"id": 1}]}, None, [1]),
        ({"page": {"rows": [{"id": 1}, {"id": 2}]}}, None, [1, 2]),
        ({"data": [{"id": 1}], "included": [{"id": 2}]}, None, [1]),
    ],
)
def test_a_reply_and_a_file_give_the_same_rows_and_outcome(serve, lakehouse, document, contract, ids):
    keys = {"allow_empty": True, **({"contract": {"columns": contract}} if contract else {})}
    lakehouse.write("landing/a.json", document)
    lakehouse.load({"filed": {"path": "a.json", **keys}})
    lakehouse.load({"asked": keys}, "Api", connection={"type": "rest", "url": serve(document).url})
    one, other = ((task.status, task.code, task.total_rows) for task in lakehouse.run().tasks)
    assert one == other and one[2] == len(ids)
    if ids:
        assert lakehouse.rows("bronze.asked") == lakehouse.rows("bronze.filed")
        assert lakehouse.rows("bronze.asked", "id") == [(str(each),) for each in ids]


@pytest.mark.parametrize(("records", "ids"), [("data", [("1",), ("2",)]), ("$", [("7",)])])
def test_a_reply_that_could_be_one_row_or_many_is_suspect_until_declared(serve, lakehouse, records, ids):
    connection = {"type": "rest", "url": serve({"id": 7, "data": ITEMS[:2]}).url}
    lakehouse.load({"t": {}}, connection=connection)
    guessed = lakehouse.run().tasks[0]
    assert guessed.code == "RAW-SUSPECT" and f"`records: {records}`" in guessed.message
    lakehouse.load({"t": {"records": records}}, connection=connection)
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("bronze.t", "id") == ids


def test_a_list_of_errors_is_never_taken_for_the_records(serve, read):
    assert "reports an error" in failure_of(read, serve({"errors": [{"id": 1}]})).message


@pytest.mark.parametrize(
    ("skus", "start", "landed", "is_suspect"),
    [("abcde", 0, "abccde", True), ("abcde", 1, "abcde", False), ("abbbc", 1, "abbbc", False)],
)
def test_records_with_no_id_that_overlap_at_a_seam_are_suspect(serve, read, skus, start, landed, is_suspect):
    api = serve(lambda call: [{"sku": sku} for sku in skus[max(int(call.query["offset"]), 1) - 1 :][:3]])
    taken = read(api, paginate={"type": "offset", "start": start})
    assert (taken.rows, "1 record came twice" in taken.notes) == ([(sku,) for sku in landed], is_suspect)


@pytest.mark.parametrize(("status", "is_advised"), [(400, True), (401, False)])
def test_a_bad_request_is_told_from_bad_credentials(serve, read, status, is_advised):
    assert ("refused the request itself" in failure_of(read, serve(Answer({}, status))).message) == is_advised
