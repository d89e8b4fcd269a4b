"""Finds the figures in a line of a trailer or a control file."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from goldseam.config.names import normalize

Pairs = Sequence[tuple[str, str]]
"""Fields with their names, in the order in which they were written."""

_DELIMITERS = "\t|;,^~"
_NUMBER = r"[-+(\u2212]?(?:\d+(?:[.,'\u2019]\d+|[ \xa0\u202f]\d{3}(?!\d))*|\.\d+)[-)]?"
_NAME = r"(?<![\w.-])([^\W\d][\w .-]{0,80}+)\"?\s*[=:]"
_PAIR = re.compile(rf"{_NAME}\s*\"?[$€£]? ?({_NUMBER})")


def is_number(text: str) -> bool:
    return re.fullmatch(rf"[$€£]? ?{_NUMBER} ?[$€£]?", text) is not None


def split(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        return [field.strip(' "') for field in line.split(delimiter)]
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def delimiter_in(line: str) -> str:
    return next((each for each in _DELIMITERS if each in line), " ")


def named(line: str) -> list[tuple[str, str]]:
    """Returns the numbers that a line writes as `name=3` or `name: 3`."""
    pieces = line.split(",") if re.search(rf",{_NAME}", line) else [line]
    return [pair for piece in pieces for pair in _PAIR.findall(piece)]


def labeled(fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each number with the field before it, as in `record_count,3`."""
    return ((name, value) for name, value in pairwise(fields) if is_number(value) and not is_number(name))


def values_of(name: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Returns the distinct values under a name. Failing that, those whose name ends in it, as `TRAILER rows` does."""
    wanted, known = normalize(name), [(normalize(key), value) for key, value in pairs]
    exact = [value for key, value in known if key.replace("_", "") == wanted.replace("_", "")]
    return list(dict.fromkeys(exact or (value for key, value in known if key.endswith(f"_{wanted}"))))


def by_place(field: str, line: str, fields: Sequence[str]) -> str | None:
    """Returns the field with this number, or the characters in this range. None if `field` is a name."""
    if characters := re.fullmatch(r"(\d+)-(\d+)", field):
        return line[max(int(characters[1]) - 1, 0) : int(characters[2])].strip()
    return "".join(fields[int(field) - 1 : int(field)]) if field.isdecimal() else None
