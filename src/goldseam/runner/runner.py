"""Starts and repairs runs."""

import os
import secrets
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from goldseam.catalog.lineage import upstream_writers
from goldseam.codes import Code, LoadError, Status, UsageError
from goldseam.codes.outcome import Outcome
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.config.variables import environment
from goldseam.contracts.verdict import RowRange
from goldseam.pipeline.request import Action, Places, TaskRequest
from goldseam.runner.attempts import outcome_of
from goldseam.runner.dead_runs import abandon_run, close_dead_runs, close_run
from goldseam.runner.execution import Execution
from goldseam.runner.graph import Key, Node, TaskQueue, with_dependents
from goldseam.runner.journal import Clock, Journal
from goldseam.runner.locking import active, is_alive, this_process
from goldseam.runner.observers import Observer, Progress
from goldseam.runner.plan import RunRequest, check_request, job_of, plan, requested_days
from goldseam.runner.results import Interrupted, RunResult
from goldseam.runner.workers.base import Command, Executor
from goldseam.runner.workers.pool import workers_that_fit
from goldseam.state import events, locks, runs, task_runs
from goldseam.state.runs import Run
from goldseam.state.store import Store
from goldseam.state.task_runs import TaskRun, TaskState
from goldseam.storage.scratch import clear_scratch

VolumeGate = Callable[[EntitySpec | ModelSpec, date], RowRange | None]
"""The row counts that a batch of that date must keep to, for a table with `on_anomaly: fail`."""

_SIGNAL_NAMES = {"SIGINT": "Ctrl-C", "SIGTERM": "SIGTERM", "SIGHUP": "SIGHUP", "SIGBREAK": "Ctrl-Break"}


@contextmanager
def on_interrupt(cancel: Callable[[str], None]) -> Iterator[None]:
    """Calls `cancel` on the first Ctrl-C, SIGTERM or the like. One that the program handles is left alone."""
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    in_main = threading.current_thread() is threading.main_thread()
    known = [each for each in signal.Signals if in_main and each.name in _SIGNAL_NAMES]
    replaced = {each: signal.getsignal(each) for each in known if signal.getsignal(each) in defaults}

    def handle(number: int, frame: object) -> None:
        received = signal.Signals(number)
        cancel(_SIGNAL_NAMES[received.name])
        signal.signal(received, replaced[received])

    for each in replaced:
        signal.signal(each, handle)
    try:
        yield
    finally:
        for each, handler in replaced.items():
            signal.signal(each, handler)


class TakenError(UsageError):
    """Another process has already started this slot, or this repair."""


def new_run_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M}-{''.join(secrets.choice('23456789abcdefghjkmnpqrstuvwxyz') for _ in range(5))}"


