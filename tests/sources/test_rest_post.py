"""POST: the body's types, what is filled into it, and paging in it."""

import json
import random
from urllib.parse import parse_qs, unquote

import pytest

from goldseam.config.reader import read_project
from goldseam.sources.rest.placeholders import Values, body_of, fits_a_path
from tests.support.api import Answer
from tests.support.extracts import DAY, failure_of, take

RECORDS = [{"id": number} for number in range(1, 6)]
QUERY = "query($after: String) { orders(after: $after) { edges { node {id} } pageInfo {endCursor hasNextPage} } }"


@pytest.fixture
def post(tmp_path):
    def run(api, body, since=None, connection=None, **entity):
        connection = {"type": "rest", "url": api.url, **(connection or {})}
        return take(tmp_path, connection, since, path="search", method="POST", body=body, **entity)

    return run


def load_with(lakehouse, entity):
    head = "domain: D\nsource: S\nconnection: {type: rest, url: 'http://127.0.0.1:9'}\nentities:\n"
    lakehouse.write("loads/a.yml", f"{head}  e: {entity}\n")
    return read_project(lakehouse.root)


def test_a_body_has_the_types_that_its_yaml_shows(lakehouse, monkeypatch):
    monkeypatch.setenv("N", "12")
    written = (
        "{n: 5, r: 1.10, on: true, none: {cursor: null}, text: '5', zip: 007, no: NO, day: 2026-01-05, in: [{n: -1}]}"
    )
    config = load_with(
        lakehouse, f"\n    method: post\n    body:\n      a: {written}\n      n: ${{N}}\n      t: '${{N}}'"
    )
    assert json.dumps(config.entities["D_S.e"].entity.body, default=repr) == (
        '{"a": {"n": 5, "r": "Decimal(\'1.10\')", "on": true, "none": {"cursor": null}, "text": "5", '
        '"zip": "007", "no": "NO", "day": "2026-01-05", "in": [{"n": -1}]}, "n": 12, "t": "12"}'
    )


def test_a_body_dates_its_entity_and_its_secrets_are_masked(lakehouse):
    config = load_with(lakehouse, "{method: POST, body: {in: {day: '{date}'}, password: hunter22}}")
    assert config.entities["D_S.e"].entity.is_dated
    assert config.redact("sent hunter22") == "sent ***"


@pytest.mark.parametrize(
    ("entity", "expected"),
    [
        ("{body: {a: 1}}", "needs `method: POST`"),
        ("{method: POST, body: {day: {date}}}", "Put it in quotes"),
        ("{method: DELETE}", "'GET' or 'POST'"),
        ("{method: POST, body: a=1}", "JSON or XML"),
        ("{paginate: {type: page, in: body}}", "needs a `body`"),
        ("{format: csv, paginate: {type: cursor, next: a}}", "csv has none"),
        ("{format: csv, records: a}", "does not apply"),
        ("{parent: {a: b}}", "needs `for_each`, or `records`"),
        ("{path: 'orders/{id}'}", "set `for_each`"),
    ],
)
def test_keys_that_cannot_work_are_named(lakehouse, entity, expected):
    assert expected in "\n".join(map(str, load_with(lakehouse, entity).problems))


def test_the_date_and_the_cursor_are_filled_in_and_a_first_run_leaves_the_cursor_out(serve, post):
    api = serve(RECORDS)
    body = {"day": "{date:%d.%m}", "where": {"id": {"gte": "{cursor}"}, "tags": []}, "as_text": "{cursor:text}"}
    assert post(api, body, cursor="id").cursor == "5"
    assert post(api, body, "4", cursor="id").ids == [4, 5]
    assert [call.json for call in api.calls] == [
        {"day": "04.03", "where": {"tags": []}},
        {"day": "04.03", "where": {"id": {"gte": 4}, "tags": []}, "as_text": "4"},
    ]
    assert (api.calls[0].method, api.calls[0].headers["Content-Type"]) == ("POST", "application/json")


