"""Links each `for_each` entity to its parent in the same load, and gives it what it inherits."""

from collections.abc import Iterable, Mapping

from goldseam.codes import unknown
from goldseam.config.base import Faults
from goldseam.config.contract import holders_of
from goldseam.config.entity import Entity
from goldseam.config.files import ConfigFile
from goldseam.config.load import Load
from goldseam.config.names import normalize
from goldseam.config.problems import Level, Problem
from goldseam.config.yaml_tree import KeyPath


def with_parents(load: Load, file: ConfigFile) -> tuple[Load, dict[str, str], list[Problem]]:
    """Returns the load with its children completed, each child's parent from the top down, and the problems."""
    entities, parents, problems = dict(load.entities), dict[str, str](), list[Problem]()

    def report(name: str, faults: Iterable[tuple[KeyPath, str]], level: Level = Level.ERROR) -> None:
        problems.extend(file.problem(("entities", name, *at), message, level) for at, message in faults)

    lines = {name: _ancestors(entities, name) for name in entities if entities[name].parent_name}
    for name, line in sorted(lines.items(), key=lambda item: len(item[1])):
        if line[0] not in entities:
            report(name, [(("for_each",), f"for_each: {unknown('entity', line[0], entities)}")])
        elif line[-1] in entities and entities[line[-1]].parent_name:
            report(name, [(("for_each",), f"These entities wait for each other: {' -> '.join([name, *line])}.")])
        else:
            written, parent = entities[name], entities[line[0]]
            entities[name], parents[name] = _inheriting(load, written, parent), line[0]
            report(name, _faults(load, entities[name], parent))
            report(name, _warnings(written, parent), Level.WARNING)
    return load.model_copy(update={"entities": entities}), parents, problems


def _ancestors(entities: Mapping[str, Entity], name: str) -> list[str]:
    """Returns an entity's parent, and so on, up to one that has none, is unknown, or comes again."""
    line = [name]
    while line[-1] in entities and line[-1] not in line[:-1] and (parent := entities[line[-1]].parent_name):
        line.append(parent)
    return line[1:]


def _inheriting(load: Load, child: Entity, parent: Entity) -> Entity:
    # One watermark for all would pass over the older rows of a parent that is new.
    update: dict[str, object] = {"cursor": None, "lookback": None}
    for key in ("mode", "allow_empty", "date_offset"):
        update[key] = getattr(parent if getattr(child, key) is None else child, key)
    if (parent.mode or load.mode) != "incremental" and parent.is_dated:
        update["parent_templates"] = tuple(parent.templates.values())
    return child.model_copy(update=update)


def _faults(load: Load, child: Entity, parent: Entity) -> Faults:
    is_incremental, contract = (child.mode or load.mode) == "incremental", child.contract
    if child.enabled and not parent.enabled:
        yield ("for_each",), f"for_each: {child.parent_name} is parked. Park this entity too, or neither."
    if is_incremental and contract and (not contract.key or contract.write == "replace"):
        yield (
            ("contract",),
            f"A row of {child.parent_name} that comes again is asked for again, which would double this entity's rows. "
            "Give the contract a `key` to merge by, or set `mode: snapshot` to ask for every row on each run.",
        )
    elif is_incremental and contract and contract.deletes_missing:
        yield ("contract", "deletes"), "`deletes: missing` needs every key. Set `mode: snapshot` on this entity."


def _warnings(child: Entity, parent: Entity) -> Faults:
    if child.cursor:
        yield ("cursor",), f"`cursor` is not used with `for_each`: the rows of {child.parent_name} say what is new."
    if parent.contract is None:
        return
    hidden = parent.contract.sensitive_sources()
    kept_hidden = child.contract.sensitive_sources() if child.contract else set()
    for column, path in getattr(child, "parent", {}).items():
        if holders_of(path) & hidden and normalize(column) not in kept_hidden:
            yield ("parent", column), f"{path} is sensitive in {child.parent_name}. Mark {column} as sensitive too."
