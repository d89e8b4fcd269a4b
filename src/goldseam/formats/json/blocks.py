"""Decodes a block of JSON records into text columns, by operations on whole arrays and on several threads.

A record is taken only if each of its bytes is proved to be part of a key, a valid value or the punctuation between
them. Any other is handed back as text, for the decoder that goes record by record and knows every odd case.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from goldseam.formats.json import grammar
from goldseam.formats.json.tokens import Block, Spans, Tokens, is_blank, is_opener
from goldseam.formats.values.buffers import Integers, Mask, mask_of, string_array, strings_at, taken
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.values.json import json_text, parse_json

_THREADS = 4
_CELLS = 2_000_000
_KEY = re.compile(grammar.CHARACTERS)
_ESCAPE = re.compile(rf"\\(?:{grammar.UNICODE}|.)")
_FRACTION, _NUMBER_LOOKALIKE, _TEXT_LOOKALIKE = 1, 2, 4


class Column(NamedTuple):
    texts: pa.Array
    first_row: int
    """The first that has the key."""
    is_sparse: bool
    hints: DecimalHints


@dataclass(frozen=True)
class RecordBlock:
    """Consecutive records, of which `rows` are decoded into columns."""

    rows: int
    columns: dict[str, Column]
    """By key, in the order of their appearance."""
    others: Iterable[tuple[int, Any]]
    """Each other record, after the number of rows that come before it."""


def decoded_blocks(items: Iterable[Any], parse: Callable[[str], Iterable[Any]]) -> Iterator[Any]:
    """Yields the items, with each `Block` decoded. `parse` gives the records of a text that is handed back."""
    # Once it has freed this much at one go, glibc reuses a block's memory. Fresh pages cost a quarter of the time.
    np.empty(24 * 2**20, np.uint8)
    # One more than there are cores, since a thread often waits for the interpreter's lock.
    threads = min(pa.cpu_count() + 1, _THREADS)
    waiting: deque[Any] = deque()

    def first() -> Iterable[Any]:
        item = waiting.popleft()
        return item.result() if isinstance(item, Future) else [item]

    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(_decoded, item, parse) if isinstance(item, Block) else item)
            if len(waiting) > threads:
                yield from first()
        while waiting:
            yield from first()


def _decoded(block: Block, parse: Callable[[str], Iterable[Any]]) -> Iterable[RecordBlock]:
    tokens, records = block.scan()
    members = _Members(tokens, records)
    keys, key_of = _keys(tokens, members)
    values = _Values(tokens, members)
    is_taken = members.is_object
    is_taken[members.record[~(members.is_valid & values.is_valid)]] = False

    def piece(start: int, end: int) -> RecordBlock:
        cells = _cells(members, key_of, len(keys), range(start, end), is_taken)
        has_key, rows = cells >= 0, cells.shape[1]
        columns = {}
        if rows:
            texts = taken(values.texts, values.places[cells.ravel()])
            hints = values.hints(cells)
            firsts, counts = has_key.argmax(axis=1), np.count_nonzero(has_key, axis=1).tolist()
            columns = {
                keys[at]: Column(texts.slice(at * rows, rows), int(firsts[at]), counts[at] < rows, hints[at])
                for at in np.argsort(cells[np.arange(len(keys)), firsts]).tolist()
                if counts[at]
            }
        left = np.flatnonzero(~is_taken[start:end])
        before, spans = left - np.arange(len(left)), (each[left + start].tolist() for each in records)
        others = zip(before.tolist(), map(slice, *spans), strict=True)
        return RecordBlock(
            rows, columns, ((at, each) for at, span in others for each in parse(tokens.data[span].decode()))
        )

    count, step = len(is_taken), max(_CELLS // len(keys), 1)
    # Records that each have a few of many keys make far more cells than bytes, so those are made only when asked for.
    pieces = (piece(start, min(start + step, count)) for start in range(0, count, step))
    return pieces if count > step else list(pieces)


def _cells(members: "_Members", key_of: Integers, keys: int, records: range, is_taken: Mask) -> Integers:
    """Returns the member for each key and taken record, or -1. A record that repeats a key is no longer taken."""
    first, last = np.searchsorted(members.record, [records.start, records.stop])
    numbers, record_of = np.arange(first, last), members.record[first:last]
    cell_of = key_of[first:last] * len(records) + (record_of - records.start)
    cells = np.full((keys, len(records)), -1)
    cells.ravel()[cell_of] = numbers
    is_taken[record_of[cells.take(cell_of) != numbers]] = False
    kept = is_taken[records.start : records.stop]
    return cells if kept.all() else cells.compress(kept, axis=1)


class _Members:
    """The `"key": value` pairs of all records. A value is all between its colon and the next key's comma."""

    def __init__(self, tokens: Tokens, records: Spans) -> None:
        opens, closes = tokens.quotes[0::2], tokens.quotes[1::2]
        colons, found = tokens.skip_blanks(closes + 1)
        strings = np.flatnonzero(found == ord(":"))
        starts, self.first_bytes = tokens.skip_blanks(colons[strings] + 1)
        if is_opener(self.first_bytes).any():
            own = np.flatnonzero(tokens.depths(closes[strings], records) == 1)
            strings, starts, self.first_bytes = strings[own], starts[own], self.first_bytes[own]
        opens = opens[strings]
        self.keys = Spans(opens + 1, closes[strings])
        firsts = np.searchsorted(opens, records.starts)
        counts = np.diff(firsts, append=len(strings))
        self.record = np.repeat(np.arange(len(counts)), counts)

        left, left_found = tokens.skip_blanks(records.starts)
        right, right_found = tokens.skip_blanks(records.ends - 1, -1)
        has_keys = counts > 0
        self.is_object = has_keys & (left_found == ord("{")) & (right_found == ord("}"))
        firsts, lasts = firsts[has_keys], (firsts + counts - 1)[has_keys]
        commas, found = tokens.skip_blanks(opens - 1, -1)
        self.is_valid: Mask = found == ord(",")
        self.is_valid[firsts] = commas[firsts] == left[has_keys]

        stops = np.roll(commas, -1)
        stops[lasts] = right[has_keys]
        ends, self.last_bytes = tokens.skip_blanks(stops - 1, -1)
        self.is_valid &= starts <= ends
        self.is_string: Mask = self.first_bytes == ord('"')
        self.is_string &= closes.take(strings + 1, mode="clip") == ends
        self.is_string &= self.is_valid
        starts += self.is_string
        self.values = Spans(starts, np.maximum(ends + ~self.is_string, starts))
        """A string's is without its quotes."""


