import json
import sys
from datetime import date

import pytest
from sqlalchemy.exc import IntegrityError

from goldseam.alerts.dispatch import report_findings
from goldseam.alerts.incidents.lifecycle import AUTO_REPAIRS, Finding
from goldseam.codes.errors import UsageError
from goldseam.project import workspace_of
from goldseam.runner.plan import RunRequest
from goldseam.state import incidents
from tests.support.lakehouse import KEYED
from tests.support.on_call import BAD, GOOD, PARTLY_BAD
from tests.support.receivers import dead_port

OPENED, RESOLVED = ("shop", "opened", "RAW-REJECTS"), ("shop", "resolved", "RAW-REJECTS")


def entities(*names, **keys):
    return {name: {"path": f"{name}/{{date}}.csv", "contract": KEYED, **keys} for name in names}


def test_an_alert_says_what_broke_whose_it_is_and_what_to_type(lakehouse, on_call):
    on_call.configure(console_url="https://console.example.com/")
    lakehouse.write("models/total.yml", {"sql": "select sum(v) as v from silver.t"})
    lakehouse.write("runbooks/RAW-REJECTS.md", "Ask the shop's night desk.")
    lakehouse.deliver(1, "id,v / 1,-987654")
    run = lakehouse.run(1)

    assert on_call.heard() == [OPENED]
    [alert] = on_call.last
    lines = alert["message"].splitlines()
    assert len(lines) <= 10
    assert lines[0] == "Sales_Shop.t failed (RAW-REJECTS)"
    assert "Impact: gold.total is blocked" in lines
    assert lines[-2:] == [f"Next: goldseam diagnose {run.run_id}", "https://console.example.com/incidents/1"]
    assert [alert[key] for key in ("incident_id", "owner", "tables", "run_id")] == [1, "shop", ["silver.t"], run.run_id]
    assert "Ask the shop's night desk." in alert["runbook"]
    assert "from quarantine.t q\n   where _batch_id = '2026-01-01'" in alert["runbook"]
    assert f"goldseam repair {run.run_id}" in alert["runbook"]
    assert "987654" not in json.dumps(alert)

    lakehouse.deliver(1, GOOD)
    lakehouse.project.repair(run.run_id)
    assert on_call.heard() == [RESOLVED]
    assert lakehouse.sql("select resolved_by from control.incidents") == [(f"repair {run.run_id}",)]


def test_one_of_two_entities_fails_and_the_run_with_it(lakehouse, on_call):
    lakehouse.load(entities("a", "b"))
    lakehouse.deliver(1, GOOD, "a")
    lakehouse.deliver(1, BAD, "b")
    assert lakehouse.run(1).status == "FAILED"
    assert on_call.heard() == [OPENED]
    assert on_call.last[0]["tables"] == ["silver.b"]


def test_forty_entities_with_one_cause_are_one_message(lakehouse, on_call):
    names = [f"e{number}" for number in range(40)]
    lakehouse.load(entities(*names))
    lakehouse.run(1)
    assert on_call.heard() == [("ops", "opened", "RAW-EMPTY")]
    [alert] = on_call.last
    assert alert["title"] == "40 tasks of Sales_Shop failed (RAW-EMPTY)"
    [named] = [line for line in alert["message"].splitlines() if line.startswith("Tasks: ")]
    assert sorted(named.removeprefix("Tasks: ").split(", ")) == sorted(names)
    assert len(alert["message"].splitlines()) <= 10
    lakehouse.run(1)
    assert on_call.heard() == []


def test_entities_with_different_owners_each_reach_their_own(lakehouse, on_call):
    on_call.configure(owners={"crm": {}})
    lakehouse.load(entities("a") | entities("b", roles={"source": "crm"}))
    for name in "ab":
        lakehouse.deliver(1, BAD, name)
    lakehouse.run(1)
    assert on_call.heard() == [("crm", "opened", "RAW-REJECTS"), OPENED]
    assert [alert["tables"] for alert in on_call.last] == [["silver.b"], ["silver.a"]]


