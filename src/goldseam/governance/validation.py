"""The `validate` command: finds everything that can be known to be wrong without touching data."""

from collections.abc import Iterator
from datetime import date
from importlib.util import find_spec

from goldseam.catalog.lineage import Lineage
from goldseam.codes import LoadError, UsageError, missing_extra, unknown
from goldseam.config.contract import silver_name
from goldseam.config.names import table_and_column
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.source_kinds import plugin_faults
from goldseam.config.yaml_tree import KeyPath
from goldseam.contracts.validation import contract_faults, spark_faults
from goldseam.engines.base import Engine
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.governance.key_checks import job_key_problems, key_problems
from goldseam.governance.model_checks import EngineType, model_problems
from goldseam.pipeline.references import Reference
from goldseam.publish.history import BOUNDS
from goldseam.publish.registry import mode_of
from goldseam.runner.plan import RunRequest, plan
from goldseam.storage.sftp.address import is_sftp


def find_problems(config: ProjectConfig, engine_type: EngineType = lambda engine: engine.type) -> list[Problem]:
    """Returns the problems. SQL is tried on DuckDB, with no cluster; `engine_type` says what will really run it."""
    with embedded_engine() as engine:
        of_sql = [*_contracts(config, engine, engine_type), *model_problems(config, engine, engine_type)]
    found = [*config.problems, *of_sql, *_jobs(config), *key_problems(config), *_missing_extras(config)]
    found += [*_unbounded_histories(config), *_readers_of_expiring_rows(config), *_references(config)]
    found += [config.settings_file.problem((), fault, Level.WARNING) for fault in plugin_faults()]
    return sorted(dict.fromkeys(found), key=lambda problem: (problem.file, problem.line))


def _table_names(config: ProjectConfig) -> list[str]:
    return [*config.writers(), *config.watched]


def _missing_extras(config: ProjectConfig) -> Iterator[Problem]:
    """Yields a note for each missing extra that could go unseen until it is needed. CI may well lack them."""
    settings = config.settings
    needs: list[tuple[KeyPath, str, str]] = [
        (("channels", name), "apprise", "An apprise channel")
        for name, channel in settings.channels.items()
        if channel.type == "apprise"
    ]
    if settings.openlineage and settings.openlineage.url:
        needs.append((("openlineage",), "openlineage", "Sending OpenLineage events"))
    for spec in config.entities.values():
        if is_sftp(str(getattr(spec.connection, "root", ""))) and find_spec("paramiko") is None:
            message = missing_extra("sftp", "An sftp:// root").message
            yield config.files[spec.file].problem(("connection", "root"), message, Level.NOTE)
    for at, extra, purpose in needs:
        if find_spec(extra) is None:
            yield config.settings_file.problem(at, missing_extra(extra, purpose).message, Level.NOTE)


def _contracts(config: ProjectConfig, engine: Engine, engine_type: EngineType) -> Iterator[Problem]:
    dialect = config.settings.sql_dialect
    for spec in config.entities.values():
        if spec.contract and spec.entity.contract:
            written = {silver_name(name): name for name in spec.entity.contract.columns}
            find_faults = spark_faults if engine_type(spec.engine) == "spark" else contract_faults
            for (section, name, *rest), message in find_faults(engine, spec.contract, dialect):
                at = ("entities", spec.name, "contract", section, written.get(str(name), name), *rest)
                yield config.files[spec.file].problem(at, message)


def _references(config: ProjectConfig) -> Iterator[Problem]:
    contracts = {spec.target: spec.contract for spec in config.entities.values() if spec.contract}
    for spec in config.entities.values():
        if not (spec.contract and spec.entity.contract and spec.contract.references):
            continue
        as_written = {silver_name(name): name for name in spec.entity.contract.columns}
        for name, written in spec.contract.references.items():
            table, at = table_and_column(written)[0], ("entities", spec.name, "contract", "columns", as_written[name])
            try:
                if table in contracts:
                    Reference.of(mode_of(spec.contract).schema.field(name), written, mode_of(contracts[table]).schema)
                elif not config.errors:
                    yield config.files[spec.file].problem(
                        (*at, "references"), unknown("silver table", table, contracts)
                    )
            except LoadError as error:
                yield config.files[spec.file].problem((*at, "references"), error.message)


def _unbounded_histories(config: ProjectConfig) -> Iterator[Problem]:
    """Warns of a model that takes every version of a history's rows for a row, as one may that is older than it."""
    histories = {spec.target for spec in config.entities.values() if spec.contract and spec.contract.write == "history"}
    for task, reads in Lineage.of(config).reads.items() if histories else ():
        spec = config.models.get(task)
        if spec and (read := histories.intersection(reads)) and not any(name in spec.sql.lower() for name in BOUNDS):
            message = f"{min(read)} has a row for each version of a key. For the current rows, add `_valid_to is null`."
            yield config.files[spec.file].problem(("sql" if spec.model.sql else "sql_file",), message, Level.WARNING)


def _readers_of_expiring_rows(config: ProjectConfig) -> Iterator[Problem]:
    expiring = {f"bronze.{spec.table}" for spec in config.entities.values() if spec.keep_bronze is not None}
    for task, reads in Lineage.of(config).reads.items() if expiring else ():
        if (spec := config.models.get(task)) and (read := expiring.intersection(reads)):
            message = f"{min(read)} has `keep_bronze`, so this model loses the rows of batches as they expire."
            yield config.files[spec.file].problem(("sql" if spec.model.sql else "sql_file",), message, Level.WARNING)


def _jobs(config: ProjectConfig) -> Iterator[Problem]:
    for name, job in config.jobs.items():
        file = config.job_files[name]
        for table in job.trigger.table_update if job.trigger else ():
            if table.lower() not in _table_names(config) and table not in config.settings.watch:
                yield file.problem(("trigger", "table_update"), unknown("table", table, _table_names(config)))
        try:
            yield from job_key_problems(file, job, plan(config, RunRequest(targets=(name,)), lambda spec: [date.min]))
        except ConfigError as error:
            yield from error.problems
        except UsageError as error:
            yield file.problem(("tasks",), str(error))
