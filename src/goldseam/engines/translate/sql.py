"""Parses a project's own SQL in the dialect that it is written in, and writes it in an engine's."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from goldseam.engines.base import Cause, EngineError, UntranslatableError
from goldseam.engines.dialects.duckdb import DuckDbDialect
from goldseam.engines.translate.statements import StatementError, parse_statement
from goldseam.engines.types import plain_type

_DUCKDB = DuckDbDialect()
_ROW_MAKERS = ("range", "generate_series", "unnest", "explode", "json_each", "json_tree")


def parse(text: str, written_in: str) -> exp.Expr:
    try:
        return parse_statement(text, written_in)
    except StatementError as error:
        raise EngineError(Cause.SQL, str(error)) from error


def reads_unnamed_table(node: exp.Expr) -> bool:
    """Tells whether a node is a table function that brings rows from elsewhere, as `read_csv` does."""
    if not (isinstance(node, exp.Table) and isinstance(call := node.this, exp.Func)):
        return False
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower() not in _ROW_MAKERS


def translated(select: str, written_in: str, dialect: str, tables: Mapping[str, pa.Schema]) -> str:
    """Returns a query in another dialect. `tables` holds the known schemas, by `schema.table`."""
    tree = parse(select, written_in)
    # DuckDB's results need no more than types, and qualifying would change the case of their names.
    qualifies = dialect == "spark" and tables
    tree = _qualified(tree, written_in, tables) if qualifies else _typed(tree, written_in, tables.values())
    return _rendered(tree, written_in, dialect)


def translated_expression(tree: exp.Expr, written_in: str, dialect: str, row: pa.Schema) -> str:
    if written_in == dialect:
        return tree.sql(dialect=dialect, comments=False)
    return _rendered(_typed(tree, written_in, [row]), written_in, dialect)


def _rendered(tree: exp.Expr, written_in: str, dialect: str) -> str:
    from goldseam.engines.translate import to_duckdb, to_spark

    target = to_spark if dialect == "spark" else to_duckdb
    try:
        for node in tree.find_all(exp.Func):
            _require_portable(node, target.PORTABLE, written_in)
        # Innermost first, so that a rewrite finds its operands done.
        for each in reversed(list(tree.walk())):
            if (rewritten := target.rewrite(each)) is not None:
                each.replace(_verbatim(rewritten, each.type))
        return tree.sql(dialect=dialect, unsupported_level=ErrorLevel.RAISE, comments=False)
    except (SqlglotError, UntranslatableError) as error:
        raise UntranslatableError(
            f"This {written_in} SQL cannot be run on {dialect}. {str(error).rstrip('.')}. "
            "Write it another way, or make `sql_dialect` and `engine` agree."
        ) from error


def _verbatim(text: str, kind: exp.DataType | None) -> exp.Expr:
    node = exp.Var(this=f"({text})")
    node.type = kind
    return node


def _require_portable(call: exp.Func, portable: Collection[str], written_in: str) -> None:
    """Refuses a function that the other engine may lack, or mean something else by. sqlglot would pass it on."""
    name = call.name.lower() if isinstance(call, exp.Anonymous) else type(call).__name__
    if name not in portable:
        written = call.sql(dialect=written_in).partition("(")[0].lower()
        raise UntranslatableError(f"No translation of {written}() is known to give the same results")


def _qualified(tree: exp.Expr, written_in: str, tables: Mapping[str, pa.Schema]) -> exp.Expr:
    """Spells out stars and references to aliases, which Spark takes in fewer places."""
    known: dict[str, Any] = {}
    for name, schema in tables.items():
        group, table = name.split(".", 1)
        known.setdefault(group, {})[table] = {_DUCKDB.name(field.name): _sql_type(field.type) for field in schema}
    try:
        tree = qualify(tree, dialect=written_in, schema=known, validate_qualify_columns=False)
        return annotate_types(tree, schema=known, dialect=written_in)
    except SqlglotError as error:
        raise UntranslatableError(f"This {written_in} SQL cannot be run on Spark. {error}") from error


def _typed(tree: exp.Expr, written_in: str, schemas: Iterable[pa.Schema]) -> exp.Expr:
    types = {field.name.lower(): _sql_type(field.type) for schema in schemas for field in schema}
    for column in tree.find_all(exp.Column):
        column.type = types.get(column.name.lower())
    return annotate_types(tree, dialect=written_in, overwrite_types=False)


def _sql_type(kind: pa.DataType) -> exp.DataType:
    return exp.DataType.build(_DUCKDB.type(plain_type(kind)), dialect="duckdb")
