"""Detects how a delivery spells its numbers and times.

A column that is spelled plainly throughout needs only a cast, where the full parser is long to plan and slow to run.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from goldseam.config.contract import NUMBERS, TIMES, Column, Contract
from goldseam.contracts.inputs import Landed, Typed
from goldseam.contracts.parse.numbers import is_undeclared, plain_number, shows_decimal_comma, without_symbols
from goldseam.contracts.parse.times import plain_time
from goldseam.engines.base import Engine, Relation
from goldseam.engines.dialect import WHITE_SPACE, Dialect
from goldseam.engines.types import named_type


@dataclass(frozen=True)
class Spelling:
    plain: Collection[str]
    commas: Mapping[str, Sequence[str]]
    """Columns with a decimal comma that the contract does not declare, and the files that show it."""
    irregular: Collection[str]
    """Columns that need the full parser."""


def detect_spelling(engine: Engine, contract: Contract, landed: Landed, odd_share: float = 0) -> Spelling:
    """Finds the plain columns: those in which at most `odd_share` of the values need more than a cast."""
    sql, inputs = engine.dialect, landed.inputs
    parsed, odd, with_comma = set(), {}, {}
    for name, source in inputs.items():
        column = contract.columns[name]
        if column.kind not in (*NUMBERS, *TIMES) or source.needs_no_parse(column):
            continue
        parsed.add(name)
        if _plain_pattern(source, column):
            odd[name] = is_odd(sql, plain_text(sql, source, column), source, column)
        if column.kind in NUMBERS and is_undeclared(source.spelling_of(column)):
            with_comma[name] = f"{source.value} LIKE '%,%' OR {source.value} LIKE '%.%.%'"
    if not odd:
        return Spelling((), {}, parsed)
    rows, *counts = _count(engine, landed, ["TRUE", *odd.values(), *with_comma.values()])
    plain = {name for name, count in zip(odd, counts, strict=False) if count <= odd_share * rows}
    unsure = [name for name, count in zip(with_comma, counts[len(odd) :], strict=True) if count]
    bare = {name: without_symbols(sql, inputs[name].value, contract.columns[name]) for name in unsure}
    commas = files_showing(engine, landed.rows, {name: shows_decimal_comma(sql, text) for name, text in bare.items()})
    return Spelling(plain - commas.keys(), commas, (parsed - plain) | commas.keys())


def files_showing(engine: Engine, rows: Relation, conditions: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns, for each of the named conditions that some row meets, the files with such a row."""
    if not conditions:
        return {}
    counts = ", ".join(f"count(CASE WHEN {condition} THEN 1 END)" for condition in conditions.values())
    found = engine.rows(f"SELECT _source_file, {counts} FROM {rows} AS landed GROUP BY 1 ORDER BY 1")
    files = {name: [row[0] for row in found if row[place]] for place, name in enumerate(conditions, start=1)}
    return {name: listed for name, listed in files.items() if listed}


def _count(engine: Engine, landed: Landed, conditions: Sequence[str]) -> tuple[int, ...]:
    counts = ", ".join(f"count(CASE WHEN {condition} THEN 1 END)" for condition in conditions)
    return engine.rows(f"SELECT {counts} FROM {landed.rows} AS landed")[0]


def plain_text(sql: Dialect, source: Typed, column: Column) -> str:
    """Returns the value's text, untrimmed, or null where it stands for null."""
    text = sql.as_text(source.value, source.type)
    # Values are trimmed before they are compared with these, so one with spaces around it matches nothing.
    # One with a comma stays odd, since it may show that the column has decimal commas.
    nulls = [each for each in column.null_values or () if each == each.strip(WHITE_SPACE) and "," not in each]
    return f"CASE WHEN {sql.is_in(text, ('', *nulls))} THEN NULL ELSE {text} END" if nulls else f"nullif({text}, '')"


def is_odd(sql: Dialect, text: str, source: Typed, column: Column) -> str:
    return f"NOT {sql.matches(text, _plain_pattern(source, column))}"


def plain_value(sql: Dialect, text: str, column: Column) -> str:
    return sql.instant(text, "UTC") if column.kind == "timestamp" else sql.try_cast(text, named_type(column.type))


def _plain_pattern(source: Typed, column: Column) -> str:
    """Returns the pattern of the values that a cast reads rightly. Empty if there are none."""
    column = source.spelling_of(column)
    if column.kind in NUMBERS:
        return plain_number(column, decimal_commas=False)
    if column.formats or (column.kind == "timestamp" and (column.timezone or "UTC") != "UTC"):
        return ""
    return plain_time(column) + (r"(?:Z|\+00(?::00)?)?" if column.kind == "timestamp" else "")
