"""Gives a contract each value as its own file sent it, whatever bronze's type is and whatever other files sent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from goldseam.batch import SentAs, SentColumn, SentFile
from goldseam.config.contract import LOOKALIKE, Column
from goldseam.config.names import column_names
from goldseam.contracts.binding import Binding, Bound
from goldseam.contracts.parse.steps import first_of
from goldseam.engines.base import Relation
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import TIMESTAMP, named_type, scalar_type, type_family

_FRACTION = r"-?\d+\.\d+(?:[eE][+-]?\d+)?"


@dataclass(frozen=True)
class Typed:
    """A value as SQL over bronze's columns. For a text, the conditions say what it was at the source."""

    value: str
    type: pa.DataType
    was_number: str = "FALSE"
    was_time: str = "FALSE"
    was_either: str = "FALSE"
    """True for `1.234` where its file held that both as a number and as text."""
    is_utc: bool = False
    """It is a time that names no zone, but is known to be in UTC."""
    clock: str = ""
    """For the text of a time that was sent typed and with no zone: that time, as if in UTC."""

    def needs_no_parse(self, column: Column) -> bool:
        return self.type == named_type(column.type) != pa.string() and not column.null_values

    def spelling_of(self, column: Column) -> Column:
        """Returns the column's parse settings. A typed value's text has one spelling, whatever the contract says."""
        column = column.model_copy(update={"timezone": "UTC"}) if self.is_utc else column
        is_time = self.was_time == "TRUE" or pa.types.is_temporal(self.type)
        if self.type == pa.string() and self.was_number != "TRUE" and not is_time:
            return column
        formats = () if is_time else column.formats
        return column.model_copy(update={"decimal_separator": ".", "thousands_separator": "", "formats": formats})

    def as_text(self, sql: Dialect) -> "Typed":
        if self.type == pa.string():
            return self
        return _text_of(sql.as_text(self.value, self.type), self.type)


@dataclass(frozen=True)
class Envelope:
    """What a change feed's format says of each row, beside its values."""

    columns: Mapping[str, str]
    """SQL over the landed rows for `_operation`, which is null if unknown, `_position`, and the format's own."""
    rules: Sequence[tuple[str, str]] = ()
    """Each rule's name, and the condition over those columns that breaks it."""


@dataclass(frozen=True)
class Landed:
    """One delivery's rows in bronze, or some of them."""

    rows: Relation
    schema: pa.Schema
    inputs: Mapping[str, Typed]
    """What each contract column reads."""
    envelope: Envelope | None = None


def as_sent(sql: Dialect, field: pa.Field, sent: SentColumn, of: str = "") -> Typed:
    """Returns a bronze column in the type that one file sent. Where that was not recorded, bronze's stands for it."""
    value, kind = sql.names([field.name], of), scalar_type(sent.type)
    if field.type == pa.string():
        return _from_text(sql, value, kind, sent)
    if kind is None or kind == field.type or not type_family(kind) or type_family(kind) != type_family(field.type):
        kind = field.type
    else:
        # Landing has made sure that each value comes back from bronze's type unchanged.
        value = sql.try_cast(value, kind)
    if sent.zoneless and kind == TIMESTAMP:
        return replace(_text_of(sql.wall_clock(value, "UTC"), kind), clock=value)
    return Typed(value, kind)


def _from_text(sql: Dialect, text: str, kind: pa.DataType | None, sent: SentColumn) -> Typed:
    if kind is not None and pa.types.is_floating(kind):
        # Whoever wrote the text chose between 7 and 7.0. Other types stay text, which holds more than they do.
        return Typed(sql.try_cast(text, kind), kind)
    if kind is not None and type_family(kind):
        return _text_of(sql.substitute(text, r"\+00(?::00)?$", "") if sent.zoneless else text, kind)
    if sent.lookalikes is None:
        return Typed(text, pa.string())
    is_fraction, lookalike = sql.matches(text, _FRACTION), sql.matches(sql.trimmed(text), LOOKALIKE)
    return Typed(
        text,
        pa.string(),
        was_number=is_fraction if sent.lookalikes is SentAs.NUMBER else f"({is_fraction} AND NOT {lookalike})",
        was_either=lookalike if sent.lookalikes is SentAs.EITHER else "FALSE",
    )


