"""The least that loading a file can cost: DuckDB copies it to Parquet, with CSV columns as text, in any order."""

import sys
from pathlib import Path

from benchmarks.measure import Measurement, measure

_COPY = """
import sys

import duckdb

source, target = sys.argv[1:]
if source.endswith(".parquet"):
    rows = "read_parquet($source)"
elif source.endswith(".jsonl"):
    rows = "read_json($source)"
else:
    rows = "read_csv($source, all_varchar = true, ignore_errors = true)"
database = duckdb.connect(config={"preserve_insertion_order": False})
database.execute(f"COPY (FROM {rows}) TO $target (FORMAT parquet)", {"source": source, "target": target})
"""


def copy_to_parquet(file: Path) -> Measurement:
    copy = file.parents[1] / "floor.parquet"
    run = measure([sys.executable, "-c", _COPY, str(file), str(copy)])
    copy.unlink()
    return run
