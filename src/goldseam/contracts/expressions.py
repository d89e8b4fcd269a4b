"""Checks and translates a derived column's or an expectation's SQL, which is one expression over one row."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import pyarrow as pa
from sqlglot import exp

from goldseam.codes import suggestion
from goldseam.config.names import normalize
from goldseam.engines.base import Cause, EngineError
from goldseam.engines.translate.sql import parse, translated_expression

_RANDOM_WORDS = ("rand", "uuid", "shuffle", "uniform")
# As sqlglot names them, which is one name for several spellings: `today()` and `curdate()` may be `current_date`.
_CLOCKS = {
    "age",
    "ago",
    "curdate",
    "current_date",
    "current_datetime",
    "current_localtime",
    "current_localtimestamp",
    "current_time",
    "current_timestamp",
    "get_current_time",
    "get_current_timestamp",
    "localtime",
    "localtimestamp",
    "now",
    "today",
    "transaction_timestamp",
    "unix_timestamp",
}


def row_expression(text: str, row: pa.Schema | Collection[str], written_in: str, dialect: str) -> str:
    """Returns the expression for an engine, with each column's name checked and quoted."""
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


def is_random(text: str, written_in: str) -> bool:
    """Tells whether an expression calls a function that draws by chance, such as `random` or `gen_random_uuid`."""
    return any(map(is_random_call, parse(text, written_in).find_all(exp.Func)))


def reads_clock(text: str, written_in: str) -> bool:
    """Tells whether an expression calls a function that reads the current date or time."""
    return any(map(is_clock_call, parse(text, written_in).find_all(exp.Func)))


def is_random_call(call: exp.Func) -> bool:
    return any(word.startswith(_RANDOM_WORDS) for word in function_name(call).split("_"))


def is_clock_call(call: exp.Func) -> bool:
    return function_name(call) in _CLOCKS


def function_name(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


@lru_cache(maxsize=256)
def names_read(text: str, written_in: str) -> frozenset[str]:
    """Returns the normalized names of the columns in an expression. Empty for SQL that cannot be parsed."""
    with suppress(EngineError):
        return frozenset(normalize(column.parts[0].name) for column in parse(text, written_in).find_all(exp.Column))
    return frozenset()
