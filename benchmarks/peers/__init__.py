"""Other tools on the orders workload. Each has a folder here with its job and its pinned requirements."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree

from benchmarks.measure import Measurement, measure, require_counts
from benchmarks.workload import BAD, DAYS, expected_counts, found_counts

_JOBS = Path(__file__).parent
_ENVIRONMENTS = _JOBS.parents[1] / ".tools" / "peers"


@dataclass(frozen=True)
class Peer:
    name: str
    does_less: str
    rejects: str = BAD
    """The rows that it is able to reject, as SQL over a file's text."""
    has_bronze: bool = True
    to_beat_by: float = 1.5
    variables: dict[str, str] = field(default_factory=dict)
    shapes: tuple[str, ...] = ()
    """Those of `benchmarks.shapes` that it is timed on."""

    def installed(self) -> str:
        """The Python of its own environment, which is made anew whenever its requirements change."""
        home, requirements = _ENVIRONMENTS / self.name, _JOBS / self.name / "requirements.txt"
        python, done = home / ("Scripts" if os.name == "nt" else "bin") / "python", home / "installed.txt"
        if not done.exists() or done.read_text() != requirements.read_text():
            print(f"Installing {self.name} in {home}", flush=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
            install = ("install", "--quiet", "--disable-pip-version-check", "--no-deps", "-r", requirements)
            subprocess.run([python, "-m", "pip", *install], check=True)
            done.write_text(requirements.read_text())
        return str(python)

    def run(self, lake: Path, files: Sequence[Path], shape: str = "plain") -> Measurement:
        """A process for each file, in an empty folder, where the job writes `<layer>/orders`."""
        job = [self.installed(), str(_JOBS / self.name / "job.py")]
        rmtree(lake, ignore_errors=True)
        lake.mkdir()
        first, *others = (measure([*job, str(file), shape], lake, **self.variables) for file in files)
        return sum(others, first)

    def load(self, project: Path) -> Measurement:
        lake = project / self.name
        both = self.run(lake, [project / "landing" / f"{day}.csv" for day in DAYS])
        expected = expected_counts(project, self.rejects)
        require_counts(self.name, found_counts(lake), expected if self.has_bronze else expected._replace(bronze=0))
        rmtree(lake)
        return both


_ALL = (
    Peer(
        "pyspark",
        "writes plain Parquet, so it keeps no Delta log and its merge is not atomic",
        to_beat_by=4,
        variables={"SPARK_LOCAL_IP": "127.0.0.1"},
    ),
    Peer(
        "dlt",
        "has no bronze, checks no rule and quarantines nothing",
        rejects="false",
        has_bronze=False,
        variables={"RUNTIME__DLTHUB_TELEMETRY": "false"},
        shapes=("plain", "gzip", "american", "short-row", "european", "parquet", "json-lines"),
    ),
    Peer(
        "lakelogic",
        "merges without comparing `updated_at`",
        variables={"LAKELOGIC_OFFLINE": "true", "LAKELOGIC_REMOTE_OBSERVER": "false"},
    ),
    Peer(
        "floe",
        "has no bronze, and checks types, nulls and keys but not allowed values or ranges",
        rejects="amount = 'n/a'",
        has_bronze=False,
        shapes=("plain", "short-row", "json-lines"),
    ),
)
PEERS = {peer.name: peer for peer in _ALL}
