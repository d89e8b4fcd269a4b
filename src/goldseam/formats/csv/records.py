"""Splits text into records. This defines a CSV file's rows, and the engine's reader is held to it.

Python's `csv` module cannot do it: it does not tell `""` from an empty field, and it drops stray quotes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from goldseam.codes import LoadError
from goldseam.formats.base import unreadable

MAX_RECORD_LENGTH = 16_000_000


def too_long(name: str) -> LoadError:
    return unreadable(name, f"has a record longer than the limit of {MAX_RECORD_LENGTH // 1_000_000} MB")


Fields = list[str | None]

_QUOTED_TEXT = r'(?:[^"]++|"")*+'
_TO_CLOSING_QUOTE = re.compile(f'({_QUOTED_TEXT})"')


class Record(NamedTuple):
    line: int
    """Where it starts, counted from 1."""
    text: str
    """As sent, with its line end."""
    fields: Fields
    """An empty field is None unless it is quoted."""


def is_blank(fields: Fields) -> bool:
    return not any(field and field.strip(" \t") for field in fields)


class RecordSplitter:
    """A quote is special only where it opens a field, after at most one space; any other is part of the value."""

    def __init__(self, name: str, delimiter: str) -> None:
        self._name = name
        self._delimiter = delimiter
        mark = re.escape(delimiter)
        before, after = ("", "") if " " in delimiter else (" ?", " *")
        plain = f"[^{mark}]*" if len(delimiter) == 1 else f"(?:(?!{mark}).)*"
        closed = rf'{before}(")({_QUOTED_TEXT})"{after}(?={mark}|\Z)'
        self._field = re.compile(rf'{mark}(?:{closed}|{before}("{_QUOTED_TEXT})\Z|({plain}))')
        self._field_end = re.compile(rf"{after}(?={mark}|[\r\n]|\Z)")

    def split(self, lines: Iterator[str], first_line: int = 1) -> Iterator[Record]:
        delimiter = self._delimiter
        numbered = enumerate(lines, first_line)
        for number, line in numbered:
            if '"' in line:
                yield self._with_quotes(number, line, numbered)
            else:
                yield Record(number, line, [field or None for field in line.rstrip("\r\n").split(delimiter)])

    def _with_quotes(self, start: int, line: str, lines: Iterator[tuple[int, str]]) -> Record:
        fields: Fields = []
        taken, rest, room = [line], self._delimiter + line, MAX_RECORD_LENGTH - len(line)
        while True:
            bare = rest.rstrip("\r\n")
            found = self._field.findall(bare)
            still_open = found.pop()[2] if found and found[-1][2] else None
            fields += [inside.replace('""', '"') if quote else plain or None for quote, inside, _, plain in found]
            if still_open is None:
                return Record(start, "".join(taken), fields)
            opened = len(taken)
            inside, rest = self._to_closing_quote(start + opened - 1, lines, taken, room)
            room -= sum(map(len, taken[opened:]))
            line_end = taken[opened - 1][len(taken[opened - 1].rstrip("\r\n")) :]
            fields.append((still_open[1:] + line_end + inside).replace('""', '"'))

    def _to_closing_quote(
        self, opened_on: int, lines: Iterator[tuple[int, str]], taken: list[str], room: int
    ) -> tuple[str, str]:
        """Adds lines to `taken` until the quote closes. Returns their text inside the quote, and after it."""
        first = len(taken)
        for _, line in lines:
            room -= len(line)
            if room < 0:
                raise too_long(f"{self._name}, from the quote that opens on line {opened_on:,},")
            taken.append(line)
            if closing := _TO_CLOSING_QUOTE.match(line):
                if not (end := self._field_end.match(line, closing.end())):
                    break
                return "".join(taken[first:-1]) + closing[1], line[end.end() :]
        raise unreadable(self._name, f"has a quote that opens on line {opened_on:,} and is never closed")
