"""Job and task notifications, and alerts that go out while a run goes on."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from goldseam.alerts import observer
from tests.support.on_call import GOOD
from tests.support.receivers import HttpReceiver

ALL = {"on_start": ["extra"], "on_success": ["extra"], "on_failure": ["extra"], "on_slow": ["extra"]}
FAILS_ONCE = "import os, sys; again = os.path.exists('tried'); open('tried', 'w'); sys.exit(not again)"
WAITS = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)"
PAGED, ENDED = ("ops", "opened", "OPS-COMMAND-01"), ("ops", "resolved", "OPS-COMMAND-01")


def python(code="", **keys):
    return {"command": [sys.executable, "-c", code or "pass"], **keys}


def job(lakehouse, notifications=None, **tasks):
    lakehouse.write("jobs/j.yml", {"tasks": tasks, "notifications": notifications or {}})
    return lambda: lakehouse.run(1, "j")


def titles(on_call):
    on_call.heard()
    return [alert["title"] for alert in on_call.last if alert["incident_id"] is None]


def hear(on_call, count):
    """While the run goes on."""
    deadline = time.monotonic() + 60
    while len(on_call.receiver.accepted) < count and time.monotonic() < deadline:
        time.sleep(0.02)
    return on_call.heard()


def test_a_step_of_many_entities_starts_and_ends_once(lakehouse, on_call):
    lakehouse.load({name: {"path": f"{name}/{{date}}.csv"} for name in "ab"})
    for name in "ab":
        lakehouse.deliver(1, GOOD, name)
    job(lakehouse, ALL, shop={"load": "Sales_Shop", "notifications": ALL})()
    step = "Task shop of job j"
    assert titles(on_call) == ["Job j started", f"{step} started", f"{step} succeeded", "Job j succeeded"]


def test_a_failure_reaches_the_jobs_channel_besides_its_owner_and_names_what_it_blocks(lakehouse, on_call):
    after = {"b": python(depends_on=["a"]), "tidy": python(depends_on=["a"], run_if="all_done")}
    job(lakehouse, {"on_failure": ["extra"]}, a=python("exit(3)"), **after)()
    assert on_call.heard() == [("extra", "failed", "OPS-COMMAND-01"), PAGED]
    assert "Impact: b is blocked" in on_call.last[1]["message"]


def test_a_failure_that_a_retry_mends_is_told_only_where_unmuted(lakehouse, on_call):
    task = python(FAILS_ONCE, retries=1, retry_delay="0s")
    assert job(lakehouse, {"on_failure": ["extra"]}, a=task)().status == "OK"
    assert on_call.heard() == on_call.open == []
    (lakehouse.root / "tried").unlink()
    job(lakehouse, {"on_failure": ["extra"], "mute_until_last_retry": False}, a=task)()
    assert on_call.heard() == [("extra", "failed", "OPS-COMMAND-01")]


def test_a_skipped_task_is_told_only_where_unmuted(lakehouse, on_call):
    tasks = {"a": python("exit(1)"), "b": python(depends_on=["a"], notifications=ALL)}
    job(lakehouse, **tasks)()
    assert titles(on_call) == []
    job(lakehouse, {"mute_skipped": False}, **tasks)()
    assert titles(on_call) == ["Task b of job j was skipped"]


def test_a_canceled_run_is_told_only_where_unmuted(lakehouse, on_call):
    started = {"notifications": {"on_start": ["extra"]}}
    for number, muted in enumerate((True, False), start=1):
        run = job(lakehouse, {"on_failure": ["extra"], "mute_canceled": muted}, a=python(WAITS, **started))
        with ThreadPoolExecutor() as pool:
            pool.submit(run)
            hear(on_call, number)
            lakehouse.project.cancel()
        assert titles(on_call) == ([] if muted else ["Job j was canceled"])
    assert on_call.open == []


def test_start_and_slow_are_told_while_the_task_still_runs(lakehouse, on_call):
    run = job(lakehouse, ALL, a=python(WAITS, expected_duration="100ms"))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run)
        heard = hear(on_call, 3)
        lakehouse.write("go", "")
    assert heard == [("extra", "started", None), ("extra", "slow", "OPS-SLOW-01"), ("ops", "opened", "OPS-SLOW-01")]
    assert result.result().status == "OK"
    assert on_call.heard() == [("extra", "succeeded", None), ("ops", "resolved", "OPS-SLOW-01")]


def test_a_long_run_holds_an_alert_only_for_the_grouping_wait(lakehouse, on_call, monkeypatch):
    monkeypatch.setattr(observer, "_POLL_SECONDS", 0.05)
    run = job(lakehouse, a=python("exit(1)"), b=python(WAITS))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run)
        while not (on_call.open or result.done()):
            time.sleep(0.02)
        early = on_call.after("29s")
        lakehouse.now += timedelta(seconds=1)
        in_time = hear(on_call, 1)
        lakehouse.write("go", "")
    assert (early, in_time, on_call.heard()) == ([], [PAGED], [])


def test_a_jobs_pages_are_resolved(lakehouse, on_call):
    with HttpReceiver(default=202) as pager:
        on_call.configure(channels={"pager": {"type": "pagerduty", "routing_key": "a-key", "url": pager.url}})
        paging = {"on_failure": ["pager"], "on_slow": ["pager"]}
        job(lakehouse, paging, a=python("import time; time.sleep(0.7); exit(1)", expected_duration="50ms"))()
        job(lakehouse, paging, a=python())()
    pages = [(request.json["event_action"], request.json["dedup_key"].rpartition("/")[2]) for request in pager.accepted]
    assert pages == [("trigger", "slow"), ("resolve", "slow"), ("trigger", "failed"), ("resolve", "failed")]
    assert on_call.heard()[-1] == ENDED


def test_a_worker_that_is_killed_is_one_alert(lakehouse, on_call):
    lakehouse.write("dies.py", "import psutil\ndef rows(*_, **__):\n    psutil.Process().kill()")
    lakehouse.load({"t": {"function": "dies:rows", "retries": 1, "retry_delay": "0s"}}, connection={"type": "python"})
    with lakehouse.with_workers() as project:
        assert project.run().code == "OPS-CRASH-01"
    assert on_call.heard() == [("ops", "opened", "OPS-CRASH-01")]
