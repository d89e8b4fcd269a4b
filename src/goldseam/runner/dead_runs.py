"""Closes runs that could not close themselves, so that each still ends with a code."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from shutil import rmtree

from sqlalchemy import Connection

from goldseam.codes import Code, LoadError
from goldseam.codes.outcome import Outcome
from goldseam.config.project import ProjectConfig
from goldseam.runner import locking
from goldseam.runner.journal import Clock, Journal
from goldseam.runner.locking import is_alive
from goldseam.runner.observers import Observer
from goldseam.runner.results import RunResult
from goldseam.state import runs, task_runs
from goldseam.state.runs import Run
from goldseam.state.store import Store
from goldseam.state.task_runs import TaskRun, TaskState
from goldseam.storage.scratch import local_scratch


def close_dead_runs(
    config: ProjectConfig, store: Store, clock: Clock, observers: Sequence[Observer]
) -> list[RunResult]:
    """Ends the runs whose process is proved dead. Their locks stay held unless the project opts in to their release."""
    with store.reading() as connection:
        dead = [run for run in runs.unfinished(connection) if is_alive(run.process, run.holder) is False]
    closed = []
    for run in dead:
        # Another process may be closing it at this moment.
        with suppress(LoadError):
            closed.append(close_run(Journal(config, store, clock, observers, run)))
    return closed


def close_run(journal: Journal) -> RunResult:
    """Ends a run whose process has died."""
    run, config = journal.run, journal.config
    with journal.transaction() as connection:
        rules, now = config.settings.locks, journal.clock()
        own = [each for each in locking.holdings(connection) if each.lock.holder == run.holder]
        held = {each.lock.target: each for each in own if not locking.release_if_dead(connection, each, rules, now)}
        tasks = _end_open_tasks(
            journal, connection, held, lambda task: _crash_outcome(run, held.get(task.load_key or ""))
        )
    with suppress(OSError):
        rmtree(local_scratch(config.locate(config.settings.scratch), run.holder), ignore_errors=True)
    return journal.finish(tasks, run.canceled_by, release=False)


def abandon_run(journal: Journal, cause: Outcome) -> RunResult:
    """Ends this process's own run after a fault outside any task, and releases its locks."""
    with journal.transaction() as connection:
        tasks = _end_open_tasks(journal, connection, (), lambda task: cause)
    return journal.finish(tasks)


def _crash_outcome(run: Run, holding: locking.Holding | None) -> Outcome:
    died = f"The run's process ({run.process.pid} on {run.process.host}) died"
    if holding is None:
        return Outcome.of(LoadError(Code.OPS_CRASH, f"{died}.", next_command=f"goldseam repair {run.run_id}"))
    return Outcome.of(holding.abandoned(f"{died} holding the lock of {holding.lock.target}."))


def _end_open_tasks(
    journal: Journal, connection: Connection, held: Collection[str], cause: Callable[[TaskRun], Outcome]
) -> list[TaskRun]:
    """Fails or skips each task that has not ended, and returns all the run's tasks."""
    tasks = task_runs.of_run(connection, journal.run.run_id)
    open_tasks = [task for task in tasks if task.state == TaskState.RUNNING]
    failing = _failing_positions(open_tasks, held)
    for task in open_tasks:
        if task.position in failing:
            tasks[task.position] = _fail(journal, connection, task, cause(task))
        else:
            message = "Not run, because the run broke off before its turn."
            tasks[task.position] = journal.skipped(connection, task, TaskState.UPSTREAM_FAILED, message)
    return tasks


def _failing_positions(open_tasks: Sequence[TaskRun], held: Collection[str]) -> set[int]:
    """Returns the positions of the tasks that fail: those under way, one for each lock left held, and at least one."""
    failing = [task for task in open_tasks if task.started_at]
    for task in open_tasks:
        if task.load_key in held and all(other.load_key != task.load_key for other in failing):
            failing.append(task)
    return {task.position for task in failing or open_tasks[:1]}


def _fail(journal: Journal, connection: Connection, task: TaskRun, outcome: Outcome) -> TaskRun:
    config = journal.config
    # It was waiting for its turn or for a retry, so the failure needs an attempt of its own.
    if task_runs.last_recorded_attempt(connection, task) == task.attempts:
        task = journal.attempt_started(connection, task)
    spec = config.specs.get(task.task)
    roles = spec.roles if spec else config.settings.roles
    return journal.attempt_ended(connection, task, roles, [outcome], task.started_at)
