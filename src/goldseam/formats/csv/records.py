"""Splits text into records. This defines a CSV file's rows, and Arrow's and Spark's readers are held to it.

Python's `csv` module cannot do it: it does not tell `""` from an empty field, and it drops stray quotes.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from goldseam.codes import LoadError
from goldseam.formats.base import unreadable
from goldseam.formats.csv.escapes import Escapes

MAX_RECORD_LENGTH = 16_000_000

_IF_MEANT = (
    'If quotes are plain text in it, set `read: {quote: ""}`; if a backslash escapes them, `read: {escape: "\\\\"}`'
)


def too_long(name: str) -> LoadError:
    return unreadable(name, f"has a record longer than the limit of {MAX_RECORD_LENGTH // 1_000_000} MB")


Fields = list[str | None]


class Record(NamedTuple):
    line: int
    """Where it starts, counted from 1."""
    text: str
    """As sent, with its line end."""
    fields: Fields
    """An empty field is None unless it is quoted."""

    @property
    def height(self) -> int:
        """Returns how many lines it takes."""
        return len(self.text.encode().splitlines()) or 1


def is_blank(fields: Fields) -> bool:
    return not "".join(filter(None, fields)).strip(" \t")


@dataclass(frozen=True)
class Dialect:
    """How a file sets its fields apart."""

    delimiter: str
    quote: str = '"'
    """Empty where nothing is quoted."""
    escape: str = ""
    has_line_feeds: bool = True
    """Where lines end with LF, a file with escapes holds a lone CR as data, since MySQL does not escape it."""

    @property
    def is_standard(self) -> bool:
        """Tells whether an engine's reader can be trusted with it."""
        return self.has_plain_delimiter and self.quote == '"' and not self.escape

    @property
    def has_plain_delimiter(self) -> bool:
        return len(self.delimiter.encode()) == 1 and self.delimiter not in " \0"

    @cached_property
    def escapes(self) -> Escapes | None:
        return Escapes(self.escape, self.delimiter[0] + self.quote) if self.escape else None


class RecordSplitter:
    """A quote is special only where it opens a field, after at most one space; any other is part of the value."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self._name = name
        self.dialect = dialect
        self._delimiter = delimiter = dialect.delimiter
        self._quote = dialect.quote
        mark, quote = re.escape(delimiter), re.escape(dialect.quote or '"')
        before, after = ("", "") if " " in delimiter else (" ?", " *")
        plain = f"[^{mark}]*" if len(delimiter) == 1 else f"(?:(?!{mark}).)*"
        inside = f"(?:[^{quote}]++|{quote}{quote})*+"
        closed = rf"{before}({quote})({inside}){quote}{after}(?={mark}|\Z)"
        self._field = re.compile(rf"{mark}(?:{closed}|{before}({quote}{inside})\Z|({plain}))", re.DOTALL)
        self._field_end = re.compile(rf"{after}(?={mark}|[\r\n]|\Z)")
        self._closing = re.compile(f"({inside}){quote}")

    def split(self, lines: Iterator[str], first_line: int = 1) -> Iterator[Record]:
        numbered = enumerate(lines, first_line)
        if not (escapes := self.dialect.escapes):
            return self._records(numbered)
        return (
            Record(number, escapes.as_sent(text), list(map(escapes.value, fields)))
            for number, text, fields in self._records(self._masked(numbered, escapes))
        )

    def is_blank(self, record: Record) -> bool:
        """Tells whether a record is no row. One of escaped nulls or blanks is a row."""
        return is_blank(record.fields) and not (self.dialect.escape and self.dialect.escape in record.text)

    def first_filled(self, lines: Iterable[str], first_line: int, most: int) -> tuple[list[Record], LoadError | None]:
        """Returns the first records that are not blank, and what stopped that short. The lines may be a sample."""
        records: list[Record] = []
        try:
            found = self.split(iter(lines), first_line)
            records.extend(islice((record for record in found if not self.is_blank(record)), most))
        except LoadError as cause:
            return records, cause
        return records, None

    def _masked(self, lines: Iterator[tuple[int, str]], escapes: Escapes) -> Iterator[tuple[int, str]]:
        """Hides each line's escapes, and joins it to the next where its line break is data."""
        ends = ("\n",) if self.dialect.has_line_feeds else ("\n", "\r")
        for number, line in lines:
            pieces, length = [escapes.masked(line)], len(line)
            while not self._ends(pieces[-1], ends, escapes) and (following := next(lines, None)):
                pieces.append(escapes.masked(following[1]))
                if (length := length + len(following[1])) > MAX_RECORD_LENGTH:
                    raise too_long(f"{self._name}, from line {number:,},")
            yield number, "".join(pieces)

    @staticmethod
    def _ends(masked: str, ends: tuple[str, ...], escapes: Escapes) -> bool:
        # Among CRLF lines, MySQL escapes only the CR of a line break.
        return masked.endswith(ends) and not (len(masked) > 1 and escapes.as_sent(masked[-2]) == f"{escapes.escape}\r")

    def _records(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        delimiter, quote = self._delimiter, self._quote
        for number, line in lines:
            if quote and quote in line:
                yield self._with_quotes(number, line, lines)
            else:
                yield Record(number, line, [field or None for field in line.rstrip("\r\n").split(delimiter)])

    def _with_quotes(self, start: int, line: str, lines: Iterator[tuple[int, str]]) -> Record:
        fields: Fields = []
        quote, pair = self._quote, self._quote * 2
        taken, rest, room = [line], self._delimiter + line, MAX_RECORD_LENGTH - len(line)
        while True:
            bare = rest.rstrip("\r\n")
            found = self._field.findall(bare)
            still_open = found.pop()[2] if found and found[-1][2] else None
            fields += [inside.replace(pair, quote) if opening else plain or None for opening, inside, _, plain in found]
            if still_open is None:
                return Record(start, "".join(taken), fields)
            opened = len(taken)
            inside, rest = self._to_closing_quote(start + opened - 1, lines, taken, room)
            room -= sum(map(len, taken[opened:]))
            line_end = taken[opened - 1][len(taken[opened - 1].rstrip("\r\n")) :]
            fields.append((still_open[1:] + line_end + inside).replace(pair, quote))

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
            if closing := self._closing.match(line):
                if not (end := self._field_end.match(line, closing.end())):
                    break
                return "".join(taken[first:-1]) + closing[1], line[end.end() :]
        raise unreadable(self._name, f"has a quote that opens on line {opened_on:,} and is never closed. {_IF_MEANT}")
