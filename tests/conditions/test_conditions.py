import json
import sys
import threading
from contextlib import suppress

import pyarrow as pa
import pytest

from goldseam import EndorsementRefusedError, UsageError
from goldseam.console.metrics import exposition
from tests.support.terminal import typed

TASK = "Sales_Shop.t"


@pytest.mark.parametrize("action", ["run", "replay", "rebuild", "retract"])
def test_work_on_older_dates_leaves_a_failed_table_failed_and_no_fresher(lakehouse, nights, action):
    nights.good(4, 5)
    loaded_at = nights.status().succeeded_at
    nights.bad(6)
    project = lakehouse.project
    done = {
        "run": lambda: lakehouse.run(5),
        "replay": lambda: project.replay(TASK, "2026-01-05"),
        "rebuild": lambda: project.rebuild("silver.t"),
        "retract": lambda: project.retract(TASK, "2026-01-04", "wrong"),
    }[action]()
    status = nights.status()
    assert (done.status, status.condition, status.code, status.succeeded_at) == (
        "OK",
        "failed",
        "RAW-REJECTS",
        loaded_at,
    )


def test_a_table_is_failed_while_its_repair_goes_on_and_after_that_is_canceled(lakehouse, nights):
    nights.good(5)
    failed, seen, once = nights.bad(6), [], threading.Lock()

    def look_and_cancel(progress):
        if once.acquire(blocking=False):
            seen.append(exposition(lakehouse.project.status()))
            with suppress(UsageError):
                lakehouse.project.cancel(failed.run_id)

    lakehouse.project.repair(failed.run_id, progress=look_and_cancel)
    assert 'goldseam_table_failed{table="silver.t",domain="Sales"} 1' in seen[0]
    assert (nights.conditions, nights.status().code) == (["failed", "blocked"], "RAW-REJECTS")


def test_models_are_behind_when_an_input_or_their_sql_has_changed(lakehouse, nights):
    lakehouse.write("models/twice.yml", {"sql": "select 2 * n as n from gold.total"})
    nights.good(5)
    lakehouse.deliver(6, "id,v / 6,1")
    lakehouse.run(6, TASK)
    assert nights.conditions == ["ok", "behind", "behind"]
    assert nights.status("gold.total").summary == (
        "Readers see the data as built on 5 Jan at 02:00; silver.t has changed since."
    )
    lakehouse.run(None, "gold.total+")
    assert nights.conditions == ["ok", "ok", "ok"]
    lakehouse.write("models/twice.yml", {"sql": "select 3 * n as n from gold.total"})
    assert nights.conditions == ["ok", "ok", "behind"]


def test_a_table_is_stale_without_a_monitor_and_a_late_load_of_an_old_date_does_not_help(lakehouse, nights):
    nights.declare(freshness="24h")
    nights.good(5)
    nights.at(6, 4)
    assert nights.conditions == ["ok", "ok"]
    nights.at(9)
    assert nights.status().summary == "Readers see correct data up to 5 Jan; newer data is late."
    lakehouse.send(6, "id,v / 6,1")
    assert nights.conditions == ["stale", "stale"]


def test_a_backfill_does_not_end_the_monitors_finding(lakehouse, nights):
    nights.declare(freshness="24h")
    nights.good(5)
    nights.at(9)
    lakehouse.send(4, "id,v / 4,1")
    assert [each.code for each in lakehouse.project.monitor().findings] == ["OPS-STALE-01"]


@pytest.mark.parametrize(
    ("file", "wrong", "right", "conditions"),
    [
        ("loads/Shop.yml", '"amont > 0"', '"v > -5"', ["broken", "broken"]),
        ("loads/Shop.yml", '"colums"', '"columns"', ["broken", "broken"]),
        ("loads/Shop.yml", '"entities" {', '"entities": {', ["broken", "broken"]),
        ("models/total.yml", "selct", "select", ["ok", "broken"]),
        ("models/total.yml", '"sqll"', '"sql"', ["ok", "broken"]),
    ],
)
def test_a_mistake_breaks_its_tables_and_those_after_it_and_loses_none(
    lakehouse, nights, file, wrong, right, conditions
):
    nights.declare({"expectations": {"small": {"sql": "v > -5"}}})
    nights.good(5)
    text = (lakehouse.root / file).read_text()
    lakehouse.write(file, text.replace(right, wrong))
    project = lakehouse.project

    assert [nights.status(table).condition for table in ("silver.t", "gold.total")] == conditions
    error = nights.status("gold.total").config_errors[0]
    assert error == str(next(each for each in project.validate() if each.level == "error"))
    assert error.startswith(f"{file}:") and error in project.status().config_errors
    assert {each.table for each in project.ownership().tables} == {"silver.t", "gold.total"}
    assert (project.table_report("silver.t").downstream, project.table_report("gold.total").upstream) == (
        ["gold.total"],
        ["silver.t"],
    )
    assert [error in each.reason for each in project.schedule() if each.kind == "model"] == [True]

    lakehouse.write(file, text)
    assert nights.conditions == ["ok", "ok"]


