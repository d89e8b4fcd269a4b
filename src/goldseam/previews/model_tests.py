"""The `test` command: runs each model's SQL on the rows of its `tests`. It opens no lake and no state store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from goldseam.catalog.lineage import Lineage, ModelSqlError, tables_read
from goldseam.codes import Status, UsageError, unknown
from goldseam.codes.phrases import plural
from goldseam.config.model import ModelTest
from goldseam.config.names import column_names
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec
from goldseam.engines.base import Engine, EngineError, ParquetScan, Relation
from goldseam.engines.duckdb.engine import embedded_engine
from goldseam.governance.model_checks import declared_schemas
from goldseam.lake.staged_files import on_disk
from goldseam.maintenance.tasks import request_outside_run
from goldseam.pipeline.bronze_rows import ADDED
from goldseam.pipeline.gold.result import plain_result, typed
from goldseam.previews.examples import Row, as_yaml, typed_rows, unmatched
from goldseam.previews.results import ModelTestResult
from goldseam.runner.targets import find_models
from goldseam.storage.scratch import clear_scratch, new_local_scratch, new_preview_holder
from goldseam.workspace import Workspace

_MOST_ROWS = 10_000
_SHOWN_ROWS = 20


def run_tests(workspace: Workspace, names: Sequence[str]) -> list[ModelTestResult]:
    config, results = workspace.config, []
    for spec in (each for each in find_models(config, names) if each.model.tests):
        with _engine_for(workspace, config, spec) as engine:
            results += [_run(config, engine, spec, name, test) for name, test in spec.model.tests.items()]
    return results


@contextmanager
def _engine_for(workspace: Workspace, config: ProjectConfig, spec: ModelSpec) -> Iterator[Engine]:
    """Only SQL that is written for Spark, and runs there, is worth starting Spark for."""
    if (config.settings.sql_dialect, workspace.engine_type(spec.engine)) != ("spark", "spark"):
        with embedded_engine() as engine:
            yield engine
        return
    request = request_outside_run(workspace, config, spec, new_preview_holder())
    places = request.places
    try:
        with closing(
            workspace.engine_for(request, new_local_scratch(places.scratch, request.holder, "test"))
        ) as engine:
            yield engine
    finally:
        clear_scratch(places.scratch, places.storage_options, request.holder)


def _run(config: ProjectConfig, engine: Engine, spec: ModelSpec, name: str, test: ModelTest) -> ModelTestResult:
    try:
        found, schema = _Example(config, engine, spec, test).result()
        expected = typed_rows(test.expect, schema, "the result")
    except (UsageError, ModelSqlError, EngineError) as error:
        message = f"The SQL failed. {error.summary}" if isinstance(error, EngineError) else str(error)
        return ModelTestResult(spec.task, name, Status.FAILED, config.redact(message))
    missing, surplus = unmatched(expected, found)
    if not (missing or surplus):
        return ModelTestResult(spec.task, name, Status.OK, f"{plural(len(found), 'row')}, as expected.")
    shown = [*dict.fromkeys(column for row in expected for column in row)] or schema.names
    lines = [f"- {as_yaml(row)}" for row in missing[:_SHOWN_ROWS]]
    lines += sorted(f"+ {as_yaml({column: row[column] for column in shown})}" for row in surplus)[:_SHOWN_ROWS]
    message = f"{plural(len(missing), 'expected row')} did not come (-), and {len(surplus):,} came unexpected (+)."
    return ModelTestResult(spec.task, name, Status.FAILED, message, config.redact("\n".join(lines)))


class _Example:
    """One test's tables. A model that is not given is built from the others, and any other table is empty."""

    def __init__(self, config: ProjectConfig, engine: Engine, spec: ModelSpec, test: ModelTest) -> None:
        self._config, self._engine, self._spec = config, engine, spec
        self._given = {name.lower(): rows for name, rows in test.given.items()}
        self._schemas = config.derived(declared_schemas)
        self._tables: dict[str, Relation] = {}
        if _has_cycle(config, spec):
            raise UsageError("The models wait for each other. See: goldseam validate")
        read = self._read_by(spec)
        if stranger := next((name for name in self._given if name not in read), None):
            raise UsageError(f"`given` has a table that the test would not read. {unknown('table', stranger, read)}")

    def result(self) -> tuple[list[Row], pa.Schema]:
        query, schema = self._bound(self._spec)
        rows = self._engine.stream(f"SELECT * FROM {typed(self._engine, query, schema)} AS r LIMIT {_MOST_ROWS + 1}")
        if len(found := rows.read_all()) > _MOST_ROWS:
            raise UsageError(f"The result has over {_MOST_ROWS:,} rows, which is too many for a test.")
        return found.to_pylist(), schema

    def _inputs(self, spec: ModelSpec) -> tuple[str, ...]:
        return tables_read(spec.sql, self._config.settings.sql_dialect)

    def _read_by(self, spec: ModelSpec) -> set[str]:
        read, waiting = set[str](), [spec]
        while waiting:
            fresh = set(self._inputs(waiting.pop())) - read
            read |= fresh
            waiting += [self._config.models[name] for name in fresh - self._given.keys() if name in self._config.models]
        return read

    def _bound(self, spec: ModelSpec) -> tuple[str, pa.Schema]:
        tables = {name: self._table(name) for name in self._inputs(spec)}
        return plain_result(self._engine, spec.sql, self._config.settings.sql_dialect, tables)

    def _table(self, name: str) -> Relation:
        if name not in self._tables:
            model, engine = self._config.models.get(name), self._engine
            if model and name not in self._given:
                self._tables[name] = on_disk(engine, *self._bound(model))
            else:
                schema = self._schema_of(name)
                rows = typed_rows(self._given.get(name, ()), schema, name)
                self._tables[name] = (
                    engine.stream_in(pa.Table.from_pylist(rows, schema).to_reader())
                    if rows
                    else engine.scan(ParquetScan((), schema))
                )
        return self._tables[name]

    def _schema_of(self, name: str) -> pa.Schema:
        config = self._config
        if name in self._schemas:
            return self._schemas[name]
        if name not in {*config.writers(), *config.watched}:
            raise UsageError(unknown("table", name, [*config.writers(), *config.watched]))
        if model := config.models.get(name):
            try:
                return self._bound(model)[1]
            except EngineError:
                if all(each in self._schemas for each in self._inputs(model)):
                    raise
        return _as_texts(self._given.get(name, ()))


def _has_cycle(config: ProjectConfig, spec: ModelSpec) -> bool:
    lineage = Lineage.of(config)
    return any(task in lineage.upstream(task) for task in (spec.task, *lineage.upstream(spec.task)))


def _as_texts(rows: Sequence[Mapping[str, object]]) -> pa.Schema:
    """Returns the schema of a table whose types only its data would say."""
    written = [key for key in dict.fromkeys(key for row in rows for key in row) if not key.startswith("_")]
    return pa.schema([*(pa.field(name, pa.string()) for name in column_names(written)), *ADDED])
