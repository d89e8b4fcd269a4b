"""Parses text to numbers, exactly or not at all.

The plainest spelling is cast at once. Any other is first rewritten as `-1234.5`, then checked to fit.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from goldseam.config.contract import LOOKALIKE, Column
from goldseam.contracts.parse.steps import AMBIGUOUS, Parsed, Steps, first_of
from goldseam.engines.dialect import Dialect
from goldseam.engines.types import named_type

_SIGN = "[+-]?"
_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
LEAD = r"[1-9]\d{0,2}"
_SPACES = "[ \xa0\u202f\u2009]"
_OTHER_GROUPING = "[ \xa0\u202f\u2009'’]"
_LONE_COMMA = rf"{_SIGN}{LEAD},\d{{3}}"
_LONE_DOT = rf"{_SIGN}{LEAD}\.\d{{3}}"
_NOT_FINITE = rf"(?i:nan|{_SIGN}inf(?:inity)?)"
# How a spreadsheet saves a long id once it has lost the last digits.
_SHORTENED_ID = r"\d[.,]\d+E\+\d\d"


def _fraction(point: str) -> str:
    return rf"(?:\d+(?:{point}\d*)?|{point}\d+){_EXPONENT}"


def _grouped(separator: str, point: str) -> str:
    # The second form is the Indian one, 12,34,567.
    groups = rf"(?:{LEAD}(?:{separator}\d{{3}})+|[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}})"
    return rf"{groups}(?:{point}\d+)?"


def shows_decimal_comma(sql: Dialect, text: str) -> str:
    """Tests whether a value's comma can only be a decimal comma, or its dots can only group thousands."""
    comma = sql.matches(text, r"[^,]*,(?:\d{1,2}|\d{4,})\D*|(?:\D*0?|.*\d{4}|.*\d\D\d{3}),\d{3}\D*")
    grouped = sql.matches(text, r".*,.*[.,].*")
    dots = sql.matches(text, rf"\D*{LEAD}(?:\.\d{{3}}){{2,}}\D*")
    return f"CASE WHEN {text} LIKE '%,%' THEN {comma} AND NOT {grouped} ELSE {dots} END"


def is_undeclared(column: Column) -> bool:
    return column.decimal_separator is None and column.thousands_separator is None


class Mark(NamedTuple):
    """An undeclared separator that a column reads one way, though the other would fit too."""

    sign: str
    doubtful: str
    """The pattern of the values that load, and would be a thousand times off under the other reading."""
    settling: str
    """The pattern of the values that rule the other reading out."""


def doubtful_mark(column: Column) -> Mark | None:
    if column.kind == "decimal" and column.scale < 3:
        places = r"\d{3}" if column.round else rf"\d{{{column.scale}}}0{{{3 - column.scale}}}"
        point = r"[^.]*\.(?:\d{1,2}|\d{4,})\D*|(?:\D*0?|[^.]*\d{4}|[^.]*\d\D\d{3})\.\d{3}\D*"
        return Mark(".", rf"[-+(−]?{LEAD}\.{places}[-)]?", point)
    if column.kind in ("int", "long") and column.round:
        return Mark(",", rf"[-+(−]?{LEAD},(?:[1-9]\d\d|0[1-9]\d|00[1-9])[-)]?", r".*\d,\d{3}[.,]\d.*")
    return None


def parse_number(sql: Dialect, steps: Steps, text: str, column: Column, *, decimal_commas: str | None) -> Parsed:
    """Parses a number. `decimal_commas` is true in the rows whose file shows an undeclared decimal comma."""
    is_plain = sql.matches(text, plain_number(column, decimal_commas=bool(decimal_commas)))
    bare = _sign_first(sql, without_symbols(sql, text, column))
    odd = steps.let(f"CASE WHEN {is_plain} THEN NULL ELSE {bare} END")
    cases = _any_spelling(sql, odd, column, decimal_commas) if is_undeclared(column) else _declared(sql, odd, column)
    if column.kind == "double":
        cases.append((sql.matches(odd, _NOT_FINITE), odd))
    number = steps.let(first_of([(f"{odd} IS NULL", "NULL"), *cases]))
    target = named_type(column.type)
    value = first_of(
        [(f"{odd} IS NULL", sql.try_cast(text, target)), (_fits(sql, number, column), _cast(sql, number, target))]
    )
    return Parsed(value, f"{number} = {AMBIGUOUS}")


def decimal_point(column: Column) -> str:
    return column.decimal_separator or ("," if column.thousands_separator == "." else ".")


def plain_places(column: Column) -> int:
    return {"double": 17, "decimal": column.scale}.get(column.kind, 0)


def plain_number(column: Column, *, decimal_commas: bool) -> str:
    places = plain_places(column)
    if decimal_commas or decimal_point(column) != "." or not places:
        return r"-?\d{1,15}"
    return rf"-?\d{{1,15}}(?:\.\d{{1,{places}}})?"


def without_symbols(sql: Dialect, text: str, column: Column) -> str:
    """Takes one of the column's symbols from either side of a number, and leaves its sign or parentheses."""
    if not column.symbols:
        return text
    symbol = f"{_SPACES}*{any_symbol(column.symbols)}{_SPACES}*"
    return sql.substitute(text, rf"^(?:([-+(−]?){symbol}(.+)|(.+?){symbol}([-)]?))$", r"\1\2\3\4")


