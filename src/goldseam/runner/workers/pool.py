"""Reusable worker subprocesses, so that a hung or killed task takes nothing else down."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO

from goldseam.runner.workers.base import Send, Signal, Work
from goldseam.runner.workers.commands import kill_group, kill_tree, tail

# The caller's import path, so that Goldseam is found wherever a notebook installed it. Its script is never imported.
_START = "import sys; sys.path[:] = {path!r}; from goldseam.runner.workers.main import main; main()"


class WorkerPool:
    def __init__(self) -> None:
        self._workers: list[_Worker] = []
        self._choosing = threading.Lock()
        self._finalizer = weakref.finalize(self, _end_all, self._workers)

    def warm_up(self) -> None:
        """Starts a worker ahead of need, so that its imports overlap with the runner's. This module imports little."""
        with self._choosing:
            self._workers.append(_Worker(warm=True))

    def start(self, work: Work, send: Send, environment: Mapping[str, str]) -> Callable[[], None]:
        with self._choosing:
            self._workers[:] = [worker for worker in self._workers if worker.is_alive]
            worker = next((each for each in self._workers if each.is_idle), None)
            if worker is None:
                self._workers.append(worker := _Worker())
            return worker.begin(work, send, environment)

    def close(self) -> None:
        _end_all(self._workers)


def _end_all(workers: list["_Worker"]) -> None:
    while workers:
        workers.pop().kill()


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]


class _Worker:
    def __init__(self, *, warm: bool = False) -> None:
        self._send: Send | None = None
        self._handing_over = threading.Lock()
        self.is_alive = True
        # Appended to by the worker and read here, each at an offset of its own.
        handle, self._output_path = tempfile.mkstemp(prefix="goldseam-worker-")
        self._output: IO[bytes] = open(self._output_path, "rb")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START.format(path=_import_path()), *(["--warm"] if warm else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=handle,
            # Ctrl-C is for the runner, which then ends its workers in order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        os.close(handle)
        self._remove_output_file()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return self._send is None

    def begin(self, work: Work, send: Send, environment: Mapping[str, str]) -> Callable[[], None]:
        assert self._process.stdin is not None
        request = pickle.dumps((work, dict(environment), _import_path()))
        with self._handing_over:
            if self.is_alive:
                self._send = send
            else:
                send(Signal("died", "ended before it took the task"))
        # A worker that has just died is reported by its listener.
        with suppress(OSError, ValueError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

        def stop() -> None:
            with self._handing_over:
                if self._send is send:
                    self.kill()

        return stop

    def kill(self) -> None:
        if self._process.poll() is None:
            self.is_alive = False
            kill_tree(self._process.pid)

    def _listen(self) -> None:
        assert self._process.stdout is not None and self._process.stdin is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._pass_on(pickle.load(self._process.stdout))
        self.kill()
        status = self._process.wait()
        kill_group(self._process.pid)
        self._pass_on(Signal("died", _cause_of_death(status)))
        for stream in (self._process.stdin, self._process.stdout, self._output):
            with suppress(OSError):
                stream.close()
        self._remove_output_file()

    def _pass_on(self, signal: Signal) -> None:
        with self._handing_over:
            send = self._send
            self.is_alive = self.is_alive and signal.kind != "died"
            if send and signal.kind in ("done", "died"):
                if printed := tail(self._output, self._output.tell()):
                    send(Signal("output", printed))
                self._send = None
        if send:
            send(signal)

    def _remove_output_file(self) -> None:
        # Windows refuses while the worker has it open.
        with suppress(OSError):
            os.remove(self._output_path)


def _cause_of_death(status: int) -> str:
    if status == -9:
        return "was killed, most often for want of memory"
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
