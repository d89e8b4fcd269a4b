"""What `validate` finds in models, by running their SQL and their checks over empty tables."""

from collections.abc import Callable, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa
from sqlglot import exp

from goldseam.catalog.control import control_names, control_schema
from goldseam.catalog.lineage import Lineage, ModelSqlError, tables_read
from goldseam.codes import unknown
from goldseam.config.common import EngineConfig
from goldseam.config.names import column_names, table_and_column
from goldseam.config.problems import Level, Problem
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec
from goldseam.config.yaml_tree import KeyPath
from goldseam.contracts.expressions import row_expression
from goldseam.contracts.validation import is_certain_on_spark
from goldseam.engines.base import Engine, EngineError, ParquetScan, Relation
from goldseam.engines.translate.sql import parse, translated
from goldseam.pipeline.gold.checks import Judge
from goldseam.pipeline.gold.result import ModelKeyError, layout_of, named_columns, plain_result
from goldseam.publish.registry import mode_of
from goldseam.runner.plan import cycle_problem
from goldseam.slices.normal_form import parse_steady
from goldseam.slices.proof import BEFORE, CHANGED, prove
from goldseam.slices.scopes import ObstacleError

EngineType = Callable[[EngineConfig], str]


def declared_schemas(config: ProjectConfig) -> dict[str, pa.Schema]:
    """Returns the schemas that need no data and no SQL: those of silver and of `control`."""
    schemas = {spec.target: mode_of(spec.contract).schema for spec in config.entities.values() if spec.contract}
    return schemas | {name: control_schema(name) for name in control_names()}


def in_build_order(config: ProjectConfig) -> list[ModelSpec]:
    """Raises `CycleError` if models wait for each other."""
    order = TopologicalSorter({task: Lineage.of(config).inputs(task) for task in config.models}).static_order()
    return [config.models[task] for task in order if task in config.models]


def model_problems(config: ProjectConfig, engine: Engine, engine_type: EngineType) -> Iterator[Problem]:
    try:
        specs = in_build_order(config)
    except CycleError as error:
        yield cycle_problem(config, None, error.args[1])
        specs = list(config.models.values())
    schemas = declared_schemas(config)
    for spec in specs:
        yield from _ModelChecker(config, engine, spec, schemas, on_spark=engine_type(spec.engine) == "spark").problems()


