"""Many small runs on one table: the last should be about as quick as the first.

Runs on a young table and on an old one are timed in turn, so that the machine's drift falls on both.
"""

import random
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import goldseam
from benchmarks import measure
from benchmarks.measure import judge, require_counts

MODES = ("merge", "append", "replace")
LOAD = """\
domain: Sales
source: Shop
connection: {type: files, root: landing}
entities:
  orders:
    path: "{date}.csv"
    contract: {KEY write: MODE, columns: {id: long, amount: {type: int, min: 0}}}
"""
# Twenty runs make one cycle from checkpoint to checkpoint.
_CYCLE = 20
_PROCESSES = 5
_ROWS = 100


def compare(runs: int, repeat: int, modes: Sequence[str]) -> None:
    for mode in modes:
        print(f"small-runs: the last {_CYCLE} of {runs} runs of {_ROWS} rows against runs 3 to 22, with write: {mode}")
        with TemporaryDirectory(prefix="goldseam-small-") as name:
            # Each has one run more before the timing starts, which warms its worker.
            aged = {_aged(Path(name, str(age)), mode, age): age for age in (1, runs - _CYCLE - 1)}
            ways = {"in one process": partial(_in_one_process, mode=mode), "as whole processes": _as_processes}
            for what, timed in ways.items():
                ratios = []
                for _ in range(repeat):
                    young, old = map(median, zip(*timed(dict(_copies(aged))), strict=True))
                    ratios.append(old / young)
                    print(f"  {what}: {young:.3f} s and {old:.3f} s; {ratios[-1]:.2f}x", flush=True)
                judge(f"old against young, {what}", median(ratios), at_most=1.2)


def _deliver(root: Path, number: int) -> date:
    """Writes a day's file, whose first row is bad, and returns the day."""
    day, keys = date(2020, 1, 1) + timedelta(days=number), random.Random(number).sample(range(10**15), _ROWS)
    rows = "".join(f"{key},{amount}\n" for amount, key in enumerate(keys, -1))
    (root / "landing" / f"{day}.csv").write_text(f"id,amount\n{rows}")
    return day


def _aged(root: Path, mode: str, runs: int) -> Path:
    for name in ("loads", "landing"):
        (root / name).mkdir(parents=True)
    (root / "goldseam.yml").write_text("")
    (root / "loads" / "orders.yml").write_text(
        LOAD.replace("MODE", mode).replace("KEY", "key: [id]," * (mode == "merge"))
    )
    with goldseam.open(root) as project:
        for number in range(runs):
            project.run(date=_deliver(root, number)).raise_if_failed()
    return root


def _copies(aged: dict[Path, int]) -> Iterator[tuple[Path, int]]:
    for root, age in aged.items():
        shutil.rmtree(copy := root.with_suffix(".copy"), ignore_errors=True)
        yield shutil.copytree(root, copy), age


def _in_one_process(aged: dict[Path, int], mode: str) -> list[list[float]]:
    with ExitStack() as stack:
        projects = {root: stack.enter_context(goldseam.open(root)) for root in aged}

        def run(root: Path, number: int) -> float:
            day = _deliver(root, number)
            started = time.perf_counter()
            projects[root].run(date=day).raise_if_failed()
            return time.perf_counter() - started

        seconds = [[run(root, age + more) for root, age in aged.items()] for more in range(_CYCLE + 1)]
        for root, age in aged.items():
            runs = age + _CYCLE + 1
            counts = [
                projects[root].sql(f"select count(*) as n from {schema}.orders").to_pylist()[0]["n"]
                for schema in ("bronze", "quarantine", "silver")
            ]
            require_counts("Goldseam", counts, [runs * _ROWS, runs, (1 if mode == "replace" else runs) * (_ROWS - 1)])
    return seconds[1:]


def _as_processes(aged: dict[Path, int]) -> list[list[float]]:
    def run(root: Path, number: int) -> float:
        return measure.measure(measure.goldseam(root, "run", "--date", str(_deliver(root, number)))).seconds

    return [[run(root, age + more) for root, age in aged.items()] for more in range(_PROCESSES)]
