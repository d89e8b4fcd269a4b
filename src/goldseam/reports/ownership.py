"""The owners report: who answers for each table, and which alerts reach nobody."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goldseam.alerts.routing import routes
from goldseam.config.owners import Owner
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec, owner_of


@dataclass(frozen=True)
class TableOwners:
    task: str
    table: str
    roles: Mapping[str, str | None]


@dataclass(frozen=True)
class Ownership:
    owners: Mapping[str, Owner]
    tables: Sequence[TableOwners]
    dead_ends: Mapping[str, int]
    """Each reason why alerts reach nobody, and the number of routes that it cuts."""


def owners_of(spec: Spec) -> dict[str, str | None]:
    """Returns the owner of each role that a table's codes can have."""
    roles = ("platform", "gold") if isinstance(spec, ModelSpec) else ("source", "platform", "silver")
    return {role: owner_of(spec.roles, role) for role in roles}


def ownership_of(config: ProjectConfig) -> Ownership:
    tables = [TableOwners(spec.task, spec.target, owners_of(spec)) for spec in config.specs.values()]
    dead_ends = Counter(route.problem for route in config.derived(routes) if route.problem)
    return Ownership(config.settings.owners, tables, dict(dead_ends.most_common()))
