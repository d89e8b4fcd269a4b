"""Where sensitive values are: in which columns of which tables, and in which tasks' event logs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache

from sqlglot import exp
from sqlglot.lineage import lineage as column_lineage
from sqlglot.optimizer.qualify import qualify

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.column_history import ColumnHistory
from goldseam.catalog.lineage import Lineage, ModelSqlError, tables_read
from goldseam.config.names import schema_of, without_schema
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec
from goldseam.engines.translate.sql import parse, reads_unnamed_table
from goldseam.lake.table import Table
from goldseam.state import tables
from goldseam.state.store import Store


class Sensitivity:
    """What a whole project must not show."""

    def __init__(self, config: ProjectConfig, catalog: Catalog, lineage: Lineage) -> None:
        self._config, writers = config, config.writers()
        self.hidden = SensitiveColumns(writers, cache(catalog.table), catalog.store, config.settings.sql_dialect).hidden
        marked = {task for task, spec in config.entities.items() if spec.contract and spec.contract.sensitive_sources()}
        if config.errors:
            # A broken file takes its marks with it.
            marked |= {task for task, reads in lineage.reads.items() if set(reads) - set(writers)}
        self._tasks = marked | set(lineage.downstream(marked))

    @property
    def matters(self) -> bool:
        return bool(self._tasks or self._config.errors)

    def may_log_values(self, task: str) -> bool:
        """Returns whether a task's tracebacks and output may quote a sensitive value."""
        return task in self._tasks or (task not in self._config.specs and bool(self._config.errors))


class SensitiveColumns:
    """Which columns of which tables hold sensitive values. Where that cannot be known, they are taken to."""

    def __init__(
        self,
        writers: Mapping[str, Spec],
        open_table: Callable[[str], Table | None],
        store: Store,
        dialect: str,
        unwritten: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`unwritten` has the columns of tables as they are about to be."""
        self._writers, self._open, self._store, self._dialect = writers, open_table, store, dialect
        self._unwritten = unwritten or {}
        self._hidden: dict[str, set[str]] = {}

    def hidden(self, name: str) -> set[str]:
        if name not in self._hidden:
            # A model that reads itself meets this answer on its way to the real one.
            self._hidden[name] = set()
            self._hidden[name] = self._find_hidden(name)
        return self._hidden[name]

    def _find_hidden(self, name: str) -> set[str]:
        schema, spec = schema_of(name), self._writers.get(name)
        if schema in ("control", "watch"):
            return set()
        if spec is None:
            # Its file is broken or gone, and took the marks with it.
            return {column for column in self._columns(name) if not column.startswith("_") or column == "_malformed"}
        if isinstance(spec, ModelSpec):
            traced = self.in_query(spec.sql, self._columns(name)) if self._hidden_inputs(spec.sql) else set()
            return traced if name in self._unwritten else traced | self.as_built(name)
        history = ColumnHistory.of(spec, schema, lambda each: self._open(f"{each}.{spec.table}"), self._store)
        return history.with_likely_names(self._store).hidden(schema, self._columns(name))

    def as_built(self, name: str) -> set[str]:
        """Returns what was sensitive at a model's last build. The table holds that, whatever its SQL says today."""
        with self._store.reading() as connection:
            record = tables.records(connection, [name]).get(name)
        return set(record.sensitive or ()) if record else set()

    def in_query(self, sql: str, columns: Sequence[str]) -> set[str]:
        """Returns those of a query's columns that are computed from a sensitive one, or cannot be traced."""
        if not (hidden := self._hidden_inputs(sql)):
            return set()
        origins = {}
        # sqlglot fails in many ways on SQL that an engine runs, and that must not fail the model.
        with suppress(Exception):
            origins = self._origins(sql, tables_read(sql, self._dialect))
        return {column for column in columns if column.lower() not in origins or origins[column.lower()] & hidden}

    def _hidden_inputs(self, sql: str) -> set[str]:
        """Returns the hidden columns of the tables that a query reads, as `schema.table.column`."""
        try:
            inputs = tables_read(sql, self._dialect)
        except ModelSqlError:
            return {"any"}
        return {f"{table}.{column}".lower() for table in inputs for column in self.hidden(table)}

    def _origins(self, sql: str, inputs: Collection[str]) -> dict[str, set[str]]:
        """Traces each of a query's columns to its inputs, as `schema.table.column`. Empty if that cannot be done."""
        dialect = self._dialect
        schema: dict[str, dict[str, dict[str, str]]] = {}
        for name in inputs:
            if columns := self._columns(name):
                schema.setdefault(schema_of(name), {})[without_schema(name)] = dict.fromkeys(columns, "unknown")
        tree = qualify(parse(sql, dialect), dialect=dialect, schema=schema)  # type: ignore[arg-type]
        if any(map(_is_untraceable, tree.walk())):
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
        if name in self._unwritten:
            return list(self._unwritten[name])
        table = None if schema_of(name) == "control" else self._open(name)
        return table.schema.names if table else []


def _is_untraceable(node: exp.Expr) -> bool:
    """Returns whether a part of a qualified query moves values in a way that sqlglot's lineage does not follow."""
    return bool(
        reads_unnamed_table(node)
        or isinstance(node, exp.Columns | exp.TableColumn | exp.Pivot | exp.PositionalColumn)
        or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))
        or (isinstance(node, exp.Table) and node.alias_column_names)
        or (isinstance(node, exp.SetOperation) and node.args.get("by_name"))
        # A method call, such as `email.lower()`.
        or (isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func))
    )