def _keys(tokens: Tokens, members: _Members) -> tuple[list[str], Integers]:
    """Returns the distinct keys, and the place of each member's. Marks the members whose key is not valid."""
    coded = taken(tokens.texts(members.keys), np.arange(0, 2 * len(members.record), 2)).dictionary_encode()
    written, keys = coded.dictionary.to_pylist(), dict[str, int]()
    places = [keys.setdefault(_key(key), len(keys)) if _KEY.fullmatch(key) else -1 for key in written]
    key_of = np.array(places, int).take(np.frombuffer(coded.indices.buffers()[1], np.int32, len(coded)))
    members.is_valid &= key_of >= 0
    return list(keys) or [""], np.maximum(key_of, 0)


def _key(written: str) -> str:
    return parse_json(f'"{written}"') if "\\" in written else written


class _Values:
    """The text that each member's value lands as, and whether it is valid."""

    def __init__(self, tokens: Tokens, members: _Members) -> None:
        self._tokens, self._members = tokens, members
        self.texts = tokens.texts(members.values)
        self.places = np.append(np.arange(0, 2 * len(members.record), 2), -1)
        """Of each member's text among `texts`; negative for null. One more at the end serves the empty cell, -1."""
        self._hints = np.zeros(len(self.places), np.uint8)
        self.is_valid = members.is_string.copy()
        self._has_escapes = np.zeros(len(members.record), bool)
        holders = np.searchsorted(members.values.starts, tokens.escapes, "right") - 1
        self._has_escapes[holders[holders >= 0]] = True
        is_nested = is_opener(members.first_bytes)
        self._read_bare(np.flatnonzero(~(members.is_string | is_nested)))
        self._read_escaped(np.flatnonzero(self._has_escapes & members.is_string))
        self._read_nested(np.flatnonzero(is_nested))
        self._note_lookalikes()

    def hints(self, cells: Integers) -> list[DecimalHints]:
        """Returns the hints of each key's row of cells."""
        found = np.bitwise_or.reduce(self._hints[cells], axis=1).tolist()
        return [
            DecimalHints(*(bool(bits & bit) for bit in (_FRACTION, _NUMBER_LOOKALIKE, _TEXT_LOOKALIKE)))
            for bits in found
        ]

    def _note_lookalikes(self) -> None:
        text, (starts, ends) = self._tokens.bytes, self._members.values
        # Few values could pass for `1.234`, with or without blanks around it, and only those meet the pattern.
        may_be = (text[ends - len(".234")] == ord(".")) & (ends - starts <= len("-123.456"))
        may_be |= self._has_escapes | _may_be_blank(text[starts]) | _may_be_blank(text[ends - 1])
        if len(suspects := np.flatnonzero(may_be & self.is_valid & (self.places[:-1] >= 0))):
            found = suspects[mask_of(DecimalHints.lookalikes(self._texts_of(suspects)))]
            self._hints[found] |= np.where(self._members.is_string[found], _TEXT_LOOKALIKE, _NUMBER_LOOKALIKE).astype(
                np.uint8
            )

    def _read_bare(self, chosen: Integers) -> None:
        """Checks numbers and words, which land as they were written."""
        first_bytes, (starts, ends) = self._members.first_bytes[chosen], self._members.values
        is_integer = mask_of(pc.ascii_is_decimal(self._texts_of(chosen)))
        is_integer &= (first_bytes != ord("0")) | (ends[chosen] - starts[chosen] == 1)
        self.is_valid[chosen] = is_integer
        rest = chosen[~is_integer]
        texts = self._texts_of(rest)
        self.is_valid[rest] = grammar.matches(texts, grammar.BARE)
        self.places[chosen[first_bytes == ord("n")]] = -1
        self._hints[rest[mask_of(pc.match_substring(texts, "."))]] = _FRACTION

    def _read_escaped(self, chosen: Integers) -> None:
        if not len(chosen):
            return
        self.is_valid[chosen] = grammar.matches(self._texts_of(chosen), grammar.CHARACTERS)
        if len(chosen := chosen[self.is_valid[chosen]]):
            self._replace(chosen, _unescaped(self._texts_of(chosen)))

    def _read_nested(self, chosen: Integers) -> None:
        if not len(chosen):
            return
        self.is_valid[chosen] = grammar.are_nested_values(self._texts_of(chosen))
        if len(chosen := chosen[self.is_valid[chosen]]):
            self._replace(chosen, _compact(self._texts_of(chosen)))
        if len(chosen := chosen[self._has_escapes[chosen]]):
            chosen = chosen[mask_of(pc.match_substring_regex(self._texts_of(chosen), r"\\[u/]"))]
            texts = self._texts_of(chosen).to_pylist()
            self._replace(chosen, string_array([_ESCAPE.sub(lambda found: _usual(found[0]), each) for each in texts]))

    def _texts_of(self, chosen: Integers) -> pa.Array:
        return taken(self.texts, self.places[chosen])

    def _replace(self, chosen: Integers, texts: pa.Array) -> None:
        self.places[chosen] = np.arange(len(texts)) + len(self.texts)
        self.texts = pa.concat_arrays([self.texts, texts])


