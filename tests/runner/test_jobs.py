import json

import pytest

import goldseam
from goldseam.config.job import RunIf
from goldseam.runner.graph import UpstreamResult, reason_to_skip
from tests.support.jobs import endings, job, python
from tests.support.lakehouse import KEYED

OK, FAIL = "pass", "raise SystemExit(3)"
RUNS, UPSTREAM, EXCLUDED = "OK", "upstream_failed", "excluded"
DEPENDENCIES = [["ok", "warn"], ["ok", "bad"], ["bad", "blocked"], ["ok", "out"], ["bad", "out"], ["out"]]
RUN_IF = {
    "all_succeeded": [RUNS, UPSTREAM, UPSTREAM, RUNS, UPSTREAM, EXCLUDED],
    "at_least_one_succeeded": [RUNS, RUNS, UPSTREAM, RUNS, RUNS, EXCLUDED],
    "none_failed": [RUNS, UPSTREAM, UPSTREAM, RUNS, UPSTREAM, EXCLUDED],
    "all_done": [RUNS, RUNS, RUNS, RUNS, RUNS, EXCLUDED],
    "at_least_one_failed": [EXCLUDED, RUNS, RUNS, EXCLUDED, RUNS, EXCLUDED],
    "all_failed": [EXCLUDED, EXCLUDED, RUNS, EXCLUDED, EXCLUDED, EXCLUDED],
}
RUNBOOK = """
## Meaning
The export was late.
## Owner
`gold`
## Checks
1. One?
2. Two?
3. Three?
## Escalation
To admin.
"""


def reporting(exit_status=0, **report):
    return python(f"print('noise'); print({json.dumps(report)!r}); raise SystemExit({exit_status})")


@pytest.mark.parametrize("run_if", RUN_IF)
def test_run_if(lakehouse, run_if):
    job(
        lakehouse,
        ok=python(OK),
        warn=reporting(status="WARN"),
        bad=python(FAIL),
        blocked=python(OK, depends_on=["bad"]),
        out=python(OK, depends_on=["ok"], run_if="all_failed"),
        **{f"case{n}": python(OK, depends_on=each, run_if=run_if) for n, each in enumerate(DEPENDENCIES)},
    )
    result = lakehouse.run(1, "nightly")
    assert list(endings(result).values()) == ["OK", "WARN", "FAILED", UPSTREAM, EXCLUDED, *RUN_IF[run_if]]
    assert (result.status, result.code) == ("FAILED", "OPS-COMMAND-01")


def test_a_failure_handler_with_nothing_to_follow_does_not_run():
    assert reason_to_skip(RunIf.AT_LEAST_ONE_FAILED, []) == EXCLUDED
    assert reason_to_skip(RunIf.ALL_FAILED, [UpstreamResult.EXCLUDED]) == EXCLUDED


def test_what_depends_only_on_a_parked_load_is_excluded(lakehouse):
    lakehouse.entity(enabled=False)
    job(lakehouse, shop={"load": "Sales_Shop"}, export=python(OK, depends_on=["shop"]))
    assert endings(lakehouse.run(1, "nightly")) == {"export": EXCLUDED}


def test_independent_commands_run_at_the_same_time(lakehouse):
    meet = "import os, time\nopen('{}', 'w')\nwhile not os.path.exists('{}'): time.sleep(0.01)"
    job(lakehouse, a=python(meet.format("a", "b"), timeout="2m"), b=python(meet.format("b", "a"), timeout="2m"))
    assert lakehouse.run(1, "nightly").status == "OK"


@pytest.mark.parametrize("limit", [1, 2])
def test_entities_run_side_by_side_up_to_max_parallel(lakehouse, limit):
    lakehouse.settings(max_parallel=limit)
    lakehouse.load({name: {"path": "t/{date}.csv"} for name in "abc"})
    lakehouse.deliver(1, "id / 1")
    run_id, running, most = lakehouse.run(1).run_id, 0, 0
    for event in lakehouse.project.events(run_id):
        running += {"attempt_started": 1, "attempt_ended": -1}.get(event.event, 0)
        most = max(most, running)
    assert most == limit


def test_one_entity_failing_stops_only_what_depends_on_it(lakehouse):
    lakehouse.load({name: {"path": name + "/{date}.csv", "contract": KEYED} for name in "ab"})
    for name in "ab":
        lakehouse.write(f"models/of_{name}.yml", {"sql": f"from silver.{name}"})
    lakehouse.deliver(1, "id,v / 1,1 / 2,2", "a")
    done = lakehouse.cli("run", "--date", "2026-01-01", "--json")
    assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "RAW-EMPTY")
    assert list(endings(lakehouse.project.show()).values()) == ["OK", "FAILED", "OK", UPSTREAM]
    log = "select status, row_count, total_entities, updated, no_changes, errors from control.load_log"
    assert lakehouse.sql(log) == [("PartialSuccess", 2, 2, 1, 0, 1)]


@pytest.mark.parametrize(
    ("task", "status", "code"),
    [
        (reporting(status="OK", message="sent"), "OK", "NONE"),
        (reporting(status="WARN", code="EXP-LATE"), "WARN", "EXP-LATE"),
        (reporting(status="FAILED", code="EXP-LATE"), "FAILED", "EXP-LATE"),
        (reporting(1, status="OK"), "FAILED", "OPS-COMMAND-01"),
        (reporting(status="FAILED", code="EXP-UNHEARD-OF"), "FAILED", "OPS-COMMAND-01"),
        ({"command": ["./no-such-program"]}, "FAILED", "OPS-COMMAND-01"),
    ],
)
def test_a_command_may_report_a_project_code(lakehouse, task, status, code):
    lakehouse.write("runbooks/EXP-LATE.md", RUNBOOK)
    job(lakehouse, export=task)
    [ended] = lakehouse.run(1, "nightly").tasks
    assert (ended.status, ended.code, ended.attempts) == (status, code, 1)
    assert (ended.role == "gold") == (code == "EXP-LATE")


def test_a_command_gets_its_arguments_as_text_and_its_output_is_logged(lakehouse):
    echo = python("import os, sys; print(sys.argv[1], os.environ['GOLDSEAM_RUN_ID'], os.listdir('jobs'))")
    job(lakehouse, echo={"command": [*echo["command"], "a; b *"]})
    run_id = lakehouse.run(1, "nightly").run_id
    assert f"a; b * {run_id} ['nightly.yml']" in [event.detail for event in lakehouse.project.events()]


@pytest.mark.parametrize("missing", ["## Meaning", "## Checks", "## Escalation", "`gold`"])
def test_validate_refuses_an_incomplete_runbook(lakehouse, missing):
    lakehouse.write("runbooks/EXP-LATE.md", RUNBOOK.replace(missing, "nothing"))
    assert {each.file for each in lakehouse.project.validate() if each.level == "error"} == {"runbooks/EXP-LATE.md"}


def test_tasks_that_wait_for_each_other_are_refused(lakehouse):
    job(lakehouse, a=python(OK, depends_on=["b"]), b=python(OK, depends_on=["a"]))
    with pytest.raises(goldseam.ConfigError, match="wait for each other"):
        lakehouse.run(1, "nightly")
