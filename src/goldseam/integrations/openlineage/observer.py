"""Notes each start and end in the runner's transaction, and leaves all the rest to a sender's thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from sqlalchemy import Connection

from goldseam.config.project import ProjectConfig
from goldseam.runner.journal import Clock
from goldseam.runner.observers import AfterCommitObserver
from goldseam.state import tables
from goldseam.state.load_logs import broken_rules
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun

if TYPE_CHECKING:
    from goldseam.integrations.openlineage.sender import Sender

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
