"""Everything that a run writes to the state store, with secrets taken out."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from goldseam.codes import Code, Role, Status
from goldseam.codes.outcome import Outcome, combined
from goldseam.config.common import Roles
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import owner_of
from goldseam.runner.observers import Observer
from goldseam.runner.plan import last_day_named
from goldseam.runner.results import RunResult, summarize
from goldseam.state import events, latest_outcomes, load_logs, locks, runs, task_runs
from goldseam.state.events import Event
from goldseam.state.records import storable
from goldseam.state.runs import Run
from goldseam.state.store import Store, require_transaction, savepoint
from goldseam.state.task_runs import TaskRun, TaskState

Clock = Callable[[], datetime]

_LONGEST_DETAIL = 50_000


def _said(outcome: Outcome) -> str:
    """Returns an outcome as an event's message. `reports.passes` reads a failure's code back from it."""
    code = "" if outcome.code == Code.NONE else f" {outcome.code}"
    return f"{outcome.status}{code}: {outcome.message}"


@dataclass
class Journal:
    config: ProjectConfig
    store: Store
    clock: Clock
    observers: Sequence[Observer]
    run: Run
    _unwritten: list[Event] = field(default_factory=list)

    def log(
        self, task: str | None, event: str, message: str, detail: str | None = None, position: int | None = None
    ) -> None:
        """Logs an event, which the next transaction writes."""
        detail = detail and self.clean(detail)[-_LONGEST_DETAIL:]
        self._unwritten.append(Event(self.clock(), self.run.run_id, task, event, self.clean(message), detail, position))

    def clean(self, text: str) -> str:
        return storable(self.config.redact(text))

    @contextmanager
    def transaction(self, opening: Callable[[Connection], None] | None = None) -> Iterator[Connection]:
        """Opens a write transaction. Raises if a newer repair has taken over the run."""
        with self.store.writing() as connection:
            if opening:
                opening(connection)
            else:
                runs.update(connection, self.run)
            yield connection
            events.log(connection, *self._unwritten)
        self._unwritten.clear()
        for observer in self.observers:
            with self.contained():
                observer.after_commit(self.run)

    def flush(self) -> None:
        if self._unwritten:
            with self.transaction():
                pass

    def started(self, opening: Callable[[Connection], None]) -> None:
        with self.transaction(opening) as connection:
            event = "repair_started" if self.run.repairs else "run_started"
            self.log(None, event, f"{self.run.action} {self.run.targets}, as {self.run.holder}")
            self._notify(connection, lambda observer: observer.run_started(connection, self.run))

    def attempt_started(self, connection: Connection, task: TaskRun) -> TaskRun:
        task = replace(task, attempts=task.attempts + 1, started_at=task.started_at or self.clock())
        task_runs.update(connection, task)
        self.log(task.task, "attempt_started", f"Attempt {task.attempts}.")
        self._notify(connection, lambda observer: observer.task_started(connection, self.run, task))
        return task

    def slow(self, task: TaskRun, expected: timedelta) -> None:
        with self.transaction() as connection:
            self.log(
                task.task, "slow", f"{Code.OPS_SLOW}: still running after the expected {format_duration(expected)}."
            )
            self._notify(connection, lambda observer: observer.task_slow(connection, self.run, task, expected))

    def attempt_ended(
        self,
        connection: Connection,
        task: TaskRun,
        roles: Roles,
        outcomes: Sequence[Outcome],
        started_at: datetime | None,
        *,
        is_final: bool = True,
    ) -> TaskRun:
        outcomes = [replace(each, message=self.clean(each.message)) for each in outcomes]
        ended = self.with_outcome(task, roles, combined(outcomes))
        task_runs.add_attempt(connection, ended, started_at)
        load_logs.log_attempt(connection, ended, outcomes)
        for each in outcomes:
            self.log(task.task, "attempt_ended", _said(each), each.detail, task.position)
        if not is_final:
            self._notify(connection, lambda observer: observer.attempt_failed(connection, self.run, ended))
            return task
        # Finding the lock taken says nothing about the table.
        if ended.code != Code.OPS_BUSY and ended.load_key:
            latest_outcomes.make_latest(connection, ended, *self._dates_of(ended))
        return self._ended(connection, ended)

    def skipped(
        self,
        connection: Connection,
        task: TaskRun,
        state: TaskState,
        message: str,
        stopped_since: datetime | None = None,
    ) -> TaskRun:
        """Ends a task with no outcome. `stopped_since` is the start of an attempt that was cut short for it."""
        task = replace(task, state=state, message=message, ended_at=self.clock())
        if stopped_since:
            task_runs.add_attempt(connection, task, stopped_since)
        self.log(task.task, state, message)
        return self._ended(connection, task)

    def finish(self, tasks: list[TaskRun], canceled_by: str | None = None, *, release: bool = True) -> RunResult:
        outcome, now = summarize(tasks, canceled_by), self.clock()
        ending: dict[str, Any] = {"status": outcome.status, "code": outcome.code, "message": outcome.message}
        with self.transaction() as connection:
            for lock in locks.held(connection) if release else ():
                if lock.holder == self.run.holder:
                    locks.release(connection, lock.target, lock.holder, now, lock.holder, "the run ended")
            runs.update(connection, self.run, ended_at=now, canceled_by=canceled_by, **ending)
            load_logs.log_loads(connection, self.run.run_id, tasks)
            self.run = replace(self.run, ended_at=now, canceled_by=canceled_by, **ending)
            self.log(None, "run_ended", _said(outcome))
            self._notify(connection, lambda observer: observer.run_ended(connection, self.run, tasks))
        return RunResult.of(self.run, tasks)

    def with_outcome(self, task: TaskRun, roles: Roles, outcome: Outcome) -> TaskRun:
        in_model = task.load_key == task.task
        role = (
            None if outcome.status is Status.OK else self.config.runbooks.spec(outcome.code).role_for(in_model=in_model)
        )
        is_for_rejects = outcome.code in (Code.RAW_REJECTS, Code.RAW_QUARANTINE)
        if is_for_rejects and outcome.lacks_spelling and owner_of(roles, Role.SILVER):
            role = Role.SILVER
        return replace(
            task,
            state=TaskState.TIMED_OUT if outcome.code == Code.OPS_TIMEOUT else TaskState.DONE,
            status=str(outcome.status),
            code=str(outcome.code),
            message=self.clean(outcome.message),
            next_command=outcome.next_command and self.clean(outcome.next_command),
            lock_holder=outcome.lock_holder,
            role=role,
            owner=role and owner_of(roles, role),
            batch_id=outcome.batch_id or task.batch_id,
            ended_at=self.clock(),
            total_rows=outcome.total_rows,
            loaded_rows=outcome.loaded_rows,
            rejected_rows=outcome.rejected_rows,
            duplicate_rows=outcome.duplicate_rows,
            withheld_rows=outcome.withheld_rows,
            deleted_rows=outcome.deleted_rows,
            erased_rows=outcome.erased_rows,
        )

    def _dates_of(self, task: TaskRun) -> tuple[date | None, date]:
        """Returns the date that a task's outcome is about, if any, and the date that the present stands for."""
        spec = self.config.entities.get(task.task)
        present = self.config.day_at(self.clock(), spec.date_offset if spec else 0)
        if spec is None or spec.mode == "snapshot":
            return task.snapshot_date or last_day_named(self.run, task), present
        # Whatever date it is run for, an increment with no `{date}` takes all that is new.
        return (task.snapshot_date and (task.snapshot_date if spec.entity.is_dated else present)), present

    def _ended(self, connection: Connection, task: TaskRun) -> TaskRun:
        task_runs.update(connection, task)
        self._notify(connection, lambda observer: observer.task_ended(connection, self.run, task))
        return task

    def _notify(self, connection: Connection, call: Callable[[Observer], None]) -> None:
        for observer in self.observers:
            with self.contained(), savepoint(connection):
                call(observer)
            require_transaction(connection)

    @contextmanager
    def contained(self) -> Iterator[None]:
        """Logs and swallows an error, so that a fault in alerting, monitoring or display never changes an outcome."""
        try:
            yield
        except Exception as error:
            self.log(
                None, "observer_failed", f"Following the run failed: {type(error).__name__}.", traceback.format_exc()
            )
