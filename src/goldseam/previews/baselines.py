"""What `plan` compares the working files with: the deployed config, or else what last wrote each table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from goldseam.config.definitions import Definition, definition_of
from goldseam.config.names import schema_of
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import Spec, owner_of
from goldseam.governance.config_store import digests_of
from goldseam.governance.deployed_config import DeployedConfig, config_store
from goldseam.governance.python_code import published_files
from goldseam.state import runs, tables
from goldseam.workspace import Workspace


@dataclass(frozen=True)
class Before:
    kind: Literal["deployed", "last_run"]
    config_hash: str | None
    definitions: Mapping[str, Definition | None]
    """For each silver and gold table that it has. None where that is not known."""
    owners: Mapping[str, str | None]
    """At least of the tables that the working files lack."""
    changed_files: Sequence[str] = ()


def curated(config: ProjectConfig) -> dict[str, Spec]:
    """Returns the writer of each silver and gold table."""
    return {spec.target: spec for spec in config.specs.values() if schema_of(spec.target) != "bronze"}


def table_owner(spec: Spec) -> str | None:
    return owner_of(spec.roles, schema_of(spec.target))


def config_before(workspace: Workspace, config: ProjectConfig) -> Before:
    store = config_store(workspace, config)
    if not store.releases():
        return _as_last_run(workspace, config)
    deployed = DeployedConfig(store.location, workspace.places(config).storage_options, config.root).read()  # type: ignore[arg-type]
    old, new = digests_of(deployed.contents), digests_of(published_files(config))
    return Before(
        "deployed",
        deployed.content_hash,
        {name: definition_of(spec, deployed.settings.sql_dialect) for name, spec in curated(deployed).items()},
        {name: table_owner(spec) for name, spec in curated(deployed).items()},
        [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)],
    )


def _as_last_run(workspace: Workspace, config: ProjectConfig) -> Before:
    with workspace.store.reading() as connection:
        latest = runs.newest(connection, 1)
    definitions, writers, lake = built_by(workspace), curated(config), workspace.catalog(config).lake
    gone = filter(None, map(lake.open, definitions.keys() - writers.keys()))
    owners = {each.name: each.properties.get(f"goldseam.owner.{schema_of(each.name)}") or None for each in gone}
    present = {name: each for name, each in definitions.items() if name in owners or name in writers}
    return Before("last_run", latest[0].config_hash if latest else None, present, owners)


def built_by(workspace: Workspace) -> dict[str, Definition | None]:
    """Returns what last wrote each silver and gold table."""
    with workspace.store.reading() as connection:
        known = tables.records(connection)
    return {name: each.definition for name, each in known.items() if schema_of(name) in ("silver", "gold")}
