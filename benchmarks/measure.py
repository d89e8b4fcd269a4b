"""Times a command as a whole process, with the memory of everything that it starts."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

import psutil


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """The most resident memory that the process and its children had together, sampled every 50 ms."""
    output: str

    def __add__(self, other: "Measurement") -> "Measurement":
        """One after the other."""
        return Measurement(
            self.seconds + other.seconds,
            self.cpu_seconds + other.cpu_seconds,
            max(self.peak_bytes, other.peak_bytes),
            self.output + other.output,
        )

    def against(self, baseline: "Measurement") -> str:
        return (
            f"{self.seconds:7.1f} s  {self.seconds / baseline.seconds:5.2f}x  "
            f"(CPU {self.cpu_seconds / baseline.cpu_seconds:5.2f}x)  {self.peak_bytes / 1e6:6,.0f} MB"
        )


def measure(command: list[str], folder: Path | None = None, **variables: str) -> Measurement:
    peak, cpu = 0, dict[int, float]()
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, cwd=folder, env=os.environ | variables)
        family = [root := psutil.Process(process.pid)]
        for sample in count():
            if process.poll() is not None:
                break
            with suppress(psutil.Error):
                # Finding children reads every process of the machine, which would take CPU from the contender.
                if sample % 5 == 0:
                    family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        printed, complaints = output.read(), errors.read()
    if process.returncode:
        raise SystemExit(
            f"{' '.join(command)} exited with {process.returncode}:\n{printed[-4000:]}{complaints[-4000:]}"
        )
    return Measurement(seconds, sum(cpu.values()), peak, printed)


def in_turn(contenders: Mapping[str, Callable[[], Measurement]], repeat: int) -> dict[str, Measurement]:
    """Prints each round against its first contender, and gives each contender's median run."""
    runs: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for _ in range(repeat):
        for name, run in contenders.items():
            if hasattr(os, "sync"):
                os.sync()  # Or one contender would pay for writing another's files.
            runs[name].append(run())
            print(f"  {name:12}{runs[name][-1].against(next(iter(runs.values()))[-1])}", flush=True)
    return {name: sorted(each, key=lambda run: run.seconds)[len(each) // 2] for name, each in runs.items()}


def judge(what: str, found: float, *, at_most: float = math.inf, at_least: float = 0) -> None:
    limit = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"  {what}: {found:,.2f} ({limit}: {'met' if at_least <= found <= at_most else 'MISSED'})", flush=True)


def require_counts(name: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"{name} left {found}, but the files give {expected}.")


def goldseam(project: os.PathLike[str], *arguments: str) -> list[str]:
    return [sys.executable, "-m", "goldseam", "--project", os.fspath(project), *arguments]
