"""The observer that sends a run's starts and ends to an OpenLineage server. The client is imported on first use."""

import logging
import queue
import threading
import traceback
from functools import partial

from sqlalchemy import Connection

from goldseam.codes import Code, LoadError, missing_extra
from goldseam.config.project import ProjectConfig
from goldseam.config.settings import OpenLineage
from goldseam.integrations.openlineage.transition import Kind, Transition
from goldseam.runner.observers import AfterCommitObserver, Observer
from goldseam.state import events, tables
from goldseam.state.load_logs import broken_rules
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace

_logger = logging.getLogger("goldseam.openlineage")
_logger.addHandler(logging.NullHandler())


class _Sender:
    """A thread that sends one run's events in order, and that the run can leave behind."""

    def __init__(self, workspace: Workspace, config: ProjectConfig, settings: OpenLineage) -> None:
        self._workspace, self._config, self._settings = workspace, config, settings
        self._waiting: queue.SimpleQueue[Transition | None] = queue.SimpleQueue()
        self._given = self._sent = 0
        self._cause: str | None = None
        self._traceback: str | None = None
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._work, name="goldseam-openlineage", daemon=True)
        self._thread.start()

    def put(self, transition: Transition) -> None:
        self._given += 1
        self._waiting.put(transition)

    def finish(self, run: Run) -> None:
        """Waits no longer than the timeout, whatever the server does, and logs how many events were lost."""
        seconds = self._settings.timeout.total_seconds()
        self._waiting.put(None)
        self._thread.join(seconds)
        self._is_abandoned = True
        if lost := self._given - self._sent:
            cause = self._cause or f"They were still waiting {seconds:g} s after the run ended."
            message = f"{lost:,} of {self._given:,} OpenLineage events were not sent. {cause}"
            _logger.warning("%s", message, extra={"fields": {"event": "lineage_lost", "run_id": run.run_id}})
            now, detail = self._workspace.clock(), self._traceback and self._config.redact(self._traceback)
            with self._workspace.store.writing() as connection:
                events.log(connection, events.Event(now, run.run_id, None, "lineage_lost", message, detail))

    def _work(self) -> None:
        try:
            self._send_all()
        except Exception as error:
            self._note(error)

    def _send_all(self) -> None:
        if unset := self._config.unset_under("openlineage"):
            raise LoadError(Code.CFG_INVALID, f"${{{unset[0]}}} is not set. Set it in the environment or in .env.")
        try:
            from goldseam.integrations.openlineage.events import run_event
            from goldseam.integrations.openlineage.server import connected
        except ImportError as error:
            raise missing_extra("openlineage", "Sending them") from error
        with connected(self._settings) as emit:
            while (transition := self._waiting.get()) is not None and not self._is_abandoned:
                try:
                    emit(run_event(self._workspace, self._config, self._settings, transition))
                    self._sent += 1
                except Exception as error:
                    self._note(error)

    def _note(self, error: Exception) -> None:
        if isinstance(error, LoadError):
            self._cause = str(error)
        else:
            self._cause, self._traceback = f"Preparing one raised {type(error).__name__}.", traceback.format_exc()


class LineageObserver(AfterCommitObserver[Transition]):
    """The observer that notes each start and end in the runner's transaction, and leaves the rest to a sender."""

    def __init__(self, workspace: Workspace, config: ProjectConfig, settings: OpenLineage) -> None:
        super().__init__()
        self._config, self._clock = config, workspace.clock
        self._new_sender = partial(_Sender, workspace, config, settings)
        self._senders: dict[str, _Sender] = {}
        self._under_way: set[tuple[str, int]] = set()

    def run_started(self, connection: Connection, run: Run) -> None:
        self.hold(connection, run, Transition("START", self._clock(), run))

    def task_started(self, connection: Connection, run: Run, task: TaskRun) -> None:
        self._under_way.add((run.holder, task.position))
        self.hold(connection, run, Transition("START", self._clock(), run, task))

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        was_under_way = (run.holder, task.position) in self._under_way
        self._under_way.discard((run.holder, task.position))
        if task.status:
            spec = self._config.specs.get(task.task)
            versions = {
                name: each.version for name, each in tables.records(connection, spec.tables if spec else []).items()
            }
            kind: Kind = "FAIL" if task.failed else "COMPLETE"
            broken = broken_rules(connection, task)
            self.hold(connection, run, Transition(kind, self._clock(), run, task, broken, versions))
        elif was_under_way:
            self.hold(connection, run, Transition("ABORT", self._clock(), run, task))

    attempt_failed = task_ended

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        kind: Kind = "ABORT" if run.canceled_by else "FAIL" if run.status == "FAILED" else "COMPLETE"
        self.hold(connection, run, Transition(kind, self._clock(), run))

    def report(self, run: Run, news: list[Transition]) -> None:
        if run.holder not in self._senders:
            self._senders[run.holder] = self._new_sender()
        for transition in news:
            self._senders[run.holder].put(transition)
        if run.ended_at is not None:
            self._senders.pop(run.holder).finish(run)


def lineage_observers(workspace: Workspace, config: ProjectConfig) -> list[Observer]:
    """Returns the observer that sends lineage events, or none where the config names no server."""
    settings = config.settings.openlineage
    return [LineageObserver(workspace, config, settings)] if settings and settings.url else []
