"""Each console page and `status` with 1,000 tables and 500,000 task runs, against the same with the demo's history.

    python -m benchmarks.console [--work DIR]

The large project is the demo plus 90 loads of ten entities and 95 models, each with 503 nights in the state store and
an empty Delta table in the lake. Times are CPU seconds, so a busy machine changes them little.
"""

import argparse
import re
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks.measure import goldseam, measure
from goldseam.console.server import Server
from goldseam.onboarding.demo import play_demo
from goldseam.project import Project, workspace_of
from goldseam.workspace import utc_now

LOADS, ENTITIES, MODELS, NIGHTS = 90, 10, 95, 503
TARGET = 3
_SURVEYS = {"schedule": timedelta(seconds=16), "drift": timedelta(seconds=61)}
"""These pages keep their last result for a little less than this."""

_CONTRACT = """\
    contract:
      key: [id]
      columns:
        id: long
        day: {type: date, required: true}
        currency: {type: string, allowed: [EUR, USD]}
        amount: {type: "decimal(12,2)", min: 0}
"""


def write_config(folder: Path) -> list[tuple[str, str, str, int]]:
    """Each added task with its lock, its table and its place in its run."""
    tasks = []
    for load in range(LOADS):
        key, names = f"Area{load % 9}_System{load}", [f"t{load}_{entity}" for entity in range(ENTITIES)]
        entities = "".join(f'  {name}:\n    path: "{name}/{{date}}.csv"\n{_CONTRACT}' for name in names)
        head = (
            f"domain: Area{load % 9}\nsource: System{load}\nfreshness: 24h\nconnection: {{type: files, root: landing}}"
        )
        (folder / "loads" / f"{key}.yml").write_text(f"{head}\nentities:\n{entities}")
        tasks += [(f"{key}.{name}", key, name, position) for position, name in enumerate(names)]
    for model in range(MODELS):
        sql = f"select day, sum(amount) as amount from silver.t{model % LOADS}_0 group by 1"
        (folder / "models" / f"m{model}.yml").write_text(f"sql: {sql}\n")
        tasks.append((f"gold.m{model}", f"gold.m{model}", f"m{model}", 0))
    return tasks


