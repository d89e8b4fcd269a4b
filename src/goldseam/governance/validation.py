"""The `validate` command: finds everything that can be known to be wrong without touching data."""

from collections.abc import Callable, Iterator
from datetime import date
from graphlib import CycleError, TopologicalSorter
from importlib.util import find_spec

import pyarrow as pa
from sqlglot import exp

from goldseam.catalog.control import control_names, control_schema
from goldseam.catalog.lineage import Lineage, ModelSqlError, tables_read
from goldseam.codes import UsageError, missing_extra, unknown
from goldseam.config.common import EngineConfig
from goldseam.config.names import column_names
from goldseam.config.problems import ConfigError, Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.source_kinds import plugin_faults
from goldseam.config.specs import ModelSpec
from goldseam.config.yaml_tree import KeyPath
from goldseam.contracts import validation
from goldseam.contracts.expressions import row_expression
from goldseam.contracts.validation import ExpectationError, contract_faults, is_certain_on_spark, spark_faults
from goldseam.engines.base import Engine, EngineError, ParquetScan
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.engines.translate.sql import parse, translated
from goldseam.governance.key_checks import job_key_problems, key_problems
from goldseam.pipeline.gold.build import count_violations, plain_result
from goldseam.publish.history import BOUNDS
from goldseam.publish.registry import mode_of
from goldseam.runner.plan import RunRequest, cycle_problem, plan

EngineType = Callable[[EngineConfig], str]


def find_problems(config: ProjectConfig, engine_type: EngineType = lambda engine: engine.type) -> list[Problem]:
    """Returns the problems. SQL is tried on DuckDB, with no cluster; `engine_type` says what will really run it."""
    with embedded_engine() as engine:
        of_sql = [*_contracts(config, engine, engine_type), *_models(config, engine, engine_type)]
    found = [*config.problems, *of_sql, *_jobs(config), *key_problems(config), *_missing_extras(config)]
    found += [*_unbounded_histories(config), *_readers_of_expiring_rows(config)]
    found += [config.settings_file.problem((), fault, Level.WARNING) for fault in plugin_faults()]
    return sorted(dict.fromkeys(found), key=lambda problem: (problem.file, problem.line))


def _table_names(config: ProjectConfig) -> list[str]:
    return [*config.writers(), *config.watched]


def _missing_extras(config: ProjectConfig) -> Iterator[Problem]:
    """Yields a note for each missing extra that fails no task, and so could go unseen. CI may well lack them."""
    settings = config.settings
    needs: list[tuple[KeyPath, str, str]] = [
        (("channels", name), "apprise", "An apprise channel")
        for name, channel in settings.channels.items()
        if channel.type == "apprise"
    ]
    if settings.openlineage and settings.openlineage.url:
        needs.append((("openlineage",), "openlineage", "Sending OpenLineage events"))
    for at, extra, purpose in needs:
        if find_spec(extra) is None:
            yield config.settings_file.problem(at, missing_extra(extra, purpose).message, Level.NOTE)


def _contracts(config: ProjectConfig, engine: Engine, engine_type: EngineType) -> Iterator[Problem]:
    dialect = config.settings.sql_dialect
    for spec in config.entities.values():
        if spec.contract and spec.entity.contract:
            written = dict(zip(spec.contract.columns, spec.entity.contract.columns, strict=True))
            find_faults = spark_faults if engine_type(spec.engine) == "spark" else contract_faults
            for (section, name, *rest), message in find_faults(engine, spec.contract, dialect):
                at = ("entities", spec.name, "contract", section, written.get(str(name), name), *rest)
                yield config.files[spec.file].problem(at, message)


def _models(config: ProjectConfig, engine: Engine, engine_type: EngineType) -> Iterator[Problem]:
    lineage = Lineage.of(config)
    try:
        order = list(TopologicalSorter({task: lineage.inputs(task) for task in config.models}).static_order())
    except CycleError as error:
        yield cycle_problem(config, None, error.args[1])
        order = list(config.models)
    schemas = {spec.target: mode_of(spec.contract).schema for spec in config.entities.values() if spec.contract}
    schemas |= {name: control_schema(name) for name in control_names()}
    known = {*_table_names(config), *control_names()}
    for spec in (config.models[task] for task in order if task in config.models):
        dialect, on_spark = config.settings.sql_dialect, engine_type(spec.engine) == "spark"
        try:
            _check_model(config, engine, spec, known, schemas)
            if on_spark:
                validation.require_model_runs_on_spark(spec, tables_read(spec.sql, dialect), dialect, schemas)
        except (ModelSqlError, EngineError) as error:
            message = error.summary if isinstance(error, EngineError) else str(error)
            if on_spark and isinstance(error, EngineError) and not is_certain_on_spark(error, dialect):
                continue
            key = "expectations" if isinstance(error, ExpectationError) else "sql" if spec.model.sql else "sql_file"
            yield config.files[spec.file].problem((key,), message)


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


def _check_model(
    config: ProjectConfig, engine: Engine, spec: ModelSpec, known: set[str], schemas: dict[str, pa.Schema]
) -> None:
    """Runs the model over empty tables, and adds its schema for the models after it."""
    dialect = config.settings.sql_dialect
    names = tables_read(spec.sql, dialect)
    # A table may be missing only because its own file is broken, which is reported already.
    if (missing := [name for name in names if name not in known]) and not config.errors:
        raise ModelSqlError(unknown("table", missing[0], known - {*control_names()}))
    # Only the data says which columns bronze, quarantine and watched tables have.
    if any(name not in schemas for name in names):
        if dialect != engine.dialect.sqlglot:
            translated(spec.sql, dialect, engine.dialect.sqlglot, {})
    else:
        empty = {name: engine.scan(ParquetScan((), schemas[name])) for name in names}
        schema = plain_result(engine, engine.bind(spec.sql, dialect, empty))[1]
        # A PIVOT takes its columns from the data too.
        if not parse(spec.sql, dialect).find(exp.Pivot):
            count_violations(engine, spec, engine.scan(ParquetScan((), schema)), schema, dialect)
            schemas[spec.task] = schema
    if spec.task not in schemas:
        _check_untyped_expectations(spec, dialect)


def _check_untyped_expectations(spec: ModelSpec, written_in: str) -> None:
    """Checks expectations without the types of the model's columns: their form, and the names that its SQL gives."""
    query = parse(spec.sql, written_in)
    selected = query.selects if isinstance(query, exp.Select) and not query.find(exp.Columns) else []
    are_named = selected and all(isinstance(each, exp.Alias | exp.Column) and not each.is_star for each in selected)
    for name, expectation in spec.model.expectations.items():
        try:
            used = [column.parts[0].name for column in parse(expectation.sql, written_in).find_all(exp.Column)]
            known = column_names([each.output_name for each in selected]) if are_named else used
            row_expression(expectation.sql, known, written_in, written_in)
        except EngineError as error:
            raise ExpectationError(name, error) from error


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
