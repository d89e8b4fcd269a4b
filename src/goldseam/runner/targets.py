"""The entities and models that a name stands for."""

from collections.abc import Sequence

from goldseam.catalog.lineage import Lineage
from goldseam.codes import UsageError, unknown
from goldseam.config.names import load_of, model_task
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec, Spec


def find_specs(config: ProjectConfig, name: str, *, tasks_only: bool = False) -> list[Spec]:
    """Returns the specs for a load's key, a task's name, or a table's name with or without its schema.

    `NAME+` adds the models after it, and `+NAME` all that it is made from.
    """
    if not tasks_only and name.strip("+") not in (name, ""):
        lineage, tasks = Lineage.of(config), [spec.task for spec in find_specs(config, name.strip("+"))]
        before = [each for task in tasks for each in lineage.upstream(task)] if name.startswith("+") else []
        before += [each for task in (*before, *tasks) for each in _parents(config, task)] * name.startswith("+")
        wanted = {*before, *tasks, *(lineage.downstream(tasks) if name.endswith("+") else ())}
        return [spec for spec in config.specs.values() if spec.task in wanted]
    if name in config.loads:
        return [*config.entities_of(name)]
    if name in config.specs:
        return [config.specs[name]]
    if spec := config.writers().get(name.lower()):
        return [spec]
    named = [spec for spec in config.specs.values() if spec.table == name.lower()]
    if len(named) > 1:
        raise UsageError(f"'{name}' could be {' or '.join(spec.task for spec in named)}. Name one of them.")
    if named:
        return named
    # It may be defined in a file that could not be read.
    if config.errors:
        raise ConfigError(config.errors)
    siblings = [spec.task for spec in config.entities_of(load_of(name))]
    valid = [*config.specs] if tasks_only else [*config.loads, *config.models, *config.jobs]
    raise UsageError(unknown("target", name, siblings or valid))


def _parents(config: ProjectConfig, task: str) -> list[str]:
    """Returns the entity that a task's `for_each` names, and that one's, and so on."""
    parent = config.entities[task].for_each if task in config.entities else None
    return [parent.task, *_parents(config, parent.task)] if parent else []


def find_spec(config: ProjectConfig, name: str) -> Spec:
    specs = find_specs(config, name, tasks_only=True)
    if len(specs) > 1:
        raise UsageError(f"{name} has several entities. Name one: {', '.join(spec.task for spec in specs)}.")
    return specs[0]


def find_entity(config: ProjectConfig, name: str) -> EntitySpec:
    spec = find_spec(config, name)
    if not isinstance(spec, EntitySpec):
        raise UsageError(f"{spec.task} is a model; this needs an entity. To build it, run: goldseam run {spec.task}")
    return spec


def find_models(config: ProjectConfig, names: Sequence[str]) -> list[ModelSpec]:
    """Returns the models that the names stand for, or with no name all that are enabled."""
    found: dict[str, ModelSpec] = {}
    for name in names:
        # A model may share its name with an entity's table.
        bare = name.strip("+")
        meant = name.replace(bare, model_task(bare), 1) if model_task(bare) in config.models else name
        if model_task(bare) not in config.models and not (config.errors or name.endswith("+")):
            raise UsageError(unknown("model", bare, config.models))
        if not (models := [spec for spec in find_specs(config, meant) if isinstance(spec, ModelSpec)]):
            raise UsageError(f"{name} names no model.")
        found |= {spec.task: spec for spec in models}
    files = {spec.file for spec in found.values()}
    if any(not names or problem.file in files for problem in config.errors):
        raise ConfigError(config.errors)
    return [*found.values()] if names else [spec for spec in config.models.values() if spec.enabled]


def enabled_specs(config: ProjectConfig, name: str) -> list[Spec]:
    specs = find_specs(config, name)
    if not any(spec.enabled for spec in specs):
        raise UsageError(f"{name} is parked by `enabled: false` in {specs[0].file}.")
    return [spec for spec in specs if spec.enabled]


def chosen_entities(specs: Sequence[Spec], names: Sequence[str]) -> set[str]:
    """Returns the tasks among `specs` that an entity filter keeps."""
    entities = [spec for spec in specs if isinstance(spec, EntitySpec)]
    if not names:
        raise UsageError("The entity filter is empty. Leave it out to run every entity.")
    for name in names:
        if not any(name in (spec.name, spec.task) for spec in entities):
            raise UsageError(unknown("entity", name, {spec.name for spec in entities}))
    return {spec.task for spec in entities if spec.name in names or spec.task in names}
