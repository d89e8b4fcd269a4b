import sys

from tests.support.console import fits

MARKUP = "<img src=x onerror=document.title='run'><b>bold</b>"


def test_from_the_overview_to_the_cause_to_a_repair_that_resolves_it(shop, page):
    shop.settings(
        roles={"source": "shop-team"}, console_tokens={"ana": {"token": "c0ffee-17d2b9", "access": "operate"}}
    )
    shop.deliver(5, "id,currency,email / 1,CHF,a@x / 2,CHF,b@x / 3,EUR,c@x")
    shop.run(5)

    page.goto("/")
    page.get_by_label("Token").fill("c0ffee-17d2b9")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="1 open incident").wait_for()
    assert "shop-team" in page.locator("article").inner_text() and fits(page)
    page.get_by_role("link", name="See why").click()
    page.get_by_text("Why were the rows rejected?").wait_for()
    assert "currency = CHF" in page.locator(".evidence").inner_text() and fits(page)

    shop.deliver(5, "id,currency,email / 1,EUR,a@x / 2,EUR,b@x / 3,EUR,c@x")
    page.get_by_role("button", name="Repair").click()
    page.get_by_role("link", name="1, resolved").wait_for()
    page.locator("header .pill.ok").wait_for()
    assert fits(page)
    page.get_by_role("link", name="1, resolved").click()
    page.get_by_text("Resolved after").wait_for()
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("heading", name="Nothing is broken").wait_for()
    assert shop.rows("gold.total") == [(3,)]


def test_a_run_page_follows_its_run_without_a_reload(shop, page):
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    shop.write("jobs/slow.yml", {"tasks": {"wait": {"command": [sys.executable, "-c", wait]}}})
    page.goto("/schedule")
    page.get_by_role("row", name="slow").get_by_role("button", name="Run now").click()
    page.locator("header .pill.running").wait_for()
    page.evaluate("window.isSamePage = true")
    shop.write("go", "")
    page.locator("header .pill.ok").wait_for()
    assert page.evaluate("window.isSamePage") and page.locator("main[data-refresh]").count() == 0


def test_markup_in_a_rejected_value_or_a_column_name_stays_text(shop, page):
    column = {"type": "int", "from": MARKUP, "description": MARKUP}
    shop.entity({"columns": {"n": column, MARKUP: {"type": "int"}}}, description=MARKUP)
    shop.deliver(5, f"{MARKUP} / {MARKUP} / {'x' * 300} / 1")
    assert shop.run(5).code == "RAW-REJECTS"
    for path in ("/tables/silver.t", "/runs/last", "/incidents/1"):
        page.goto(path)
        assert MARKUP in page.locator("mark").all_inner_texts()
        assert page.locator("main img, main b").count() == 0 and page.title() != "run" and fits(page)
    page.goto("/tables/silver.t")
    assert f"from {MARKUP}" in page.locator("main").inner_text()
