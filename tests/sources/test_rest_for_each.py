"""Child endpoints: one request for each row of another entity."""

import random
import threading
import time
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from goldseam.config.reader import read_project
from goldseam.sources.base import ParentRow, Plan
from goldseam.sources.loader import Loader
from goldseam.sources.rest import client
from goldseam.sources.rest.children import in_order
from tests.support.api import Answer
from tests.support.extracts import context_for, failure_of
from tests.support.formats import LocalEngine, scanned

ORDERS = {"path": "orders", "contract": {"key": ["id"], "max_reject_ratio": 0, "columns": {"id": "long", "at": "int"}}}
LINES = {
    "for_each": "orders",
    "path": "orders/{id}/lines",
    "parent": {"order_id": "id"},
    "contract": {"key": ["order_id", "n"], "columns": {"order_id": "long", "n": "int"}},
}
INCREMENTAL = {"mode": "incremental", "cursor": "at"}


class Shop:
    """Each order has two lines. `broken` answers in place of a path's own reply."""

    def __init__(self, serve, lakehouse):
        self.orders, self.broken, self.lakehouse = [], {}, lakehouse
        self.api = serve(self._answer)

    def _answer(self, call):
        return self.broken.get(call.path, self.orders if call.path == "/orders" else [{"n": 1}, {"n": 2}])

    def load(self, orders=(), lines=(), **more):
        entities = {"lines": LINES | dict(lines), "orders": ORDERS | dict(orders), **more}
        self.lakehouse.load(entities, connection={"type": "rest", "url": self.api.url}, retries=0)

    def add(self, *ids):
        self.orders += [{"id": each, "at": each} for each in ids]

    def run(self, *entities, day=None):
        self.api.calls.clear()
        self.result = self.lakehouse.run(day, *(f"Sales_Shop.{name}" for name in entities))
        return self.result.tasks[0]

    @property
    def asked(self):
        return sorted(int(call.path.split("/")[2]) for call in self.api.calls if call.path.endswith("/lines"))

    @property
    def loaded(self):
        return sorted({order for order, _ in self.lakehouse.rows("silver.lines", "order_id", "n")})


@pytest.fixture
def shop(serve, lakehouse):
    return Shop(serve, lakehouse)


@pytest.fixture
def ask(tmp_path):
    def run(api, ids, connection=(), **entity):
        entity = {"for_each": "orders", "path": "o/{id}", "parent": {"order": "id"}} | entity
        loader = Loader(
            context_for(tmp_path, {"type": "rest", "url": api.url, **dict(connection)}, **entity), LocalEngine()
        )
        extract = loader.read(
            Plan(parent_rows=[ParentRow(f"row {at}", {"id": each}) for at, each in enumerate(ids, 1)])
        )
        return scanned(extract.parts[0], tmp_path).rows, "\n".join(map(str, extract.notes))

    return run


def test_children_and_their_children_load_after_their_parents(shop, lakehouse):
    shop.orders = [{"id": 1, "at": 1, "Buyer": {"no": "a/b"}}, {"id": 2, "at": 2, "Buyer": {"no": "a/b"}}]
    shop.broken["/buyers/a%2Fb"] = Answer(b"name,city\nAda,Bern\n", headers={"Content-Type": "text/csv"})
    buyers = {"for_each": "orders", "path": "buyers/{buyer.no}", "parent": {"no": "buyer.no"}}
    taxes = {"for_each": "lines", "method": "POST", "body": {"order": "{order_id}", "line": "{n:text}"}}
    shop.load(buyers=buyers, taxes=taxes)
    assert shop.run().status == shop.result.status == "OK"
    assert lakehouse.rows("silver.lines", "order_id", "n") == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert lakehouse.rows("bronze.buyers") == [("Ada", "Bern", "a/b")]
    assert {"order": 2, "line": "1"} in [call.json for call in shop.api.calls if call.body]


