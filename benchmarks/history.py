"""The orders under `write: history` against `merge`, and `merge` against another checkout of Goldseam."""

from functools import partial
from pathlib import Path

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.workload import DAYS, expected_counts, forget_loads, found_counts, generated, write_project


def load(project: Path, write: str, **variables: str) -> Measurement:
    forget_loads(project)
    write_project(project, {"orders": "{date}.csv"}, write=write)
    first, second = (measure(goldseam(project, "run", "--date", day, "--json"), **variables) for day in DAYS)
    expected = expected_counts(project)
    # Every order's note differs from day to day, so each good row is a version.
    versions = expected._replace(silver=expected.bronze - expected.quarantine)
    require_counts("Goldseam", found_counts(project / "lake"), versions if write == "history" else expected)
    return first + second


def compare(folder: Path, rows: int, repeat: int, against: Path | None) -> None:
    project = generated(folder, rows)
    print(f"history: {rows:,} then {rows // 5:,} rows")
    contenders = {write: partial(load, project, write) for write in ("merge", "history")}
    if against:
        contenders["other merge"] = partial(load, project, "merge", PYTHONPATH=str(against.resolve() / "src"))
    try:
        medians = in_turn(contenders, repeat)
    finally:
        forget_loads(project)
        write_project(project, {"orders": "{date}.csv"})
    judge("times merge", medians["history"].seconds / medians["merge"].seconds, at_most=1.6)
    judge("GB of memory", medians["history"].peak_bytes / 1e9, at_most=1)
    if against:
        judge("merge, times the other checkout's", medians["merge"].seconds / medians["other merge"].seconds, at_most=1)