def _text_of(text: str, kind: pa.DataType) -> Typed:
    was_number, was_time = ("TRUE" if type_family(kind) == family else "FALSE" for family in ("number", "time"))
    return Typed(text, pa.string(), was_number, was_time)


def text_as_sent(sql: Dialect, field: pa.Field, files: Mapping[str, SentFile], of: str) -> str:
    """Returns a bronze column of the relation `of` as the text of what each of these files sent."""
    alike = defaultdict[SentColumn, list[str]](list)
    for name, file in files.items():
        alike[file.column(field.name)].append(name)
    texts = [(as_sent(sql, field, column, of).as_text(sql).value, names) for column, names in alike.items()]
    return chosen_by(sql, f"{of}._source_file", texts)


def inputs(
    sql: Dialect, bound: Mapping[str, Bound], files: Mapping[str, SentFile], schema: pa.Schema
) -> dict[str, Typed]:
    """Returns what each contract column reads. Where the files were sent alike, that is the same for every row."""
    return {name: _input(sql, each, files, schema) for name, each in bound.items()}


def _input(sql: Dialect, bound: Bound, files: Mapping[str, SentFile], schema: pa.Schema) -> Typed:
    alike = defaultdict[tuple[tuple[Binding, SentColumn], ...], list[str]](list)
    for bindings, names in bound.items():
        for name in names:
            alike[tuple((each, files[name].column(each.column)) for each in bindings)].append(name)
    # A file that has none of the columns that the others read is null in them all, and needs no case of its own.
    read = {each.column for bindings in bound for each in bindings if not each.path}
    unbound = {header for name in alike.get((), ()) for header in files[name].headers}
    if read and all(read.isdisjoint(column_names(header)) for header in unbound):
        alike.pop((), None)
    found = [
        (_first_present(sql, [_bound_value(sql, binding, schema, sent) for binding, sent in columns]), names)
        for columns, names in alike.items()
    ]
    if len({each for each, _ in found}) == 1:
        return found[0][0]
    if len({each.type for each, _ in found}) > 1:
        found = [(each.as_text(sql), names) for each, names in found]
    by_file: dict[str, Any] = {
        part: chosen_by(sql, "_source_file", [(getattr(each, part), names) for each, names in found])
        for part in ("value", "was_number", "was_time", "was_either")
    }
    return Typed(type=found[0][0].type, **by_file)


def _bound_value(sql: Dialect, binding: Binding, schema: pa.Schema, sent: SentColumn) -> Typed:
    field = schema.field(binding.column)
    if not binding.path:
        return as_sent(sql, field, sent)
    document = sql.as_text(sql.name(field.name), field.type)
    return Typed(sql.json_text(document, binding.path), pa.string(), sql.is_json_number(document, binding.path))


def _first_present(sql: Dialect, values: Sequence[Typed]) -> Typed:
    if len(values) < 2:
        return values[0] if values else Typed(sql.cast("NULL", pa.string()), pa.string())
    texts = [each.as_text(sql) for each in values]
    conditions: dict[str, Any] = {
        part: first_of([(f"{each.value} IS NOT NULL", getattr(each, part)) for each in texts], "FALSE")
        for part in ("was_number", "was_time", "was_either")
        if any(getattr(each, part) != "FALSE" for each in texts)
    }
    return Typed(f"coalesce({', '.join(each.value for each in texts)})", pa.string(), **conditions)


def chosen_by(sql: Dialect, key: str, choices: Sequence[tuple[str, Sequence[str]]], otherwise: str = "") -> str:
    """Returns SQL that picks the expression that is listed with a row's `key`; by default, the commonest."""
    keys = defaultdict[str, list[str]](list)
    for expression, listed in choices:
        keys[expression] += listed
    otherwise = otherwise or max(keys, key=lambda expression: len(keys[expression]))
    cases = [(sql.is_in(key, listed), expression) for expression, listed in keys.items() if expression != otherwise]
    return first_of(cases, otherwise) if cases else otherwise
