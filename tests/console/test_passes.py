"""Repaired and canceled runs in the API and on the command line, and the words for times."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from goldseam import IncidentFilter, UsageError
from goldseam.console import wording
from goldseam.project import workspace_of
from goldseam.state import events
from goldseam.state.events import Event
from tests.support.passes import canceled_run
from tests.support.terminal import typed

GOOD = "id,currency,email / 1,EUR,a@x"


def taking(shop, seconds):
    """A `progress` under which the entity's attempt takes this long."""

    def advance(progress):
        if progress.doing == "starting" and progress.task.task == "Sales_Shop.t":
            shop.now += timedelta(seconds=seconds)

    return advance


def prune_events(shop, before):
    with workspace_of(shop.project).store.writing() as connection:
        assert events.prune(connection, before, dry_run=False)


def test_a_repaired_run_keeps_its_passes_even_when_their_events_are_pruned(shop):
    began = shop.now
    run_id = shop.run(5, progress=taking(shop, 20)).run_id
    shop.now += timedelta(hours=3)
    shop.deliver(5, "id,currency,email / 1,CHF,a@x")
    shop.project.repair(progress=taking(shop, 30))
    assert shop.project.runs(failed=True)[0].repair_note == "1 repair tried after RAW-EMPTY"
    shop.now += timedelta(hours=1)
    shop.deliver(5, GOOD)
    shop.project.repair(progress=taking(shop, 40))

    def history():
        [run], report = shop.project.runs(failed=True), shop.project.run_report(run_id)
        passes = [(each.code, (each.ended_at - each.started_at).seconds) for each in run.passes]
        return run.took, passes, [[(t.task, t.code or t.state) for t in each.items] for each in report.unfinished]

    skipped = ("gold.total", "upstream_failed")
    expected = (
        timedelta(seconds=90),
        [("RAW-EMPTY", 20), ("RAW-REJECTS", 30), ("NONE", 40)],
        [[("Sales_Shop.t", "RAW-EMPTY"), skipped], [("Sales_Shop.t", "RAW-REJECTS"), skipped]],
    )
    assert history() == expected
    listed = typed("-p", shop.root, "runs", "--failed").out
    assert "1m 30s" in listed and "repaired after RAW-EMPTY" in listed
    [run] = json.loads(typed("-p", shop.root, "runs", "--failed", "--json").out)
    assert (run["status"], run["repairs"], run["took"]) == ("OK", 2, 90)
    for pruned_before in (began + timedelta(hours=1), shop.now + timedelta(hours=1)):
        prune_events(shop, pruned_before)
        assert history() == expected


def test_a_run_that_was_only_canceled_is_no_failure_even_once_repaired(shop):
    failed, canceled = shop.run(5, "Sales_Shop").run_id, canceled_run(shop).run_id

    def listed(**which):
        # With one to a page, the search has to go past the repaired run.
        return [run.run_id for run in shop.project.runs(1, **which)]

    assert (listed(failed=True), listed(canceled=True)) == ([failed], [canceled])
    assert canceled in typed("-p", shop.root, "runs", "--canceled").out
    shop.now += timedelta(hours=1)
    shop.write("go", "")
    assert shop.project.repair(canceled).status == "OK"
    for _ in range(2):
        assert (listed(failed=True), listed(canceled=True)) == ([failed], [])
        assert shop.project.runs()[0].repair_note == "repaired after a cancel"
        assert [task.state for task in shop.project.run_report().unfinished[0].items] == ["canceled"]
        with workspace_of(shop.project).store.writing() as connection:
            events.prune(connection, shop.now + timedelta(hours=1), dry_run=False)
    with pytest.raises(UsageError, match="not both"):
        shop.project.runs(failed=True, canceled=True)


def test_the_diagnosis_of_several_dates_names_each_that_failed(shop, client):
    shop.deliver(2, GOOD)
    shop.run(1, through="2026-01-04")
    page = client.get("/runs/last").text
    assert "Besides 2026-01-01: 2026-01-03, 2026-01-04" in page


def test_a_success_that_was_logged_with_its_code_reads_without_it(shop):
    run_id = shop.run(5, "Sales_Shop").run_id
    with workspace_of(shop.project).store.writing() as connection:
        events.log(connection, Event(shop.now, run_id, None, "run_ended", "OK NONE: It said OK NONE: too."))
    for log in (shop.project.events(), shop.project.run_report().events.items):
        assert log[-1].message == "OK: It said OK NONE: too."


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_incidents_are_narrowed_alike_in_each_store(shop, store, request):
    roles = {"source": "shop-team", "silver": "sales-data"}
    shop.settings(roles=roles, **({"state": request.getfixturevalue("postgres_url")} if store == "postgresql" else {}))
    shop.write("jobs/odd.yml", {"tasks": {"t": {"command": ["no-such-program"], "retries": 0}}})
    shop.run(5, "Sales_Shop"), shop.project.run("odd")

    def subjects(owner=None, **where):
        return [each.subject for each in shop.project.incidents(owner=owner, where=IncidentFilter(**where))]

    assert subjects(unassigned=True) == subjects(last_day=shop.now.date()) == ["odd", "Sales_Shop"]
    assert subjects("sales-data") == subjects(task="Sales_Shop.t") == subjects(code="RAW-EMPTY") == ["Sales_Shop"]
    assert subjects(assigned_to="sales-data") == subjects(task="Sales_Shop") == []
    with pytest.raises(UsageError, match="Did you mean 'sales-data'"):
        subjects("sales-date")


@pytest.mark.parametrize(
    ("seconds", "said"), [(-61, "1m ago"), (-59, "just now"), (1, "just now"), (200, "just now"), (7200, "in 2h")]
)
def test_what_has_happened_is_never_about_to_unless_a_clock_was_wrong(seconds, said):
    now = datetime(2026, 1, 5, tzinfo=UTC)
    assert wording.age(now + timedelta(seconds=seconds), now) == said


def test_the_hour_that_comes_twice_is_named_with_its_zone():
    moments = [datetime(2026, 10, 25, hour, 30, tzinfo=UTC).astimezone(ZoneInfo("Europe/Berlin")) for hour in range(3)]
    said = [wording.day_and_time(each, 2026) for each in moments]
    assert said == ["25 Oct, 02:30 CEST", "25 Oct, 02:30 CET", "25 Oct, 03:30"]