class _ModelChecker:
    def __init__(
        self, config: ProjectConfig, engine: Engine, spec: ModelSpec, schemas: dict[str, pa.Schema], *, on_spark: bool
    ) -> None:
        """`schemas` gains the model's own, for the models after it."""
        self._config, self._engine, self._spec, self._schemas, self._on_spark = config, engine, spec, schemas, on_spark
        self._dialect, self._file = config.settings.sql_dialect, config.files[spec.file]
        self._found: list[Problem] = []

    def problems(self) -> list[Problem]:
        model = self._spec.model
        if self._passes(("sql" if model.sql else "sql_file",), self._query):
            for key in ("incremental_by", "key", "partition_by", "columns"):
                self._passes((key,), partial(self._names, key))
            for name in model.expectations:
                self._passes(("expectations", name), partial(self._expectation, name))
            for name in model.checks:
                self._passes(("checks", name), partial(self._check, name))
            if not self._found:
                for name in model.references:
                    self._passes(("columns", name, "references"), partial(self._reference, name))
                if model.incremental_by:
                    self._passes(("incremental_by",), self._slices)
        return self._found

    def _passes(self, at: KeyPath, check: Callable[[], None]) -> bool:
        try:
            check()
        except ObstacleError as error:
            self._found.append(self._file.problem(at, f"It cannot be built by slices, because {error}."))
        except ModelSqlError as error:
            self._found.append(self._file.problem(at, str(error)))
        except EngineError as error:
            if not self._on_spark or is_certain_on_spark(error, self._dialect):
                self._found.append(
                    self._file.problem(error.at if isinstance(error, ModelKeyError) else at, error.summary)
                )
        else:
            return True
        return False

    def _empty(self, name: str) -> Relation:
        return self._engine.scan(ParquetScan((), self._schemas[name]))

    def _are_typed(self, names: tuple[str, ...]) -> bool:
        """Raises for an unknown table. Only the data says which columns bronze, quarantine and watched tables have."""
        config = self._config
        known = {*config.writers(), *config.watched}
        # A table may be missing only because its own file is broken, which is reported already.
        if (missing := [name for name in names if name not in {*known, *control_names()}]) and not config.errors:
            raise ModelSqlError(unknown("table", missing[0], known))
        return all(name in self._schemas for name in names)

    def _require_portable(self, sql: str, names: tuple[str, ...], *, is_typed: bool) -> None:
        if not is_typed and self._dialect != self._engine.dialect.sqlglot:
            translated(sql, self._dialect, self._engine.dialect.sqlglot, {})
        if self._on_spark and self._dialect != "spark":
            translated(sql, self._dialect, "spark", {name: self._schemas[name] for name in names if is_typed})

    def _query(self) -> None:
        spec, names = self._spec, tables_read(self._spec.sql, self._dialect)
        if is_typed := self._are_typed(names):
            schema = plain_result(self._engine, spec.sql, self._dialect, {name: self._empty(name) for name in names})[1]
            # A PIVOT takes its columns from the data too.
            if not parse(spec.sql, self._dialect).find(exp.Pivot):
                self._schemas[spec.task] = schema
        self._require_portable(spec.sql, names, is_typed=is_typed)

    def _columns(self) -> list[str] | None:
        """Returns the names of the result's columns, if its types or its SELECT give them."""
        if schema := self._schemas.get(self._spec.task):
            return list(schema.names)
        query = parse(self._spec.sql, self._dialect)
        selected = query.selects if isinstance(query, exp.Select) and not query.find(exp.Columns) else []
        are_named = selected and all(isinstance(each, exp.Alias | exp.Column) and not each.is_star for each in selected)
        return column_names([each.output_name for each in selected]) if are_named else None

    def _judge(self) -> Judge:
        task = self._spec.task
        return Judge(self._engine, self._spec, self._dialect, self._empty(task), self._schemas[task], self._empty, None)

    def _names(self, key: str) -> None:
        if getattr(self._spec.model, key) and (columns := self._columns()):
            named_columns(self._spec, key, columns)
            if key == "partition_by" and (schema := self._schemas.get(self._spec.task)):
                layout_of(self._spec, schema)

    def _expectation(self, name: str) -> None:
        text, schema = self._spec.model.expectations[name].sql, self._schemas.get(self._spec.task)
        if schema:
            self._judge().expectation(name, 0)
        try:
            if schema is None:
                used = [column.parts[0].name for column in parse(text, self._dialect).find_all(exp.Column)]
                row_expression(text, self._columns() or used, self._dialect, self._dialect)
            elif self._on_spark:
                row_expression(text, schema, self._dialect, "spark")
        except EngineError as error:
            raise ModelKeyError(("expectations", name), f"In the expectation {name}: {error.summary}") from error

    def _check(self, name: str) -> None:
        sql = self._spec.model.checks[name].sql
        try:
            names = tables_read(sql, self._dialect)
            if is_typed := self._are_typed(names):
                plain_result(self._engine, sql, self._dialect, {each: self._empty(each) for each in names})
            self._require_portable(sql, names, is_typed=is_typed)
        except (ModelSqlError, EngineError) as error:
            raise ModelKeyError.of_check(name, error) from error

    def _reference(self, name: str) -> None:
        table = table_and_column(self._spec.model.references[name])[0]
        if self._are_typed((table, self._spec.task)):
            self._judge().reference(name)

    def _slices(self) -> None:
        spec, dialect = self._spec, self._dialect
        parse_steady(spec.sql, dialect)
        if (result := self._schemas.get(spec.task)) is None:
            return
        schemas = {name: self._schemas[name] for name in tables_read(spec.sql, dialect)}
        proof = prove(spec.sql, dialect, schemas, result, named_columns(spec, "incremental_by", result.names))
        for name in schemas:
            if why := proof.obstacle(name):
                message = f"Each change in {name} takes a full build, because {why}."
                self._found.append(self._file.problem(("incremental_by",), message, Level.NOTE))
        tables = {prefix + name: self._empty(name) for name in schemas for prefix in ("", CHANGED, BEFORE)}
        for probe in proof.probes(schemas):
            try:
                self._engine.bind(probe, dialect, {name: tables[name] for name in tables_read(probe, dialect)})
            except EngineError as error:
                if not self._on_spark or is_certain_on_spark(error, dialect):
                    raise ObstacleError(
                        f"a slice's column or a join is not worked out from one row ({error.summary})"
                    ) from error
