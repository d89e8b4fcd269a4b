"""Which tables each model reads, and so what depends on what."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from goldseam.config.names import table_and_column
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec, ModelSpec, Spec


class ModelSqlError(ValueError):
    pass


@lru_cache(maxsize=4096)
def tables_read(sql: str, written_in: str) -> tuple[str, ...]:
    """Returns the `schema.table` names in a SELECT."""
    from sqlglot import exp

    from goldseam.engines.translate.statements import StatementError, parse_statement

    try:
        tree = parse_statement(sql, written_in)
    except StatementError as error:
        raise ModelSqlError(str(error)) from error
    if not isinstance(tree, exp.Query | exp.Pivot):
        raise ModelSqlError("The SQL must be one SELECT.")
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    names = set()
    for table in tree.find_all(exp.Table):
        if not isinstance(table.this, exp.Identifier) or table.find_ancestor(exp.Hint):
            continue
        if table.db:
            names.add(f"{table.db}.{table.name}".lower())
        elif table.name.lower() not in own:
            raise ModelSqlError(f"Name the table '{table.name}' with its schema, such as silver.{table.name}.")
    return tuple(sorted(names))


def tables_needed(spec: ModelSpec, written_in: str) -> tuple[str, ...]:
    """Returns the tables that a model's SQL reads, and the others that its checks and references do."""
    checked = {table_and_column(each)[0] for each in spec.model.references.values()}
    for check in spec.model.checks.values():
        # It is reported by its name when it is run.
        with suppress(ModelSqlError):
            checked.update(tables_read(check.sql, written_in))
    return tuple(sorted({*tables_read(spec.sql, written_in), *checked - {spec.task}}))


@dataclass(frozen=True)
class Lineage:
    reads: dict[str, tuple[str, ...]]
    """The tables that each model or its checks read. One whose SQL cannot be parsed reads none."""
    writer: dict[str, str]
    """The task that writes each table."""

    @classmethod
    def of(cls, config: ProjectConfig) -> "Lineage":
        return config.derived(cls._traced)

    @classmethod
    def _traced(cls, config: ProjectConfig) -> "Lineage":
        reads = {}
        for task, spec in config.models.items():
            try:
                reads[task] = tables_needed(spec, config.settings.sql_dialect)
            except ModelSqlError:
                reads[task] = ()
        return cls(reads, {table: spec.task for table, spec in config.writers().items()})

    def inputs(self, task: str) -> list[str]:
        """Returns the tasks whose tables a model reads, and the `watch.NAME` tables that it reads."""
        return sorted({self.writer.get(table, table) for table in self.reads.get(task, ())})

    def upstream(self, task: str) -> list[str]:
        found: dict[str, None] = {}
        waiting = [task]
        while waiting:
            fresh = [name for name in self.inputs(waiting.pop()) if name not in found]
            found |= dict.fromkeys(fresh)
            waiting += fresh
        return list(found)

    def downstream(self, tasks: Iterable[str]) -> list[str]:
        """Returns the models that depend on any of `tasks`, directly or not."""
        changed = set(tasks)
        return [model for model in self.reads if changed.intersection(self.upstream(model))]


def upstream_writers(config: ProjectConfig, spec: Spec) -> dict[str, Spec]:
    """Returns the writer of each table that a model is made from, directly or not, or that a contract refers to."""
    tasks = Lineage.of(config).upstream(spec.task) if isinstance(spec, ModelSpec) else referred_tasks(config, spec)
    return {table: writer for task in tasks if (writer := config.spec(task)) for table in writer.tables}


def referred_tasks(config: ProjectConfig, spec: EntitySpec) -> list[str]:
    """Returns the tasks that write the tables to which an entity's contract refers."""
    tables = {table_and_column(each)[0] for each in spec.contract.references.values()} if spec.contract else ()
    return sorted({task for table in tables if (task := Lineage.of(config).writer.get(table))})
