"""Builds the SQL that gives a delivery's rows the contract's types, and names each rule that a row breaks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from goldseam.batch import UNAVAILABLE
from goldseam.config.contract import NUMBERS, TIMES, Column, Contract
from goldseam.config.contract import Spelling as SpellingKeys
from goldseam.contracts.inputs import Landed, Typed
from goldseam.contracts.parse.booleans import parse_boolean
from goldseam.contracts.parse.numbers import decimal_point, is_undeclared, parse_number, respelled
from goldseam.contracts.parse.steps import CellSteps, ColumnSteps, Layers, Parsed, Steps, first_of
from goldseam.contracts.parse.times import parse_time
from goldseam.contracts.spelling import Spelling, detect_spelling
from goldseam.contracts.verdict import MALFORMED_ROW
from goldseam.engines.base import Cause, Engine, EngineError, ParquetScan
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP, named_type

ROW = ("_source_file", "_row_number")
"""Together, these name a row within its delivery."""

MANY_ALIKE = 4

Rules = list[tuple[str, str]]
"""Each rule's name, and the condition that breaks it."""


@dataclass(frozen=True)
class Reading:
    """A contract as SQL: the layers that type its columns, and the rules over them."""

    layers: Layers
    rejecting: Rules
    kept: Rules
    odd: list[str]
    """Conditions under which a column that was read as plain is not."""


def row_schema(contract: Contract, columns: Collection[str]) -> pa.Schema:
    return pa.schema([(name, named_type(contract.columns[name].type)) for name in columns])


def typed_rows(
    engine: Engine, contract: Contract, landed: Landed, written_in: str, spelling: Spelling | None = None
) -> str:
    """Selects the contract's columns, `ROW`, and the broken rules: `_reasons` reject a row, and `_kept` do not."""
    sql = engine.dialect
    reading = read_columns(engine, contract, landed, written_in, spelling or detect_spelling(engine, contract, landed))
    reasons = first_of([("_malformed IS NOT NULL", sql.text(MALFORMED_ROW))], broken_rules(sql, reading.rejecting))
    noted = first_of([("_malformed IS NULL", broken_rules(sql, reading.kept))])
    rows = reading.layers.over(landed.rows, sql.names((*ROW, "_malformed")))
    return (
        f"SELECT {sql.names((*contract.columns, *ROW))}, {reasons} AS _reasons, {noted} AS _kept FROM {rows} AS typed"
    )


def doubtful_rows(engine: Engine, contract: Contract, landed: Landed, written_in: str, guess: Spelling) -> str:
    """Selects the landed rows that break a rule or do not fit the `guess`. That is quicker than naming the rules."""
    sql = engine.dialect
    reading = read_columns(engine, contract, landed, written_in, guess)
    aliases = {sql.name(name): f"_landed{place}" for place, name in enumerate(landed.schema.names)}
    carried = ", ".join(f"{name} AS {alias}" for name, alias in aliases.items())
    rows = reading.layers.over(landed.rows, f"_malformed, {carried}")
    doubts = ["_malformed IS NOT NULL", *reading.odd, *(broken for _, broken in (*reading.rejecting, *reading.kept))]
    # Never true. It runs each derived column's SQL, so that a row on which it fails is met before anything is written.
    derived = row_schema(contract, [name for name, column in contract.columns.items() if column.sql])
    doubts += [f"{sql.as_text(sql.name(field.name), field.type)} = ''" for field in derived]
    selected = ", ".join(f"{alias} AS {name}" for name, alias in aliases.items())
    return f"SELECT {selected} FROM {rows} AS typed WHERE {' OR '.join(f'({doubt})' for doubt in doubts)}"


def read_columns(engine: Engine, contract: Contract, landed: Landed, written_in: str, spelling: Spelling) -> Reading:
    sql, reading = engine.dialect, Reading(Layers(), [], [], [])
    rules: dict[str, Rules] = {}
    alike = defaultdict[object, dict[str, Typed]](dict)
    commas = {name: sql.is_in("_source_file", files) for name, files in spelling.commas.items()}
    for name, source in landed.inputs.items():
        column, steps = contract.columns[name], reading.layers.beside()
        if plain := spelling.plain.get(name):
            sent = steps.let(plain.sent)
            read = plain.read(steps, sent)
            reading.odd.append(read.is_doubtful)
            text = f"nullif({sent}, '')" if plain.is_text else sent
            rules[name] = _add_parsed(sql, steps, name, column, text, Parsed(read.value))
        elif column.kind in (*NUMBERS, *TIMES) and not source.needs_no_parse(column):
            alike[_way_of_parsing(column, source), commas.get(name)][name] = source
        else:
            rules[name] = _add_column(sql, steps, name, column, source)
    for sources in alike.values():
        rules |= _add_alike(sql, reading.layers, contract, sources, commas.get(next(iter(sources))))
    for name, column in contract.columns.items():
        if column.sql:
            derived = bind_expression(
                engine, contract, f"column {name}", column.sql, known_to(contract, column, rules), written_in
            )
            derived = with_zone(engine, contract, name, derived, written_in)
            rules[name] = _add_column(sql, reading.layers.after(), name, column.without_null_words(), derived)
    reading.rejecting.extend(rule for name in contract.columns for rule in rules[name])
    if contract.deletes_when and not contract.changes:
        # Flattened events still have Debezium's word for a value that was not sent.
        texts = (name for name in landed.inputs if contract.columns[name].kind == "string")
        reading.rejecting.extend(
            (f"{name}.unavailable", f"{sql.name(name)} = {sql.text(UNAVAILABLE)}") for name in texts
        )
    for name, expectation in contract.expectations.items():
        condition = bind_expression(
            engine, contract, f"expectation {name}", expectation.sql, rules, written_in, pa.bool_()
        )
        listed = reading.kept if expectation.on_violation == "keep" else reading.rejecting
        listed.append((name, f"NOT {condition.value}"))
    return reading


