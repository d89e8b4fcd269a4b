"""The pages that tell of the past, read on a phone with no script: nothing on them needs hovering."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape
from pathlib import Path

import pytest

import goldseam
from tests.console.conftest import CONTRACT
from tests.support.console import fits, phone, serving
from tests.support.lakehouse import Lakehouse
from tests.support.passes import canceled_run

CONSOLE = Path(goldseam.__file__).with_name("console")
GOOD = "id,currency,email / 1,EUR,a@x / 2,EUR,b@x"
ONE_BAD = f"{GOOD} / 3,EUR,c@x / 4,CHF,d@x"
BAD = "id,currency,email / 1,CHF,a@x"


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """Three dates in one run, of which the second is repaired a day later; then a cancel, and two open failures."""
    house = Lakehouse(tmp_path_factory.mktemp("history"))
    house.settings(roles={"source": "shop-team", "silver": "sales-data", "platform": "ops", "gold": "analytics"})
    house.entity(CONTRACT)
    house.load({"stock": {"path": "stock/{date}.csv"}}, "Depot", roles={"source": "depot-team", "silver": "depot-team"})
    house.write("models/total.yml", {"sql": "select count(*) as n from silver.t"})
    house.write("jobs/nightly.yml", {"tasks": {"shop": {"load": "Sales_Shop"}, "total": {"model": "total"}}})
    house.now = datetime(2026, 1, 5, 2, tzinfo=UTC)
    house.deliver(1, GOOD), house.deliver(3, ONE_BAD)
    house.repaired = house.run(1, "nightly", through="2026-01-03").run_id
    house.now += timedelta(days=1)
    house.deliver(2, GOOD)
    assert not house.project.repair(house.repaired).failed
    house.canceled = canceled_run(house).run_id
    house.now += timedelta(hours=1)
    house.deliver(6, BAD)
    house.failed = [house.run(6, "Sales_Depot").run_id, house.run(6, "Sales_Shop").run_id]
    house.now += timedelta(hours=3)
    yield house
    house.close()


@pytest.fixture(scope="module")
def console(house):
    with serving(house.project) as client:
        yield client


@pytest.fixture(scope="module")
def page(browser, console):
    with phone(browser, console.base_url, java_script_enabled=False) as page:
        yield page


def said(locator):
    """What can be seen of each element."""
    return [" ".join(text.split()) for text in locator.filter(visible=True).all_inner_texts()]


def filter_by(page, name, choice):
    page.get_by_label(name, exact=True).select_option(label=choice)
    page.get_by_role("button", name="Filter").tap()
    page.wait_for_url(re.compile(f"{name}={choice}", re.I))


def test_failed_runs_are_those_that_failed_repaired_or_not_and_a_cancel_has_its_own_filter(house, page):
    page.goto("/runs")
    filter_by(page, "Status", "FAILED")
    assert said(page.locator("tbody a")) == [*reversed(house.failed), house.repaired]
    repaired = said(page.locator("tbody tr"))[-1]
    assert "Repaired after RAW-EMPTY" in repaired and "for 2026-01-01 to 2026-01-03" in repaired
    assert said(page.locator("[data-label=Took]"))[-1] == "0s" and fits(page)
    filter_by(page, "Status", "Canceled")
    assert (said(page.locator("tbody a")), said(page.locator("tbody .pill"))) == ([house.canceled], ["Canceled"])


def test_a_repaired_run_shows_what_failed_and_was_skipped_in_its_first_pass(house, page):
    page.goto(f"/runs/{house.repaired}")
    failed, skipped = said(page.locator("#pass-1 tbody tr"))
    assert failed.startswith("Sales_Shop.t for 2026-01-02 FAILED RAW-EMPTY No file matches")
    assert skipped == "gold.total Blocked Not run, because Sales_Shop.t did not succeed."
    assert {"Took 0s", "For 2026-01-01 to 2026-01-03"} <= {*said(page.locator("header .facts > div"))}
    assert fits(page)


def test_the_graph_and_the_timeline_name_each_date_and_say_each_outcome(house, page):
    page.goto(f"/runs/{house.repaired}")
    assert page.locator(".graph .dates").all_text_contents() == ["2026-01-01", "2026-01-02", "2026-01-03"]
    first = page.locator(".timeline").first
    assert said(first.locator("> span")) == [f"Sales_Shop.t for 2026-01-0{day}" for day in (1, 2, 3)]
    outcomes = ["OK", "FAILED RAW-EMPTY", "WARN RAW-QUARANTINE"]
    assert said(first.locator("p")) == [f"Attempt 1: {each}, 0s" for each in outcomes]
    ok, failed, warned = (bar.bounding_box()["height"] for bar in first.locator("rect").all())
    assert ok < warned < failed


def test_the_event_log_names_each_day_and_no_code_for_a_success(house, page):
    page.goto(f"/runs/{house.repaired}")
    page.get_by_text("Event log").tap()
    log = page.locator("#events")
    assert [time for time in said(log.locator("time")) if "Jan" in time] == ["5 Jan, 02:00:00", "6 Jan, 02:00:00"]
    assert "OK: 2 rows loaded." in log.inner_text() and "NONE" not in log.inner_text()


def test_a_charts_values_are_read_by_touch_and_by_keyboard(page):
    page.goto("/tables/silver.t")
    rows, rejects = page.locator("figure").all()
    assert page.locator(".reading").filter(visible=True).count() == 0
    rejects.locator(".column").nth(-1).tap()
    assert page.locator(".reading").filter(visible=True).all_text_contents() == ["2026-01-06: 1 of 1 (100%)"]
    rejects.locator("summary").tap()
    assert {"2026-01-03 1 of 4 (25%) WARN", "2026-01-06 1 of 1 (100%) FAILED"} < {*said(rejects.locator("tr"))}
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    assert {"2026-01-01 2 rows", "2026-01-02 2 rows"} < {*said(rows.locator("tr"))} and fits(page)


def test_the_overviews_strip_leads_to_the_runs_that_it_draws(page):
    page.goto("/")
    assert any("opened 3h ago (6 Jan, 03:00)" in card for card in said(page.locator("article")))
    strip = page.get_by_role("link", name="Recent runs of silver.t")
    bars = strip.locator("i").count()
    assert min(strip.bounding_box()[side] for side in ("width", "height")) >= 44
    strip.tap()
    page.wait_for_url("**#runs")
    assert page.locator("#runs tbody tr").count() == bars > 1


def test_no_page_keeps_a_fact_in_a_tooltip():
    sources = [*CONSOLE.glob("templates/*.html"), *CONSOLE.glob("*.py")]
    tooltip = re.compile(r"""<\w[^<>]*\stitle=|<title>(?!{% block)""")
    assert sources and [each.name for each in sources if tooltip.search(each.read_text(encoding="utf-8"))] == []


def test_a_silenced_incident_is_marked_in_the_list(house, console):
    house.project.silence("3", "1h", "known")
    cards = console.get("/incidents").text.split("<article")[1:]
    house.project.unsilence("3")
    assert ["<span>silenced</span>" in card for card in cards] == [True, False]


def test_a_count_of_incidents_on_call_leads_to_those_incidents(page):
    page.goto("/on-call")
    page.get_by_role("row", name="RAW-EMPTY").locator("a.counted").tap()
    page.wait_for_url("**/incidents?*")
    assert said(page.locator("main .code")) == ["RAW-EMPTY"] * 2 and fits(page)
    assert said(page.locator("#matching"))[0].startswith("2 incidents with the code RAW-EMPTY opened from 2025-12-10")


@pytest.mark.parametrize(("period", "total"), [("", 3), ("from=2026-01-06", 2), ("to=2026-01-05", 1)])
def test_each_count_on_call_is_the_length_of_its_list(console, period, total):
    counts = re.findall(r'class="counted" href="([^"]+)">(\d+)', console.get(f"/on-call?{period}").text)
    assert int(counts[0][1]) == total and len(counts) >= 4
    for link, figure in counts:
        assert len({*re.findall(r'href="/incidents/(\d+)"', console.get(unescape(link)).text)}) == int(figure), link


@pytest.mark.parametrize(
    ("owner", "ids"), [("sales-data", [3, 1]), ("depot-team", [2]), ("ops", [3, 2, 1]), ("analytics", [])]
)
def test_the_owner_filter_matches_any_role_for_an_incidents_tables(house, page, owner, ids):
    page.goto("/incidents")
    filter_by(page, "Owner", owner)
    links = page.locator("article a.name, #resolved tbody a").all()
    assert [link.get_attribute("href") for link in links] == [f"/incidents/{each}" for each in ids]
    assert [each.incident_id for each in house.project.incidents(resolved=True, owner=owner)] == ids


def test_the_schedule_leads_to_a_loads_tables_and_a_jobs_runs(house, page):
    page.goto("/schedule")
    page.get_by_role("link", name="Sales_Depot").tap()
    page.wait_for_url("**#tables")
    assert said(page.locator("#tables a.name")) == ["bronze.stock"]
    page.goto("/schedule")
    page.get_by_role("link", name="nightly").tap()
    page.wait_for_url("**job=nightly")
    assert said(page.locator("tbody a")) == [house.repaired]
