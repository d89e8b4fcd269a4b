"""How other parts follow a run."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from sqlalchemy import Connection, event

from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun


class Observer:
    """A call with a connection is made in the transaction that records the same fact: both are kept, or neither."""

    def run_started(self, connection: Connection, run: Run) -> None:
        """Also when a repair begins."""

    def task_started(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """Once for each attempt."""

    def task_slow(self, connection: Connection, run: Run, task: TaskRun, expected: timedelta) -> None:
        """The task is still running after its `expected_duration`."""

    def attempt_failed(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """The task will be tried again."""

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        """Also for a task that did not run."""

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        """Also for a run that is closed because its process died."""

    def after_commit(self, run: Run) -> None:
        """Follows each of the above, outside any transaction. While the run goes on it must return at once."""


T = TypeVar("T")


class AfterCommitObserver(Observer, Generic[T]):
    """An observer that speaks to the outside, and so only of what was committed."""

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
    """For whoever watches a run."""

    task: TaskRun
    ended: int
    total: int
    doing: str | None = None
    """What the task is doing now."""
    note: str | None = None
    """Something that it guessed or passed over. With neither this nor `doing`, the task has ended."""
