"""Finds the faults in a contract that only its formats, patterns and SQL can show. No data is touched."""

from collections.abc import Iterator

import pyarrow as pa

from goldseam.config.contract import Contract
from goldseam.config.time_formats import NAMED_FORMATS
from goldseam.config.yaml_tree import KeyPath
from goldseam.contracts.changes import bind_condition
from goldseam.contracts.expressions import is_random, reads_clock, row_expression
from goldseam.contracts.parse.times import Format
from goldseam.contracts.rules import bind_expression, known_to, row_schema, with_zone
from goldseam.engines.base import Engine, EngineError
from goldseam.engines.dialects.regex import to_java

Fault = tuple[KeyPath, str]


def contract_faults(engine: Engine, contract: Contract, written_in: str, *, for_spark: bool = False) -> Iterator[Fault]:
    sql = engine.dialect
    usable = [name for name, column in contract.columns.items() if not column.sql]
    for name, column in contract.columns.items():
        try:
            for pattern in (each for each in column.formats if each not in NAMED_FORMATS):
                if "Z" in Format.declared(pattern).fields and column.kind == "timestamp" and not column.timezone:
                    raise ValueError("%Z reads the abbreviations of the `timezone`, so declare one, if only UTC")
        except ValueError as error:
            yield ("columns", name, "formats"), f"The formats of the column {name} are wrong: {error}."
        try:
            _ = column.pattern is None or engine.rows(f"SELECT {sql.matches(sql.text(''), column.pattern)}")
        except EngineError as error:
            yield ("columns", name, "pattern"), f"The pattern of the column {name} is not RE2. {error.summary}"
        if column.sql:
            try:
                derived = bind_expression(
                    engine, contract, f"column {name}", column.sql, known_to(contract, column, usable), written_in
                )
                with_zone(engine, contract, name, derived, written_in)
            except EngineError as error:
                if not for_spark or is_certain_on_spark(error, written_in):
                    yield ("columns", name, "sql"), str(error)
            usable.append(name)
    for name, expectation in contract.expectations.items():
        try:
            bind_expression(engine, contract, f"expectation {name}", expectation.sql, usable, written_in, pa.bool_())
        except EngineError as error:
            if not for_spark or is_certain_on_spark(error, written_in):
                yield ("expectations", name, "sql"), str(error)
    if contract.deletes_when:
        try:
            bind_condition(engine, contract, written_in)
            if is_random(contract.deletes_when, written_in) or reads_clock(contract.deletes_when, written_in):
                yield ("deletes", "when"), "`deletes.when` must not read the clock or chance: a rebuild would differ."
        except EngineError as error:
            if not for_spark or is_certain_on_spark(error, written_in):
                yield ("deletes", "when"), str(error)


def is_certain_on_spark(error: EngineError, written_in: str) -> bool:
    """Returns whether a fault found on DuckDB holds on Spark, whose own SQL may use what DuckDB lacks."""
    return written_in != "spark" or not error.is_engine_specific


def spark_faults(duckdb: Engine, contract: Contract, written_in: str) -> list[Fault]:
    """Returns the faults that a contract would have on Spark, found without a cluster."""
    faults = dict(contract_faults(duckdb, contract, written_in, for_spark=True))
    row = row_schema(contract, contract.columns)
    texts: dict[KeyPath, str | None] = {}
    for name, column in contract.columns.items():
        texts |= {("columns", name, "pattern"): column.pattern, ("columns", name, "sql"): column.sql}
    texts |= {("expectations", name, "sql"): rule.sql for name, rule in contract.expectations.items()}
    texts["deletes", "when"] = contract.deletes_when
    for at, text in texts.items():
        try:
            if text and at not in faults:
                to_java(text) if at[-1] == "pattern" else row_expression(text, row, written_in, "spark")
        except EngineError as error:
            faults[at] = f"In {at[1]}: {error.summary}"
    return list(faults.items())
