"""Few rows of many columns: one odd row should cost little, and twice the columns twice the time."""

from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure, require_counts
from benchmarks.workload import DAYS, data_files, forget_loads, write_project

_ROWS, _COLUMNS = 100, 1_000
_KINDS = (
    # The type, a plain value, and the same value as only the full parser reads it.
    ("long", "1234", '" 1,234"'),
    ("decimal(12,2)", "-12.50", "(12.50)"),
    ("date", "2026-02-03", "3 Feb 2026"),
    ("timestamp", "2026-02-03 16:05:00", "3 Feb 2026 4:05 PM"),
    ("string", "a", " a "),
)


def generated(folder: Path, columns: int, *, is_odd: bool) -> Path:
    project = folder / f"wide-{columns}-{'odd' if is_odd else 'plain'}"
    kinds = {f"c{place}": _KINDS[place % len(_KINDS)] for place in range(1, columns)}
    contract = {"id": "long"} | {name: kind[0] for name, kind in kinds.items()}
    write_project(project, {"wide": "{date}.csv"}, key=["id"], order_by=[], columns=contract)
    rows = [[str(row), *(kind[2 if is_odd and row == 50 else 1] for kind in kinds.values())] for row in range(_ROWS)]
    (project / "landing").mkdir(exist_ok=True)
    (project / "landing" / f"{DAYS[0]}.csv").write_text("".join(",".join(row) + "\n" for row in [contract, *rows]))
    return project


def load(project: Path) -> Measurement:
    """Fails unless all rows are in silver with the same values, the odd one too."""
    forget_loads(project)
    run = measure(goldseam(project, "run", "--date", DAYS[0], "--json"))
    rows = pq.read_table(data_files([project / "lake" / "silver" / "wide"])).drop_columns("id").to_pylist()
    require_counts("Goldseam", (len(rows), len({(*row.values(),) for row in rows})), (_ROWS, 1))
    return run


def compare(folder: Path, repeat: int) -> None:
    print(f"wide: {_ROWS} rows; an odd row needs the full parser in every column")
    sizes = {
        "plain": (_COLUMNS, False),
        "odd": (_COLUMNS, True),
        "half": (_COLUMNS // 2, True),
        "twice": (_COLUMNS * 2, True),
    }
    projects = {name: generated(folder, columns, is_odd=is_odd) for name, (columns, is_odd) in sizes.items()}
    medians = in_turn({name: partial(load, project) for name, project in projects.items()}, repeat)
    judge(f"one odd row in {_COLUMNS:,} columns", medians["odd"].seconds / medians["plain"].seconds, at_most=2)
    judge("four times the columns", medians["twice"].seconds / medians["half"].seconds, at_most=4)
