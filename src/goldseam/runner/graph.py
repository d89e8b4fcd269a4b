"""The tasks of one run, what each waits for, and which of them are ready."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter

from goldseam.codes import Status
from goldseam.codes.outcome import Outcome
from goldseam.config.common import Attempts, Roles
from goldseam.config.job import RunIf
from goldseam.config.specs import EntitySpec, ModelSpec
from goldseam.pipeline.request import Action
from goldseam.state.task_runs import TaskRun, TaskState

Key = tuple[str, date | None]


@dataclass(frozen=True)
class Node:
    task: str
    action: Action
    roles: Roles
    attempts: Attempts
    spec: EntitySpec | ModelSpec | None = None
    """The entity or the model. A command has none."""
    command: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    """Why the config does not let it run: a missing variable, or an unknown table."""
    day: date | None = None
    """The snapshot date, for a load."""
    step: str | None = None
    """Its key in the job."""
    run_if: RunIf = RunIf.ALL_SUCCEEDED
    dependencies: tuple[tuple[Key, ...], ...] = ()
    """What `run_if` looks at. Each entry is one dependency, with all its tasks; a parked one has none."""
    inputs: tuple[Key, ...] = ()
    """Tasks whose tables a model or a `for_each` entity reads. It never runs if one of them failed."""
    after: tuple[Key, ...] = ()
    """Tasks that only have to end first: the entity's earlier date."""
    refers_to: tuple[Key, ...] | None = None
    """The tasks that must have loaded before its `references` are checked. None if it checks none."""
    in_full: bool = False
    """For the model that `rebuild` names."""

    @property
    def key(self) -> Key:
        return self.task, self.day

    @property
    def lock(self) -> str | None:
        return self.spec.lock if self.spec else None

    @property
    def is_command(self) -> bool:
        return self.spec is None

    @property
    def waits_for(self) -> list[Key]:
        return list(dict.fromkeys([*(key for group in self.dependencies for key in group), *self.inputs, *self.after]))

    def within(self, keys: set[Key]) -> "Node":
        """Returns the same node, waiting only for `keys`."""
        groups = (group for group in self.dependencies if not group or keys.intersection(group))
        return replace(
            self,
            dependencies=tuple(tuple(key for key in group if key in keys) for group in groups),
            inputs=tuple(key for key in self.inputs if key in keys),
            after=tuple(key for key in self.after if key in keys),
            refers_to=self.refers_to and tuple(key for key in self.refers_to if key in keys),
        )


def cycle_in(nodes: Sequence[Node]) -> list[str]:
    """Returns tasks that wait for each other, in order, or an empty list."""
    try:
        TopologicalSorter({node.key: node.waits_for for node in nodes}).prepare()
    except CycleError as error:
        return [task for task, _ in error.args[1]]
    return []


def with_dependents(nodes: Sequence[Node], keys: set[Key]) -> set[Key]:
    """Returns `keys` and all that depends on them. An entity's later dates do not count."""
    by_key, found = {node.key: node for node in nodes}, set(keys)
    for key in TopologicalSorter({node.key: node.waits_for for node in nodes}).static_order():
        if found.intersection(by_key[key].waits_for).difference(by_key[key].after):
            found.add(key)
    return found


class UpstreamResult(Enum):
    """How a dependency ended, as `run_if` sees it."""

    SUCCEEDED = auto()
    FAILED = auto()
    EXCLUDED = auto()


def upstream_result(tasks: Iterable[TaskRun]) -> UpstreamResult:
    """Returns how a dependency ended. One with several tasks, such as a load, has failed if any of them has."""
    ran = [task for task in tasks if task.state != TaskState.EXCLUDED]
    if not ran:
        return UpstreamResult.EXCLUDED
    return UpstreamResult.SUCCEEDED if all(task.succeeded for task in ran) else UpstreamResult.FAILED


