import re
import sys
import threading
import time
from datetime import timedelta
from functools import partial

import pytest

from goldseam.console.api import API
from goldseam.console.pages import PAGES
from goldseam.project import workspace_of
from goldseam.state import events, locks
from goldseam.state.events import Event
from goldseam.state.locks import Lock, Process
from tests.support.console import act, serving

GOOD = "id,currency,email / 1,EUR,a@x / 2,EUR,b@x"
BAD = "id,currency,email / 1,CHF,private-1 / 2,CHF,private-2 / 3,EUR,c@x"


def ended(project, reply):
    assert reply.status_code == 303, reply.text
    run_id = reply.headers["location"].removeprefix("/runs/")
    while (result := project.show(run_id)).status is None:
        time.sleep(0.05)
    return result


def every_path():
    names = {"runs": "last", "tables": "silver.t", "incidents": "1", "runbooks": "RAW-REJECTS"}
    for path in (*PAGES, *(f"/api/{path}" for path in API), "/metrics"):
        yield re.sub(r"(\w+)/\{name\}", lambda match: f"{match[1]}/{names[match[1]]}", path)


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_every_page_answers_and_none_shows_a_sensitive_value(shop, client, store, request):
    if store == "postgresql":
        shop.settings(state=request.getfixturevalue("postgres_url"))
    shop.deliver(5, BAD)
    run = shop.run(5)
    with workspace_of(shop.project).store.writing() as connection:
        events.log(connection, Event(shop.now, run.run_id, "Sales_Shop.t", "note", "It raised.", "near private-1"))
    replies = {path: client.get(path) for path in every_path()}
    assert {path: reply.status_code for path, reply in replies.items()} == dict.fromkeys(replies, 200)
    assert [path for path, reply in replies.items() if "private-" in reply.text] == []
    assert [path for path, reply in replies.items() if re.search(r"<style|\sstyle=|<script>", reply.text)] == []
    assert '"CHF","***"' in replies["/tables/silver.t/rejects.csv"].text
    assert replies["/api/runs/last"].json() == run.to_json()
    assert 'goldseam_table_failed{table="silver.t",domain="Sales"} 1' in replies["/metrics"].text


def test_a_project_that_never_ran_has_every_page_and_says_what_is_missing(client):
    for path in every_path():
        is_missing = "/last" in path or "/incidents/1" in path
        assert client.get(path).status_code == (404 if is_missing else 200), path
    assert "Nothing is broken" in client.get("/").text


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/tables/<b>x", 404, "Unknown target &#39;&lt;b&gt;x&#39;"),
        ("/incidents/" + "9" * 30, 404, "There is no incident"),
        ("/runs/a%00b", 400, "NUL"),
        ("/?status=fine", 400, "Unknown status"),
        ("/?page=-1", 400, "not a page"),
        ("/?page=999", 200, "silver.t"),
        ("/on-call?from=soon", 400, "not a date"),
        ("/on-call?to=0001-01-01", 400, "between the years"),
        ("/on-call?from=2027-01-01", 400, "before it begins"),
        ("/tables/silver.t?batch=x'--", 200, "has no batch"),
    ],
)
def test_a_wrong_address_is_explained(client, path, status, said):
    reply = client.get(path)
    assert (reply.status_code, said in reply.text) == (status, True)


def test_the_overview_puts_the_worst_first_and_filters(shop, client):
    others = {f"e{number}": {"path": "x.csv"} for number in range(25)}
    shop.load(others, source="Depot", domain="Stock", roles={"source": "depot-team"})
    shop.run(5, "Sales_Shop")

    def shown(query=""):
        return [
            (row["table"], row["condition"]) for row in client.get(f"/api/overview?{query}").json()["tables"]["items"]
        ]

    assert shown()[:3] == [("silver.t", "failed"), ("gold.total", "blocked"), ("bronze.e0", "new")]
    assert (len(shown()), len(shown("page=2"))) == (20, 7)
    assert shown("owner=shop-team") == shown("status=failed") == [("silver.t", "failed")]
    assert shown("domain=Stock&search=E24") == [("bronze.e24", "new")]


def test_runbook_markdown_can_neither_run_nor_fetch(shop, client):
    notes = (
        "<script>alert(1)</script> <img src=x onerror=alert(1)> ![](https://example.com/p.png)\n\n"
        "[a](javascript:alert(1)) [b](JaVa&#x53;cript:alert(1)) [c](data:image/png;base64,AA) <vbscript:x>\n\n"
        "[wiki](https://example.com/wiki)\n\n| a |\n|--:|\n| 1 |"
    )
    shop.write("runbooks/RAW-EMPTY.md", notes)
    article = client.get("/runbooks/RAW-EMPTY").text.partition("<article")[2]
    assert not re.search(r"<script|<img|style=", article)
    assert re.findall(r'href="([^"]*)"', article) == ["https://example.com/p.png", "https://example.com/wiki"]


