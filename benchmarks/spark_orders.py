"""The orders workload on Spark. Its tables must equal DuckDB's.

python -m benchmarks.spark_orders cost [--rows 1000000]      CPU time on each engine, for a task and for a row
python -m benchmarks.spark_orders cluster [--rows 1000000]   two workers on loopback, one killed in the first load
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psutil
from deltalake import DeltaTable

import goldseam
from benchmarks.workload import DAYS, generate
from goldseam.engines.spark.sessions import kept_session
from goldseam.project import workspace_of
from goldseam.runner.workers.commands import kill_tree
from goldseam.runner.workers.threads import InProcess
from tests.support.spark import QUICK_JVM, free_port, spark_program, wait_for

_FEW_ROWS = 1_000
_RUN = """
import sys, goldseam
with goldseam.open(sys.argv[1]) as project:
    result = project.run(date=sys.argv[2], through=sys.argv[3])
sys.exit(0 if result.status == "WARN" else str([task.message for task in result.tasks]))
"""


def prepared(project: Path, rows: int, engine: dict[str, object]) -> list[str]:
    """The command that loads both days, in one worker. A retry would hide a failure, so there are none."""
    generate(project, rows)
    (project / "goldseam.yml").write_text(json.dumps({"engine": engine}))
    with (project / "loads" / "orders.yml").open("a") as load:
        load.write("retries: 0\n")
    return [sys.executable, "-c", _RUN, str(project), *DAYS]


def require_equal_tables(first: Path, second: Path) -> None:
    for schema in ("bronze", "quarantine", "silver"):
        a, b = (
            f"SELECT COLUMNS(lambda name: name NOT IN ('_run_id', '_ingested_at')) "
            f"FROM read_parquet({DeltaTable(project / 'lake' / schema / 'orders').file_uris()})"
            for project in (first, second)
        )
        counts = (
            f"SELECT (SELECT count(*) FROM ({a})), count(*) FROM (({a} EXCEPT ALL {b}) UNION ALL ({b} EXCEPT ALL {a}))"
        )
        [(rows, differing)] = duckdb.sql(counts).fetchall()
        print(f"{schema}: {rows:,} rows, {differing} differ from DuckDB's")
        if differing or not rows:
            raise SystemExit(1)


def cpu_seconds() -> float:
    this = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (this, *this.children(recursive=True)))


def cpu_for(project: Path, rows: int, engine: dict[str, object]) -> float:
    """Loads both days in this process, which keeps its Spark session from one call to the next."""
    prepared(project, rows, engine)
    with goldseam.open(project) as opened:
        workspace_of(opened).executor = InProcess(lambda: workspace_of(opened).store)
        before = cpu_seconds()
        result = opened.run(date=DAYS[0], through=DAYS[1])
        if result.status != "WARN":
            raise SystemExit(str([task.message for task in result.tasks]))
        return cpu_seconds() - before


def cost(folder: Path, rows: int) -> None:
    """The first run pays for starting, and is large enough that the JVM compiles what the later ones use."""
    sizes = {"first": rows // 10, "few": _FEW_ROWS, "many": rows}
    for name, engine in {"duckdb": {}, "spark": {"type": "spark", "master": "local[2]"}}.items():
        first, few, many = (cpu_for(folder / f"{name}-{size}", count, engine) for size, count in sizes.items())
        per_row = (many - few) / ((rows - _FEW_ROWS) * 1.2)
        print(
            f"{name:7} CPU: {first - few - per_row * sizes['first'] * 1.2:.1f} s to start and warm up, "
            f"{few / len(DAYS):.2f} s a small batch, {per_row * 1e6:.1f} µs a further row",
            flush=True,
        )
    kept_session.stop()
    require_equal_tables(folder / "duckdb-many", folder / "spark-many")


@contextmanager
def standalone_cluster(folder: Path) -> Iterator[tuple[str, list["subprocess.Popen[bytes]"]]]:
    quick = f"{QUICK_JVM} -Dspark.master.rest.enabled=false"
    environment = {"SPARK_DAEMON_JAVA_OPTS": quick, "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_DIRS": str(folder)}
    with ExitStack() as running:

        def start(role: str, name: str, port: int, *arguments: object) -> "subprocess.Popen[bytes]":
            program = f"org.apache.spark.deploy.{role.lower()}.{role}"
            where = ("--host", "127.0.0.1", "--port", port, "--webui-port", free_port())
            log = folder / f"{name}.log"
            return running.enter_context(spark_program(log, port, program, *where, *arguments, **environment))

        url = f"spark://127.0.0.1:{(port := free_port())}"
        start("Master", "master", port)
        size = ("--cores", 1, "--memory", "1g")
        yield url, [start("Worker", name, free_port(), *size, "--work-dir", folder / name, url) for name in "ab"]


def finished_tasks(folder: Path) -> Counter[str]:
    logs = folder.glob("[ab]/app-*/*/stderr")
    return sum((Counter({log.parts[-4]: log.read_text().count("Finished task")}) for log in logs), Counter[str]())


def is_mid_job(folder: Path) -> bool:
    """Bronze has its first files, both workers have finished tasks, and worker a is running another."""
    if not any(folder.glob("spark/lake/bronze/orders/*/*.parquet")) or len(finished_tasks(folder)) < 2:
        return False
    logs = (log.read_text() for log in folder.glob("a/app-*/*/stderr"))
    return any(log.rfind("Running task") > log.rfind("Finished task") for log in logs)


def cluster(folder: Path, rows: int) -> None:
    subprocess.run(prepared(folder / "duckdb", rows, {}), check=True)
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.dynamicAllocation.minExecutors": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.sql.shuffle.partitions": 8,
        "spark.sql.files.maxPartitionBytes": "4m",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
    }
    with standalone_cluster(folder) as (url, workers):
        run = subprocess.Popen(prepared(folder / "spark", rows, {"type": "spark", "master": url, "options": options}))
        try:
            wait_for(lambda: is_mid_job(folder) or run.poll() is not None, 3600)
            before = finished_tasks(folder)
            if run.poll() is not None:
                raise SystemExit("The run ended before both workers had been seen at work.")
            kill_tree(workers[0].pid)
            print(f"Killed worker a in mid-task. Tasks finished by then: {dict(before)}", flush=True)
            if run.wait():
                raise SystemExit("The run failed.")
        finally:
            kill_tree(run.pid)
        print(f"Tasks finished in all: {dict(finished_tasks(folder))}")
    require_equal_tables(folder / "duckdb", folder / "spark")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cost", "cluster"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if options.rows < 10 * _FEW_ROWS:
        parser.error(f"the least size is --rows {10 * _FEW_ROWS}")
    with TemporaryDirectory(prefix="goldseam-spark-") as folder:
        {"cost": cost, "cluster": cluster}[options.what](Path(folder), options.rows)


if __name__ == "__main__":
    main()
