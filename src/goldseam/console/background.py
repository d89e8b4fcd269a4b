"""Work that no request waits long for: the runs that users start, and slow reports, which are cached."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Generic, TypeVar

from goldseam.codes import GoldseamError, UsageError
from goldseam.config.project import ProjectConfig
from goldseam.console.forms import Refusals, Submissions
from goldseam.governance.deployed_config import count_deployments
from goldseam.project import Project, workspace_of
from goldseam.runner.observers import Progress
from goldseam.runner.results import RunResult
from goldseam.scheduler.decisions import Decision

StartRun = Callable[[Callable[[Progress], None]], RunResult]
Found = TypeVar("Found")

_LONGEST_WAIT_SECONDS = 15
_PATIENCE_SECONDS = 1.0
"""How long a page waits for a fresh report, when it has an older one to show."""


class Background:
    """What outlasts a request: the runs that users start, the cached reports, and the forms that were just sent."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._running: dict[threading.Thread, Future[str]] = {}
        self.starting = threading.Lock()
        """Held from the look at what is running until a new run is on record."""
        self.submissions, self.refusals = Submissions(lambda: project.clock()), Refusals()
        self.schedule = Cache(project, lambda: _soonest_first(project.schedule()), good_for=timedelta(seconds=15))
        self.drift = Cache(project, project.drift, good_for=timedelta(minutes=1))

    def start(self, start: StartRun) -> str | None:
        """Starts a run and returns its id, or None if it is slow to get one. A refusal is raised here."""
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
                del self._running[thread]

        thread = threading.Thread(target=work, daemon=True)
        self._running[thread] = run_id
        thread.start()
        with suppress(TimeoutError):
            return run_id.result(_LONGEST_WAIT_SECONDS)
        return None

    def stop(self) -> None:
        """Cancels what still runs and waits for it, so that no lock is left behind."""
        running = dict(self._running)
        for run_id in running.values():
            with suppress(GoldseamError, TimeoutError):
                self._project.cancel(run_id.result(_LONGEST_WAIT_SECONDS), by="the console's shutdown")
        for thread in running:
            thread.join(_LONGEST_WAIT_SECONDS)
        self.schedule.finish()
        self.drift.finish()


@dataclass(frozen=True)
class CachedValue(Generic[Found]):
    found: Found
    at: datetime
    """When the work began: nothing in it is older."""
    config: ProjectConfig
    deployments: int
    """How many there had been when the work began."""
    requests: int
    """How often somebody had asked for a new check by then."""
    is_being_renewed: bool = False
    is_from_before_deploy: bool = False


class Cache(Generic[Found]):
    """A slow report's last result. It is renewed only when somebody looks, and once however many do."""

    def __init__(self, project: Project, work: Callable[[], Found], good_for: timedelta) -> None:
        self._project, self._work, self._good_for = project, work, good_for
        self._lock = threading.Lock()
        self._last: CachedValue[Found] | None = None
        self._renewal: Future[CachedValue[Found]] | None = None
        self._requests = 0

    def outdate(self) -> None:
        """Has the next look renew the result, however young it is."""
        with self._lock:
            self._requests += 1

    def latest(self, config: ProjectConfig, now: datetime) -> CachedValue[Found]:
        """Returns the result, renewed if outdated. If renewing is slow and there is an old one, that is returned."""
        deployments, requests = count_deployments(workspace_of(self._project)), self._requests

        def is_current(kept: CachedValue[Found]) -> bool:
            return kept.config is config and kept.deployments == deployments and kept.requests >= requests

        def marked_old(kept: CachedValue[Found]) -> CachedValue[Found]:
            return replace(kept, is_being_renewed=True, is_from_before_deploy=kept.deployments < deployments)

        with self._lock:
            last = self._last
            if last and is_current(last) and abs(now - last.at) < self._good_for:
                return last
            if self._renewal is None:
                self._renewal = Future()
                stamped = partial(CachedValue, at=now, config=config, deployments=deployments, requests=requests)
                threading.Thread(target=self._renew, args=(self._renewal, config, stamped), daemon=True).start()
            renewal = self._renewal
        if last and not wait([renewal], _PATIENCE_SECONDS).done:
            return marked_old(last)
        result = renewal.result()
        # It may have begun before the change that outdated the last.
        return result if is_current(result) else marked_old(result)

    def finish(self) -> None:
        if renewal := self._renewal:
            wait([renewal], _LONGEST_WAIT_SECONDS)

    def _renew(
        self, renewal: Future[CachedValue[Found]], config: ProjectConfig, stamped: Callable[[Found], CachedValue[Found]]
    ) -> None:
        try:
            with workspace_of(self._project).steady_config(config):
                result = stamped(self._work())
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


def _soonest_first(decisions: list[Decision]) -> list[Decision]:
    return sorted(decisions, key=lambda each: (not each.runs, not each.at, each.at))
