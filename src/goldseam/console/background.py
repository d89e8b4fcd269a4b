"""Runs that a user starts. Each has a thread of its own, so that the request can answer at once."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from goldseam.codes.errors import GoldseamError, UsageError
from goldseam.project import Project
from goldseam.runner.observers import Progress
from goldseam.runner.results import RunResult

Start = Callable[[Callable[[Progress], None]], RunResult]

_PATIENCE_SECONDS = 15


class Background:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._going: dict[threading.Thread, Future[str]] = {}

    def start(self, start: Start) -> str | None:
        """The run's id as soon as it has one, or None if that takes long. A refusal is raised here."""
        run_id = Future[str]()

        def announce(found: str) -> None:
            if not run_id.done():
                run_id.set_result(found)

        def work() -> None:
            try:
                result = start(lambda progress: announce(progress.task.run_id))
                if not run_id.done():
                    run_id.set_exception(UsageError(f"Nothing was run. {result.message}"))
            except Exception as error:
                if run_id.done():
                    logging.getLogger(__name__).exception("The run %s ended with an error.", run_id.result())
                else:
                    run_id.set_exception(error)
            finally:
                del self._going[thread]

        thread = threading.Thread(target=work, daemon=True)
        self._going[thread] = run_id
        thread.start()
        with suppress(TimeoutError):
            return run_id.result(_PATIENCE_SECONDS)
        return None

    def stop(self) -> None:
        """Cancels what still runs and waits for it, so that no lock is left behind."""
        going = dict(self._going)
        for run_id in going.values():
            with suppress(GoldseamError, TimeoutError):
                self._project.cancel(run_id.result(_PATIENCE_SECONDS), by="the console's shutdown")
        for thread in going:
            thread.join(_PATIENCE_SECONDS)
