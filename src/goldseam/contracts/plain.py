"""The spellings that have one reading under a column's keys, and so need only a check and a cast.

Each gives the full parser's result for every value that it does not call odd.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa

from goldseam.config.contract import NUMBERS, Column
from goldseam.config.time_formats import NAMED_FORMATS
from goldseam.contracts.inputs import Typed
from goldseam.contracts.parse.numbers import LEAD, decimal_point, is_undeclared, plain_number, plain_places
from goldseam.contracts.parse.steps import Steps, first_of
from goldseam.contracts.parse.times import Format, expanded, plain_time
from goldseam.engines.dialect import WHITE_SPACE, Dialect
from goldseam.engines.types import named_type

# Such as `n/a`. No reading makes an exact number of it, and no cast does.
_WORD = r"[A-Za-z#?][A-Za-z#?/!]*|-"
_OFFSET = r"(?:Z|[+-](?:0\d|1[0-4])(?::[0-5]\d)?)"


class Read(NamedTuple):
    value: str
    is_odd: str = "FALSE"
    is_as_printed: str = ""
    """True where the value prints as its text, and so is right. That runs quicker than a pattern."""

    @property
    def is_doubtful(self) -> str:
        return first_of([(self.is_as_printed, "FALSE")], self.is_odd) if self.is_as_printed else self.is_odd


@dataclass(frozen=True)
class Plain:
    sent: str
    """The value as SQL over bronze: untrimmed, and null or empty where it stands for null."""
    read: Callable[[Steps, str], Read]
    is_text: bool = True
    has_decimal_commas: bool = False
    """Its values may show a decimal comma that the contract does not declare."""


def plain_readings(sql: Dialect, source: Typed, column: Column) -> list[Plain]:
    """Returns the readings that may suit a column of numbers or times. The likeliest comes first."""
    if not (column.null_values or column.has_text_rules) and (typed := _of_typed(sql, source, column)):
        return [typed]
    spelled = source.spelling_of(column)
    return list(_numbers(sql, source, spelled) if column.kind in NUMBERS else _times(sql, source, spelled))


def _of_typed(sql: Dialect, source: Typed, column: Column) -> Plain | None:
    kind, target = source.type, named_type(column.type)
    is_exact = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale <= column.scale)
    if is_exact and column.kind in ("int", "long", "decimal"):
        return Plain(source.value, lambda _, number: Read(sql.try_cast(number, target)), is_text=False)
    if source.clock and column.kind == "timestamp" and (column.timezone or "UTC") == "UTC":
        last = sql.literal(datetime.max.replace(tzinfo=UTC))
        return Plain(source.clock, lambda _, time: Read(time, f"{time} > {last}"), is_text=False)
    return None


def _text(sql: Dialect, source: Typed, nulls: tuple[str, ...]) -> str:
    text = sql.as_text(source.value, source.type)
    # Values are trimmed before they are compared with these, so one with spaces around it matches nothing.
    nulls = tuple(each for each in nulls if each == each.strip(WHITE_SPACE))
    # As it is stored, a column with few distinct values has each of them cast only once.
    return f"CASE WHEN {sql.is_in(text, nulls)} THEN NULL ELSE {text} END" if nulls else text


def _misfits(sql: Dialect, text: str, pattern: str) -> str:
    return f"NOT {sql.matches(text, f'(?:{pattern})?')}"


def _prints_as(sql: Dialect, value: str, text: str) -> str:
    return f"{sql.cast(value, pa.string())} = {text}"


def _numbers(sql: Dialect, source: Typed, column: Column) -> Iterator[Plain]:
    nulls, places = column.null_values or (), plain_places(column)
    # A null with a comma stays odd, since it may show that the column has decimal commas.
    shown = [each for each in nulls if "," in each and is_undeclared(column)]
    sent = _text(sql, source, tuple(each for each in nulls if each not in shown))

    def reading(pattern: str, group: str = "", point: str = ".", symbol: str = "") -> Plain:
        def read(steps: Steps, text: str) -> Read:
            digits = text
            for old, new in ((symbol, ""), (group, ""), (point.strip("."), ".")):
                digits = f"replace({digits}, {sql.text(old)}, {sql.text(new)})" if old else digits
            value = steps.let(sql.try_cast(digits, named_type(column.type)))
            may_print = column.kind != "double" and not (symbol or (places and (group or point == ",")))
            return Read(value, _misfits(sql, text, pattern), _prints_as(sql, value, text) if may_print else "")

        if sign := re.escape(symbol):
            pattern = f"{sign} ?(?:{pattern})|-(?:{sign})?(?:{pattern})|-?(?:{pattern})(?: ?{sign})?"
        else:
            pattern = f"-?(?:{pattern})"
        pattern = pattern if column.kind == "double" else f"{pattern}|{_WORD}"
        return Plain(sent, read, has_decimal_commas=is_undeclared(column) and point == ",")

    def fraction(point: str, most: int) -> str:
        return rf"{re.escape(point)}\d{{1,{most}}}"

    def grouped(group: str) -> str:
        return rf"{LEAD}(?:{re.escape(group)}\d{{3}}){{1,4}}"

    # Which of a file's values were numbers already decides how a comma or a dot among them is read.
    is_text = (source.was_number, source.was_either) == ("FALSE", "FALSE") and source.type == pa.string()
    symbol = column.symbols[0] if column.symbols and len(column.symbols) == 1 and is_text else ""
    bare = plain_number(column, decimal_commas=False).removeprefix("-?")
    point, group = decimal_point(column), column.thousands_separator or ""
    if is_undeclared(column) or (point == "," and not is_text):
        yield reading(bare)
    else:
        whole = rf"\d{{1,15}}|{grouped(group)}" if group else r"\d{1,15}"
        yield reading(f"(?:{whole})(?:{fraction(point, places)})?" if places else whole, group, point, symbol)
    if is_undeclared(column) and not shown:
        # A lone comma or dot before three digits has two readings.
        if places or symbol:
            yield reading(f"{bare}|{grouped(',')}{fraction('.', places)}" if places else bare, ",", ".", symbol)
        if places and is_text:
            cents = fraction(",", min(places, 2))
            yield reading(rf"\d{{1,15}}(?:{cents})?|{grouped('.')}{cents}", ".", ",", symbol)


def _times(sql: Dialect, source: Typed, column: Column) -> Iterator[Plain]:
    sent, zone = _text(sql, source, column.null_values or ()), column.timezone or "UTC"

    def on_a_clock(steps: Steps, local: str, is_odd: str) -> Read:
        if column.kind == "date":
            return Read(sql.try_cast(local, pa.date32()), is_odd)
        if zone == "UTC":
            return Read(sql.instant(local, zone), is_odd)
        moment = steps.let(sql.instant(local, zone))
        return Read(moment, f"({is_odd} OR {sql.is_near_clock_change(local, moment, zone)})")

    def iso(steps: Steps, text: str) -> Read:
        in_utc = r"(?:Z|\+00(?::00)?)?" if column.kind == "timestamp" and zone == "UTC" else ""
        is_odd, is_date = _misfits(sql, text, plain_time(column) + in_utc), column.kind == "date"
        local = steps.let(f"TRY_CAST({text} AS {'DATE' if is_date else 'TIMESTAMP'})")
        # An engine also prints `infinity`, and years of five digits.
        is_printed = f"length({text}) = {10 if is_date else 19} AND {_prints_as(sql, local, text)}"
        return on_a_clock(steps, local, is_odd)._replace(is_as_printed=is_printed if is_date or in_utc else "")

    def with_offset(_: Steps, text: str) -> Read:
        return Read(sql.instant_with_offset(text), _misfits(sql, text, plain_time(column) + _OFFSET))

    def declared(written: str, earlier: Sequence[str], steps: Steps, text: str) -> Read:
        # The engine's parser is lenient, so the format's own pattern says which values count.
        fits, *others = (Format.declared(each, zone, column.locale).matches(sql, text) for each in (written, *earlier))
        local = steps.let(sql.strptime(text, expanded(written)))
        is_odd = f"({text} <> '' AND ({' OR '.join([f'NOT {fits}', f'{local} IS NULL', *others])}))"
        read = Read(local, is_odd) if "%z" in expanded(written) else on_a_clock(steps, local, is_odd)
        if column.kind == "date" and not earlier and re.fullmatch("(?:%[Yymd]|[-/.])+", written):
            # Unlike a pattern, this runs once for each distinct day.
            digits = re.sub("%.", "[0-9]" * 2, written.replace("%Y", "[1-9]" + "[0-9]" * 3))
            return read._replace(is_as_printed=f"{local} IS NOT NULL AND {text} GLOB {sql.text(digits)}")
        return read

    if not column.formats:
        yield from (Plain(sent, read) for read in ([iso] if column.kind == "date" else [iso, with_offset]))
    elif source.was_time == "FALSE" and sql.has_strptime:
        formats = [*takewhile(lambda each: each not in NAMED_FORMATS, column.formats)]
        simple = [place for place, each in enumerate(formats) if _is_simple(expanded(each), column)]
        yield from (Plain(sent, partial(declared, formats[place], formats[:place])) for place in simple)


def _is_simple(strftime: str, column: Column) -> bool:
    """Tells whether the engine's own parser reads a format as ours does. Only ours knows a locale's months."""
    letters = ("Yymd" if column.kind == "date" else "YymdHIMSfpz") + ("" if column.locale else "b")
    return re.fullmatch(rf"(?:%[{letters}]|[^%\d])+", strftime) is not None
