"""Turns a request and the config into the graph of a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from typing import Any, Literal

from goldseam.batch import BatchId
from goldseam.catalog.lineage import Lineage, referred_tasks
from goldseam.codes import UsageError, unknown
from goldseam.config.job import Job, JobTask
from goldseam.config.names import model_task, schema_of
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec, Spec, inherit_attempts, inherit_roles
from goldseam.pipeline.request import Action
from goldseam.runner.graph import Key, Node, cycle_in
from goldseam.runner.targets import chosen_entities, enabled_specs, find_entity, find_spec
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun


@dataclass(frozen=True)
class RunRequest:
    verb: Literal["run", "replay", "dismiss", "retract", "rebuild"] = "run"
    targets: tuple[str, ...] = ()
    """Loads, entities, models or one job; everything when empty. For `rebuild`, a table."""
    entities: tuple[str, ...] | None = None
    first: date | None = None
    last: date | None = None
    batch_id: str | None = None
    reason: str | None = None
    retry: bool = True
    force: bool = False
    purge: bool = False
    with_models: bool = False
    """Whether to also build the models downstream of the targets."""

    def to_json(self) -> dict[str, Any]:
        return {name: value.isoformat() if isinstance(value, date) else value for name, value in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunRequest":
        dates = {name: stored[name] and date.fromisoformat(stored[name]) for name in ("first", "last")}
        entities = None if stored["entities"] is None else tuple(stored["entities"])
        return cls(**{**stored, **dates, "targets": tuple(stored["targets"]), "entities": entities})


def last_day_named(run: Run, task: TaskRun) -> date | None:
    """Returns the date of the batch that a task replays, dismisses or retracts; of several, the last."""
    if task.action == Action.DISMISS and (last := run.request.get("last")):
        return date.fromisoformat(last)
    return BatchId.parse(task.batch_id).day if task.batch_id else None


MAX_DAYS = 3660

Days = Callable[[EntitySpec], Sequence[date]]


def job_of(config: ProjectConfig, request: RunRequest) -> str | None:
    jobs = [target for target in request.targets if target in config.jobs and request.verb == "run"]
    if jobs and len(request.targets) > 1:
        raise UsageError(f"{jobs[0]} is a job, which runs on its own. Leave the other targets out.")
    return jobs[0] if jobs else None


def requested_days(request: RunRequest, today: date) -> Days:
    def days(spec: EntitySpec) -> list[date]:
        first = request.first or today + timedelta(days=spec.date_offset)
        count = ((request.last or first) - first).days + 1
        if not 1 <= count <= MAX_DAYS:
            raise UsageError(
                f"--through {request.last} must be on or after {first}, and within {MAX_DAYS:,} days of it."
            )
        return [first] if spec.mode == "incremental" else [first + timedelta(days=n) for n in range(count)]

    return days


def plan(config: ProjectConfig, request: RunRequest, days: Days) -> list[Node]:
    """Returns a run's nodes, in the order of the config. The graph, not this order, decides what runs when."""
    if not request.targets and config.errors:
        raise ConfigError(config.errors)
    job = job_of(config, request)
    nodes = _job_nodes(config, job, days) if job else _plain_nodes(config, request, days)
    if request.entities is not None:
        kept = chosen_entities([node.spec for node in nodes if node.spec], request.entities)
        named = bool(request.targets)
        nodes = [node for node in nodes if node.task in kept or (named and not isinstance(node.spec, EntitySpec))]
    files = {node.spec.file for node in nodes if node.spec} | ({config.job_files[job].path} if job else set())
    if any(problem.file in files for problem in config.errors):
        raise ConfigError(config.errors)
    if request.with_models or request.verb != "run":
        present = {node.task for node in nodes}
        changed = [node.task for node in nodes if node.action is not Action.REBUILD_BRONZE]
        followers = (config.models[task] for task in Lineage.of(config).downstream(changed) if task not in present)
        nodes += [_node(spec, Action.BUILD) for spec in followers if spec.enabled]
    nodes = _with_references(config, _after_parents(_linked(config, nodes)))
    if cycle := cycle_in(nodes):
        raise ConfigError([cycle_problem(config, job, cycle)])
    return nodes


def cycle_problem(config: ProjectConfig, job: str | None, cycle: list[str]) -> Problem:
    message = f"These tasks wait for each other: {' -> '.join(cycle)}."
    if len(set(cycle)) == 1 and cycle[0] in config.models:
        message += " A model cannot read its own table; with `incremental_by`, it needs no filter for what is new."
    if job and not all(task in config.models for task in cycle):
        return config.job_files[job].problem(("tasks",), message)
    return config.files[config.models[min(cycle)].file].problem(("sql",), message)


def _node(spec: Spec, action: Action) -> Node:
    return Node(spec.task, action, spec.roles, spec.attempts, spec, unset=spec.unset)


def _run_nodes(spec: Spec, days: Days) -> Iterator[Node]:
    if isinstance(spec, ModelSpec):
        yield _node(spec, Action.BUILD)
        return
    after: tuple[Key, ...] = ()
    for day in days(spec):
        yield replace(_node(spec, Action.LOAD), day=day, after=after)
        after = ((spec.task, day),)


def _plain_nodes(config: ProjectConfig, request: RunRequest, days: Days) -> list[Node]:
    if request.verb == "rebuild":
        return [_rebuild_node(config, request.targets[0])]
    if request.verb != "run":
        return [_node(find_entity(config, request.targets[0]), Action(request.verb))]
    specs = [spec for target in request.targets for spec in enabled_specs(config, target)]
    specs = specs or [spec for spec in config.specs.values() if spec.enabled]
    return [node for spec in {spec.task: spec for spec in specs}.values() for node in _run_nodes(spec, days)]


