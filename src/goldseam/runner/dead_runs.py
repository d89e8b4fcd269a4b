"""Closes runs that could not close themselves, so that each still ends with a code, and clears their scratch space."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from shutil import rmtree

from sqlalchemy import Connection

from goldseam.codes.errors import LoadError
from goldseam.codes.outcome import Outcome
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.pipeline.request import Places
from goldseam.runner import locking
from goldseam.runner.journal import Clock, Journal
from goldseam.runner.locking import is_alive
from goldseam.runner.observers import Observer
from goldseam.runner.results import RunResult
from goldseam.state import locks, runs, task_runs
from goldseam.state.runs import Run
from goldseam.state.store import Store
from goldseam.state.task_runs import TaskRun, TaskState
from goldseam.storage.base import Folder
from goldseam.storage.folder import open_folder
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


def remove_leftover_scratch(places: Places, store: Store, *, dry_run: bool = False) -> int:
    """Removes and counts the scratch folders of this store's ended runs. Others stay, since `scratch` may be shared."""
    from goldseam.lake.table import storage_errors

    with storage_errors("The scratch folder"):
        scratch = open_folder(places.scratch, places.storage_options)
        names = scratch.subfolders()
    with store.reading() as connection:
        known = runs.all_ids(connection) if names else set()
        in_use = {run.holder for run in runs.unfinished(connection)}
        in_use |= {lock.holder for lock in locks.held(connection)}
    leftovers = [name for name in names if runs.run_id_of(name) in known and name not in in_use]
    for name in () if dry_run else leftovers:
        remove_folder(scratch.child(name))
    return len(leftovers)


def remove_folder(folder: Folder) -> None:
    if folder.is_local:
        rmtree(folder.location, ignore_errors=True)
        return
    from goldseam.lake.table import storage_errors

    with storage_errors("The scratch folder"):
        folder.delete([entry.path for entry in folder.walk()])