def test_metric_labels_are_escaped(shop, client):
    shop.settings(roles={"platform": 'a"b\\c\nd'})
    shop.run(5)
    assert r'goldseam_owner_open_incidents{code="RAW-EMPTY",owner="a\"b\\c\nd"} 1' in client.get("/metrics").text


def test_run_replay_and_repair_go_to_their_run_and_record_who_asked(shop, client):
    shop.settings(console_tokens={"ana": {"token": "operate-3f9a1c7e55d0", "access": "operate"}})
    client.headers["Authorization"] = "Bearer operate-3f9a1c7e55d0"

    def ask(verb, **fields):
        return ended(shop.project, client.post(f"/actions/{verb}", data=fields))

    failed = ask("run", target="Sales_Shop.t", date="2026-01-04")
    assert failed.code == "RAW-EMPTY"
    shop.deliver(4, GOOD)
    assert ask("repair", run=failed.run_id).status == "OK"
    assert ask("replay", task="Sales_Shop.t", batch="2026-01-04").status == "OK"
    assert [run.started_by for run in shop.project.runs()] == ["ana", "ana"]
    assert ("repair_requested", "By ana.") in [(e.event, e.message) for e in shop.project.events(failed.run_id)]
    again = client.post("/actions/repair", data={"run": failed.run_id})
    assert (again.status_code, "Nothing was run" in again.text) == (400, True)


def test_a_mistyped_date_is_refused(shop, client):
    before = shop.project.runs()
    refused = act(client, "run", target="Sales_Shop.t", date="2062-01-04")
    assert (refused.status_code, "Check the date" in refused.text, shop.project.runs()) == (400, True, before)


def test_an_incident_is_acknowledged_and_silenced_with_a_reason(shop, client):
    shop.run(5)
    assert act(client, "ack", incident="1").headers["location"] == "/incidents/1"
    assert shop.project.incidents()[0].acknowledged_at == shop.now
    assert "Give a reason" in act(client, "silence", target="1", reason=" ", **{"for": "4h"}).text
    act(client, "silence", target="1", reason="known <late>", **{"for": "4h"})
    assert shop.project.silences()[0].expires_at == shop.now + timedelta(hours=4)
    assert "known &lt;late&gt;" in client.get("/incidents/1").text
    act(client, "unsilence", target="1")
    assert shop.project.silences() == []


def test_a_lock_is_released_only_with_a_reason_which_is_then_shown(shop, client):
    with workspace_of(shop.project).store.writing() as connection:
        locks.acquire(connection, Lock("Sales_Shop", "R1", Process("far", "away", 1, 0), shop.now - timedelta(days=1)))
    assert "1 lock is abandoned" in client.get("/").text
    assert act(client, "unlock", target="Sales_Shop", run="R1", reason="").status_code == 400
    assert act(client, "unlock", target="Sales_Shop", run="R1", reason="the host is gone").status_code == 303
    assert shop.project.locks() == []
    assert "the host is gone" in client.get("/locks").text


def test_a_request_does_not_wait_for_its_run_and_stopping_cancels_it(shop):
    shop.write("jobs/slow.yml", {"tasks": {"nap": {"command": [sys.executable, "-c", "import time; time.sleep(600)"]}}})
    with serving(shop.project) as client:
        page = client.get(act(client, "run", target="slow").headers["location"]).text
        assert 'data-refresh="2"' in page and "Attempt 1: Running" in page
    assert shop.project.show().code == "OPS-CANCELED-01"


def test_the_scheduler_runs_beside_the_console(shop):
    shop.load({"t": {"path": "t/{date}.csv"}}, freshness="1d")
    (shop.root / "models/total.yml").unlink()
    shop.deliver(5, GOOD)
    has_run = threading.Event()
    shop.project.schedule_forever = partial(shop.project.schedule_forever, interval=0.2)
    with serving(shop.project, scheduler=True, on_tick=lambda report: report.runs and has_run.set()) as client:
        assert has_run.wait(120)
        assert client.get("/healthz").json()["scheduler"] == "ticking"
    assert len(shop.rows("bronze.t")) == 2


def test_a_calm_overview_says_when_nothing_starts_the_scheduled_loads(shop, client):
    assert "Nothing runs by itself" not in client.get("/").text
    shop.write("jobs/yearly.yml", {"trigger": {"cron": "0 0 1 1 *"}, "tasks": {"total": {"model": "total"}}})
    assert "Nothing runs by itself" in client.get("/").text
