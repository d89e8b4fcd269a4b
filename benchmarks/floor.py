"""The least that loading a file can cost: DuckDB copies it to Parquet, with CSV columns as text, in any order."""

import sys
from pathlib import Path

from benchmarks.measure import Measurement, measure

_COPY = """
import sys

import duckdb

# As parameters, they would have DuckDB import pandas.
source, target = (path.replace("'", "''") for path in sys.argv[1:])
if source.endswith(".parquet"):
    rows = f"read_parquet('{source}')"
elif source.endswith(".jsonl"):
    rows = f"read_json('{source}')"
else:
    rows = f"read_csv('{source}', all_varchar = true, ignore_errors = true)"
database = duckdb.connect(config={"preserve_insertion_order": False})
database.execute(f"COPY (FROM {rows}) TO '{target}' (FORMAT parquet)")
"""


def copy_to_parquet(file: Path) -> Measurement:
    copy = file.parents[1] / "floor.parquet"
    # It comes first in a round, and should not alone pay for reading the disk.
    with file.open("rb") as content:
        while content.read(2**24):
            pass
    run = measure([sys.executable, "-c", _COPY, str(file), str(copy)])
    copy.unlink()
    return run