def known_to(contract: Contract, column: Column, read: Collection[str]) -> list[str]:
    """Returns those of the columns read so far that a derived one may use. Of two namesakes, the last counts."""
    return [*(each for each in read if not contract.columns[each].sent_for), *filter(None, [column.own_source])]


def bind_expression(
    engine: Engine,
    contract: Contract,
    what: str,
    text: str,
    columns: Collection[str],
    written_in: str,
    expected: pa.DataType | None = None,
) -> Typed:
    """Returns the user's expression for this engine, and the type that it gives."""
    from goldseam.contracts.expressions import row_expression

    try:
        expression = row_expression(text, row_schema(contract, columns), written_in, engine.dialect.sqlglot)
        no_rows = engine.scan(ParquetScan((), row_schema(contract, contract.columns)))
        result = engine.schema(f"SELECT {expression} AS result FROM {no_rows} AS typed").field(0).type
        if expected is not None and result != expected:
            raise EngineError(Cause.SQL, "It must be true or false for each row.")
    except EngineError as error:
        raise EngineError(Cause.SQL, f"The SQL of the {what} is wrong. {error.summary}") from error
    return Typed(expression, result)


def with_zone(engine: Engine, contract: Contract, name: str, derived: Typed, written_in: str) -> Typed:
    """Returns a derived time so that `timezone` applies where it is local, and not where it counts from the epoch."""
    from goldseam.contracts.epochs import counts_from_epoch

    column = contract.columns[name]
    if column.kind != "timestamp" or (column.timezone or "UTC") == "UTC":
        return derived
    if derived.type == TIMESTAMP:
        # An engine's schema may give plain types, in which every timestamp is UTC.
        no_rows = engine.scan(ParquetScan((), row_schema(contract, contract.columns)))
        if engine.rows(f"SELECT typeof(max({derived.value})) FROM {no_rows} AS typed") != [(engine.dialect.zoneless,)]:
            return derived
        derived = replace(derived, type=pa.timestamp("us"))
    try:
        is_utc = counts_from_epoch(column.sql or "", written_in)
    except EngineError as error:
        raise EngineError(Cause.SQL, f"The SQL of the column {name} is wrong. {error.summary}") from error
    return replace(derived, is_utc=is_utc)


def broken_rules(sql: Dialect, rules: Rules) -> str:
    """Returns the names of the rules that a row breaks, between commas. It is null for none."""
    if not rules:
        return sql.cast("NULL", pa.string())
    names = ", ".join(f"CASE WHEN {broken} THEN {sql.text(name)} END" for name, broken in rules)
    return f"nullif(concat_ws(',', {names}), '')"


def _way_of_parsing(column: Column, source: Typed) -> object:
    """Returns all that decides how a column is parsed, apart from where its values are."""
    keys = [getattr(column, key) for key in ("type", "formats", *SpellingKeys.model_fields)]
    varying: dict[str, Any] = dict.fromkeys(_varying(source), "")
    return (*keys, bool(column.min), bool(column.max), replace(source, clock="", **varying))


def _varying(source: Typed) -> dict[str, Any]:
    parts = {part: getattr(source, part) for part in ("value", "was_number", "was_time", "was_either")}
    return {part: each for part, each in parts.items() if each not in ("TRUE", "FALSE")}


