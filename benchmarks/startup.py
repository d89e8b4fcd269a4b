"""How quickly commands start, as whole processes, against importing the libraries that they need.

python -m benchmarks.startup [--project DIR]
"""

import argparse
import compileall
import statistics
import subprocess
import sys
from functools import partial
from importlib.metadata import packages_distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Measurement, goldseam, in_turn, judge, measure
from benchmarks.workload import DAYS, forget_loads, generate
from goldseam import __path__ as package_folders

_OF_STATUS = (
    "import psutil, ruamel.yaml, sqlalchemy, sqlalchemy.dialects.sqlite, sqlite3, typer; "
    "from pydantic import BaseModel, Field, TypeAdapter"
)
_OF_A_TASK = "import deltalake, duckdb, psutil, pyarrow.compute, pyarrow.parquet, pydantic.main, sqlalchemy, sqlite3"
_DATA_LIBRARIES = {"deltalake", "duckdb", "numpy", "obstore", "pandas", "psycopg", "pyarrow", "pyspark", "sqlglot"}
_DATABASE_LIBRARIES = {"alembic", "sqlalchemy"}


def libraries_of(command: list[str]) -> set[str]:
    """The installed packages that a Python command imports."""
    done = subprocess.run([command[0], "-v", *command[1:]], capture_output=True, text=True, check=True)
    modules = (line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '"))
    return {name.partition(".")[0] for name in modules} & packages_distributions().keys() - {"goldseam"}


def compare(project: Path, repeat: int) -> None:
    commands = {
        "libraries": [sys.executable, "-c", _OF_STATUS],
        "status": goldseam(project, "status"),
        "--help": goldseam(project, "--help"),
    }
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(repeat)]
    ratios = {}
    for name in commands:
        seconds = statistics.median(each[name].seconds for each in rounds)
        ratios[name] = statistics.median(each[name].seconds / each["libraries"].seconds for each in rounds)
        in_cpu = statistics.median(each[name].cpu_seconds / each["libraries"].cpu_seconds for each in rounds)
        print(f"  {name:12}{seconds:6.2f} s  {ratios[name]:5.2f}x  (CPU {in_cpu:5.2f}x)")
    judge("status, in times its libraries", ratios["status"], at_most=1.5)
    imported = {name: libraries_of(command) for name, command in commands.items()}
    if unused := imported["libraries"] - imported["status"]:
        raise SystemExit(f"The baseline imports what status does not: {', '.join(sorted(unused))}.")
    heavy = sorted(imported["--help"] & (_DATA_LIBRARIES | _DATABASE_LIBRARIES))
    judge(f"data and database libraries that --help imports {heavy or ''}".strip(), len(heavy), at_most=0)


def compare_runs(project: Path, repeat: int) -> None:
    """Times the load of one tiny file, which is the fixed cost of every run."""
    generate(project, 1_000)
    load = partial(goldseam, project, "run", "--json", "--date")

    def second_day() -> Measurement:
        forget_loads(project)
        measure(load(DAYS[0]))
        return measure(load(DAYS[1]))

    print("a run on one tiny file, against importing the libraries of a task")
    medians = in_turn({"libraries": partial(measure, [sys.executable, "-c", _OF_A_TASK]), "run": second_day}, repeat)
    print(f"  {'median':12}{medians['run'].against(medians['libraries'])}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, help="The project to ask for its status; a new demo by default.")
    parser.add_argument("--repeat", type=int, default=15, help="Rounds; the limit is held against the median.")
    options = parser.parse_args()
    # As an installation leaves it.
    compileall.compile_dir(package_folders[0], quiet=1)
    with TemporaryDirectory() as temporary:
        if options.project is None:
            measure(goldseam(Path(temporary), "demo"))
        compare(options.project or Path(temporary), options.repeat)
        compare_runs(Path(temporary) / "tiny", min(options.repeat, 5))


if __name__ == "__main__":
    main()
