"""Finds the strings, brackets and records in a block of JSON text, by operations on whole arrays.

What is found is right for valid JSON. Whether a record is valid is for `blocks.py` to prove.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goldseam.formats.values.buffers import Integers, Mask, strings_at

Bytes = NDArray[np.uint8]

BLOCK_SIZE = 2 * 2**20

# A search for the next or last byte that is not blank ends here, at either end of the text.
_PADDING = bytes(4)
_LONGEST_BLANK = 64


class Spans(NamedTuple):
    """Stretches of a text, in order. Each ends before its end."""

    starts: Integers
    ends: Integers


class Tokens:
    """UTF-8 text that starts outside any string, and has no carriage return."""

    def __init__(self, data: bytes) -> None:
        self.data = data + _PADDING
        self.bytes: Bytes = np.frombuffer(self.data, np.uint8)
        self.escapes = _escapes(self.bytes) if b"\\" in data else np.arange(0)
        """Where the backslashes are that start an escape."""
        is_quote = self.bytes == ord('"')
        is_quote[self.escapes + 1] = False
        self.quotes: Integers = np.flatnonzero(is_quote)

    def lines(self) -> Spans:
        """Returns the lines, which all end with LF. Forgets the quotes of one that leaves a string open."""
        ends = np.flatnonzero(self.bytes == ord("\n"))
        counts = np.diff(np.searchsorted(self.quotes, ends), prepend=0)
        if (is_open := counts % 2 == 1).any():
            self.quotes = self.quotes[np.repeat(~is_open, counts)]
        return Spans(np.append(0, ends[:-1] + 1), ends)

    def items(self) -> Spans:
        """Returns the items of the list in which the text starts, up to the last object or list that it holds whole.

        A span ends with an object or a list, and has the plain values before that too.
        """
        places, depths = self.brackets
        inside = np.argmax(np.append(depths, -1) < 0)
        ends = places[:inside][depths[:inside] == 0] + 1
        commas, found = self.skip_blanks(ends[:-1])
        count = np.argmax(np.append(found, 0) != ord(",")) + 1
        spans = Spans(np.append(0, commas + 1)[: min(count, len(ends))], ends[:count])
        self.quotes = self.quotes[: np.searchsorted(self.quotes, spans.ends.max(initial=0))]
        return spans

    @cached_property
    def brackets(self) -> tuple[Integers, Integers]:
        """Returns where the brackets outside strings are, and how many are open after each."""
        curly = self.bytes | 0x20
        places = np.flatnonzero((curly == ord("{")) | (curly == ord("}")))
        places = places[np.searchsorted(self.quotes, places) % 2 == 0]
        return places, np.cumsum(np.where(is_opener(curly[places]), 1, -1))

    def depths(self, places: Integers, spans: Spans) -> Integers:
        """Returns how many brackets of its own span are open at each place."""
        brackets, depths = self.brackets
        depths = np.append(0, depths)
        before = depths[np.searchsorted(brackets, spans.starts)]
        return _spread(depths, np.append(0, brackets), places) - _spread(before, spans.starts, places)

    def skip_blanks(self, places: Integers, step: int = 1) -> tuple[Integers, Bytes]:
        """Moves each place on, or back, to a byte that is not blank, if one is near. Returns those bytes too."""
        found = self.bytes[places]
        for _ in range(_LONGEST_BLANK):
            blanks = is_blank(found)
            if not blanks.any():
                break
            places = places + blanks if step > 0 else places - blanks
            found = self.bytes[places]
        return places, found

    def texts(self, spans: Spans) -> pa.Array:
        """Returns the text of span `n` at place `2n`, without copying it. The odd places have the gaps."""
        offsets = np.full(2 * len(spans.starts) + 1, len(self.data), np.int32)
        offsets[:-1:2], offsets[1::2] = spans
        return strings_at(self.data, offsets)


@dataclass(frozen=True)
class Block:
    """Whole records, still as text."""

    scan: Callable[[], tuple[Tokens, Spans]]
    """Finds them. Any thread may call it."""

    @classmethod
    def of_lines(cls, data: bytes) -> Self:
        def scan() -> tuple[Tokens, Spans]:
            if not data.isascii():
                strings_at(data, np.array([0, len(data)])).validate(full=True)
            lines = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
            tokens = Tokens(lines if lines.endswith(b"\n") else lines + b"\n")
            spans = tokens.lines()
            if len(data) > 3 * BLOCK_SIZE:
                # With no strings, every line is handed back. A very long one would take many times its size here.
                tokens.quotes = np.arange(0)
            return tokens, spans

        return cls(scan)

    @classmethod
    def of_items(cls, text: str) -> tuple[Self, int]:
        """Cuts a block from the start of a list's items, and counts its characters."""
        data = text.encode()
        tokens = Tokens(data)
        items = tokens.items()
        return cls(lambda: (tokens, items)), len(text) - len(data[items.ends.max(initial=0) :].decode())


def is_blank(found: Bytes) -> Mask:
    blanks: Mask = (found == ord(" ")) | (found == ord("\n")) | (found == ord("\t"))
    return blanks


def is_opener(found: Bytes) -> Mask:
    openers: Mask = (found | 0x20) == ord("{")
    return openers


def _escapes(text: Bytes) -> Integers:
    """Returns the first backslash of each run of them, the third, and so on."""
    places = np.flatnonzero(text == ord("\\"))
    run_starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
    escapes: Integers = places[(places - run_starts) % 2 == 0]
    return escapes


def _spread(values: Integers, starts: Integers, places: Integers) -> Integers:
    """Gives each place the value that starts last before it. The first starts at 0."""
    return np.repeat(values, np.diff(np.searchsorted(places, starts), append=len(places)))