def reason_to_skip(run_if: RunIf, dependencies: Sequence[UpstreamResult]) -> TaskState | None:
    """Returns the state of a task that `run_if` keeps from running, or None if it runs."""
    if not dependencies:
        return TaskState.EXCLUDED if run_if in (RunIf.AT_LEAST_ONE_FAILED, RunIf.ALL_FAILED) else None
    if all(result is UpstreamResult.EXCLUDED for result in dependencies):
        return TaskState.EXCLUDED
    failures = [result is UpstreamResult.FAILED for result in dependencies]
    match run_if:
        case RunIf.ALL_SUCCEEDED | RunIf.NONE_FAILED:
            return TaskState.UPSTREAM_FAILED if any(failures) else None
        case RunIf.AT_LEAST_ONE_SUCCEEDED:
            return TaskState.UPSTREAM_FAILED if all(failures) else None
        case RunIf.AT_LEAST_ONE_FAILED:
            return None if any(failures) else TaskState.EXCLUDED
        case RunIf.ALL_FAILED:
            return None if all(failures) else TaskState.EXCLUDED
        case RunIf.ALL_DONE:
            return None


@dataclass(eq=False)
class QueuedTask:
    """A node of the graph, with its record and what it is waiting for."""

    node: Node
    task: TaskRun
    blockers: int = 0
    failures: int = 0
    not_before: float = 0
    """The earliest time for its next attempt, on the monotonic clock, as is `first_began`."""
    first_began: float | None = None
    reported_slow: bool = False
    loaded: tuple[list[Outcome], datetime] | None = None
    """Its outcomes and when its attempt began, while its `references` are still to be checked."""

    @property
    def is_open(self) -> bool:
        return self.task.state == TaskState.RUNNING


class TaskQueue:
    """A run's tasks, each of which becomes `ready` when those that it waits for have ended."""

    def __init__(self, nodes: Sequence[Node], tasks: Sequence[TaskRun]) -> None:
        """Queues the open tasks. Those that have ended, and those without a node, are only reported."""
        self._given = {(task.task, task.snapshot_date): task for task in tasks}
        self._queued = {node.key: QueuedTask(node, self._given[node.key]) for node in nodes}
        self._dependents: dict[Key, list[QueuedTask]] = defaultdict(list)
        waiting = [queued for queued in self._queued.values() if queued.is_open]
        self._left_by_lock = Counter(queued.node.lock for queued in waiting)
        for queued in waiting:
            for key in queued.node.waits_for:
                queued.blockers += self._queued[key].is_open
                self._dependents[key].append(queued)
        self.ready = [queued for queued in waiting if not queued.blockers]

    @property
    def tasks(self) -> list[TaskRun]:
        return list((self._given | {key: queued.task for key, queued in self._queued.items()}).values())

    @property
    def total(self) -> int:
        return len(self._queued)

    @property
    def ended(self) -> int:
        return self.total - self._left_by_lock.total()

    def needs(self, lock: str) -> bool:
        return self._left_by_lock[lock] > 0

    def end(self, queued: QueuedTask, task: TaskRun) -> None:
        queued.task = task
        self._left_by_lock[queued.node.lock] -= 1
        self._unblock(queued)

    def await_references(self, queued: QueuedTask) -> None:
        """Makes a task that has loaded ready again, once those that it refers to have loaded too.

        What waits for it goes ahead meanwhile, so tables may refer to each other.
        """
        self._unblock(queued)
        for other in map(self._queued.__getitem__, queued.node.refers_to or ()):
            if other.is_open and not other.loaded:
                queued.blockers += 1
                self._dependents[other.node.key].append(queued)
        if not queued.blockers:
            self.ready.append(queued)

    def _unblock(self, queued: QueuedTask) -> None:
        for dependent in self._dependents.pop(queued.node.key, ()):
            dependent.blockers -= 1
            if not dependent.blockers:
                self.ready.append(dependent)

    def reason_to_skip(self, node: Node) -> tuple[TaskState, str] | None:
        state = reason_to_skip(node.run_if, [self._result(group) for group in node.dependencies])
        if state is TaskState.EXCLUDED:
            return state, f"Not run, because `run_if: {node.run_if}` does not hold, or all before it were excluded."
        if state is None and self._result(node.inputs) is not UpstreamResult.FAILED:
            return None
        causes = dict.fromkeys(key[0] for key in node.waits_for if self._result([key]) is UpstreamResult.FAILED)
        return TaskState.UPSTREAM_FAILED, f"Not run, because {', '.join(list(causes)[:5])} did not succeed."

    def _result(self, keys: Iterable[Key]) -> UpstreamResult:
        found = [self._queued[key] for key in keys]
        return upstream_result(
            replace(each.task, state=TaskState.DONE, status=Status.OK) if each.loaded else each.task for each in found
        )
