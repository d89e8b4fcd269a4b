"""Guesses the keys that would read some texts, for a draft and for a reject. The contract's own parsers then decide.

A guess holds only words from the lists below and punctuation, so it shows nothing of a sensitive value.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from goldseam.config import locales
from goldseam.contracts.parse.booleans import ENGLISH

LONGEST = 60
"""No longer text is taken for an amount or a time."""

_NULL_WORDS = {"na", "n/a", "n.a.", "#n/a", "null", "(null)", "none", "nil", "\\n", "-", "--", ".", "?"}
_CODE = re.compile(r"0\d[\d ]*|\+\d[\d ]{7,}|\d{19,}|\d+[eE]\d+")
_NUMBER = re.compile(r"[-+(\u2212]?[\d.,'\u2019\s]*\d[.,]?(?:[eE][-+]?\d+)?[-)]?|[-+]?(?i:nan|inf|infinity)")
_BESIDE = re.compile(
    r"([-+(\u2212]?)\s*([^\d\s(+\u2212-]*?)\s*([-+(\u2212]?[.,]?\d(?:.*\d)?[-)]?)\s*([^\d\s)-]*)\s*([-)]?)"
)
_CURRENCY_WORDS = {"kr", "Kr", "zł", "Kč", "Ft", "Fr", "lei", "Rs", "Rp", "руб", "лв", "円", "元"}
_GROUPINGS = {" ": r"\s", "'": r"['\u2019]"}


@dataclass(frozen=True)
class Guess:
    keys: dict[str, object] = field(default_factory=lambda: {"type": "string"})
    """The column's keys in a contract."""
    comment: str = ""
    """It starts with `AMBIGUOUS:` where only the user can know."""
    reading: str = ""
    """Set where a rival guess would give other values for the same text."""


def null_words(examples: Collection[str]) -> list[str]:
    return sorted({example for example in examples if example.lower() in _NULL_WORDS})


def is_code(examples: Sequence[str]) -> bool:
    """Tells whether some example has digits that a number would not keep as they are."""
    return any(map(_CODE.fullmatch, examples))


def booleans(values: Sequence[str]) -> Iterator[Guess]:
    words = {value.lower() for value in values}
    for language, (true, false) in {"": ENGLISH, **locales.BOOLEANS}.items():
        # A lone F, NO or ja is more often a code, S and N are directions, and 0 and 1 are counts.
        known = {word for word in (*true, *false) if not language or len(word) > 1 or word in "jn"}
        is_evident = (words & {*true} and words & {*false}) or all(len(word) > 3 or word == "yes" for word in words)
        are_countries = language and all(len(value) == 2 and value.isupper() for value in values)
        if words <= known and is_evident and not are_countries and any(map(str.isalpha, words)):
            yield Guess({"type": "boolean", **({"locale": language} if language else {})})
            return


def without_symbol(value: str) -> tuple[str, str]:
    """Splits an amount into its number and its currency or per cent sign, if it has one."""
    if len(value) > LONGEST or not (match := _BESIDE.fullmatch(value)) or bool(match[2]) == bool(match[4]):
        return value, ""
    symbol, number = (match[2] or match[4]).removesuffix("."), match[1] + match[3] + match[5]
    is_sign = symbol == "%" or (re.fullmatch("[A-Z]{0,2}.", symbol) and unicodedata.category(symbol[-1]) == "Sc")
    # TOP10 is no amount of pa'anga.
    is_amount = re.search(r"[\s.,]", value) or not symbol.isascii()
    is_word = is_amount and (symbol in _CURRENCY_WORDS or locales.is_currency(symbol))
    return (number, symbol) if is_sign or is_word else (value, "")


def symbols_of(values: Sequence[str]) -> list[str]:
    return sorted({without_symbol(value)[1] for value in values} - {""})


def numbers(values: Sequence[str], *, european: bool) -> Iterator[Guess]:
    """Yields the likelier decimal mark first, which is the comma if `european`. Two currencies are no one number."""
    found = [number for number, _ in map(without_symbol, values) if _NUMBER.fullmatch(number)]
    if not found or len(symbols := symbols_of(values)) > 1:
        return
    text = "".join(found)
    grouping = next((mark for mark, pattern in _GROUPINGS.items() if re.search(pattern, text)), None)
    points = ".," if "," in text or "." in text else "."
    for point in reversed(points) if european else points:
        other = "," if point == "." else "."
        thousands = other if other in text else grouping
        keys: dict[str, object] = {"type": _number_type(found, point)}
        keys |= {"decimal_separator": point} if point == "," and point in text else {}
        keys |= {"thousands_separator": thousands} if thousands else {}
        meaning = f'"{other}" groups thousands' if other in text else f'"{point}" is the decimal mark'
        comment = "12.5% is read as 12.5" if symbols == ["%"] else meaning if len(keys) > 1 else ""
        yield Guess(keys | ({"symbols": symbols} if symbols else {}), comment, meaning)


def _number_type(found: Sequence[str], point: str) -> str:
    digits = [[len(re.findall(r"\d", side)) for side in number.partition(point)[::2]] for number in found]
    whole, places = map(max, zip(*digits, strict=True))
    if any(re.search("[a-zA-Z]", number) for number in found) or places > 9 or whole + places > 38:
        return "double"
    if not places and whole <= 18:
        return "long"
    return f"decimal({18 if whole + places <= 16 else 38},{places})"