def test_a_child_needs_its_parents_batch_and_a_repair_completes_it(shop, lakehouse):
    shop.add(1, 2)
    shop.load()
    alone = shop.run("lines")
    assert (alone.code, alone.next_command) == ("RAW-EMPTY", "goldseam run Sales_Shop.orders Sales_Shop.lines")
    shop.broken = {"/orders": Answer(status=500)}
    assert shop.run().state == "upstream_failed"
    shop.broken = {"/orders/2/lines": Answer(status=404)}
    failed = lakehouse.project.repair(shop.result.run_id).tasks[0]
    assert failed.code == "RAW-DENIED" and "row 2 of bronze.orders" in failed.message
    shop.broken = {}
    shop.add(3)
    assert lakehouse.project.repair(shop.result.run_id).status == "OK"
    assert shop.loaded == [1, 2]


def test_an_empty_parent_gives_an_empty_child_and_a_doubted_one_a_doubted_child(shop):
    shop.load({"allow_empty": True})
    assert shop.run().status == shop.run("lines").status == "OK"
    shop.broken = {"/orders": {"data": [{"id": 1, "at": 1}], "has_more": True}}
    assert "orders is RAW-SUSPECT" in shop.run().message


def test_a_dated_parent_dates_its_child(shop, lakehouse):
    shop.api._answer = lambda call: [{"id": call.query["d"], "at": 1}] if call.query else [{"n": 1}]
    shop.load({"params": {"d": "{date:%d}"}})
    assert lakehouse.run(5, "+Sales_Shop.lines", through="2026-01-06").status == "OK"
    assert sorted(lakehouse.sql("SELECT order_id, _batch_id FROM bronze.lines")) == [
        ("05", "2026-01-05"),
        ("06", "2026-01-06"),
    ]


def test_a_child_catches_up_on_every_batch_of_an_incremental_parent(shop, lakehouse):
    shop.load(INCREMENTAL)
    for order in (1, 2):
        shop.add(order)
        shop.run("orders")
    assert (shop.run("lines").status, shop.asked) == ("OK", [1, 2])
    assert (shop.run().status, shop.asked) == ("OK", [])
    shop.add(3)
    shop.broken = {"/orders/3/lines": Answer(status=503)}
    assert shop.run().code == "RAW-UNREACHABLE"
    shop.broken = {}
    shop.add(4)
    assert (shop.run().status, shop.asked, shop.loaded) == ("OK", [3, 4], [1, 2, 3, 4])
    lakehouse.project.reset_cursor("Sales_Shop.lines")
    assert (shop.run("lines").status, shop.asked) == ("OK", [1, 2, 3, 4])
    shop.load(INCREMENTAL, {"mode": "snapshot", "table": "whole"})
    assert (shop.run("lines").status, shop.asked) == ("OK", [1, 2, 3, 4])


def test_a_child_may_poll_a_snapshot_parent(shop):
    shop.add(1)
    shop.load(lines={"mode": "incremental"})
    assert [(shop.run().status, shop.asked), (shop.run("lines").status, shop.asked)] == [("OK", [1])] * 2


def test_a_batch_that_is_accepted_late_is_still_asked_for(shop, lakehouse):
    def load(least):
        columns = {"id": {"type": "long", "min": least}, "at": "int"}
        shop.load(INCREMENTAL | {"contract": ORDERS["contract"] | {"columns": columns}})

    load(2)
    shop.add(1)
    held = shop.run("orders").batch_id
    assert "not accepted yet" in shop.run("lines").message
    lakehouse.project.dismiss("Sales_Shop.orders", batch=held, reason="too low")
    shop.add(2)
    assert (shop.run().status, shop.asked) == ("OK", [2])
    load(1)
    lakehouse.project.replay("Sales_Shop.orders", batch=held)
    assert (shop.run("lines").status, shop.asked) == ("OK", [1])
    assert (shop.run("lines").status, shop.asked) == ("OK", [])


def test_a_field_that_the_parent_lacks_is_named(shop):
    shop.add(1)
    shop.load(lines={"path": "orders/{idd}/lines"})
    assert "Did you mean 'id'" in shop.run().message


