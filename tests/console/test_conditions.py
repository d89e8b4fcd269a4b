"""What the console says of each table's condition, on a phone."""

from datetime import timedelta

import pytest

from tests.console.conftest import CONTRACT
from tests.support.console import fits

expect = pytest.importorskip("playwright.sync_api", reason="Playwright for Python is not installed").expect

GOOD, BAD = "id,currency,email / {},EUR,a@x", "id,currency,email / 1,CHF,a@x"


def night(shop, day, text=GOOD, *targets):
    shop.now = shop.now.replace(day=day) + timedelta(minutes=1)
    shop.deliver(day, text.format(day))
    return shop.run(day, *targets)


def opens_with(page, path):
    page.goto(path)
    assert fits(page)
    return page.locator("main header .pill").first.inner_text(), page.locator("main header p").first.inner_text()


def test_a_day_that_was_left_stays_on_the_overview_until_it_is_repaired_or_dismissed(shop, page):
    night(shop, 5), night(shop, 6, BAD)
    assert opens_with(page, "/incidents/1") == ("Open", "Readers see correct data up to 5 Jan; 6 Jan is missing.")
    night(shop, 7), night(shop, 9)
    assert opens_with(page, "/incidents/1") == (
        "Resolved",
        "Readers see data up to 9 Jan; 6 Jan and 8 Jan are missing.",
    )
    assert opens_with(page, "/tables/gold.total")[0] == "Incomplete"

    page.goto("/")
    expect(page.locator("h1")).to_have_text("2 tables are incomplete")
    assert fits(page)
    shop.deliver(6, GOOD.format(6))
    page.locator(".gap", has_text="2026-01-06").get_by_role("button", name="Repair").tap()
    page.locator("header .pill.ok").wait_for()

    page.goto("/")
    gap = page.locator(".gap")
    expect(gap).to_contain_text("2026-01-08")
    gap.get_by_text("Dismiss…").tap()
    gap.get_by_label("Reason").fill("Closed for stocktaking")
    assert fits(page)
    gap.get_by_role("button", name="Dismiss", exact=True).last.tap()
    page.locator("header .pill.ok").wait_for()
    page.goto("/")
    expect(page.locator("h1")).to_have_text("Nothing is broken")
    assert shop.rows("gold.total") == [(4,)]


def test_a_skipped_night_is_loaded_by_its_repair_button_and_its_models_follow(shop, page):
    night(shop, 5), night(shop, 6), night(shop, 8)
    shop.deliver(7, GOOD.format(7))
    page.goto("/tables/gold.total")
    page.locator(".gap").get_by_role("button", name="Repair").tap()
    page.locator("header .pill.ok").wait_for()
    assert opens_with(page, "/tables/gold.total") == ("OK", "Readers see correct data up to 8 Jan.")


def test_a_failed_table_stays_failed_through_an_older_date_and_a_canceled_repair(shop, page, client):
    night(shop, 5)
    failed = night(shop, 6, BAD)
    page.goto("/tables/silver.t")
    page.locator("header").get_by_text("Run…").tap()
    page.get_by_label("Date").first.fill("2026-01-05")
    page.locator("details[open]").get_by_role("button", name="Run", exact=True).last.tap()
    page.locator("header .pill.ok").wait_for()
    assert opens_with(page, "/tables/silver.t")[0] == "FAILED"
    expect(page.locator(".facts")).to_contain_text("1d ago")

    during = []

    def look_and_cancel(progress):
        if not during:
            during.extend([opens_with(page, "/tables/silver.t")[0], client.get("/metrics").text])
            shop.project.cancel(failed.run_id)

    shop.project.repair(failed.run_id, progress=look_and_cancel)
    assert during[0] == opens_with(page, "/tables/silver.t")[0] == "FAILED"
    assert 'goldseam_table_failed{table="silver.t",domain="Sales"} 1' in during[1]


def test_a_certified_model_says_when_it_is_behind_and_when_its_load_is_parked_or_broken(shop, page):
    shop.settings(
        roles={"admin": "lead", "gold": "lead"},
        owners={"lead": {"urgent": ["log"]}},
        channels={"log": {"type": "file", "path": "alerts.jsonl"}},
        endorsement={"reviewers": ["lead"], "stable_for": "1d"},
    )
    night(shop, 5), night(shop, 6)
    shop.project.endorse("gold.total", "certified", by="lead")
    night(shop, 7, GOOD, "Sales_Shop.t")
    word, sentence = opens_with(page, "/tables/gold.total")
    assert (word, sentence.endswith("silver.t has changed since.")) == ("Behind", True)
    expect(page.locator("main header .badge")).to_have_text("Certified")

    for change, word, cause in (
        ({"contract": CONTRACT, "enabled": False}, "Blocked", "silver.t is parked"),
        ({"contract": CONTRACT | {"colums": {}}}, "Broken", "loads/Shop.yml has an error"),
    ):
        shop.entity(**change)
        shown, sentence = opens_with(page, "/tables/gold.total")
        assert shown == word and cause in sentence
        for path in ("/tables/gold.total", "/"):
            page.goto(path)
            expect(page.get_by_text("Certification lapsed")).to_be_visible()
            expect(page.locator(".badge")).to_have_count(0)


def test_a_config_error_has_its_file_and_line_on_every_page_that_it_affects(shop, page):
    night(shop, 5)
    tables = ["/", "/tables/silver.t", "/tables/gold.total", "/schedule"]
    job = {"trigger": {"cron": "0 2 * * *"}, "tasks": {"a": {"load": "Sales_Shpo"}}}
    for mistake, paths in (
        (lambda: shop.entity(CONTRACT | {"expectations": {"a": {"sql": "amont > 0"}}}), tables),
        (lambda: shop.entity(CONTRACT | {"colums": {}}), [*tables, "/owners"]),
        (lambda: shop.write("models/total.yml", {"sql": "selct 1"}), ["/", "/tables/gold.total", "/schedule"]),
        (lambda: shop.write("jobs/nightly.yml", job), ["/", "/schedule"]),
    ):
        shop.entity(CONTRACT), shop.write("models/total.yml", {"sql": "select count(*) as n from silver.t"})
        mistake()
        [error] = [each for each in shop.project.validate() if each.level == "error"]
        for path in paths:
            page.goto(path)
            said = page.locator("main").inner_text()
            assert f"{error.file}:{error.line}:" in said and "Nothing is broken" not in said and fits(page), path
        page.goto("/tables/silver.t")
        expect(page.locator("main header").get_by_role("link", name="gold.total")).to_be_visible()
