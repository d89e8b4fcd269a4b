"""The orders through bronze, quarantine and silver: against DuckDB copying the files to Parquet, and against peers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.floor import copy_to_parquet
from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.peers import Peer
from benchmarks.workload import DAYS, expected_counts, forget_loads, found_counts, generated


def floor(project: Path) -> Measurement:
    first, second = (copy_to_parquet(project / "landing" / f"{day}.csv") for day in DAYS)
    return first + second


def load(project: Path) -> Measurement:
    forget_loads(project)
    first, second = (measure(goldseam(project, "run", "--date", day, "--json")) for day in DAYS)
    require_counts("Goldseam", found_counts(project / "lake"), expected_counts(project))
    return first + second


def compare(folder: Path, rows: int, repeat: int, peers: Sequence[Peer]) -> None:
    project = generated(folder, rows)
    size = sum((project / "landing" / f"{day}.csv").stat().st_size for day in DAYS)
    print(f"orders: {rows:,} then {rows // 5:,} rows, {size / 1e6:,.0f} MB of CSV")
    contenders = {"floor": floor, "goldseam": load} | {peer.name: peer.load for peer in peers}
    medians = in_turn({name: partial(run, project) for name, run in contenders.items()}, repeat)
    forget_loads(project)
    ours = medians["goldseam"]
    judge("times the floor", ours.seconds / medians["floor"].seconds, at_most=3.2)
    judge("GB of memory", ours.peak_bytes / 1e9, at_most=1)
    for peer in peers:
        judge(f"times faster than {peer.name}", medians[peer.name].seconds / ours.seconds, at_least=peer.to_beat_by)
        print(f"    {peer.name} {peer.does_less}.")