@pytest.mark.parametrize(
    ("orders", "lines", "expected"),
    [
        ({}, {"for_each": "order"}, "Did you mean 'orders'"),
        ({}, {"for_each": "lines"}, "lines -> lines"),
        ({"for_each": "lines", "path": "{n}"}, {}, "lines -> orders -> lines"),
        ({}, {"path": "lines"}, "needs a field"),
        ({}, {"path": "https://{id}.example.com/"}, "cannot take its host"),
        ({"enabled": False}, {}, "is parked"),
        (INCREMENTAL, {"contract": {"columns": {"n": "int"}}}, "would double"),
        (INCREMENTAL, INCREMENTAL, "`cursor` is not used"),
        ({"contract": {"columns": {"id": {"type": "long", "sensitive": True}}}}, {}, "Mark order_id as sensitive"),
    ],
)
def test_what_cannot_work_is_named_with_the_config(shop, lakehouse, orders, lines, expected):
    shop.load(orders, lines)
    assert expected in "\n".join(map(str, read_project(lakehouse.root).problems))


def test_values_are_encoded_and_cannot_leave_their_place_in_the_path(serve, ask):
    api, good = serve(lambda call: [{"got": unquote(call.path[3:])}]), ["a/b", "?x=1#", "//evil", "{date}", "é 1"]
    rows, notes = ask(api, [*good, "..", "a/../..", "", None])
    assert rows == [(each, each) for each in good]
    assert "no usable id, as in row 6" in notes and "on_not_found: skip" in notes


def test_a_404_is_passed_over_only_when_declared_and_never_for_a_later_page(serve, ask):
    api = serve(lambda call: Answer(status=404) if "2" in call.target else {"data": [{"n": 1}], "next": "?p=2"})
    keys = {"on_not_found": "skip", "records": "data"}
    assert ask(api, ["1", "2"], **keys, paginate="none") == ([("1", "1")], "o/{id} was not found for 1 row of orders.")
    assert "row 1" in failure_of(ask, api, ["1"], **keys, paginate={"type": "next_link"}).message


def test_a_reply_of_another_shape_than_the_rest_is_doubted(serve, ask):
    api = serve(lambda call: [{"n": 1}] if call.path == "/o/1" else {"message": "No such order"})
    assert "differ in shape" in ask(api, ["1", "2"])[1]


def test_a_parent_column_never_hides_the_childs_own(serve, ask):
    assert "'Order' of their own" in failure_of(ask, serve([{"Order": 1}]), ["1"]).message


def test_requests_run_together_up_to_the_limit_and_share_one_token(serve, ask):
    together, running, most = threading.Barrier(3, timeout=20), set(), []

    def answer(call):
        running.add(call.path)
        most.append(len(running))
        together.wait()
        running.remove(call.path)
        return [{"n": 1}] if call.headers["Authorization"] == "Bearer 2" else Answer(status=401)

    issuer = serve({"access_token": "1"}, {"access_token": "2"}, {"access_token": "3"})
    auth = {"type": "oauth", "token_url": issuer.url, "client_id": "a", "client_secret": "b"}
    rows, _ = ask(serve(answer), list("abcdef"), {"auth": auth, "concurrency": 3})
    assert ([order for _, order in rows], max(most), len(issuer.calls)) == (list("abcdef"), 3, 2)


