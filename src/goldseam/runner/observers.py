"""The interface through which other parts follow a run."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from sqlalchemy import Connection, event

from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun


class Observer:
    """A follower of runs. A call with a connection shares the transaction that records the fact."""

    def run_started(self, connection: Connection, run: Run) -> None:
        """Called when a run or a repair begins."""

    def task_started(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """Called when an attempt begins."""

    def task_slow(self, connection: Connection, run: Run, task: TaskRun, expected: timedelta) -> None:
        """Called when a task is still running after its `expected_duration`."""

    def attempt_failed(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """Called when an attempt has failed and the task will be tried again."""

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """Called when a task has ended or was skipped."""

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        """Called when a run has ended, or is closed because its process died."""

    def after_commit(self, run: Run) -> None:
        """Called after each of the above, outside any transaction. While the run goes on it must return at once."""


T = TypeVar("T")


class AfterCommitObserver(Observer, Generic[T]):
    """An observer that reports to the outside, and so only what was committed."""

    def __init__(self) -> None:
        self._held: dict[str, list[T]] = {}

    def hold(self, connection: Connection, run: Run, news: T) -> None:
        if run.holder not in self._held:
            event.listen(connection, "rollback", lambda _: self._held.pop(run.holder, None))
        self._held.setdefault(run.holder, []).append(news)

    def after_commit(self, run: Run) -> None:
        if news := self._held.pop(run.holder, None):
            self.report(run, news)

    def report(self, run: Run, news: list[T]) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Progress:
    """One update on a task, for whoever watches a run."""

    task: TaskRun
    ended: int
    total: int
    doing: str | None = None
    """What the task is doing now."""
    note: str | None = None
    """Something that it guessed or passed over. With neither this nor `doing`, the task has ended."""