def test_it_is_resolved_only_when_every_entity_has_recovered(lakehouse, on_call):
    lakehouse.load(entities("a", "b"))
    lakehouse.run(1)
    on_call.heard()
    lakehouse.deliver(1, GOOD, "a")
    lakehouse.run(1, "Sales_Shop.a")
    assert on_call.heard() == []
    assert lakehouse.project.incidents()[0].tasks == ["Sales_Shop.b"]
    lakehouse.deliver(1, GOOD, "b")
    lakehouse.run(1)
    assert on_call.heard() == [("ops", "resolved", "RAW-EMPTY")]


def test_another_date_of_a_range_does_not_resolve_the_one_that_failed(lakehouse, on_call):
    for day, text in enumerate((GOOD, BAD, GOOD), start=1):
        lakehouse.deliver(day, text)
    lakehouse.run(1, through="2026-01-03")
    assert on_call.heard() == [OPENED]
    assert on_call.send(1, GOOD) == on_call.send(3, GOOD) == []
    assert on_call.send(2, GOOD) == [RESOLVED]
    assert "Still not loaded" not in on_call.last[0]["message"]


def test_a_later_date_resolves_it_and_names_the_gap(on_call):
    assert on_call.send(1, BAD) == [OPENED]
    assert on_call.send(2, GOOD) == [RESOLVED]
    assert "Still not loaded: 2026-01-01\nNext: goldseam repair" in on_call.last[0]["message"]


def test_failing_with_another_code_is_no_recovery_but_stops_the_escalation(lakehouse, on_call):
    on_call.configure(owners={"ops": {"escalate_to": "lead"}})
    lakehouse.run(1)
    assert on_call.heard() == [("ops", "opened", "RAW-EMPTY")]
    assert on_call.send(1, BAD) == [OPENED]
    assert on_call.after("2h") == []
    assert on_call.send(1, GOOD) == [("ops", "resolved", "RAW-EMPTY"), RESOLVED]


def test_a_busy_lock_and_a_rebuild_say_nothing_of_the_failed_batch(lakehouse, on_call):
    project = lakehouse.project
    assert on_call.send(1, GOOD) + on_call.send(2, BAD) == [OPENED]
    with workspace_of(project).holding(workspace_of(project).config, "Sales_Shop", "maintain"):
        assert lakehouse.run(2).code == "OPS-BUSY-01"
    assert project.rebuild("silver.t").status == "OK"
    assert on_call.heard() == []
    assert on_call.open == [("Sales_Shop", "RAW-REJECTS", "shop")]
    lakehouse.entity({**KEYED, "columns": {"id": "long", "v": "int"}})
    project.replay("Sales_Shop.t", "2026-01-02")
    assert on_call.heard() == [RESOLVED]


def test_a_replay_does_not_show_that_the_source_is_back(lakehouse, on_call):
    lakehouse.send(1, GOOD)
    (lakehouse.root / "landing/t/2026-01-01.csv").unlink()
    lakehouse.run(1)
    assert lakehouse.project.replay("Sales_Shop.t", "2026-01-01").status == "OK"
    assert on_call.heard() == [("ops", "opened", "RAW-EMPTY")]


@pytest.mark.parametrize(("now", "how"), [(entities("t", enabled=False), "parked"), (entities("u"), "removed")])
def test_what_will_not_run_again_is_resolved_but_not_by_a_broken_file(lakehouse, on_call, now, how):
    on_call.send(1, BAD)
    lakehouse.write("loads/Shop.yml", "entities: [")
    assert on_call.after("1m") == []
    lakehouse.load(now)
    assert on_call.after("1m") == [RESOLVED]
    assert f"Sales_Shop.t was {how}" in on_call.last[0]["message"]


def test_a_failure_that_nobody_owns_is_an_incident_and_is_told_once_somebody_does(lakehouse, on_call):
    lakehouse.settings()
    assert on_call.send(1, BAD) == []
    assert on_call.open == [("Sales_Shop", "RAW-REJECTS", None)]
    on_call.configure(roles={"admin": "lead"})
    assert on_call.send(1, BAD) == [("lead", "opened", "RAW-REJECTS")]
    assert on_call.open == [("Sales_Shop", "RAW-REJECTS", "lead")]


