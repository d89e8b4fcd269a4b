"""Runs a job's command task, and ends a process with all that it started."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO

import psutil

from goldseam.codes import Code, Status
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import run_hint
from goldseam.runner.workers.base import Command


def kill_tree(pid: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        children = root.children(recursive=True)
        # A process that ends itself has to go last.
        for process in children if pid == os.getpid() else [root, *children]:
            with suppress(psutil.Error):
                process.kill()
    kill_group(pid)


def kill_group(leader: int) -> None:
    """Kills a process group, which still holds the processes that have lost their parent."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


_KEPT_BYTES = 20_000


def run_command(command: Command, started: Callable[[int], None] = lambda pid: None) -> Outcome:
    program = command.arguments[0]
    with TemporaryFile() as output, TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command.arguments,
                cwd=command.folder,
                env={**os.environ, **command.variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
        except (OSError, ValueError) as error:
            return Outcome.failed(Code.OPS_COMMAND, f"{program} could not be started: {error}.")
        started(process.pid)
        status = process.wait()
        printed, complained = tail(output), tail(errors)
    report = _report(printed)
    outcome = _outcome(program, status, report, command.known_codes)
    if outcome.status is not Status.OK and (then := str(report.get("next_command") or "").strip()[:1000]):
        outcome = replace(outcome, message=outcome.message + run_hint(then), next_command=then)
    return replace(outcome, detail="\n".join(filter(None, (printed, complained))) or None)


def tail(file: IO[bytes], start: int = 0) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _KEPT_BYTES, start))
    return file.read().decode(errors="replace").strip()


def _outcome(program: str, exit_status: int, report: dict[str, object], known_codes: frozenset[str]) -> Outcome:
    status, code = str(report.get("status", "")).upper(), str(report.get("code") or "").upper()
    ending = f"was killed by signal {-exit_status}" if exit_status < 0 else f"exited with status {exit_status}"
    message = str(report.get("message") or f"{program} {ending}.")[:1000]
    # Whatever it says of itself, a command that exits non-zero has failed.
    if not exit_status and status not in (Status.WARN, Status.FAILED):
        return Outcome.ok(message)
    if code in known_codes:
        return Outcome(Status.FAILED if exit_status else Status(status), code, message)
    if code not in ("", Code.NONE):
        return Outcome.failed(
            Code.OPS_COMMAND, f"{message} It reported the code {code}, which has no runbooks/{code}.md."
        )
    said = message if report else f"{message} Its output is in the event log."
    return Outcome(Status.FAILED if exit_status else Status(status), Code.OPS_COMMAND, said)


def _report(printed: str) -> dict[str, object]:
    try:
        report = json.loads(printed.rpartition("\n")[2])
    except (ValueError, RecursionError):
        return {}
    return report if isinstance(report, dict) and "status" in report else {}
