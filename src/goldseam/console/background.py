"""Work that no request waits long for: the runs that users start, and slow reports, which are cached."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from goldseam.codes.errors import GoldseamError, UsageError
from goldseam.config.project import ProjectConfig
from goldseam.project import Project, workspace_of
from goldseam.runner.observers import Progress
from goldseam.runner.results import RunResult
from goldseam.scheduler.decisions import Decision

Start = Callable[[Callable[[Progress], None]], RunResult]

_LONGEST_WAIT_SECONDS = 15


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
            return run_id.result(_LONGEST_WAIT_SECONDS)
        return None

    def stop(self) -> None:
        """Cancels what still runs and waits for it, so that no lock is left behind."""
        going = dict(self._going)
        for run_id in going.values():
            with suppress(GoldseamError, TimeoutError):
                self._project.cancel(run_id.result(_LONGEST_WAIT_SECONDS), by="the console's shutdown")
        for thread in going:
            thread.join(_LONGEST_WAIT_SECONDS)


Found = TypeVar("Found")

_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class CachedValue(Generic[Found]):
    found: Found
    at: datetime
    """When the work began: nothing in it is older."""
    config: ProjectConfig
    is_being_renewed: bool = False


class Cache(Generic[Found]):
    """The work is done only when somebody looks, and once however many do."""

    def __init__(self, project: Project, work: Callable[[], Found], good_for: timedelta) -> None:
        self._project, self._work, self._good_for = project, work, good_for
        self._lock = threading.Lock()
        self._last: CachedValue[Found] | None = None
        self._renewal: Future[CachedValue[Found]] | None = None

    def latest(self, config: ProjectConfig, now: datetime) -> CachedValue[Found]:
        """An outdated result is renewed, and is itself the answer if that is slow. With none yet, this waits."""
        with self._lock:
            last = self._last
            if last and last.config is config and abs(now - last.at) < self._good_for:
                return last
            if self._renewal is None:
                self._renewal = Future()
                threading.Thread(target=self._renew, args=(self._renewal, config, now), daemon=True).start()
            renewal = self._renewal
        if last and not wait([renewal], _PATIENCE_SECONDS).done:
            return replace(last, is_being_renewed=True)
        result = renewal.result()
        # It may have begun before the files changed.
        return result if result.config is config else replace(result, is_being_renewed=True)

    def finish(self) -> None:
        if renewal := self._renewal:
            wait([renewal], _LONGEST_WAIT_SECONDS)

    def _renew(self, renewal: Future[CachedValue[Found]], config: ProjectConfig, now: datetime) -> None:
        try:
            with workspace_of(self._project).steady_config(config):
                result = CachedValue(self._work(), now, config)
        except BaseException as error:
            # Without the old result the next user waits, and so sees the fault.
            self._keep(None)
            renewal.set_exception(error)
        else:
            self._keep(result)
            renewal.set_result(result)

    def _keep(self, result: CachedValue[Found] | None) -> None:
        with self._lock:
            self._last, self._renewal = result, None


class Caches:
    def __init__(self, project: Project) -> None:
        self.schedule = Cache(project, lambda: _soonest_first(project.schedule()), good_for=timedelta(seconds=15))
        self.drift = Cache(project, project.audit, good_for=timedelta(minutes=1))

    def finish(self) -> None:
        self.schedule.finish()
        self.drift.finish()


def _soonest_first(decisions: list[Decision]) -> list[Decision]:
    return sorted(decisions, key=lambda each: (not each.runs, not each.at, each.at))
