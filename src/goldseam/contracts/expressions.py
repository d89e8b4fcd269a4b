"""A derived column's or an expectation's SQL: one expression over one row."""

from collections.abc import Collection

import pyarrow as pa
from sqlglot import exp

from goldseam.codes.errors import suggestion
from goldseam.config.names import normalize
from goldseam.engines.base import Cause, EngineError
from goldseam.engines.translate.sql import parse, translated_expression


def row_expression(text: str, row: pa.Schema | Collection[str], written_in: str, dialect: str) -> str:
    """The expression for an engine, with each column's name checked and quoted."""
    columns, types = (row.names, row) if isinstance(row, pa.Schema) else (row, pa.schema([]))
    tree = exp.paren(parse(text, written_in))
    if tree.find(exp.Query, exp.AggFunc, exp.Window, exp.Star, exp.Table, exp.Command) or isinstance(
        tree.this, exp.Alias
    ):
        raise EngineError(Cause.SQL, "It must be an expression over one row: no query, aggregate, window or alias.")
    known = {normalize(name): name for name in columns}
    for column in tree.find_all(exp.Column):
        first = column.parts[0]
        if normalize(first.name) not in known:
            hint = suggestion(first.name, columns) or f" Known here: {', '.join(columns)}."
            raise EngineError(Cause.SQL, f"'{first.name}' is not a column that it can use.{hint}")
        first.replace(exp.to_identifier(known[normalize(first.name)], quoted=True))
    return translated_expression(tree, written_in, dialect, types)
