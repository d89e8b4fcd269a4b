"""Guesses the types of a text column from examples. The contract's own parsers then decide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

_NULL_WORDS = {"na", "n/a", "#n/a", "null", "(null)", "none", "\\n", "-", "--", ".", "?"}
_CODE = re.compile(r"0\d[\d ]*|\+\d[\d ]{7,}|\d{19,}|\d+[eE]\d+")
_NUMBER = re.compile(r"[-+(\u2212]?[\d.,'\u2019\s]+(?:[eE][-+]?\d+)?[-)]?|[-+]?(?i:nan|inf|infinity)")
_NUMERIC_DAY = re.compile(
    r"\d\d?([-/])\d\d?\1(\d\d|\d{4})(?!\d)|(?:\d\d?(\.)\d\d?\.(\d{4})|\d\d(\.)\d\d\.(\d\d))(?!\d)"
)
_OTHER_DAYS = {
    r"\d{4}([-/.])\d\d?\1\d\d?": r"%Y\1%m\1%d",
    r"\d\d?([- /])[A-Za-z]{3}\1\d\d(?!\d)": r"%d\1%b\1%y",
}
_CLOCK = re.compile(r"(\.?(?:T|,? )?)(?:\d\d?:\d\d(:\d\d)?([.,]\d+)?(?:( ?)((?i:[ap]m)))?(?:( ?)(Z|UTC|[+-][\d:]+))?)?")
_GROUPINGS = {" ": r"\s", "'": r"['\u2019]"}


@dataclass(frozen=True)
class Guess:
    keys: dict[str, object] = field(default_factory=lambda: {"type": "string"})
    """The column's keys in a contract."""
    comment: str = ""
    reading: str = ""
    """Set where a rival guess would give other values for the same text."""


def is_code(examples: Sequence[str]) -> bool:
    """Tells whether some example has digits that a number would not keep as they are."""
    return any(map(_CODE.fullmatch, examples))


def guesses(examples: Sequence[str], *, european: bool) -> list[Guess]:
    """Returns the possible types, likeliest first. `european` puts the decimal comma before the decimal point."""
    nulls = sorted(example for example in examples if example.lower() in _NULL_WORDS)
    values = [example for example in examples if example not in nulls]
    if not values or is_code(values):
        return []
    found = [*_booleans(values), *_numbers(values, european), *_times(values)]
    return [replace(guess, keys=guess.keys | {"null_values": nulls}) for guess in found] if nulls else found


def _booleans(values: Sequence[str]) -> Iterator[Guess]:
    words = {value.lower() for value in values}
    # A lone F, N or NO is more often a code, and 0 and 1 are more often counts.
    if len(words) <= 6 and any(map(str.isalpha, words)) and (len(words) > 1 or words <= {"true", "false", "yes"}):
        yield Guess({"type": "boolean"})


def _numbers(values: Sequence[str], european: bool) -> Iterator[Guess]:
    numbers = [value for value in values if _NUMBER.fullmatch(value)]
    if len(numbers) * 2 < len(values) or not numbers:
        return
    text = "".join(numbers)
    grouping = next((mark for mark, pattern in _GROUPINGS.items() if re.search(pattern, text)), None)
    points = ".," if "," in text or "." in text else "."
    for point in reversed(points) if european else points:
        other = "," if point == "." else "."
        thousands = other if other in text else grouping
        keys: dict[str, object] = {"type": _number_type(numbers, point)}
        keys |= {"decimal_separator": point} if point == "," and point in text else {}
        keys |= {"thousands_separator": thousands} if thousands else {}
        meaning = f'"{other}" groups thousands' if other in text else f'"{point}" is the decimal mark'
        yield Guess(keys, meaning if len(keys) > 1 else "", meaning)


def _number_type(numbers: Sequence[str], point: str) -> str:
    digits = [[len(re.findall(r"\d", side)) for side in number.partition(point)[::2]] for number in numbers]
    whole, places = map(max, zip(*digits, strict=True))
    if any(re.search("[a-zA-Z]", number) for number in numbers) or places > 9 or whole + places > 38:
        return "double"
    if not places and whole <= 18:
        return "long"
    return f"decimal({18 if whole + places <= 16 else 38},{places})"


def _times(values: Sequence[str]) -> Iterator[Guess]:
    if sum(len(re.findall(r"\d+", value)) > 1 and 6 <= len(value) < 45 for value in values) * 2 < len(values):
        return
    kind = "timestamp" if any(":" in value for value in values) else "date"
    is_zoned = all(re.search(r":\d\d[.,\d]* ?(?:Z|UTC|GMT|[+-][\d:]+)$", value) for value in values)
    comment = "" if kind == "date" or is_zoned else "taken as UTC; set `timezone` if it is local time"
    if any(_NUMERIC_DAY.match(value) or re.match(r"\d\d?([- /])[A-Za-z]{3}\1\d\d(?!\d)", value) for value in values):
        # Declared even where this file has one reading: the next one may hold 03/04.
        declared = {
            reading: sorted({pattern for value in values if (pattern := _format(value, order))})
            for reading, order in (("day first", ("%d", "%m")), ("month first", ("%m", "%d")))
        }
        has_rival = declared["day first"] != declared["month first"]
        for reading, formats in declared.items():
            if formats:
                yield Guess({"type": kind, "formats": formats}, comment, reading if has_rival else "")
    yield Guess({"type": kind}, comment)


def _format(value: str, order: tuple[str, str]) -> str | None:
    if day := _NUMERIC_DAY.match(value):
        separator, year = filter(None, day.groups())
        pattern = separator.join((*order, "%Y" if len(year) == 4 else "%y"))
    else:
        matches = ((re.match(shape, value), template) for shape, template in _OTHER_DAYS.items())
        day, pattern = next(((match, match.expand(template)) for match, template in matches if match), (None, ""))
    if not day or not (clock := _CLOCK.fullmatch(value, day.end())):
        return None
    joint, seconds, fraction, before_half, half, before_zone, zone = clock.groups()
    if ":" not in clock[0]:
        return pattern + joint
    pieces = [
        "%I:%M" if half else "%H:%M",
        seconds and ":%S",
        fraction and f"{fraction[0]}%f",
        half and f"{before_half}%p",
        zone and f"{before_zone}%z",
    ]
    return pattern + joint + "".join(filter(None, pieces))
