"""Erasing one key from the orders, and then 5,000 customers, against loading them."""

import json
from pathlib import Path

import duckdb

from benchmarks.measure import Measurement, goldseam, judge, measure, require_counts
from benchmarks.workload import CONTRACT, DAYS, data_files, forget_loads, generated, write_project

_KEY = 120
"""An order that both days have."""
_CUSTOMERS = 5_000


def compare(folder: Path, rows: int) -> None:
    project = generated(folder, rows)
    print(f"erasure: {rows:,} then {rows // 5:,} rows")
    subjects = {"order_id": {"type": "long", "subject": "order"}, "email": {"type": "string", "subject": "customer"}}
    forget_loads(project)
    write_project(project, {"orders": "{date}.csv"}, columns=CONTRACT["columns"] | subjects)  # type: ignore[operator]
    try:
        first, second = (measure(goldseam(project, "run", "--date", day, "--json")) for day in DAYS)
        print(f"  {'the loads':24}{(loads := first + second).against(loads)}")
        _erase(project, "order", "order_id", [str(_KEY)], loads)
        _erase(project, "customer", "email", [f"u{n}@example.com" for n in range(_CUSTOMERS)], loads)
        forget_loads(project)
        measure(goldseam(project, "erase", "customer", "--from", str(project / "values.txt"), "--reason", "benchmark"))
        listed = measure(goldseam(project, "run", "--date", DAYS[0], "--json"))
        print(f"  {'day 1, keeping them out':24}{listed.against(first)}  of day 1 with no list")
    finally:
        forget_loads(project)
        write_project(project, {"orders": "{date}.csv"})


def _erase(project: Path, subject: str, column: str, values: list[str], loads: Measurement) -> None:
    tables, file = (
        [project / "lake" / layer / "orders" for layer in ("bronze", "quarantine", "silver")],
        project / "values.txt",
    )
    file.write_text("\n".join(values))
    before, holders = set(data_files(tables)), _holders(tables, column, values)
    erased = measure(goldseam(project, "erase", subject, "--from", str(file), "--reason", "benchmark", "--json"))
    rewritten = before - set(data_files(tables))
    print(f"  {f'{len(values):,} of {column}':24}{erased.against(loads)}")
    print(f"  {len(rewritten)} of {len(before)} files were rewritten, and {len(holders)} held the values")
    require_counts("Goldseam", json.loads(erased.output)["erased_rows"], sum(holders.values()))
    if rewritten != holders.keys() or _holders(tables, column, values):
        raise SystemExit("The files that were rewritten are not those that held the values.")
    judge("GB of memory", erased.peak_bytes / 1e9, at_most=1)


def _holders(tables: list[Path], column: str, values: list[str]) -> dict[str, int]:
    """The rows with these values, by file."""
    rows = f"read_parquet($1, filename = true) WHERE CAST({column} AS VARCHAR) IN (SELECT unnest($2))"
    found = (
        duckdb.execute(f"SELECT filename, count(*) FROM {rows} GROUP BY 1", [data_files([each]), values]).fetchall()
        for each in tables
    )
    return {file: count for counts in found for file, count in counts}