@pytest.mark.parametrize(
    ("paginate", "body", "start"),
    [
        ({"type": "offset", "size": 2}, {"q": "x"}, lambda call: call.json["offset"] + call.json["limit"] - 2),
        ({"type": "page", "param": "at.page"}, {"at": {"page": 0}}, lambda call: call.json["at"]["page"] * 2),
        ({"type": "offset", "in": "query"}, {"q": "x"}, lambda call: int(call.query["offset"])),
        ({"type": "offset"}, None, lambda call: int(call.query["offset"])),
        ({"type": "cursor", "next": "last", "param": "after"}, {}, lambda call: call.json.get("after", 0)),
        ({"type": "cursor", "next": "data.-1.sort"}, {}, lambda call: call.json.get("cursor", [0])[0]),
        ({"type": "next_link", "next": "link"}, {"q": 1}, lambda call: int(call.query.get("p", 0)) * call.json["q"]),
    ],
)
def test_pages_are_turned_in_the_body_or_the_query(serve, post, paginate, body, start):
    def answer(call):
        page = [record | {"sort": [record["id"]]} for record in RECORDS[start(call) :][:2]]
        last = page[-1]["id"] if page else None
        return {"data": page, "last": last, "link": last and f"?p={last}"}

    taken = post(serve(answer), body, paginate=paginate, records="data")
    assert (taken.ids, taken.notes) == ([1, 2, 3, 4, 5], "")


def test_graphql_is_paged_in_its_variables_and_its_selections_are_left_alone(serve, post):
    def answer(call):
        start = int(call.json["variables"].get("after", "0"))
        edges = [{"node": record} for record in RECORDS[start:][:3]]
        return {"data": {"orders": {"edges": edges, "pageInfo": {"endCursor": "3", "hasNextPage": not start}}}}

    api, query = serve(answer), QUERY.replace("{id}", '{cursor} a(on: "{date}")')
    keys = {"records": "data.orders.edges.*.node", "paginate": {"type": "cursor", "param": "after"}}
    assert post(api, {"query": query, "variables": {"first": 3}}, **keys).ids == [1, 2, 3, 4, 5]
    assert api.calls[1].json == {"query": query.replace("{date}", str(DAY)), "variables": {"first": 3, "after": "3"}}


def test_errors_beside_records_are_doubted(serve, post):
    api = serve({"data": {"orders": RECORDS}, "errors": [{"message": "timeout"}]})
    assert "`errors` beside its records" in post(api, {"query": QUERY}, records="data.orders").notes


def test_an_api_that_ignores_the_page_in_the_body_is_named(serve, post):
    assert "paginate.in: query" in failure_of(post, serve(RECORDS), {}, paginate={"type": "page"}).message


def test_a_body_may_be_a_form_or_text(serve, post):
    api = serve(RECORDS)
    post(api, {"q": "a&b", "n": 1}, connection={"headers": {"Content-Type": "application/x-www-form-urlencoded"}})
    post(api, '{"day": "{date}", "n": 1.50}')
    post(api, "<q since='{cursor}'/>", "4", cursor="id")
    assert parse_qs(api.calls[0].body) == {"q": ["a&b"], "n": ["1"]}
    assert [call.body for call in api.calls[1:]] == ['{"day":"2026-03-04","n":1.50}', "<q since='4'/>"]
    assert Values(DAY, "'<", {}).in_body("<q>{cursor}</q>") == "<q>&#x27;&lt;</q>"
    assert "no cursor yet" in failure_of(post, api, "<q>{cursor}</q>", cursor="id").message


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (302, "POST"), (303, "GET"), (307, "POST")])
def test_a_redirect_keeps_the_body_unless_it_leads_to_a_result(serve, post, status, method):
    api = serve(Answer(status=status, headers={"Location": "/moved"}), RECORDS)
    post(api, {"q": 1})
    assert (api.calls[1].method, api.calls[1].body) == (method, '{"q":1}' if method == "POST" else "")


def test_a_body_goes_to_no_other_host(serve, post):
    other = serve(RECORDS)
    api = serve(Answer(status=307, headers={"Location": other.url}))
    assert "only to the connection's host" in failure_of(post, api, {"q": 1}).message
    assert not other.calls


@pytest.mark.parametrize("seed", range(5))
def test_any_value_stays_a_value(seed):
    chance = random.Random(seed)
    pieces = ["{cursor}", "{date}", "{b}", *"/\\?#&%\"'<{}é .\n0", "..", "%2F"]
    for _ in range(200):
        text = "x" + "".join(chance.choices(pieces, k=chance.randrange(6)))
        values = Values(DAY, "7", {"a": text, "b": "other"})
        first, second, third = values.in_path("p/{a}/q").split("/")
        assert (first, unquote(second), third) == ("p", text, "q") and not set(second) & set("?#\\")
        assert not fits_a_path(f"{text}/../b")
        body = values.in_body(body_of({"query": 'query { f(x: "{a}") {a} }', "variables": {"v": ["{a}"]}}))
        assert body == {"query": f"query {{ f(x: {json.dumps(text)}) {{a}} }}", "variables": {"v": [text]}}
