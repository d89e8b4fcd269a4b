"""Judges a model's result before the commit: its expectations, its key, its references and its checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from goldseam.catalog.lineage import ModelSqlError, tables_read
from goldseam.catalog.sensitivity import SensitiveColumns
from goldseam.codes import Code, LoadError, Status
from goldseam.codes.outcome import Outcome
from goldseam.codes.phrases import plural
from goldseam.config.names import table_and_column
from goldseam.config.specs import ModelSpec
from goldseam.contracts.expressions import row_expression
from goldseam.contracts.verdict import RowRange, broken_expectations
from goldseam.engines.base import Cause, Engine, EngineError, Relation, count_rows
from goldseam.engines.translate.sql import parse, reads_unnamed_table
from goldseam.pipeline.gold.result import ModelKeyError, named_columns, plain_result
from goldseam.pipeline.references import Reference
from goldseam.pipeline.samples import samples

KEY_RULES = ("key.null", "key.duplicate")

_SHOWN = 3
_STATUS = {"fail": Status.FAILED, "warn": Status.WARN, "keep": Status.OK}


@dataclass(frozen=True)
class Violation:
    rule: str
    rows: int
    sentence: str
    status: Status = Status.FAILED
    code: Code = Code.RAW_EXPECTATION


@dataclass(frozen=True)
class Judge:
    engine: Engine
    spec: ModelSpec
    written_in: str
    rows: Relation
    """The whole new result."""
    schema: pa.Schema
    relation: Callable[[str], Relation]
    """Gives any other table."""
    sensitive: SensitiveColumns | None
    """None where there are no rows to show."""

    def violations(self, total: int, key_rows: Relation | None = None) -> list[Violation]:
        """`key_rows` are enough of the rows to show any fault of the key, where that takes fewer than all."""
        model = self.spec.model
        found = [*(self.expectation(name, total) for name in model.expectations), *self.key(key_rows or self.rows)]
        found += [*map(self.reference, model.references), *map(self.check, model.checks)]
        return [each for each in found if each.rows]

    def expectation(self, name: str, total: int) -> Violation:
        engine, expectation = self.engine, self.spec.model.expectations[name]
        try:
            condition = row_expression(expectation.sql, self.schema, self.written_in, engine.dialect.sqlglot)
            if engine.schema(f"SELECT {condition} FROM {self.rows} AS r").field(0).type != pa.bool_():
                raise EngineError(Cause.SQL, "It must be true or false for each row.")
        except EngineError as error:
            message = f"In the expectation {name}: {error.summary}"
            raise ModelKeyError(("expectations", name), message, error.cause) from error
        count = count_rows(engine, f"(SELECT 1 FROM {self.rows} AS r WHERE NOT {condition})")
        return Violation(
            name, count, broken_expectations([name], {name: count}, total), _STATUS[expectation.on_violation]
        )

    def key(self, rows: Relation) -> Iterator[Violation]:
        engine, key = self.engine, named_columns(self.spec, "key", self.schema.names)
        if not key:
            return
        sql, named = engine.dialect, ", ".join(key)
        is_null = " OR ".join(f"{sql.name(name)} IS NULL" for name in key)
        nulls = f"(SELECT * FROM {rows} AS r WHERE {is_null})"
        if count := count_rows(engine, nulls):
            key_first = pa.schema(sorted(self.schema, key=lambda field: field.name not in key))
            sentence = f"The key {named} is null in {plural(count, 'row')}.{self._samples(nulls, key_first)}"
            yield Violation(KEY_RULES[0], count, sentence)
        repeats = (
            f"(SELECT {sql.names(key)}, count(*) AS _rows FROM {rows} AS r WHERE NOT ({is_null}) "
            f"GROUP BY {sql.names(key)} HAVING count(*) > 1)"
        )
        [(values, count)] = engine.rows(f"SELECT count(*), CAST(sum(_rows) AS BIGINT) FROM {repeats} AS r")
        if values:
            shown = self._samples(repeats, pa.schema(map(self.schema.field, key)))
            sentence = f"The key {named} is not unique: {count:,} rows share {plural(values, 'value')}.{shown}"
            yield Violation(KEY_RULES[1], count, sentence)

    def reference(self, written: str) -> Violation:
        model, engine = self.spec.model, self.engine
        name = dict(zip(model.columns, named_columns(self.spec, "columns", self.schema.names), strict=True))[written]
        table = table_and_column(model.references[written])[0]
        parents = self._table(table)
        try:
            schema = engine.schema(f"SELECT * FROM {parents} AS p")
            reference = Reference.of(self.schema.field(name), model.references[written], schema)
        except LoadError as error:
            raise ModelKeyError(("columns", written, "references"), error.message) from error
        is_hidden = name in self._hidden(self.spec.task) or reference.target in self._hidden(table)
        count, sentence = reference.orphans(engine, self.rows, parents, is_hidden=is_hidden)
        return Violation(
            reference.rule, count, sentence, _STATUS[model.columns[written].on_violation], Code.RAW_ORPHANS
        )

    def check(self, name: str) -> Violation:
        engine, check, shown = self.engine, self.spec.model.checks[name], ""
        try:
            tables = {table: self._table(table) for table in tables_read(check.sql, self.written_in)}
            query, schema = plain_result(engine, check.sql, self.written_in, tables)
            if (count := count_rows(engine, f"({query})")) and self.sensitive:
                is_traceable = not any(map(reads_unnamed_table, parse(check.sql, self.written_in).walk()))
                hidden = self.sensitive.in_query(check.sql, schema.names) if is_traceable else schema.names
                shown = samples(engine, f"({query})", schema, hidden)
        except (ModelSqlError, EngineError) as error:
            raise ModelKeyError.of_check(name, error) from error
        return Violation(
            name, count, f"The check {name} returned {plural(count, 'row')}.{shown}", _STATUS[check.on_violation]
        )

    def _table(self, name: str) -> Relation:
        return self.rows if name == self.spec.task else self.relation(name)

    def _hidden(self, table: str) -> set[str]:
        return self.sensitive.hidden(table) if self.sensitive else set()

    def _samples(self, rows: Relation, schema: pa.Schema) -> str:
        return samples(self.engine, rows, schema, self._hidden(self.spec.task))


def verdict(table: str, built: Outcome, violations: Sequence[Violation], volume: RowRange | None) -> Outcome:
    """Returns the outcome of a build, which is `built` if nothing is wrong."""
    built = replace(built, rules={each.rule: each.rows for each in violations})
    fatal, warned = ([each for each in violations if each.status is status] for status in (Status.FAILED, Status.WARN))
    if fatal:
        code, cause = fatal[0].code, told(violations)
    elif breach := volume and volume.breach(built.total_rows):
        code, cause = Code.RAW_VOLUME, breach
    elif warned:
        return replace(built.noting(told(violations)), status=Status.WARN, code=warned[0].code)
    else:
        return built
    return replace(built.withholding(), status=Status.FAILED, code=code, message=f"{cause} {table} is unchanged.")


def told(violations: Sequence[Violation]) -> str:
    """Says what fails, and then what warns."""
    worst_first = sorted(
        (each for each in violations if each.status is not Status.OK), key=lambda each: -each.status.severity
    )
    others = ", ".join(each.rule for each in worst_first[_SHOWN:])
    return " ".join(each.sentence for each in worst_first[:_SHOWN]) + (f" Also broken: {others}." if others else "")