def _rebuild_node(config: ProjectConfig, table: str) -> Node:
    spec = find_spec(config, table)
    if isinstance(spec, ModelSpec):
        return replace(_node(spec, Action.BUILD), in_full=True)
    is_bronze = spec.contract is None or table.lower() in (
        f"{each}.{spec.table}" for each in ("bronze", "audit", "keys")
    )
    return _node(spec, Action.REBUILD_BRONZE if is_bronze else Action.REBUILD_SILVER)


def _job_nodes(config: ProjectConfig, name: str, days: Days) -> list[Node]:
    job, file = config.jobs[name], config.job_files[name]
    steps: dict[str, list[Node]] = {}
    problems, taken = [], dict[str, str]()
    for key, task in job.tasks.items():
        try:
            steps[key] = _step_nodes(config, name, job, key, days)
        except UsageError as error:
            problems.append(file.problem(("tasks", key, "load" if task.load else "model"), str(error)))
        for node in steps.get(key, ()):
            if taken.setdefault(node.task, key) != key:
                problems.append(file.problem(("tasks", key), f"{node.task} is already run by '{taken[node.task]}'."))
    if problems:
        raise ConfigError([*config.errors, *problems])
    return [
        replace(node, dependencies=tuple(tuple(each.key for each in steps[other]) for other in task.depends_on))
        for key, task in job.tasks.items()
        for node in steps[key]
    ]


def _step_nodes(config: ProjectConfig, name: str, job: Job, key: str, days: Days) -> list[Node]:
    task, file = job.tasks[key], config.job_files[name]
    if task.command:
        unset = (str(file.unset_problem(at, variable, Level.ERROR)) for at, variable in file.unset if at[1:2] == (key,))
        roles = inherit_roles(task.roles, job.roles, config.settings.roles)
        nodes = [Node(key, Action.COMMAND, roles, inherit_attempts(task), command=task.command, unset=tuple(unset))]
    else:
        nodes = [node for spec in _step_specs(config, task) if spec.enabled for node in _run_nodes(spec, days)]
    return [
        replace(node, step=key, run_if=task.run_if, attempts=inherit_attempts(task, node.attempts)) for node in nodes
    ]


def _step_specs(config: ProjectConfig, task: JobTask) -> Sequence[Spec]:
    if task.load in config.loads:
        return config.entities_of(task.load)
    if task.load:
        if task.load not in config.entities:
            raise UsageError(unknown("load", task.load, config.loads))
        return [config.entities[task.load]]
    model = model_task(task.model or "")
    if model not in config.models:
        raise UsageError(unknown("model", task.model or "", [spec.name for spec in config.models.values()]))
    return [config.models[model]]


def _linked(config: ProjectConfig, nodes: list[Node]) -> list[Node]:
    """Makes each model wait for the tasks of this run that write what it reads."""
    keys = {node.key for node in nodes}
    nodes = [node.within(keys) for node in nodes]
    if not any(isinstance(node.spec, ModelSpec) for node in nodes):
        return nodes
    lineage, by_task = Lineage.of(config), dict[str, list[Key]]()
    for node in nodes:
        by_task.setdefault(node.task, []).append(node.key)
    linked = []
    for node in nodes:
        groups = tuple(tuple(by_task[task]) for task in lineage.inputs(node.task) if task in by_task)
        inputs = tuple(key for group in groups for key in group)
        unset = (*node.unset, *_unknown_tables(config, lineage, node.task))
        linked.append(replace(node, inputs=inputs, dependencies=node.dependencies or groups, unset=unset))
    return linked


def _after_parents(nodes: list[Node]) -> list[Node]:
    """Makes each `for_each` entity wait for this run's load of its parent: that of its own date, if there is one."""
    loads: dict[str, list[Key]] = {}
    for node in nodes:
        loads.setdefault(node.task, []).append(node.key)

    def waiting(node: Node) -> Node:
        if not (isinstance(node.spec, EntitySpec) and node.spec.for_each):
            return node
        keys = loads.get(node.spec.for_each.task, [])
        return replace(node, inputs=tuple([key for key in keys if key[1] == node.day] or keys))

    return [*map(waiting, nodes)]


def _with_references(config: ProjectConfig, nodes: list[Node]) -> list[Node]:
    """Has each entity's last task check its `references`, after the tasks that write what they refer to."""
    last = {node.task: node.key for node in nodes}

    def referring(node: Node) -> Node:
        spec = node.spec
        is_last = last[node.task] == node.key and node.action is not Action.REBUILD_BRONZE
        if not (is_last and isinstance(spec, EntitySpec) and spec.contract and spec.contract.references):
            return node
        return replace(node, refers_to=tuple(last[task] for task in referred_tasks(config, spec) if task in last))

    return [*map(referring, nodes)]


def _unknown_tables(config: ProjectConfig, lineage: Lineage, task: str) -> list[str]:
    """Returns a message if a model reads a table that nothing defines. One that is not loaded yet is no fault."""
    known = {*lineage.writer, *config.watched}
    undefined = [name for name in lineage.reads.get(task, ()) if name not in known and schema_of(name) != "control"]
    # A table may be missing only because its own file is broken.
    return [] if config.errors else [unknown("table", name, known) for name in undefined[:1]]