def _add_alike(
    sql: Dialect, layers: Layers, contract: Contract, sources: Mapping[str, Typed], decimal_commas: str | None
) -> dict[str, Rules]:
    """Adds columns that are parsed in the same way. Many share one parser, which is long to plan."""
    if len(sources) < MANY_ALIKE:
        return {
            name: _add_column(sql, layers.beside(), name, contract.columns[name], source, decimal_commas)
            for name, source in sources.items()
        }
    name, first = next(iter(sources.items()))
    cells, steps, rules = CellSteps(sql, [*map(_varying, sources.values())]), layers.beside(), {}
    fields: dict[str, Any] = {part: cells.field(part) for part in _varying(first)}
    text, parsed = _parsed(sql, cells, contract.columns[name], replace(first, **fields), decimal_commas)
    array = cells.into(steps, {"sent": text, "typed": parsed.value, "ambiguous": parsed.ambiguous})
    for place, name in enumerate(sources):
        cell = (own := steps.fork()).let(sql.item(array, place))
        result = Parsed(f"{cell}.typed", f"{cell}.ambiguous")
        rules[name] = _add_parsed(sql, own, name, contract.columns[name], f"{cell}.sent", result)
    return rules


def _add_column(
    sql: Dialect, steps: ColumnSteps, name: str, column: Column, source: Typed, decimal_commas: str | None = None
) -> Rules:
    """Adds the column's typed value, and returns its rules."""
    if source.needs_no_parse(column):
        value = steps.let(source.value, sql.name(name))
        return list(_rules(sql, name, column, sql.as_text(value, source.type) if column.has_text_rules else value))
    return _add_parsed(sql, steps, name, column, *_parsed(sql, steps, column, source, decimal_commas))


def _parsed(
    sql: Dialect, steps: Steps, column: Column, source: Typed, decimal_commas: str | None
) -> tuple[str, Parsed]:
    """Returns a value's trimmed text, which is null where it stands for null, and what is read from that."""
    is_spelled = column.kind in NUMBERS and (is_undeclared(column) or decimal_point(column) == ",")
    # Only the first step can read the source.
    was_number, was_either = (
        steps.carry(each if is_spelled else "FALSE") for each in (source.was_number, source.was_either)
    )
    was_time = steps.carry(source.was_time if column.formats else "FALSE")
    sent = steps.let(sql.as_text(source.value, source.type))
    trimmed = sent if column.kind == "string" and column.trim is False else steps.let(sql.trimmed(sent))
    text = steps.let(f"CASE WHEN {sql.is_in(trimmed, column.null_texts)} THEN NULL ELSE {trimmed} END")
    spelled, read = source.spelling_of(column), text
    if was_number not in ("TRUE", "FALSE"):
        read = steps.let(first_of([(was_number, respelled(sql, text, spelled))], text))
    parsed = _parse(sql, steps, read, spelled, decimal_commas)
    if was_either != "FALSE" and decimal_point(spelled) == ",":
        parsed = parsed.unless(was_either, Parsed("NULL", "TRUE"))
    if was_time not in ("TRUE", "FALSE"):
        parsed = parsed.unless(was_time, parse_time(sql, steps, text, spelled.model_copy(update={"formats": ()})))
    return text, parsed


def _add_parsed(sql: Dialect, steps: ColumnSteps, name: str, column: Column, text: str, parsed: Parsed) -> Rules:
    unread = f"{text} IS NOT NULL AND {steps.let(parsed.value, sql.name(name))} IS NULL"
    shown = column.sent_for or name
    misfits = [(f"{shown}.type", unread)] if column.kind != "string" else []
    if parsed.ambiguous != "FALSE":
        misfits = [
            (f"{shown}.type", f"{unread} AND NOT coalesce({parsed.ambiguous}, FALSE)"),
            (f"{shown}.ambiguous", f"{unread} AND {parsed.ambiguous}"),
        ]
    return [*misfits, *_rules(sql, name, column, text)]


def _parse(sql: Dialect, steps: Steps, text: str, column: Column, decimal_commas: str | None) -> Parsed:
    if column.kind in NUMBERS:
        return parse_number(sql, steps, text, column, decimal_commas=decimal_commas)
    if column.kind in TIMES:
        return parse_time(sql, steps, text, column)
    if column.kind == "boolean":
        return parse_boolean(sql, text, column)
    return Parsed(text)


def _rules(sql: Dialect, name: str, column: Column, text: str) -> Iterator[tuple[str, str]]:
    value = sql.name(name)
    if column.required:
        yield f"{name}.required", f"{text} IS NULL"
    if column.allowed:
        yield f"{name}.allowed", f"NOT {sql.is_in(value, map(column.value_of, column.allowed))}"
    # Engines sort NaN above every number, so it would pass a minimum.
    or_nan = f" OR isnan({value})" if column.kind == "double" else ""
    if column.min is not None:
        yield f"{name}.min", f"({value} < {sql.literal(column.value_of(column.min))}{or_nan})"
    if column.max is not None:
        yield f"{name}.max", f"{value} > {sql.literal(column.value_of(column.max))}"
    if column.pattern is not None:
        yield f"{name}.pattern", f"NOT {sql.matches(text, column.pattern)}"
    if column.min_length is not None:
        yield f"{name}.min_length", f"length({text}) < {column.min_length}"
    if column.max_length is not None:
        yield f"{name}.max_length", f"length({text}) > {column.max_length}"
