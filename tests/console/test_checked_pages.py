"""Drift and Schedule, which keep their last result, on a phone."""

import pytest

from goldseam.console import background
from tests.support.console import fits


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """However busy the machine is, a new check ends within its request."""
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 120)


def test_drift_says_what_it_compared_with_follows_a_deploy_and_is_checked_again(shop, page):
    def text():
        return page.locator("main").inner_text()

    page.goto("/drift")
    assert "Nothing has been deployed, so there is nothing to compare" in text() and fits(page)
    shop.project.deploy(by="ana")
    shop.write("models/total.yml", {"sql": "select 1 as n from silver.t"})
    page.reload()
    assert "which ana deployed" in text() and "differs from the deployed file" in text()
    shop.project.deploy(by="ben")
    page.reload()
    assert "which ben deployed" in text() and "differs" not in text()

    shop.send(5, "id,currency,email / 1,EUR,a@x")
    page.reload()
    assert "has never run" in text()
    page.get_by_role("link", name="Check again").tap()
    page.get_by_text("Nothing has drifted.").wait_for()
    assert page.url.endswith("/drift")


def test_the_schedule_runs_a_load_for_a_date_and_offers_no_run_of_what_is_broken(shop, page):
    shop.write("models/odd.yml", {"no_such_key": 1})
    shop.deliver(4, "id,currency,email / 1,EUR,a@x")
    page.goto("/schedule")
    broken = page.get_by_role("row").filter(has_text="Broken")
    assert (broken.count(), broken.get_by_role("button").count()) == (1, 0)
    load = page.get_by_role("row", name="Sales_Shop")
    load.locator("summary").tap()
    load.get_by_label("Date").first.fill("2026-01-04")
    assert fits(page)
    load.get_by_role("button", name="Run a date").tap()
    page.locator("header .pill.ok").wait_for()
    assert shop.rows("bronze.t", "_batch_id") == [("2026-01-04",)]