def test_no_thread_sends_while_one_waits_for_a_rate_limit(serve, ask, monkeypatch):
    both, waiting, during = threading.Barrier(2, timeout=20), threading.Event(), []

    def answer(call):
        if not waiting.is_set():
            both.wait()
            if call.path == "/o/a":
                return Answer(status=429, headers={"Retry-After": "1"})
        waiting.wait(20)
        return [{"n": 1}]

    def sleep(_):
        waiting.set()
        time.sleep(0.2)
        during.extend(api.calls[2:])

    monkeypatch.setattr(client, "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))
    api = serve(answer)
    assert (len(ask(api, list("abcd"), concurrency=2)[0]), during) == (4, [])


@pytest.mark.parametrize("seed", range(10))
def test_jobs_yield_in_order_and_a_failure_ends_them_all(seed):
    chance = random.Random(seed)
    sizes, failing = [chance.randrange(9) for _ in range(30)], chance.randrange(40)

    def job(number):
        yield from ((number, at) for at in range(sizes[number]))
        if number == failing:
            raise KeyError

    found = []
    try:
        for item in in_order((lambda n=n: job(n) for n in range(30)), chance.randrange(1, 6)):
            found += [item]
    except KeyError:
        found.append("failed")
    expected = [(n, at) for n, size in enumerate(sizes[: failing + 1]) for at in range(size)]
    assert found == expected + ["failed"] * (failing < 30)
    assert not [each for each in threading.enumerate() if each.name.startswith("goldseam-for-each")]


def odd_one_out(serve, odd, usual=None):
    return serve(lambda call: odd if call.path == "/o/2" else usual or {"data": [{"n": 1}]})


@pytest.mark.parametrize(
    "odd", [{"data": None, "errorMessage": "backend timeout", "errorCode": 504}, Answer({"data": []}, 202)]
)
def test_a_reply_that_asks_for_another_attempt_is_no_empty_list(serve, ask, odd):
    error = failure_of(ask, odd_one_out(serve, odd), ["1", "2"], records="data")
    assert error.code == "RAW-UNREACHABLE" and "row 2" in error.message


@pytest.mark.parametrize(
    ("odd", "is_suspect"),
    [
        (Answer(b""), True),
        ({"data": None, "errorMessage": "Kaputt"}, True),
        ({"data": [], "message": "Too many requests"}, True),
        (Answer(b"", 204), False),
        ({"data": None, "errorMessage": None, "errorCode": 0}, False),
        ({"data": [], "errmsg": "ok", "message": "This order has no lines"}, False),
        ({"data": [], "errorMessage": "No records found."}, False),
        ({"data": [], "code": "500", "description": "Failed payments"}, False),
    ],
)
def test_an_empty_reply_that_may_be_an_error_is_doubted(serve, ask, odd, is_suspect):
    rows, notes = ask(odd_one_out(serve, odd), ["1", "2"], records="data")
    assert (rows, "first for row 2" in notes, bool(notes)) == ([("1", "1")], is_suspect, is_suspect)


@pytest.mark.parametrize(
    ("odd", "columns", "is_suspect"),
    [
        ({"message": "Too many requests"}, None, True),
        ({"error": {"code": 7}}, None, True),
        ({"message": "Zu viele Anfragen"}, {"status": "string"}, True),
        ({"status": "failed", "message": "Card expired"}, {"status": "string", "message": "string"}, False),
        ({"status": "paid", "message": "Thanks"}, None, False),
    ],
)
def test_an_error_in_one_records_place_is_doubted(serve, ask, odd, columns, is_suspect):
    keys = {"contract": {"columns": columns}} if columns else {}
    notes = ask(odd_one_out(serve, odd, {"status": "paid"}), ["1", "2"], records="$", **keys)[1]
    assert ("looks like an error" in notes, bool(notes)) == (is_suspect, is_suspect)


def test_a_path_that_no_row_has_is_doubted_until_the_check_is_off(shop):
    shop.add(1, 2)
    shop.broken = {f"/orders/{order}/lines": Answer(status=404) for order in (1, 2)}
    shop.load(INCREMENTAL, {"on_not_found": "skip"})
    outcome = shop.run()
    assert outcome.code == "RAW-SUSPECT" and "any of the 2 rows" in outcome.message
    shop.load(INCREMENTAL, {"on_not_found": "skip", "paginate": {"type": "none", "check_end": False}})
    shop.lakehouse.project.reset_cursor("Sales_Shop.lines")
    assert (shop.run("lines").status, shop.asked) == ("OK", [1, 2])