def write_history(folder: Path, tasks: list[tuple[str, str, str, int]]) -> int:
    """Copies the demo's own rows under other names and dates. One task run in 200 failed, and one in 50 warned.

    The dates that failed in the last week are still missing.
    """
    with closing(sqlite3.connect(folder / ".goldseam" / "state.db")) as store, store:
        store.execute("CREATE TEMP TABLE added (task, load_key, table_name, position)")
        store.executemany("INSERT INTO added VALUES (?, ?, ?, ?)", tasks)
        store.execute(f"""
            CREATE TEMP TABLE made AS
            WITH RECURSIVE nights(ago) AS (SELECT {NIGHTS} UNION ALL SELECT ago - 1 FROM nights WHERE ago > 1)
            SELECT added.*, ago, date('now', (1 - ago) || ' days') AS day,
                   date('now', (1 - ago) || ' days') || ' 00:00:00.000000' AS at,
                   strftime('%Y%m%d', 'now', (1 - ago) || ' days') || '-' || replace(load_key, '.', '-') AS run_id,
                   CASE WHEN ago > 1 AND (added.rowid + 7 * ago) % 200 = 0 THEN 'FAILED'
                        WHEN (added.rowid + 7 * ago) % 50 = 1 THEN 'WARN' ELSE 'OK' END AS status
            FROM nights CROSS JOIN added""")

        def copy(table: str, where: str = "true", /, **changed: str) -> None:
            columns = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, f'one."{name}"') for name in columns)
            one = f"(SELECT * FROM {table} LIMIT 1) AS one"
            store.execute(f"INSERT INTO {table} SELECT {values} FROM {one} CROSS JOIN made AS m WHERE {where}")

        code = "CASE m.status WHEN 'OK' THEN 'NONE' WHEN 'WARN' THEN 'RAW-QUARANTINE' ELSE 'RAW-EMPTY' END"
        common = {name: f"m.{name}" for name in ("run_id", "task", "load_key", "table_name", "position", "status")}
        common |= dict.fromkeys(("started_at", "ended_at", "checked_at", "logged_at", "landed_at"), "m.at")
        common |= {"code": code, "batch_id": "m.day", "snapshot_date": "m.day", "source_name": "m.task"}
        first, is_entity, failed = "m.position = 0", "m.task != m.load_key", "m.status = 'FAILED'"
        copy(
            "runs", first, **common, run_number=f"m.rowid - {len(tasks) * NIGHTS + 1}", targets="m.load_key", job="NULL"
        )
        copy("task_runs", **common)
        copy("task_attempts", **common)
        copy("load_runs", is_entity, **common, check_id="NULL")
        copy("batches", is_entity, **common)
        copy("events", **common, event_id="NULL")
        copy("lock_history", first, **common, holding_id="NULL", released_by="m.run_id", released_at="m.at")
        days = dict.fromkeys(("tried_day", "loaded_day"), f"CASE WHEN {is_entity} THEN m.day END")
        copy(
            "latest_outcomes",
            "m.ago = 1",
            **common,
            succeeded_at="m.at",
            failing_since="NULL",
            loaded_table="NULL",
            **days,
        )
        store.execute(f"""
            INSERT INTO gaps (table_name, task, batch_id, since, run_id, code, has_landed, is_resend)
            SELECT table_name, task, day, at, run_id, 'RAW-EMPTY', 0, 0 FROM made AS m
            WHERE {failed} AND {is_entity} AND ago < 8""")
        name = f"CASE WHEN {is_entity} THEN 'silver.' || m.table_name ELSE m.task END"
        read = f"'silver.t' || (substr(m.table_name, 2) % {LOADS}) || '_0'"
        inputs = f"json_object({read}, json_object('id', one.table_id, 'version', one.version))"
        copy(
            "tables",
            "m.ago = 1",
            name=name,
            changed_at="m.at",
            definition="NULL",
            inputs=f"CASE WHEN {is_entity} THEN '{{}}' ELSE {inputs} END",
        )
        copy("tables", f"m.ago = 1 AND {is_entity}", name="'bronze.' || m.table_name", changed_at="m.at")
        store.execute(f"INSERT INTO load_marks SELECT task, day, at FROM made AS m WHERE ago = 1 AND {is_entity}")
        incident = common | {"incident_id": "1000 + m.rowid", "subject": "m.load_key", "tasks": "json_array(m.task)"}
        copy("incidents", failed, **incident, opened_at="m.at", due_at="m.at", resolved_at="m.at")
        copy("incident_causes", failed, **incident, cause_id="NULL")
        told = {"notification_id": "NULL", "message_id": "m.rowid", "event": "'opened'", "status": "'sent'"}
        copy("notifications", failed, **incident | told, queued_at="m.at", sent_at="m.at", open_problem="NULL")
        return int(store.execute("SELECT count(*) FROM task_runs").fetchone()[0])


def write_lake(folder: Path) -> None:
    first_commit = next((folder / "lake" / "silver" / "orders" / "_delta_log").glob(f"{0:020}.json"))
    with Project(folder) as project:
        for table in workspace_of(project).config.writers():
            if not (log := folder / "lake" / table.replace(".", "/") / "_delta_log").exists():
                log.mkdir(parents=True)
                shutil.copy(first_commit, log)


