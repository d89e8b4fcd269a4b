"""The whole JHU project on Spark, against the counts that were worked out for it independently.

GOLDSEAM_REAL_DATA=FOLDER python -m benchmarks.spark_feed [--every 1]
"""

import argparse
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from goldseam.engines.spark.sessions import kept_session
from tests.pipeline.test_real_feed import every_row, expected_days, jhu_project
from tests.support.spark import LOCAL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="Take only every Nth day, counted back from the last.")
    options = parser.parse_args()
    days = dict(sorted([*expected_days().items()][:: -options.every]))
    with (
        TemporaryDirectory(prefix="goldseam-feed-") as folder,
        closing(jhu_project(Path(folder, "spark"))) as on_spark,
        closing(jhu_project(Path(folder, "duckdb"))) as on_duckdb,
    ):
        on_spark.settings(engine=LOCAL.model_dump(exclude_unset=True))
        for day, expected in days.items():
            started = time.perf_counter()
            [task] = on_spark.run(day).tasks
            print(f"{day}  {task.code:15} {time.perf_counter() - started:5.1f} s", flush=True)
            if (found := {name: str(getattr(task, name)) for name in expected}) != expected:
                raise SystemExit(f"Expected {expected}, found {found}. {task.message}")
            on_duckdb.run(day)
        kept_session.stop()
        if every_row(on_spark) != every_row(on_duckdb):
            raise SystemExit("The tables differ from DuckDB's.")
        print(f"{len(days)} days gave their expected counts, and DuckDB's rows in bronze, quarantine and silver.")


if __name__ == "__main__":
    main()