def test_a_misspelt_load_in_a_job_is_the_reason_that_the_schedule_gives(lakehouse, nights):
    lakehouse.write("jobs/nightly.yml", {"trigger": {"cron": "0 2 * * *"}, "tasks": {"a": {"load": "Sales_Shpo"}}})
    reasons = {each.target: each.reason for each in lakehouse.project.schedule()}
    assert all(
        "jobs/nightly.yml:" in reasons[name] and "Sales_Shpo" in reasons[name] for name in ("nightly", "Sales_Shop")
    )
    assert not lakehouse.project.status().is_ok


def test_a_variable_that_breaks_the_sql_is_not_answered_from_an_earlier_validation(lakehouse, nights):
    lakehouse.write("models/total.yml", {"sql": "select sum(${COLUMN}) as n from silver.t"})
    lakehouse.write(".env", "COLUMN=v")
    nights.good(5)
    assert nights.conditions == ["ok", "ok"]
    lakehouse.write(".env", "COLUMN=amont")
    assert nights.conditions == ["ok", "broken"]


@pytest.mark.parametrize("trouble", ["broken", "parked", "incomplete"])
def test_a_certification_lapses_with_its_inputs_condition(lakehouse, nights, trouble):
    lakehouse.settings(
        roles={"admin": "lead", "gold": "lead"},
        owners={"lead": {"urgent": ["log"]}},
        channels={"log": {"type": "file", "path": "alerts.jsonl"}},
        endorsement={"reviewers": ["lead"], "stable_for": "1d"},
    )
    nights.good(5, 6)
    project = lakehouse.project
    project.endorse("gold.total", "certified", by="lead")
    assert not nights.status("gold.total").endorsement_lapsed
    if trouble == "incomplete":
        nights.bad(7), nights.good(8)
    else:
        nights.declare(enabled=False) if trouble == "parked" else nights.declare(
            {"expectations": {"a": {"sql": "amont > 0"}}}
        )

    status = nights.status("gold.total")
    assert (status.condition, status.endorsement_lapsed) == (trouble.replace("parked", "blocked"), True)
    [finding] = [each for each in project.audit() if each.kind == "endorsement_lapsed"]
    with pytest.raises(EndorsementRefusedError, match=trouble):
        project.endorse("gold.total", "certified", by="lead")
    assert trouble in finding.message


def test_status_check_exits_1_until_every_enabled_table_is_ok(lakehouse, nights):
    lakehouse.write("models/idle.yml", {"sql": "select 1 as n", "enabled": False})
    nights.good(5), nights.bad(6), nights.good(7)

    def goldseam(*arguments):
        return typed("-p", lakehouse.root, *arguments)

    plain, checked = goldseam("status"), goldseam("status", "--check", "--json")
    assert (plain.status, checked.status) == (0, 1)
    assert plain.out.startswith(f"INCOMPLETE  {TASK}") and f"dismiss {TASK} --batch 2026-01-06" in plain.out
    assert json.loads(checked.out)["tables"][0]["missing_batches"] == ["2026-01-06"]
    metrics = exposition(lakehouse.project.status())
    assert 'goldseam_table_condition{table="gold.total",domain="",condition="incomplete"} 1' in metrics

    assert goldseam("dismiss", TASK, "--batch", "2026-01-01", "--through", "2026-01-07", "--reason", "lost").status == 0
    assert goldseam("status", "--check").status == 0


