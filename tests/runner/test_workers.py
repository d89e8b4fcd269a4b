"""Real worker processes: timeouts, deaths, interrupts."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from goldseam.observers import HOOKS
from goldseam.project import workspace_of
from goldseam.runner.observers import Observer
from tests.support.jobs import answer, endings, feed, is_gone, job, let_go, pid_in, python, started, until

SLEEPER = "import os, time; print(os.getpid(), file=open('child', 'w'), flush=True); time.sleep(600)"
PARENT = f"import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', {SLEEPER!r}])"
LOAD_IN_PROCESS = """
import sys
from goldseam.project import Project, workspace_of
from goldseam.runner.workers.threads import InProcess

project = Project(sys.argv[1], executor=InProcess(lambda: workspace_of(project).store))
print(project.run(date="2026-01-02").tasks[0].code, *sys.modules)
"""
DIE_AFTER_SILVER = """
import psutil
from goldseam.lake.writer import Writer

def rows():
    apply = Writer.apply
    def dying(writer, table, change):
        changed = apply(writer, table, change)
        return psutil.Process().kill() if table.name == "silver.t" else changed
    Writer.apply = dying
    return [{"id": 1, "v": 1}, {"id": 2, "v": -1}]
"""


@pytest.fixture
def project(lakehouse):
    with lakehouse.with_workers() as project:
        yield project


def run_until_it_times_out(configure, project, marker, *targets):
    """On a busy machine the timeout may come before the task has got as far as hanging."""
    for seconds in (1, 4, 16, 64):
        configure(f"{seconds}s")
        [task] = project.run(*targets).tasks
        assert (task.state, task.code, task.attempts) == ("timed_out", "OPS-TIMEOUT-01", 1)
        if marker.exists() and marker.read_text():
            break
    until(lambda: is_gone(pid_in(marker)))


def test_a_load_of_csv_imports_no_library_that_it_does_not_use(lakehouse):
    """PyArrow imports pandas for any Python list or value that it is given, which takes longer than a small load."""
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,2 / 3,-1")
    lakehouse.deliver(2, "id,v / 1,5 / 4,4 / 5,n/a")
    ran = subprocess.run([sys.executable, "-c", LOAD_IN_PROCESS, lakehouse.root], capture_output=True, text=True)
    code, *imported = ran.stdout.split()
    assert (code, {"pandas", "httpx", "rich", "sqlglot", "alembic"} & {*imported}) == ("RAW-QUARANTINE", set())


def test_a_timeout_stops_a_hung_source(lakehouse, project):
    run_until_it_times_out(lambda limit: feed(lakehouse, hold=True, timeout=limit), project, lakehouse.root / "calls")
    assert project.locks() == []


def test_a_timeout_stops_what_a_command_started(lakehouse, project):
    marker = lakehouse.root / "child"
    run_until_it_times_out(lambda limit: job(lakehouse, hang=python(PARENT, timeout=limit)), project, marker, "nightly")


def test_a_killed_worker_is_a_crash_and_is_retried(lakehouse, project):
    feed(lakehouse, hold=True)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run)
        psutil.Process(pid_in(lakehouse.root / "calls")).kill()
    assert running.result().status == "OK"
    assert lakehouse.sql("select code from control.task_attempts order by attempt") == [("OPS-CRASH-01",), ("NONE",)]
    assert lakehouse.rows("silver.t") == [(1, 1)]


def test_a_worker_killed_after_its_silver_commit_has_not_failed(lakehouse, project):
    feed(lakehouse, retries=0)
    lakehouse.write("feed.py", DIE_AFTER_SILVER)
    [task] = project.run().tasks
    assert (task.status, task.loaded_rows, task.rejected_rows) == ("WARN", 1, 1)
    assert lakehouse.sql("select stage, unsettled from control.batches") == [("accepted", False)]


def test_workers_and_their_children_die_with_the_runner(lakehouse):
    job(lakehouse, hang=python(PARENT))
    with started(lakehouse, "run", "nightly") as runner:
        pid_in(lakehouse.root / "child")
        family = psutil.Process(runner.pid).children(recursive=True)
    assert len(family) >= 3
    until(lambda: all(is_gone(each.pid) for each in family))
    assert lakehouse.project.show().code == "OPS-CRASH-01"


def test_a_script_needs_no_main_guard(lakehouse):
    job(lakehouse, only=python("print('not for the caller')"))
    script = lakehouse.write("script.py", "import goldseam\nprint('once', goldseam.open().run('nightly').status)")
    done = subprocess.run([sys.executable, script], cwd=lakehouse.root, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stdout, done.stderr) == (0, "once OK\n", "")


def test_a_slow_task_is_reported_once_while_it_runs(lakehouse):
    feed(lakehouse, hold=True, expected_duration="10ms")
    reports = []

    class Watcher(Observer):
        def task_slow(self, connection, run, task, expected):
            reports.append(task.state)
            let_go(lakehouse)

    workspace_of(lakehouse.project).hooks = replace(HOOKS, observers=lambda workspace, config: [Watcher()])
    assert (lakehouse.run().status, reports) == ("OK", ["running"])
    assert any("OPS-SLOW-01" in event.message for event in lakehouse.project.events())


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "cancel"])
def test_a_run_that_is_stopped_releases_its_locks_and_can_be_repaired(lakehouse, how):
    if how != "cancel" and os.name == "nt":
        pytest.skip("Windows cannot send this signal to one process")
    feed(lakehouse, hold=True)
    lakehouse.write("models/m.yml", {"sql": "from silver.t"})
    with started(lakehouse, "run") as runner:
        worker = pid_in(lakehouse.root / "calls")
        lakehouse.project.cancel() if how == "cancel" else runner.send_signal(signal.Signals[how])
        status, result = answer(runner)
    assert (status, result["code"]) == (1, "OPS-CANCELED-01")
    assert set(endings(lakehouse.project.show()).values()) == {"canceled"}
    assert lakehouse.project.locks() == [] and is_gone(worker)
    assert lakehouse.project.repair().status == "OK"
    attempts = "select state from control.task_attempts where position = 0 order by attempt"
    assert lakehouse.sql(attempts) == [("canceled",), ("done",)]
