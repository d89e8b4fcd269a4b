"""The hourly copy of `control.*` to the lake: its cost should follow what changed, and not the history's size."""

import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

import goldseam
from benchmarks import console
from benchmarks.measure import judge, require_counts
from goldseam.lake.lake import Lake
from goldseam.onboarding.demo import play_demo
from goldseam.project import Project

_CHECKED = ("runs", "task_runs", "task_attempts", "load_runs", "batches", "events")


def compare(repeat: int) -> None:
    with TemporaryDirectory(prefix="goldseam-control-") as name, ExitStack() as stack:
        long, short = Path(name, "long"), Path(name, "short")
        list(play_demo(short))
        shutil.copytree(short, long)
        # The loads that this history is of need not exist.
        unused = shutil.copytree(short, Path(name, "unused"))
        task_runs = console.write_history(long, console.write_config(unused))
        print(f"control-copy: the demo's history against {task_runs:,} task runs")
        projects = {root: stack.enter_context(goldseam.open(root)) for root in (short, long)}

        def copies(step: str, change: Callable[[Path], object]) -> list[float]:
            seconds = []
            for root, project in projects.items():
                change(root)
                started = time.perf_counter()
                project.copy_control()
                seconds.append(time.perf_counter() - started)
            print(f"  {step:18}{seconds[0]:6.2f} s and {seconds[1]:6.2f} s; {seconds[1] / seconds[0]:.2f}x", flush=True)
            return seconds

        _, whole = copies("the first copy", lambda root: None)
        steps: dict[str, Callable[[Path], object]] = {
            "no change": lambda root: None,
            "one run": lambda root: projects[root].run(),
            "an old row changed": _change_an_old_row,
        }
        rounds = [[copies(step, change) for step, change in steps.items()] for _ in range(repeat)]
        for step, seconds in zip(steps, zip(*rounds, strict=True), strict=True):
            judge(f"{step}, long against short", median(long / short for short, long in seconds), at_most=3)
            judge(f"{step}, in % of the first copy", median(100 * long / whole for _, long in seconds), at_most=5)
        _require_equal(long, projects[long])


def _change_an_old_row(root: Path) -> None:
    with closing(sqlite3.connect(root / ".goldseam" / "state.db")) as store, store:
        store.execute("UPDATE task_runs SET message = message || '!' WHERE rowid = 1")


def _require_equal(root: Path, project: Project) -> None:
    """Compares the largest tables with their copies, by their number of rows and a hash of them."""
    for table in _CHECKED:
        copy = Lake(str(root / "lake"), {}).open(f"control.{table}")
        assert copy
        copied = duckdb.read_parquet([copy.folder.uri(file.path) for file in copy.files])
        stored = duckdb.from_arrow(project.sql(f"select * from control.{table}"))
        summary = "count(*), sum(hash(*columns(*)))"
        require_counts(
            f"The copy of {table}", copied.aggregate(summary).fetchall(), stored.aggregate(summary).fetchall()
        )
