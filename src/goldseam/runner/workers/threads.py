"""Tasks on threads of the caller's own process, for a Spark session that cannot be handed to another."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from goldseam.engines.base import Engine
from goldseam.pipeline.actions import find_commit, perform
from goldseam.pipeline.request import TaskRequest
from goldseam.pipeline.task import EngineFactory, configured_engine
from goldseam.runner.workers.base import Command, FindCommit, Send, Signal, Signals, Work
from goldseam.runner.workers.commands import kill_tree, run_command
from goldseam.state.store import Store

_ABANDON_AFTER_SECONDS = 10


class InProcess:
    def __init__(self, store: Callable[[], Store], engines: EngineFactory = configured_engine) -> None:
        self._store = store
        self._engines = engines

    def start(self, work: Work, send: Send, environment: Mapping[str, str]) -> Callable[[], None]:
        task = _TaskThread(send, self._engines)
        threading.Thread(target=task.run, args=(work, self._store(), environment), daemon=True).start()
        return task.stop

    def close(self) -> None:
        """Does nothing, since threads end by themselves."""


class _Stopped(BaseException):
    """The stop of a task. It is no `Exception`, so that nothing on the way up takes it for the task's own failure."""


class _TaskThread:
    """One task's thread. It cannot be killed, so a stop interrupts its engine and ends it at its next report."""

    def __init__(self, send: Send, engines: EngineFactory) -> None:
        self._send = send
        self._engines = engines
        self._interrupts: list[Callable[[], None]] = []
        self._stopped = threading.Event()
        self._answered = threading.Lock()

    def run(self, work: Work, store: Store, environment: Mapping[str, str]) -> None:
        last_signal = Signal("died", "was stopped")
        try:
            self._send(Signal("began"))
            if isinstance(work, Command):
                work = replace(work, variables={**environment, **work.variables})
                outcomes = [run_command(work, lambda pid: self._interrupts.append(lambda: kill_tree(pid)))]
            elif isinstance(work, FindCommit):
                outcomes = find_commit(work.request, store, Signals(self._report), self._engine)
            else:
                outcomes = perform(work, store, Signals(self._report), self._engine)
            last_signal = last_signal if self._stopped.is_set() else Signal("done", outcomes=tuple(outcomes))
        except (_Stopped, KeyboardInterrupt):
            pass
        finally:
            # The engine is freed first: a thread that frees DuckDB's connection while Python exits aborts the process.
            self._interrupts.clear()
            self._answer(last_signal)

    def stop(self) -> None:
        self._stopped.set()
        for interrupt in self._interrupts:
            interrupt()
        # One that hangs in a driver is left behind. Its run releases the lock, and then it can write nothing.
        timer = threading.Timer(_ABANDON_AFTER_SECONDS, self._answer, [Signal("died", "was abandoned")])
        timer.daemon = True
        timer.start()

    def _engine(self, request: TaskRequest, scratch: Path) -> Engine:
        engine = self._engines(request, scratch)
        self._interrupts.append(engine.interrupt)
        return engine

    def _report(self, signal: Signal) -> None:
        if self._stopped.is_set():
            raise _Stopped
        self._send(signal)

    def _answer(self, last_signal: Signal) -> None:
        if self._answered.acquire(blocking=False):
            self._send(last_signal)