def _may_be_blank(found: Any) -> Mask:
    blanks: Mask = (found <= ord(" ")) | (found >= 0x80)
    return blanks


def _unescaped(texts: pa.Array) -> pa.Array:
    """Returns what the valid contents of JSON strings stand for."""
    before, after, nothing = string_array(['{"text":"', '"}', ""])
    objects = _content(pc.binary_join_element_wise(before, texts, after, nothing))[1]
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(objects) + 1)
    parsing = arrow_json.ParseOptions(pa.schema({"text": pa.string()}))
    return arrow_json.read_json(pa.BufferReader(objects), reading, parsing).column(0).combine_chunks()


def _compact(texts: pa.Array) -> pa.Array:
    """Returns valid JSON values without the blanks between their tokens."""
    offsets, data = _content(texts)
    tokens = Tokens(data.to_pybytes())
    blanks = np.flatnonzero(is_blank(tokens.bytes))
    blanks = blanks[np.searchsorted(tokens.quotes, blanks) % 2 == 0]
    return strings_at(np.delete(tokens.bytes, blanks), offsets - np.searchsorted(blanks, offsets))


@lru_cache(maxsize=2**14)
def _usual(escape: str) -> str:
    """Returns an escape as `json_text` spells its character."""
    return json_text(parse_json(f'"{escape}"'))[1:-1]


def _content(texts: pa.Array) -> tuple[Integers, pa.Buffer]:
    """Returns the offsets and the bytes of an array that is no slice of another."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    return offsets, texts.buffers()[2][: int(offsets[-1])]