def cpu_seconds(works: Sequence[Callable[[], object]]) -> list[float]:
    """The median of each, taken in turn after a round that warms them up."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or (len(rounds) < 26 and sum(map(sum, rounds)) < 2):
        rounds.append([])
        for work in works:
            before = time.process_time()
            work()
            rounds[-1].append(time.process_time() - before)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def first_request_seconds(folder: Path, path: str) -> float:
    """In a server that has just started, and so has kept nothing."""
    command = goldseam(folder, "serve", "--no-scheduler", "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            [url], process = re.findall(r"http://\S+", server.stdout.readline()), psutil.Process(server.pid)
            with httpx.Client(base_url=url, trust_env=False, timeout=600) as client:
                client.get("/healthz").raise_for_status()
                before = sum(process.cpu_times()[:2])
                client.get(path).raise_for_status()
                return sum(process.cpu_times()[:2]) - before
        finally:
            server.terminate()


class Clock:
    def __init__(self) -> None:
        self.ahead = timedelta()

    def __call__(self) -> datetime:
        return utc_now() + self.ahead


@contextmanager
def console_of(project: Project) -> Iterator[Callable[[str], object]]:
    server = Server(project)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=600) as client:
            yield lambda path: client.get(path).raise_for_status()
    finally:
        server.stop()
        thread.join()


def report(name: str, before: float, after: float) -> None:
    verdict = "" if after <= TARGET * before else "  over the target"
    print(f"{name:32}{before * 1000:8.1f} ms{after * 1000:10.1f} ms{after / before:7.1f}x{verdict}", flush=True)


def pages_of(demo: Project) -> dict[str, str]:
    plain = ("runs", "incidents", "runbooks", "owners", "locks", "schedule", "drift", "on-call")
    return {
        "overview": "/",
        "run that succeeded": f"/runs/{demo.run_history(status='OK')[0].run_id}",
        "run with a diagnosis": f"/runs/{demo.show().run_id}",
        "table": "/tables/silver.orders",
        "incident": f"/incidents/{demo.incidents()[0].incident_id}",
        **{name: f"/{name}" for name in plain},
    }


def compare(folders: Sequence[Path], *, first_requests: bool) -> None:
    def after(wait: timedelta, get: Callable[[str], object], path: str) -> None:
        clock.ahead += wait
        get(path)

    print(f"{'':32}{'demo':>11}{'large':>13}")
    clock = Clock()
    demo, large = (Project(folder, clock=clock) for folder in folders)
    with demo, large, console_of(demo) as get_demo, console_of(large) as get_large:
        gets = (get_demo, get_large)
        for name, path in pages_of(demo).items():
            report(name, *cpu_seconds([partial(get, path) for get in gets]))
            if wait := _SURVEYS.get(name):
                report("  checked afresh", *cpu_seconds([partial(after, wait, get, path) for get in gets]))
                clock.ahead = timedelta()
            if first_requests:
                report("  first request", *(first_request_seconds(folder, path) for folder in folders))
    rounds = [[measure(goldseam(folder, "status")).cpu_seconds for folder in folders] for _ in range(3)]
    report("goldseam status", *map(min, zip(*rounds, strict=True)))


def time_ticks(folder: Path) -> None:
    """Ticks with nothing due, as most are. The first also learns every table's cadence and does the hourly duties."""
    with Project(folder) as project:
        tick = partial(project.tick, at=utc_now().replace(hour=0, minute=30))
        before = time.process_time()
        if started := tick().started:
            raise SystemExit(f"{started[0].target} was due: {started[0].reason}")
        print(f"{'first tick':43}{time.process_time() - before:11.1f} s")
        print(f"{'later ticks':43}{cpu_seconds([tick])[0] * 1000:10.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.console", description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, help="Keep both projects here, and use them again on the same day.")
    parser.add_argument("--quick", action="store_true", help="Leave out first requests and ticks.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).resolve()
        small, large = work / "demo", work / "large"
        if not small.exists():
            list(play_demo(small))
        if not large.exists():
            shutil.copytree(small, large)
            print(f"{write_history(large, write_config(large)):,} task runs")
            write_lake(large)
        compare((small, large), first_requests=not options.quick)
        if not options.quick:
            time_ticks(large)


if __name__ == "__main__":
    main()
