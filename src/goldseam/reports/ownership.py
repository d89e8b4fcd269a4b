"""The owners report: who answers for each table, and which alerts reach nobody."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from goldseam.alerts.routing import routes
from goldseam.conditions.tables import list_tables
from goldseam.config.owners import Owner
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import owners_of
from goldseam.workspace import Workspace


@dataclass(frozen=True)
class TableOwners:
    task: str
    table: str
    roles: Mapping[str, str | None]
    config_errors: Sequence[str] = ()
    """Why its roles are not known, while its file cannot be read."""


@dataclass(frozen=True)
class Ownership:
    owners: Mapping[str, Owner]
    tables: Sequence[TableOwners]
    dead_ends: Mapping[str, int]
    """Each reason why alerts reach nobody, and the number of routes that it cuts."""
    config_errors: Sequence[str] = ()
    """The errors that keep files from being read, whose tables and routes may be left out."""


def ownership(workspace: Workspace) -> Ownership:
    config = workspace.config
    found = config.derived(_declared)
    if not config.errors:
        return found
    with workspace.store.reading() as connection:
        unread = [each for each in list_tables(connection, config).values() if each.spec is None]
    errors = {each.file: [str(problem) for problem in config.errors if problem.file == each.file] for each in unread}
    unknown = [TableOwners(each.task, each.table, {}, errors[each.file]) for each in unread]
    return replace(found, tables=[*unknown, *found.tables], config_errors=[*map(str, config.errors)])


def _declared(config: ProjectConfig) -> Ownership:
    tables = [TableOwners(spec.task, spec.target, owners_of(spec)) for spec in config.specs.values()]
    dead_ends = Counter(route.problem for route in config.derived(routes) if route.problem)
    return Ownership(config.settings.owners, tables, dict(dead_ends.most_common()))