@dataclass(frozen=True)
class Runner:
    config: ProjectConfig
    store: Store
    executor: Executor
    clock: Clock
    places: Callable[[], Places]
    """Asked for each attempt, since a storage token may have been renewed."""
    observers: Sequence[Observer]
    volume: VolumeGate
    git_commit: str | None
    progress: Callable[[Progress], None] = lambda progress: None

    def start(self, request: RunRequest, started_by: str, slot: str | None = None) -> RunResult:
        """Runs a request to its end. Raises `TakenError` if a run was already started for the `slot`."""
        config, now = self.config, self.clock()
        today = config.day_at(now)
        nodes = plan(config, request, requested_days(request, today))
        close_dead_runs(config, self.store, self.clock, self.observers)
        with self.store.reading() as connection:
            check_request(connection, request, nodes, today)
        run = Run(
            run_id=new_run_id(now),
            action=request.verb,
            targets=" ".join(request.targets) or "everything",
            started_by=started_by,
            started_at=now,
            config_hash=config.content_hash,
            template_version=config.settings.template_version,
            process=this_process(),
            request=request.to_json(),
            job=job_of(config, request),
            slot=slot,
            git_commit=self.git_commit,
        )
        positions = {node.key: position for position, node in enumerate(nodes)}
        tasks = [_fresh_task(run, request, node, positions) for node in nodes]

        def opening(connection: Connection) -> None:
            try:
                runs.insert(connection, run)
            except IntegrityError as error:
                raise TakenError(f"A run has already been started for {slot}.") from error
            task_runs.insert(connection, tasks)

        return self._execute(run, request, nodes, tasks, opening)

    def repair(self, run_id: str, by: str | None = None, *, retry: bool = True) -> RunResult:
        """Runs again what did not succeed and what depends on it, for the same batches, with today's config."""
        before = self._ended_run(run_id)
        with self.store.reading() as connection:
            stored = task_runs.of_run(connection, before.run_id)
        positions = {(task.task, task.snapshot_date): task.position for task in stored}
        unfinished = {key for key, at in positions.items() if stored[at].needs_repair}
        if not unfinished:
            return RunResult.of(before, stored)
        request = replace(RunRequest.from_json(before.request), retry=retry)
        nodes = self._same_nodes(request, set(positions))
        again = with_dependents(nodes, unfinished)
        config_hash, process = self.config.content_hash, this_process()
        run = replace(before.next_pass(), config_hash=config_hash, git_commit=self.git_commit, process=process)
        fresh = {node.key: _fresh_task(run, request, node, positions) for node in nodes if node.key in again}
        tasks = [_reopened(stored[at], fresh.get(key)) if key in again else stored[at] for key, at in positions.items()]

        def opening(connection: Connection) -> None:
            if not runs.reopen(connection, run):
                raise TakenError(f"Another process has just begun to repair the run {run.run_id}.")
            for task in tasks:
                task_runs.update(connection, task)
            if by:
                events.log(connection, events.Event(self.clock(), run.run_id, None, "repair_requested", f"By {by}."))

        return self._execute(run, request, nodes, tasks, opening)

    def _ended_run(self, run_id: str) -> Run:
        close_dead_runs(self.config, self.store, self.clock, self.observers)
        with self.store.reading() as connection:
            run = runs.get(connection, run_id)
            is_given_up = run.ended_at is None and _is_given_up(connection, run)
        if is_given_up:
            close_run(Journal(self.config, self.store, self.clock, self.observers, run))
        elif run.ended_at is None:
            raise UsageError(
                f"The run {run.run_id} is still going on {run.process.host}. Wait for it or cancel it; "
                "if its process is gone, cancel it and release what `goldseam locks` shows."
            )
        return run

    def _same_nodes(self, request: RunRequest, keys: set[Key]) -> list[Node]:
        def days(spec: EntitySpec) -> list[date]:
            return sorted(day for task, day in keys if task == spec.task and day)

        nodes = [node for node in plan(self.config, request, days) if node.key in keys]
        kept = {node.key for node in nodes}
        return [node.within(kept) for node in nodes]

    def _execute(
        self,
        run: Run,
        request: RunRequest,
        nodes: list[Node],
        tasks: list[TaskRun],
        opening: Callable[[Connection], None],
    ) -> RunResult:
        config = self.config
        journal = Journal(config, self.store, self.clock, self.observers, run)
        make_work = partial(self._work, run, request)
        queue, variables, parallel = TaskQueue(nodes, tasks), environment(config.root), self._parallel(nodes)
        execution = Execution(
            queue, journal, self.executor, make_work, variables, parallel, request.retry, self.progress
        )
        interrupted = False

        def cancel(by: str) -> None:
            nonlocal interrupted
            execution.canceled_by, interrupted = by, True

        with active(run.holder):
            try:
                with on_interrupt(cancel):
                    journal.started(opening)
                    result = execution.run()
            except TakenError:
                raise
            except Exception as error:
                result = _end_after_fault(journal, queue.tasks, outcome_of(error))
            finally:
                with journal.contained():
                    places = self.places()
                    clear_scratch(places.scratch, places.storage_options, run.holder)
        if interrupted:
            raise Interrupted(result)
        return result

    def _work(self, run: Run, request: RunRequest, node: Node, task: TaskRun) -> TaskRequest | Command:
        """Returns the request or the command that the executor is given for an attempt."""
        if node.spec is None:
            codes = frozenset(self.config.runbooks.codes)
            return Command(node.command, self.config.root, codes, {"GOLDSEAM_RUN_ID": run.run_id})
        now = self.clock()
        offset = node.spec.date_offset if isinstance(node.spec, EntitySpec) else 0
        today = self.config.day_at(now, offset)
        is_gated = node.spec.on_anomaly == "fail" and node.action in (Action.LOAD, Action.BUILD) and not request.force
        return TaskRequest(
            action=node.action,
            spec=node.spec,
            places=self.places(),
            run_id=run.run_id,
            holder=run.holder,
            attempt_id=uuid.uuid4().hex,
            now=now,
            today=today,
            date=node.day or today,
            sql_dialect=self.config.settings.sql_dialect,
            resumed=task.attempts > 1 or run.repairs > 0,
            batch_id=request.batch_id,
            reason=request.reason,
            force=request.force,
            purge=request.purge,
            upstream=upstream_writers(self.config, node.spec),
            volume=self.volume(node.spec, node.day or today) if is_gated else None,
        )

    def _parallel(self, nodes: list[Node]) -> int:
        if self.config.settings.max_parallel:
            return self.config.settings.max_parallel
        fitting = workers_that_fit(node.spec.engine for node in nodes if node.spec)
        return max(1, min(max(os.cpu_count() or 1, 2), fitting))


