"""The observer that sends a run's starts and ends to an OpenLineage server. The client is imported on first use."""

import logging
import queue
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Generic, Literal, TypeVar

from sqlalchemy import Connection

from goldseam.codes.errors import LoadError, missing_extra
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.config.settings import OpenLineage
from goldseam.runner.journal import Clock
from goldseam.runner.observers import AfterCommitObserver, Observer
from goldseam.state import events, tables
from goldseam.state.load_logs import broken_rules
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun
from goldseam.workspace import Workspace

T = TypeVar("T")


class NotSentError(Exception):
    """Its text holds neither the server's address nor its reply."""


class Sender(Generic[T]):
    def __init__(
        self,
        connect: Callable[[], AbstractContextManager[Callable[[T], None]]],
        patience_seconds: float,
        on_loss: Callable[[str, str | None], None],
    ) -> None:
        self._connect, self._patience, self._on_loss = connect, patience_seconds, on_loss
        self._waiting: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        self._given = self._sent = 0
        self._trouble: str | None = None
        self._traceback: str | None = None
        self._is_left = False
        self._thread = threading.Thread(target=self._work, name="goldseam-openlineage", daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        self._given += 1
        self._waiting.put(item)

    def finish(self) -> None:
        """Waits no longer than its patience, whatever the server does."""
        self._waiting.put(None)
        self._thread.join(self._patience)
        self._is_left = True
        if lost := self._given - self._sent:
            cause = self._trouble or f"They were still waiting {self._patience:g} s after the run ended."
            self._on_loss(f"{lost:,} of {self._given:,} OpenLineage events were not sent. {cause}", self._traceback)

    def _work(self) -> None:
        try:
            with self._connect() as send:
                while (item := self._waiting.get()) is not None and not self._is_left:
                    try:
                        send(item)
                        self._sent += 1
                    except Exception as error:
                        self._note(error)
        except Exception as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        if isinstance(error, NotSentError | LoadError):
            self._trouble = str(error)
        else:
            self._trouble, self._traceback = f"Preparing one raised {type(error).__name__}.", traceback.format_exc()


Kind = Literal["START", "COMPLETE", "FAIL", "ABORT"]


@dataclass(frozen=True)
class Transition:
    kind: Kind
    at: datetime
    run: Run
    task: TaskRun | None = None
    """None for the run itself."""
    broken: Mapping[str, int] = field(default_factory=dict)
    """Rows by each rule that they broke."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """Of the task's own tables, as it left them."""


class LineageObserver(AfterCommitObserver[Transition]):
    def __init__(self, config: ProjectConfig, clock: Clock, new_sender: Callable[[Run], "Sender[Transition]"]) -> None:
        super().__init__()
        self._config, self._clock, self._new_sender = config, clock, new_sender
        self._senders: dict[str, Sender[Transition]] = {}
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
            self._senders[run.holder] = self._new_sender(run)
        for transition in news:
            self._senders[run.holder].put(transition)
        if run.ended_at is not None:
            self._senders.pop(run.holder).finish()


_logger = logging.getLogger("goldseam.openlineage")
_logger.addHandler(logging.NullHandler())


def lineage_observers(workspace: Workspace, config: ProjectConfig) -> list[Observer]:
    """Returns the observer that sends lineage events, or none where the config names no server."""
    settings = config.settings.openlineage
    if not (settings and settings.url):
        return []
    return [LineageObserver(config, workspace.clock, partial(_lineage_sender, workspace, config, settings))]


def _lineage_sender(
    workspace: Workspace, config: ProjectConfig, settings: OpenLineage, run: Run
) -> "Sender[Transition]":
    def on_loss(message: str, traceback: str | None) -> None:
        _logger.warning("%s", message, extra={"fields": {"event": "lineage_lost", "run_id": run.run_id}})
        detail = traceback and config.redact(traceback)
        with workspace.store.writing() as connection:
            events.log(connection, events.Event(workspace.clock(), run.run_id, None, "lineage_lost", message, detail))

    return Sender(partial(_lineage_server, workspace, config, settings), settings.timeout.total_seconds(), on_loss)


@contextmanager
def _lineage_server(
    workspace: Workspace, config: ProjectConfig, settings: OpenLineage
) -> Iterator[Callable[["Transition"], None]]:
    if unset := config.unset_under("openlineage"):
        raise LoadError(Code.CFG_INVALID, f"${{{unset[0]}}} is not set. Set it in the environment or in .env.")
    try:
        from goldseam.integrations.openlineage.events import Events
        from goldseam.integrations.openlineage.server import connected
    except ImportError as error:
        raise missing_extra("openlineage", "Sending them") from error
    described = Events(config, settings, partial(workspace.catalog, config))
    with connected(settings) as emit:
        yield lambda transition: emit(described.of(transition))
