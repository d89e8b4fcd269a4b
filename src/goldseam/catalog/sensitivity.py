"""Where sensitive values are: in which columns of which tables, and in which tasks' event logs."""

from collections.abc import Collection

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage as column_lineage
from sqlglot.optimizer.qualify import qualify

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.lineage import Lineage
from goldseam.catalog.rejects import holds_sensitive
from goldseam.config.contract import Contract
from goldseam.config.names import normalize, schema_of, without_schema
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec
from goldseam.engines.base import EngineError
from goldseam.engines.translate.sql import parse


class Sensitivity:
    """Which columns of which tables hold sensitive values. Where that cannot be known, they are taken to."""

    def __init__(self, config: ProjectConfig, catalog: Catalog, lineage: Lineage) -> None:
        self._config, self._catalog, self._lineage = config, catalog, lineage
        self._writers = config.writers()
        self._hidden: dict[str, set[str]] = {}
        marked = {task for task, spec in config.entities.items() if spec.contract and spec.contract.sensitive_sources()}
        if config.errors:
            # A broken file takes its marks with it.
            marked |= {task for task, reads in lineage.reads.items() if set(reads) - set(self._writers)}
        self._tasks = marked | set(lineage.downstream(marked))

    @property
    def matters(self) -> bool:
        return bool(self._tasks or self._config.errors)

    def may_log_values(self, task: str) -> bool:
        """Returns whether a task's tracebacks and output may quote a sensitive value."""
        return task in self._tasks or (task not in self._config.specs and bool(self._config.errors))

    def hidden(self, name: str) -> set[str]:
        if name not in self._hidden:
            # A model that reads itself meets this answer on its way to the real one.
            self._hidden[name] = set()
            self._hidden[name] = self._find_hidden(name)
        return self._hidden[name]

    def _find_hidden(self, name: str) -> set[str]:
        schema, spec = schema_of(name), self._writers.get(name)
        if schema in ("control", "watch") or (spec and not self._config.errors and spec.task not in self._tasks):
            return set()
        columns = self._columns(name)
        if spec is None:
            # Its file is broken or gone, and took the marks with it.
            return {column for column in columns if not column.startswith("_") or column == "_malformed"}
        if isinstance(spec, ModelSpec):
            return self._in_model(spec, columns)
        if spec.contract is None or not (sources := spec.contract.sensitive_sources()):
            return set()
        if schema == "audit":
            return {"original_value"}
        if schema == "silver":
            # A column that the contract has dropped stays until the next rebuild.
            dropped = {column for column in columns if column not in spec.contract.columns and column[0] != "_"}
            return dropped | _in_silver(spec.contract, sources)
        return {column for column in columns if holds_sensitive(column, sources)}

    def _in_model(self, spec: ModelSpec, columns: list[str]) -> set[str]:
        inputs = self._lineage.reads.get(spec.task, ())
        hidden = {f"{table}.{column}".lower() for table in inputs for column in self.hidden(table)}
        if inputs and not hidden:
            return set()
        try:
            origins = self._origins(spec, inputs)
        except (SqlglotError, EngineError):
            origins = {}
        return {column for column in columns if column.lower() not in origins or origins[column.lower()] & hidden}

    def _origins(self, spec: ModelSpec, inputs: Collection[str]) -> dict[str, set[str]]:
        """Traces each of a model's columns to its inputs, as `schema.table.column`. Empty if that cannot be done."""
        dialect = self._config.settings.sql_dialect
        schema: dict[str, dict[str, dict[str, str]]] = {}
        for name in inputs:
            if columns := self._columns(name):
                schema.setdefault(schema_of(name), {})[without_schema(name)] = dict.fromkeys(columns, "unknown")
        tree = qualify(parse(spec.sql, dialect), dialect=dialect, schema=schema)  # type: ignore[arg-type]
        takes_whole_rows = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        if takes_whole_rows or tree.find(exp.Columns, exp.TableColumn, exp.Pivot, exp.PositionalColumn):
            return {}
        return {
            column.lower(): {
                f"{leaf.expression.db}.{leaf.expression.name}.{exp.to_column(leaf.name).name}".lower()
                for leaf in node.walk()
                if isinstance(leaf.expression, exp.Table)
            }
            for column, node in column_lineage(None, tree, schema=schema, dialect=dialect).items()
        }

    def _columns(self, name: str) -> list[str]:
        table = None if schema_of(name) == "control" else self._catalog.table(name)
        return table.schema.names if table else []


def _in_silver(contract: Contract, sources: set[str]) -> set[str]:
    def reads_sensitive(source: str) -> bool:
        return bool({normalize(source), normalize(source.partition(".")[0])} & sources)

    return {
        name
        for name, column in contract.columns.items()
        if column.sensitive or any(map(reads_sensitive, column.sources))
    }
