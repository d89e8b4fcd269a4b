"""One pass over a run's graph: start what is ready, watch what runs, record what ends."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from queue import Empty, SimpleQueue

from sqlalchemy import Connection

from goldseam.codes import Code, Status
from goldseam.codes.outcome import Outcome, combined
from goldseam.config.durations import format_duration
from goldseam.pipeline.request import Action, TaskRequest
from goldseam.runner import locking
from goldseam.runner.attempts import Attempt, outcome_of, retry_delay, with_references
from goldseam.runner.graph import Node, QueuedTask, TaskQueue
from goldseam.runner.journal import Journal
from goldseam.runner.observers import Progress
from goldseam.runner.results import RunResult
from goldseam.runner.workers.base import Command, Executor, FindCommit, Signal, Work
from goldseam.state import locks, runs
from goldseam.state.task_runs import TaskRun, TaskState

# Commands mostly wait on something else, so they do not take the places that memory limits.
_COMMANDS_AT_ONCE = 8
_POLL_SECONDS = 0.5
_WAIT_SECONDS = 0.1


@dataclass
class Execution:
    queue: TaskQueue
    journal: Journal
    executor: Executor
    make_work: Callable[[Node, TaskRun], TaskRequest | Command]
    environment: Mapping[str, str]
    parallel: int
    retry: bool
    progress: Callable[[Progress], None]
    canceled_by: str | None = None
    """Who canceled the run. A signal handler may set it at any instant."""
    unrecorded: dict[int, list[Outcome]] = field(default_factory=dict)
    """The outcomes of the tasks that succeeded and are not in the store yet, by position."""
    _running: dict[QueuedTask, Attempt] = field(default_factory=dict)
    _signals: SimpleQueue[tuple[QueuedTask, Attempt, Signal]] = field(default_factory=SimpleQueue)
    _unshown: list[Progress] = field(default_factory=list)
    _held: set[str] = field(default_factory=set)
    _polled: float = 0
    _can_record: bool = True

    def run(self) -> RunResult:
        try:
            while self.queue.ready or self._running:
                while queued := self._next_to_start():
                    self._start(queued)
                self._wait_for_a_signal()
                self._poll_the_store()
                self._watch_attempts()
                self._show_progress()
        except Exception:
            self._await_commits()
            raise
        finally:
            for attempt in self._running.values():
                attempt.stop()
        return self.journal.finish(self.queue.tasks, self.canceled_by)

    def _await_commits(self) -> None:
        """Ends the attempts after a fault in the run. One that has begun to commit is left to finish."""
        self._can_record = False
        while self._running:
            for attempt in self._running.values():
                attempt.stop_if_overdue()
                if not attempt.may_have_committed and self._signals.empty():
                    attempt.stop()
            self._wait_for_a_signal()

    def _next_to_start(self) -> QueuedTask | None:
        if self.canceled_by is not None:
            return next(iter(self.queue.ready), None)
        commands, now = sum(queued.node.is_command for queued in self._running), time.monotonic()
        has_room = {True: commands < _COMMANDS_AT_ONCE, False: len(self._running) - commands < self.parallel}
        return next(
            (queued for queued in self.queue.ready if has_room[queued.node.is_command] and now >= queued.not_before),
            None,
        )

    def _start(self, queued: QueuedTask) -> None:
        journal, node = self.journal, queued.node
        self.queue.ready.remove(queued)
        if queued.loaded:
            return self._start_check_of_references(queued)
        with self._transaction() as connection:
            if skip := self._cancellation() or self.queue.reason_to_skip(node):
                return self._end(connection, queued, journal.skipped(connection, queued.task, *skip))
            queued.task = journal.attempt_started(connection, queued.task)
            if refusal := self._lock_or_refuse(connection, node):
                return self._attempt_ended(connection, queued, [refusal], journal.clock())
        try:
            attempt = Attempt(self.make_work(node, queued.task), journal.clock(), node.attempts.timeout)
        except Exception as error:
            with self._transaction() as connection:
                return self._attempt_ended(connection, queued, [outcome_of(error)], journal.clock())
        self._running[queued] = attempt
        self._launch(queued, attempt, attempt.work)
        return self._report(queued, doing="starting")

    def _start_check_of_references(self, queued: QueuedTask) -> None:
        node = replace(queued.node, action=Action.CHECK_REFERENCES)
        if self.canceled_by is not None:
            return self._record(
                queued, [Outcome.failed(Code.OPS_CANCELED, "The run was canceled.")], self.journal.clock()
            )
        try:
            attempt = Attempt(self.make_work(node, queued.task), self.journal.clock(), node.attempts.timeout)
        except Exception as error:
            return self._record(queued, [outcome_of(error)], self.journal.clock())
        self._running[queued] = attempt
        return self._launch(queued, attempt, attempt.work)

    def _cancellation(self) -> tuple[TaskState, str] | None:
        return (TaskState.CANCELED, f"Canceled by {self.canceled_by}.") if self.canceled_by else None

    def _lock_or_refuse(self, connection: Connection, node: Node) -> Outcome | None:
        """Takes the node's lock, or returns the failure that keeps the node from running."""
        if node.unset:
            return Outcome.failed(Code.CFG_INVALID, " ".join(node.unset))
        if node.lock is None or node.lock in self._held:
            return None
        journal, rules = self.journal, self.journal.config.settings.locks
        if busy := locking.take(connection, node.lock, journal.run.holder, rules, journal.clock()):
            return Outcome.of(busy)
        self._held.add(node.lock)
        return None

    def _launch(self, queued: QueuedTask, attempt: Attempt, work: Work) -> None:
        def send(signal: Signal) -> None:
            self._signals.put((queued, attempt, signal))

        try:
            attempt.stopper = self.executor.start(work, send, self.environment)
        except Exception as error:
            send(Signal("done", outcomes=(outcome_of(error),)))

    def _wait_for_a_signal(self) -> None:
        if not self._running:
            wake = min((queued.not_before for queued in self.queue.ready), default=0)
            time.sleep(min(max(wake - time.monotonic(), 0), _WAIT_SECONDS))
            return
        with suppress(Empty):
            queued, attempt, signal = self._signals.get(timeout=_WAIT_SECONDS)
            if self._running.get(queued) is attempt:
                self._handle(queued, attempt, signal)

    def _handle(self, queued: QueuedTask, attempt: Attempt, signal: Signal) -> None:
        match signal.kind:
            case "began":
                attempt.began = time.monotonic()
                queued.first_began = queued.first_began or attempt.began
            case "step":
                self._report(queued, doing=signal.text)
            case "note":
                self.journal.log(queued.task.task, "note", signal.text)
                self._report(queued, note=self.journal.clean(signal.text))
            case "output":
                self.journal.log(queued.task.task, "output", "The task printed this.", signal.text)
            case "committing":
                attempt.may_have_committed = True
            case "done" | "died":
                self._conclude(queued, attempt, signal)

    def _conclude(self, queued: QueuedTask, attempt: Attempt, last_signal: Signal) -> None:
        outcomes = attempt.conclude(last_signal)
        if isinstance(outcomes, FindCommit):
            self._launch(queued, attempt, outcomes)
            return
        del self._running[queued]
        if queued.node.refers_to is None or queued.loaded or combined(outcomes).status is Status.FAILED:
            self._record(queued, outcomes, attempt.started_at)
        else:
            self.unrecorded[queued.task.position] = outcomes
            queued.loaded = outcomes, attempt.started_at
            self.queue.await_references(queued)

    def _record(self, queued: QueuedTask, outcomes: list[Outcome], started_at: datetime) -> None:
        if queued.loaded:
            (*earlier, last), started_at = queued.loaded
            outcomes = [*earlier, with_references(last, outcomes[-1])]
        if combined(outcomes).status is not Status.FAILED:
            self.unrecorded[queued.task.position] = outcomes
        if not self._can_record:
            return
        with self._transaction() as connection:
            if outcomes[-1].code == Code.OPS_CRASH and (cancellation := self._cancellation()):
                task = self.journal.skipped(connection, queued.task, *cancellation, stopped_since=started_at)
                self._end(connection, queued, task)
            else:
                self._attempt_ended(connection, queued, outcomes, started_at)
        self.unrecorded.pop(queued.task.position, None)

    def _attempt_ended(
        self, connection: Connection, queued: QueuedTask, outcomes: list[Outcome], started_at: datetime
    ) -> None:
        node = queued.node
        queued.failures += 1
        delay = retry_delay(node.attempts, combined(outcomes), queued.failures, is_command=node.is_command)
        delay = delay if self.retry and not self.canceled_by else None
        task = self.journal.attempt_ended(
            connection, queued.task, node.roles, outcomes, started_at, is_final=delay is None
        )
        if delay is None:
            self._end(connection, queued, task)
        else:
            queued.not_before = time.monotonic() + delay.total_seconds()
            self.queue.ready.append(queued)
            self._report(queued, note=f"{outcomes[-1].code}; trying again in {format_duration(delay)}.")

    def _end(self, connection: Connection, queued: QueuedTask, task: TaskRun) -> None:
        """Ends a task. A lock is released with its last task, in one transaction, so a held lock has an open task."""
        self.queue.end(queued, task)
        lock, holder = queued.node.lock, self.journal.run.holder
        if lock is not None and lock in self._held and not self.queue.needs(lock):
            locks.release(connection, lock, holder, self.journal.clock(), holder, "its tasks ended")
        self._report(queued)

    def _poll_the_store(self) -> None:
        if time.monotonic() - self._polled > _POLL_SECONDS:
            self._polled = time.monotonic()
            self.journal.flush()
            with self.journal.store.reading() as connection:
                if asked_by := runs.get(connection, self.journal.run.run_id).canceled_by:
                    self.canceled_by = asked_by

    def _watch_attempts(self) -> None:
        for queued, attempt in self._running.items():
            attempt.stop_if_overdue()
            if self.canceled_by and not attempt.unconfirmed:
                attempt.stop()
            expected, began = queued.node.attempts.expected_duration, queued.first_began
            is_watched = not (queued.reported_slow or queued.loaded)
            if expected and began and is_watched and time.monotonic() - began > expected.total_seconds():
                queued.reported_slow = True
                self.journal.slow(queued.task, expected)
                self._report(queued, note=f"{Code.OPS_SLOW}: still running after {format_duration(expected)}.")

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.journal.transaction() as connection:
            yield connection
        self._show_progress()

    def show_ending(self, task: TaskRun, note: str | None) -> None:
        """Passes on the end of a task that a fault kept from being shown."""
        ending = Progress(task, self.queue.ended, self.queue.total)
        self._unshown = [ending, replace(ending, note=note)] if note else [ending]
        self._show_progress()

    def _report(self, queued: QueuedTask, doing: str | None = None, note: str | None = None) -> None:
        self._unshown.append(Progress(queued.task, self.queue.ended, self.queue.total, doing, note))

    def _show_progress(self) -> None:
        """Passes progress on, never inside a transaction: a watcher may be slow, fail, or use the store itself."""
        while self._unshown:
            # Rich answers a closed pipe by exiting.
            with self.journal.contained(), suppress(SystemExit):
                self.progress(self._unshown.pop(0))
