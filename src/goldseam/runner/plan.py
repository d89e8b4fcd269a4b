"""Turns a request and the config into the graph of a run, or refuses the request."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from typing import Any, Literal

from sqlalchemy import Connection

from goldseam.catalog.lineage import Lineage
from goldseam.codes import UsageError, unknown
from goldseam.config.job import Job, JobTask
from goldseam.config.names import model_task, schema_of
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec, Spec, inherit_attempts, inherit_roles
from goldseam.pipeline.request import Action
from goldseam.runner.graph import Key, Node, cycle_in
from goldseam.runner.targets import chosen_entities, enabled_specs, find_entity, find_spec
from goldseam.state import batches, cursors
from goldseam.state.batches import Stage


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


MAX_DAYS = 3660
_MOST_DAYS_AHEAD = 7
_FIRST_YEAR = 1900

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
    nodes = _linked(config, nodes)
    if cycle := cycle_in(nodes):
        raise ConfigError([cycle_problem(config, job, cycle)])
    return nodes


def cycle_problem(config: ProjectConfig, job: str | None, cycle: list[str]) -> Problem:
    message = f"These tasks wait for each other: {' -> '.join(cycle)}."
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
        return _node(spec, Action.BUILD)
    is_bronze = spec.contract is None or table.lower() in (f"bronze.{spec.table}", f"audit.{spec.table}")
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


def _unknown_tables(config: ProjectConfig, lineage: Lineage, task: str) -> list[str]:
    """Returns a message if a model reads a table that nothing defines. One that is not loaded yet is no fault."""
    known = {*lineage.writer, *config.watched}
    undefined = [name for name in lineage.reads.get(task, ()) if name not in known and schema_of(name) != "control"]
    # A table may be missing only because its own file is broken.
    return [] if config.errors else [unknown("table", name, known) for name in undefined[:1]]


def check_request(connection: Connection, request: RunRequest, nodes: Sequence[Node], today: date) -> None:
    """Raises if the request has an implausible date, would overwrite a past snapshot, or names a wrong batch."""
    for node in nodes:
        if not isinstance(node.spec, EntitySpec):
            continue
        if node.action is Action.LOAD and node.day and not request.force:
            _require_plausible(node.spec, node.day, today)
            _keep_past_snapshots(connection, request, node.spec, node.day, today)
        elif node.action is Action.RETRACT:
            _require_retractable(connection, request, node.spec)
        elif node.action in (Action.REPLAY, Action.DISMISS):
            _require_batch(connection, request, node.spec)


def _require_plausible(spec: EntitySpec, day: date, today: date) -> None:
    if (day - today).days > max(spec.date_offset, 0) + _MOST_DAYS_AHEAD:
        raise UsageError(
            f"{day} is {(day - today).days:,} days from now, and its batch would overrule every load of {spec.task} "
            "until then. Check the date, or add --force."
        )
    if day.year < _FIRST_YEAR:
        raise UsageError(f"{day} is before {_FIRST_YEAR}. Check the date, or add --force.")


def _keep_past_snapshots(connection: Connection, request: RunRequest, spec: EntitySpec, day: date, today: date) -> None:
    if spec.mode != "snapshot" or spec.entity.is_dated:
        return
    why = f"{spec.task} has no {{date}} in its path, query or params, so it can only show the present"
    if request.last is not None:
        raise UsageError(f"{why}: --through would store today's rows under every date. Add --force to do that.")
    is_past = day < today + timedelta(days=spec.date_offset)
    if is_past and any(each.stage in batches.IN_BRONZE for each in batches.of_batch(connection, spec.table, str(day))):
        raise UsageError(
            f"{why}: this would replace the snapshot of {day} with today's rows. Add --force to do that, "
            f"or check what landed again with: goldseam replay {spec.task} --batch {day}"
        )


def _require_batch(connection: Connection, request: RunRequest, spec: EntitySpec) -> None:
    found = batches.of_batch(connection, spec.table, request.batch_id or "")
    landed = [each for each in found if each.stage in batches.IN_BRONZE or each.unsettled]
    if not landed:
        raise _no_such_batch(connection, request, spec)
    last, batch = landed[-1], f"Batch {request.batch_id}"
    if request.verb == "dismiss":
        _require_reason(request)
        if last.stage == Stage.ACCEPTED:
            command = f'goldseam retract {spec.task} --batch {request.batch_id} --reason "..."'
            raise UsageError(f"{batch} is in silver.{spec.table} already. To withdraw it, run: {command}")
    elif last.stage == Stage.RETRACTED:
        if not last.parts:
            raise UsageError(f"{batch} was retracted and purged, so bronze no longer has its rows.")
        if any(each > last.batch_id for each in cursors.batches_holding(connection, spec.table, last.parts)):
            raise UsageError(f"{batch} was retracted, and a later batch has brought its files again.")
        if not request.force:
            raise UsageError(f"{batch} was retracted: {last.dismissed_reason}. To take it back, add --force.")


def _require_retractable(connection: Connection, request: RunRequest, spec: EntitySpec) -> None:
    batch_id = request.batch_id or ""
    if not batches.retractable(connection, spec.table, batch_id, has_contract=spec.contract is not None):
        found = batches.of_batch(connection, spec.table, batch_id)
        # A killed run may have published it. The task will know.
        if not any(each.unsettled for each in found):
            if not any(each.stage in batches.IN_BRONZE for each in found):
                raise _no_such_batch(connection, request, spec)
            command = f'goldseam dismiss {spec.task} --batch {batch_id} --reason "..."'
            raise UsageError(f"Batch {batch_id} is not in {spec.target}. To give it up, run: {command}")
    _require_reason(request)
    if spec.contract is None and not request.purge:
        raise UsageError(f"{spec.task} has no contract, so its rows can only be deleted from bronze. Add --purge.")


def _require_reason(request: RunRequest) -> None:
    if not (request.reason or "").strip():
        raise UsageError("Give a reason that is not blank; it stays with the batch.")


def _no_such_batch(connection: Connection, request: RunRequest, spec: EntitySpec) -> UsageError:
    latest = batches.at_stage(connection, spec.table, *batches.IN_BRONZE, newest=8)
    newest = dict.fromkeys(str(each.batch_id) for each in latest)
    known = f"The latest are {', '.join(newest)}." if newest else "Nothing has landed yet."
    return UsageError(f"bronze.{spec.table} has no batch '{request.batch_id}'. {known}")
