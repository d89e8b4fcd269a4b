"""`references`: finds the rows whose value is not in the column that they refer to."""

from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from goldseam.catalog.sensitivity import SensitiveColumns
from goldseam.codes import Code, LoadError, Status, suggestion
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.config.names import find_column, table_and_column
from goldseam.engines.base import Engine, Relation
from goldseam.engines.types import type_family, type_name
from goldseam.pipeline.samples import samples
from goldseam.pipeline.task import Task
from goldseam.publish.history import BOUNDS


@dataclass(frozen=True)
class Reference:
    column: pa.Field
    table: str
    target: str
    """The column of `table` that must hold each value."""

    @classmethod
    def of(cls, column: pa.Field, written: str, schema: pa.Schema) -> "Reference":
        """Raises unless `schema`, that of the table referred to, has the column in a type that compares."""
        table, name = table_and_column(written)
        if (target := find_column(name, schema.names)) is None:
            fault = f"{table} has no column {name}.{suggestion(name, schema.names)}"
        elif (type_family(kind := schema.field(target).type) or kind) != (type_family(column.type) or column.type):
            fault = f"{column.name} is of type {type_name(column.type)}, and {written} of type {type_name(kind)}."
        else:
            return cls(column, table, target)
        raise LoadError(Code.CFG_INVALID, f"In the `references` of {column.name}: {fault}")

    @property
    def rule(self) -> str:
        return f"{self.column.name}.references"

    def orphans(self, engine: Engine, rows: Relation, parents: Relation | None, *, is_hidden: bool) -> tuple[int, str]:
        """Counts the rows with a value that `parents` lacks, and says so. Null refers to nothing."""
        sql, name = engine.dialect, self.column.name
        value = f"r.{sql.name(name)}"
        lacking = f" ANTI JOIN {parents} AS p ON {value} = p.{sql.name(self.target)}" if parents else ""
        found = f"(SELECT {value}, count(*) AS _rows FROM {rows} AS r{lacking} WHERE {value} IS NOT NULL GROUP BY 1)"
        [(values, count)] = engine.rows(f"SELECT count(*), CAST(sum(_rows) AS BIGINT) FROM {found} AS f")
        if not values:
            return 0, ""
        shown = samples(engine, found, pa.schema([self.column]), [name] * is_hidden)
        return count, (
            f"{self.table}.{self.target} lacks {plural(values, 'value')} of {name}, in {plural(count, 'row')}.{shown}"
        )


def check_references(task: Task) -> list[Outcome]:
    """Looks for orphans among all of silver's current rows. The outcome is to be joined to that of the load."""
    task.report.step("checking references")
    spec, engine, open_table = task.entity, task.engine, cache(task.lake.open)
    silver, outcome = open_table(spec.target), Outcome.ok("")
    if silver is None or spec.contract is None:
        return [outcome]
    writers = {**task.request.upstream, spec.target: spec}
    hidden = SensitiveColumns(writers, open_table, task.store, task.request.sql_dialect).hidden
    rows = silver.relation(engine)
    if BOUNDS[1] in silver.schema.names:
        rows = f"(SELECT * FROM {rows} AS r WHERE {BOUNDS[1]} IS NULL)"
    broken, sentences = {}, []
    for name, written in spec.contract.references.items():
        if name not in silver.schema.names:
            continue
        column, (table, target) = silver.schema.field(name), table_and_column(written)
        if table not in writers:
            raise LoadError(Code.CFG_INVALID, f"In the `references` of {name}: no load writes {table}.")
        parent = open_table(table)
        reference = Reference.of(column, written, parent.schema) if parent else Reference(column, table, target)
        is_hidden = name in hidden(spec.target) or reference.target in hidden(table)
        parents = parent.relation(engine) if parent else None
        count, sentence = reference.orphans(engine, rows, parents, is_hidden=is_hidden)
        if count:
            broken[reference.rule] = count
            sentences.append(sentence)
    warning = replace(outcome, status=Status.WARN, code=Code.RAW_ORPHANS, message=" ".join(sentences), rules=broken)
    return [warning if broken else outcome]
