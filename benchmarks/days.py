"""A table with a long past: an ordinary day, a resend of day 3 and a late day, after 100 and 1,000 daily batches."""

import json
import shutil
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.workload import data_files

_FIRST_DAY = date(2020, 1, 1)
_KEYS = 1_000
_RESENT, _LATE = 3, 50


class Workload(NamedTuple):
    contract: dict[str, object]
    rows: Callable[[int, str], Iterator[str]]
    """A day's lines, with a word in some values by which a resend differs."""


def _snapshot(day: int, word: str) -> Iterator[str]:
    """Each day five customers leave, five join and a fiftieth move."""
    yield "id,city,last_seen"
    yield from (f"{key},{word}{(day + key) // 50},{day}" for key in range(5 * day, 5 * day + _KEYS))


def _changes(day: int, word: str) -> Iterator[str]:
    """Each day changes a tenth of 10,000 keys, and deletes one in twenty of those."""
    yield "id,city,seq,op"
    yield from (f"{key * 10 + day % 10},{word}{day},{day},{'U' if (key + day) % 20 else 'D'}" for key in range(_KEYS))


def _orders(day: int, word: str) -> Iterator[str]:
    """Each day brings new keys, and changes a tenth of the last day's. A resend leaves one of those out."""
    yield "id,city"
    keys = range(day * _KEYS - _KEYS // 10, (day + 1) * _KEYS)
    yield from (f"{key},{word}{day}" for key in keys[word != "city" :])


_KEYED = {"key": ["id"], "write": "history"}
WORKLOADS = {
    "snapshots": Workload(
        _KEYED
        | {
            "deletes": "missing",
            "columns": {"id": "long", "city": "string", "last_seen": {"type": "int", "track": False}},
        },
        _snapshot,
    ),
    "changes": Workload(
        _KEYED
        | {
            "order_by": "seq",
            "deletes": {"when": "op = 'D'"},
            "columns": {"id": "long", "city": "string", "seq": "long", "op": "string"},
        },
        _changes,
    ),
    "merge": Workload({"key": ["id"], "columns": {"id": "long", "city": "string"}}, _orders),
}


def _deliver(project: Path, workload: Workload, day: int, word: str = "city") -> str:
    name = str(_FIRST_DAY + timedelta(days=day - 1))
    (project / "landing" / f"{name}.csv").write_text("\n".join(workload.rows(day, word)) + "\n")
    return name


def _load(project: Path, workload: Workload, first: int, last: int) -> None:
    names = [_deliver(project, workload, day) for day in range(first, last + 1)]
    measure(goldseam(project, "run", "--date", names[0], "--through", names[-1], "--json"))


def _loaded(folder: Path, name: str, days: int) -> Path:
    """A project with that many days, but for the late one. One that an earlier call finished is kept."""
    project, workload = folder / f"days-{name}-{days}", WORKLOADS[name]
    if not (project / "done").exists():
        shutil.rmtree(project, ignore_errors=True)
        for part in ("loads", "landing"):
            (project / part).mkdir(parents=True)
        (project / "goldseam.yml").write_text("")
        entities = {"t": {"path": "{date}.csv", "contract": workload.contract}}
        load = {"domain": "Sales", "source": "Shop", "connection": {"type": "files", "root": "landing"}}
        (project / "loads" / "t.yml").write_text(json.dumps(load | {"entities": entities}))
        _load(project, workload, 1, _LATE - 1)
        _load(project, workload, _LATE + 1, days + 1)
        (project / "done").touch()
    return project


def _silver(project: Path) -> tuple[int, int]:
    query = "SELECT count(*), sum(hash(t)) FROM read_parquet(?) AS t"
    return duckdb.execute(query, [data_files([project / "lake/silver/t"])]).fetchall()[0]


def _run(loaded: Path, workload: Workload, day: int, word: str, checked: set[Path]) -> Measurement:
    project = loaded.with_name("days-copy")
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(loaded, project)
    measured = measure(goldseam(project, "run", "--date", _deliver(project, workload, day, word), "--json"))
    if loaded not in checked:
        checked.add(loaded)
        found = _silver(project)
        measure(goldseam(project, "rebuild", "silver.t"))
        require_counts("The load", found, _silver(project))
    return measured


def compare(folder: Path, most: int, repeat: int) -> None:
    sizes = (most // 10, most)
    for name, workload in WORKLOADS.items():
        projects = {days: _loaded(folder, name, days) for days in sizes}
        cases = {
            "an ordinary day": (None, "city"),
            f"a resend of day {_RESENT}": (_RESENT, "town"),
            "a late day": (_LATE, "city"),
        }
        for case, (day, word) in cases.items():
            print(f"days, {name}: {case}")
            # A rebuild of the larger table takes minutes, so only the smaller is held against one.
            checked = {projects[most]}
            runs = {
                f"after {days:,}": partial(_run, projects[days], workload, day or days + 2, word, checked)
                for days in sizes
            }
            few, many = in_turn(runs, repeat).values()
            judge(f"times the cost after {sizes[0]:,}", many.seconds / few.seconds, at_most=2)
