"""Who answers for what, and whether they can be reached."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from goldseam.config.owners import Owner
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec

_OF_AN_ENTITY = ("source", "platform", "silver")
_OF_A_MODEL = ("platform", "gold")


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
    """The owner of each role that a table's codes can have."""
    roles = spec.roles
    return {
        role: getattr(roles, role) or roles.admin
        for role in (_OF_A_MODEL if isinstance(spec, ModelSpec) else _OF_AN_ENTITY)
    }


def ownership_of(config: ProjectConfig) -> Ownership:
    from goldseam.alerts.routing import routes

    tables = [TableOwners(spec.task, spec.target, owners_of(spec)) for spec in config.specs.values()]
    dead_ends = Counter(route.problem for route in config.derived(routes) if route.problem)
    return Ownership(config.settings.owners, tables, dict(dead_ends.most_common()))
