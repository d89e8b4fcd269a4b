"""Drafts one load for a database's tables, or compares them with the load that the project has."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from goldseam.codes import LoadError, UsageError
from goldseam.codes.phrases import listed, plural
from goldseam.config.names import numbered
from goldseam.config.problems import ConfigError
from goldseam.config.project import ProjectConfig
from goldseam.config.reader import read_project, settings_files
from goldseam.config.specs import EntitySpec
from goldseam.config.variables import environment
from goldseam.onboarding.database.address import Address
from goldseam.onboarding.database.comparison import differences
from goldseam.onboarding.database.entities import CONTRACT_DEFAULTS, Target, entity_lines, entity_names
from goldseam.onboarding.database.tables import Database, SourceTable
from goldseam.onboarding.yaml_text import comment, flow, quoted
from goldseam.sources.database.config import SqlConnection
from goldseam.sources.database.connection import database_name, database_url
from goldseam.sources.database.declarations import TableName

_DEFAULTS = {"allow_empty": True, "contract": CONTRACT_DEFAULTS}


@dataclass(frozen=True)
class DatabaseDraft:
    notes: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each, by its path in the project."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The secrets that they name."""


def draft_database(project: Path, source: str | Path, patterns: Sequence[str]) -> DatabaseDraft:
    """Drafts a load from a URL, or from the path of a SQLite file. It writes nothing."""
    variables = environment(project)
    address = Address.of_file(source) if isinstance(source, Path) else Address.of(source, variables)
    config = read_project(project) if settings_files(project) else None
    # A load that cannot be read may be this database's.
    if config and (faults := [each for each in config.errors if each.file.startswith("loads/")]):
        raise ConfigError(faults)
    try:
        database = Database.at(address.url, patterns)
        if config and (specs := [spec for spec in config.entities.values() if _reads(spec, address, project)]):
            return DatabaseDraft(differences(database, config, specs))
        return _new_load(project, config, address, database, variables)
    except LoadError as error:
        raise LoadError(error.code, address.redact(error.message), address.redact(error.detail or "")) from None


def _reads(spec: EntitySpec, address: Address, project: Path) -> bool:
    """Tells whether an entity reads this database. Where its whole URL is an unset variable, its name has to tell."""
    if not isinstance(spec.connection, SqlConnection):
        return False
    with suppress(LoadError):
        return address.is_at(database_url(spec.connection.url, project))
    return Path(spec.file).stem == address.name


def _new_load(
    project: Path, config: ProjectConfig | None, address: Address, database: Database, variables: Mapping[str, str]
) -> DatabaseDraft:
    tables, notes = database.read(names := database.names())
    others = [*database.other_schemas(names)]
    hint = f"Other schemas: {listed(others, 10)}. Choose one with `--tables '{others[0]}.*'`." if others else ""
    if not tables:
        which = f"that matches {', '.join(database.patterns)}" if database.patterns and not names else "to read"
        raise UsageError(" ".join([f"{database_name(address.url)} has no table {which}.", *notes[:3], hint]).strip())
    name = next(each for each in numbered(address.name) if _is_free(each, project, config))
    url, secrets = address.written(project, name, variables)
    entities = entity_names(tables)
    taken = {spec.table for spec in config.entities.values()} if config else set()
    prefixes = (f"{each}_" for each in numbered(name))
    prefix = ""
    while not taken.isdisjoint(prefix + entity for entity in entities.values()):
        prefix = next(prefixes)
    lines = [
        comment(f"Drafted from the database {address.name}. `goldseam init --from` shows what it has gained since."),
        *map(comment, notes),
        f"domain: {flow(_domain(name))}",
        "source: Db",
        f"connection: {{type: sql, url: {quoted(url)}}}" + ("  # in .env, percent-encoded" if secrets else ""),
        *([f"table_prefix: {flow(prefix)}  # since the project has tables of the same names"] if prefix else []),
        "# A key that the source has lost leaves silver. Text stays as stored, with its spaces, and '' is not null.",
        "# A time with no zone is taken as UTC. If the source means another, add `timezone` to this contract.",
        f"defaults: {flow(_DEFAULTS)}",
        "entities:",
        *_entities(database, tables, entities, prefix),
    ]
    notes = [f"Drafted {plural(len(tables), 'table')}. The comments in the file mark what was guessed.", *notes]
    if filtered := [database.source_table(each) for each, table in tables.items() if table.trial.may_hide_rows]:
        notes.append(f"Row-level security may hide rows of {listed(filtered, 10)}: see `allow_row_security` there.")
    notes += [f"{', '.join(secrets)} is in .env, which git ignores."] if secrets else []
    notes += [hint] if hint and not database.patterns else []
    return DatabaseDraft(notes, {f"loads/{name}.yml": "\n".join([*lines, ""])}, secrets)


def _entities(
    database: Database, tables: Mapping[TableName, SourceTable], names: Mapping[TableName, str], prefix: str
) -> Iterator[str]:
    targets = {name: Target.of(prefix + names[name], table) for name, table in tables.items()}
    for name, table in tables.items():
        yield ""
        yield from entity_lines(names[name], database.source_table(name), table, targets, _DEFAULTS)


def _domain(name: str) -> str:
    return name.title().replace("_", "")


def _is_free(name: str, project: Path, config: ProjectConfig | None) -> bool:
    taken = (*config.loads, *config.jobs) if config else ()
    return f"{_domain(name)}_Db" not in taken and not (project / f"loads/{name}.yml").exists()