def any_symbol(symbols: Iterable[str]) -> str:
    # In `Rs.500`, the dot is no decimal point.
    longest_first = sorted(symbols, key=len, reverse=True)
    return "(?:" + "|".join(re.escape(each) + r"\.?" * each[-1].isalpha() for each in longest_first) + ")"


def _sign_first(sql: Dialect, text: str) -> str:
    """Rewrites accountants' `(12.50)` and `12.50-`, and the typographic minus, as `-12.50`."""
    return sql.substitute(text, r"^(?:\((\d.*)\)|(\d.*)-|−(.*))$", r"-\1\2\3")


def _rewritten(sql: Dialect, text: str, point: str) -> str:
    digits = sql.substitute(text, rf"[^\deE+\-{point}]", "")
    return digits if point == "." else f"replace({digits}, ',', '.')"


def _declared(sql: Dialect, text: str, column: Column) -> list[tuple[str, str]]:
    point = re.escape(decimal_point(column))
    forms = [_fraction(point)]
    if separator := column.thousands_separator:
        forms.append(_grouped({" ": _SPACES, "'": "['’]"}.get(separator, re.escape(separator)), point))
    return [(sql.matches(text, f"{_SIGN}(?:{'|'.join(forms)})"), _rewritten(sql, text, decimal_point(column)))]


def _any_spelling(sql: Dialect, text: str, column: Column, decimal_commas: str | None) -> list[tuple[str, str]]:
    is_whole = column.kind in ("int", "long")
    # As a whole number, 1,234 can only be 1234, but 1,000 can also be 1.
    cases = [(sql.matches(text, rf"{_SIGN}{LEAD},000|{_LONE_DOT}" if is_whole else _LONE_COMMA), AMBIGUOUS)]
    if decimal_commas:
        cases.append((f"{decimal_commas} AND {sql.matches(text, f'{_LONE_COMMA}|{_LONE_DOT}')}", AMBIGUOUS))
    cases += [(sql.matches(text, _SHORTENED_ID), "NULL")] if is_whole else []
    for point, other in ((".", ","), (",", r"\.")):
        escaped = re.escape(point)
        forms = "|".join((_fraction(escaped), _grouped(other, escaped), _grouped(_OTHER_GROUPING, escaped)))
        cases.append((sql.matches(text, f"{_SIGN}(?:{forms})"), _rewritten(sql, text, point)))
    return cases


def _cast(sql: Dialect, number: str, target: pa.DataType) -> str:
    if pa.types.is_integer(target):
        number = sql.try_cast(number, pa.decimal128(38, 0))
    return sql.try_cast(number, target)


def _fits(sql: Dialect, number: str, column: Column) -> str:
    if column.kind == "double":
        return _fits_double(sql, number, bool(column.round))
    if column.round:
        return "TRUE"
    is_zero = sql.matches(number, r"[^1-9eE]*(?:[eE].*)?")
    return f"({is_zero} OR {_places(sql, number)} <= {column.scale})"


def _places(sql: Dialect, number: str) -> str:
    """Counts the decimal places that a number needs. It is 0 or less for a whole one."""
    digits = sql.substitute(number, r"^[^.eE]*\.?(\d*?)0*(?:[eE].*)?$", r"\1")
    return f"length({digits}) - {_exponent(sql, number)}"


def _exponent(sql: Dialect, number: str) -> str:
    return f"coalesce({sql.try_cast(sql.substitute(number, '^[^eE]*[eE]?', ''), pa.int32())}, 0)"


def _fits_double(sql: Dialect, number: str, rounds: bool) -> str:
    value = sql.try_cast(number, pa.float64())
    cases = [
        (sql.matches(number, _NOT_FINITE), "TRUE"),
        (f"abs({value}) = {sql.cast(sql.text('Infinity'), pa.float64())}", "FALSE"),
    ]
    if not rounds:
        # Past 2^53 a double skips whole numbers, so a long id would become its neighbour.
        whole = sql.try_cast(sql.try_cast(number, pa.decimal128(38, 0)), pa.int64())
        cases.append((f"{value} = 0", sql.matches(number, r"[^1-9eE]*(?:[eE].*)?")))
        # Spark casts 2^63 to the greatest long.
        is_exact = f"{value} < {2**63}e0 AND {sql.try_cast(value, pa.int64())} = {whole}"
        # One such as 6.02e23 does not claim to know its last digits.
        written = sql.substitute(number, r"^[^.eE]*\.?(\d*).*$", r"\1")
        is_whole = f"{_places(sql, number)} <= 0 AND length({written}) >= {_exponent(sql, number)}"
        cases.append((f"abs({value}) >= {2**53}e0 AND {is_whole}", is_exact))
    return first_of(cases, "TRUE")


def respelled(sql: Dialect, number: str, column: Column) -> str:
    """Rewrites the text of a true number, so that it has just that reading under the column's separators."""
    if decimal_point(column) == ",":
        return f"replace({number}, '.', ',')"
    return first_of([(sql.matches(number, LOOKALIKE), f"{number} || '0'")], number)