def _fresh_task(run: Run, request: RunRequest, node: Node, positions: dict[Key, int]) -> TaskRun:
    spec = node.spec
    is_snapshot = node.day is not None and isinstance(spec, EntitySpec) and spec.mode == "snapshot"
    return TaskRun(
        run_id=run.run_id,
        position=positions[node.key],
        task=node.task,
        action=node.action,
        load_key=node.lock,
        table_name=spec.table if spec else None,
        job_step=node.step,
        snapshot_date=node.day,
        depends_on=[positions[key] for key in node.waits_for],
        template_version=spec.template_version if spec else None,
        batch_id=str(node.day) if is_snapshot else request.batch_id if isinstance(spec, EntitySpec) else None,
    )


def _reopened(stored: TaskRun, fresh: TaskRun | None) -> TaskRun:
    if fresh is None:
        message = "Not run again, because the config no longer has it, or has parked it."
        no_outcome: dict[str, Any] = dict.fromkeys(("status", "code", "role", "owner", "next_command", "lock_holder"))
        return replace(stored, state=TaskState.EXCLUDED, message=message, **no_outcome)
    return replace(fresh, attempts=stored.attempts)


def _is_given_up(connection: Connection, run: Run) -> bool:
    """Tells whether an open run is dead. On another host that takes a person's word: an `unlock` or a `cancel`."""
    alive = is_alive(run.process, run.holder)
    if alive is not None:
        return not alive
    holds_locks = any(lock.holder == run.holder for lock in locks.held(connection))
    return not holds_locks and (run.canceled_by is not None or locks.was_unlocked(connection, run.holder))


def _end_after_fault(journal: Journal, tasks: list[TaskRun], cause: Outcome) -> RunResult:
    try:
        return abandon_run(journal, cause)
    except LoadError as error:
        store_failed = error.code == Code.OPS_STORAGE
    # The store is still out of reach, or the run was taken over. The next command closes what is left open.
    message = journal.clean(cause.message)
    ended = [
        replace(task, state=TaskState.DONE, status=Status.FAILED, code=cause.code, message=message)
        if task.state == TaskState.RUNNING
        else task
        for task in tasks
    ]
    return RunResult(journal.run.run_id, Status.FAILED, cause.code, message, ended, store_failed)