def test_the_next_command_is_the_failures_own_and_a_failed_digest_code_is_urgent(lakehouse, on_call):
    report = {
        "status": "FAILED",
        "code": "RAW-VOLUME",
        "message": "Half came.",
        "next_command": "goldseam run x --force",
    }
    lakehouse.write(
        "jobs/j.yml", {"tasks": {"c": {"command": [sys.executable, "-c", f"print('{json.dumps(report)}')"]}}}
    )
    lakehouse.run(None, "j")
    assert on_call.heard() == [("shop", "opened", "RAW-VOLUME")]
    assert [on_call.last[0][key] for key in ("description", "next_command")] == ["Half came.", "goldseam run x --force"]


def test_a_scheduled_run_is_repaired_before_anyone_hears_of_a_transient_failure(lakehouse, on_call):
    with dead_port() as port:
        connection = {"type": "rest", "url": f"http://127.0.0.1:{port}"}
        lakehouse.load({"t": {"path": "/t", "retries": 0}}, connection=connection)
        runner = workspace_of(lakehouse.project).runner(workspace_of(lakehouse.project).config)
        run = runner.start(RunRequest(first=date(2026, 1, 1)), "scheduler", slot="a slot")
        assert run.code == "RAW-UNREACHABLE"
        for _ in range(AUTO_REPAIRS):
            assert (on_call.heard(), on_call.open) == ([], [])
            runner.repair(run.run_id)
    assert on_call.heard() == [("ops", "opened", "RAW-UNREACHABLE")]


def test_a_warning_is_one_digest_a_run_and_no_incident(lakehouse, on_call):
    lakehouse.load(entities("a", "b"))
    for name in "ab":
        lakehouse.deliver(1, PARTLY_BAD, name)
    lakehouse.run(1)
    assert on_call.heard() == [("shop-digest", "digest", "RAW-QUARANTINE")]
    for name in "ab":
        assert f"Sales_Shop.{name}, batch 2026-01-01: 1 of 2 rows was rejected" in on_call.last[0]["message"]
    assert "1 for v.min" in on_call.last[0]["message"]
    assert on_call.open == []
    on_call.configure(owners={"shop": {"digest": []}})
    lakehouse.run(1)
    assert on_call.heard() == []


def test_findings_open_once_and_resolve_within_their_scope(lakehouse, on_call):
    project = lakehouse.project

    def report(code, *subjects, scope=None):
        report_findings(
            workspace_of(project),
            workspace_of(project).config,
            code,
            [Finding(code, name, [name], "Late.") for name in subjects],
            scope,
        )
        return on_call.after("1m")

    assert report("OPS-STALE-01", "silver.t") == [("ops", "opened", "OPS-STALE-01")]
    assert report("OPS-STALE-01", "silver.t") == report("OPS-STALE-01", scope=["silver.u"]) == []
    assert report("OPS-STALE-01") == [("ops", "resolved", "OPS-STALE-01")]
    assert report("RAW-VOLUME", "silver.t") == [("shop-digest", "digest", "RAW-VOLUME")]
    assert report("RAW-VOLUME", "silver.t") == report("RAW-VOLUME") == on_call.open == []


def test_a_monitor_does_not_resolve_a_tasks_failure(lakehouse, on_call):
    on_call.send(1, BAD)
    report_findings(workspace_of(lakehouse.project), workspace_of(lakehouse.project).config, "RAW-REJECTS", [])
    assert on_call.after("1m") == []


@pytest.mark.parametrize("on_call", ["sqlite", "postgres"], indirect=True)
def test_the_store_allows_one_open_incident_and_a_new_one_after_it(lakehouse, on_call):
    assert on_call.send(1, BAD) == [OPENED]
    [first] = lakehouse.project.incidents()
    with pytest.raises(IntegrityError), workspace_of(lakehouse.project).store.writing() as connection:
        incidents.insert(connection, first)
    assert on_call.send(1, PARTLY_BAD) == [RESOLVED, ("shop-digest", "digest", "RAW-QUARANTINE")]
    assert on_call.send(2, BAD) == [OPENED]


def test_a_misspelt_owner_is_refused_and_does_not_read_as_all_clear(lakehouse, on_call):
    assert lakehouse.project.incidents(owner="shop") == []
    with pytest.raises(UsageError, match="Did you mean 'shop'"):
        lakehouse.project.incidents(owner="shopp")
