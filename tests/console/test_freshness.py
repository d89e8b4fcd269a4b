"""Pages that are out of date, and pages of a config that is."""

import time
from datetime import timedelta

from goldseam.console import pages
from goldseam.project import Project
from tests.support.console import act, fits

GOOD = "id,currency,email / 1,EUR,a@x / 2,EUR,b@x"


def until(page, locator, state="visible"):
    """Jumps the page's clock from poll to poll, for less time than an update without a change would take."""
    for _ in range(5):
        page.clock.run_for(5_000)
        while page.evaluate("isPolling"):
            time.sleep(0.01)
        if locator.is_visible() == (state == "visible"):
            return
    raise AssertionError(f"{locator} is not {state}")


def leave_the_box(page, by):
    """Taps elsewhere, and waits until no box has the focus and no form is open."""
    by.tap()
    page.locator("input:focus, details.action[open]").first.wait_for(state="detached")


def test_open_pages_follow_a_repair_that_somebody_else_makes(shop, page):
    run_id = shop.run(5).run_id
    page.clock.install()
    tabs = {path: page.context.new_page() for path in ("/incidents/1", "/tables/silver.t", f"/runs/{run_id}")}
    for path, tab in tabs.items():
        tab.goto(path)
        tab.evaluate("window.isSamePage = true")
    shop.deliver(5, GOOD)
    shop.project.repair(run_id)
    for tab in tabs.values():
        until(tab, tab.locator("header .pill:is(.ok, .resolved)").first)
        assert tab.evaluate("window.isSamePage") and tab.locator("#out-of-date").is_hidden()


def test_a_page_in_use_says_that_it_is_out_of_date_and_keeps_what_was_typed(shop, page):
    banner, box = page.locator("#out-of-date"), page.get_by_role("searchbox")
    page.clock.install()
    page.goto("/")
    box.tap()
    page.keyboard.type("silv")
    until(page, banner, "hidden")
    run_id = shop.run(5).run_id
    until(page, banner)
    page.keyboard.type("er")
    leave_the_box(page, page.get_by_role("heading", name="Tables"))
    until(page, page.get_by_role("heading", name="1 open incident"))
    assert box.input_value() == "silver" and banner.is_hidden()

    page.goto("/incidents/1")
    page.get_by_text("Silence…").tap()
    reason = page.locator("[action$=silence]").get_by_label("Reason")
    reason.fill("half a thought")
    shop.deliver(5, GOOD)
    shop.project.repair(run_id)
    until(page, banner)
    assert fits(page)
    leave_the_box(page, page.get_by_text("Silence…"))
    until(page, banner.get_by_text("Something has changed"))
    assert reason.input_value() == "half a thought"
    banner.get_by_role("link", name="Reload").tap()
    page.get_by_text("Resolved after").wait_for()


def test_a_poll_draws_nothing_until_what_the_page_is_about_changes(shop, client, monkeypatch):
    shop.load({"other": {"path": "x.csv"}}, source="Depot")
    run_id = shop.run(5, "Sales_Shop", "total").run_id
    paths = ("/incidents/1", "/tables/silver.t", "/tables/gold.total", f"/runs/{run_id}", "/", "/runbooks")
    tags = {path: client.get(path).headers["etag"] for path in paths}
    monkeypatch.setattr(pages, "render", None)
    monkeypatch.setattr(Project, "diagnose_incident", None)

    def changed():
        replies = {path: client.head(path, headers={"If-None-Match": tag}) for path, tag in tags.items()}
        assert {reply.status_code for reply in replies.values()} <= {200, 304}
        found = {path: reply.headers["etag"] for path, reply in replies.items() if reply.status_code == 200}
        tags.update(found)
        return list(found)

    assert client.get(paths[0], headers={"If-None-Match": tags[paths[0]]}).status_code == 304
    shop.run(5, "Sales_Depot")
    assert changed() == ["/"]
    shop.project.ack(1)
    assert changed() == [*paths[:4], "/"]
    shop.project.silence("Sales_Shop", "1h", "known")
    assert {*paths[:2], "/"} <= {*changed()}
    shop.now += timedelta(hours=2)
    assert {*paths[:2], "/"} <= {*changed()}
    shop.write("goldseam.yml", "no_such_key: 1")
    assert changed() == [*paths]


def test_with_broken_settings_every_page_is_served_under_a_banner_and_no_run_starts(shop, client, page):
    run_id = shop.run(5).run_id
    good = (shop.root / "goldseam.yml").read_text()
    shop.write("goldseam.yml", "timezone: UTC\nno_such_key: 1")
    names = {"runs": run_id, "tables": "silver.t", "incidents": "1", "runbooks": "RAW-EMPTY"}
    for path in ("/", "/schedule", "/drift", "/owners", "/on-call", *(f"/{a}/{b}" for a, b in names.items())):
        reply = client.get(path)
        assert (reply.status_code, "<code>goldseam.yml:2</code>" in reply.text) == (200, True), path
    health = client.get("/healthz")
    assert (health.status_code, health.json()["status"]) == (503, "degraded")
    assert client.get("/api/locks").headers["goldseam-config"] == "last-good"
    assert "goldseam_config_errors 1" in client.get("/metrics").text
    assert act(client, "run", target="Sales_Shop").status_code == 400

    page.goto("/incidents/1")
    assert "no_such_key" in page.locator("#last-good").inner_text() and fits(page)
    page.get_by_role("button", name="Acknowledge").tap()
    page.get_by_text("Acknowledged", exact=True).wait_for()
    page.get_by_role("button", name="Repair").first.tap()
    assert "until the config is mended" in page.locator("#refusal").inner_text()
    shop.write("goldseam.yml", good)
    assert "last-good" not in client.get("/").text and client.get("/healthz").json()["status"] == "ok"
    assert [run.repairs for run in shop.project.runs()] == [0]