def test_the_lakes_copy_of_the_conditions_follows_each_run_and_tick(lakehouse, nights):
    def in_the_lake():
        rows = pa.table(lakehouse.delta("control.table_status").scan()).to_pylist()
        return next((row["condition"], row["missing_batches"], row["summary"]) for row in rows if row["task"] == TASK)

    nights.good(5)
    assert lakehouse.sql("select table_name, condition from control.table_status order by 1") == [
        ("gold.total", "ok"),
        ("silver.t", "ok"),
    ]
    lakehouse.project.tick()
    assert in_the_lake() == ("ok", "[]", "Readers see correct data up to 5 Jan.")
    nights.bad(6)
    assert in_the_lake() == ("failed", '["2026-01-06"]', "Readers see correct data up to 5 Jan; 6 Jan is missing.")

    lakehouse.project.tick()
    version = lakehouse.delta("control.table_status").version()
    lakehouse.project.tick()
    assert lakehouse.delta("control.table_status").version() == version
    nights.declare({"expectations": {"a": {"sql": "amont > 0"}}})
    lakehouse.project.tick()
    assert in_the_lake()[0] == "broken"


def test_a_model_reads_the_conditions_as_they_are_when_it_is_built(lakehouse, nights):
    nights.bad(5)
    lakehouse.write("models/health.yml", {"sql": "select condition from control.table_status where domain = 'Sales'"})
    lakehouse.run(None, "gold.health")
    assert lakehouse.rows("gold.health") == [("failed",)]


def test_a_doubt_is_passed_on_to_models_and_rejects_are_only_mentioned(lakehouse, nights):
    lakehouse.deliver(5, "id,v / 1,1 / 2,-1")
    nights.run(5)
    assert nights.conditions == ["warn", "ok"]
    assert (
        nights.status("gold.total").summary == "Readers see data up to 5 Jan; some rows of silver.t are in quarantine."
    )
    nights.declare(entity={"path": "t/2026-01-05.csv"})
    nights.at(9)
    lakehouse.write("landing/t/2026-01-05.csv", "id,v\n1,1\n")
    assert (lakehouse.run(7).code, nights.conditions) == ("RAW-SUSPECT", ["warn", "warn"])
    assert nights.status("gold.total").summary == "Readers see data up to 7 Jan; silver.t may be wrong (RAW-SUSPECT)."


def test_a_batch_in_doubt_is_never_called_correct_while_readers_have_it(lakehouse, nights):
    nights.declare({"write": "append", "key": []}, {"mode": "incremental", "allow_empty": False})
    nights.good(5)
    lakehouse.deliver(6, "id,v / 5,1")
    assert nights.run(6).code == "RAW-SUSPECT"
    nights.run(7)
    lakehouse.project.dismiss(TASK, "2026-01-07", "closed")
    assert nights.conditions == ["warn", "warn"]
    nights.good(8)
    assert (
        nights.status().summary == "Readers see data up to 8 Jan; the batch of 6 Jan loaded with a doubt (RAW-SUSPECT)."
    )
    lakehouse.project.retract(TASK, "2026-01-06", "sent twice")
    assert nights.status().summary == "Readers see correct data up to 8 Jan."


def test_a_table_is_only_as_fresh_as_what_a_retraction_leaves(lakehouse, nights):
    nights.declare(freshness="24h")
    nights.good(5, 6, 7, 8)
    for day, condition in ((8, "ok"), (7, "ok"), (6, "stale")):
        lakehouse.project.retract(TASK, f"2026-01-0{day}", "wrong")
        assert nights.status().condition == condition


def test_a_table_that_the_config_has_only_just_named_is_new(lakehouse, nights):
    lakehouse.entity(None)
    (lakehouse.root / "models/total.yml").unlink()
    nights.good(5)
    nights.declare()
    assert (nights.conditions, nights.status().summary) == (["new"], "Readers see no data yet.")


def test_a_failed_replay_of_an_older_date_leaves_the_table_as_it_is(lakehouse, nights):
    nights.good(5, 6)
    nights.declare({"columns": {"id": {"type": "long", "min": 6}, "v": "int"}})
    assert (lakehouse.project.replay(TASK, "2026-01-05").status, nights.conditions) == ("FAILED", ["ok", "ok"])


def test_a_jobs_failure_blocks_its_tables_only_until_they_load(lakehouse, nights):
    tasks = {
        "fetch": {"command": [sys.executable, "-c", "exit(1)"]},
        "load": {"load": "Sales_Shop", "depends_on": ["fetch"]},
    }
    lakehouse.write("jobs/j.yml", {"tasks": tasks})
    nights.good(5), nights.at(6)
    lakehouse.run(None, "j", no_retry=True)
    assert nights.conditions == ["blocked", "blocked"] and "held up by incident 1" in nights.status().summary
    nights.at(6, 3), lakehouse.send(6, "id,v / 6,1")
    assert nights.conditions == ["ok", "ok"]
