"""Reads the records of a JSON file, whether it is a document or has one on each line."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum, auto
from itertools import chain, islice
from typing import Any

from goldseam.codes import LoadError
from goldseam.formats.base import InputFile, ReadResult, unreadable
from goldseam.formats.encodings import TextFile
from goldseam.formats.json.blocks import RecordBlock, decoded_blocks
from goldseam.formats.json.envelope import ERROR_KEYS, check_for_error, guess_envelope
from goldseam.formats.json.list_rows import ListRows
from goldseam.formats.json.nesting import Nesting, lists_inside
from goldseam.formats.json.paths import steps_of
from goldseam.formats.json.records import MAX_RECORD_CHARACTERS, TOO_LONG, Broken, stage_records
from goldseam.formats.json.stream import JsonStream, fault_on_line
from goldseam.formats.json.tokens import BLOCK_SIZE, Block
from goldseam.formats.values.json import DECODER, PastLimit, parse_json

# RFC 7464 starts each record with 0x1E, and DOS programs end a file with 0x1A.
BLANK = " \t\n\x1e\x1a\ufeff"

# Less is decoded record by record before a block is set up.
_SMALL_FILE_BYTES = 32_000
_SAMPLE = 2**20
_SAMPLE_RECORDS = 1000
_GAP = re.compile(f"[{BLANK}\r,]*")

_Records = tuple[Iterator[Any], Callable[[], int]]
"""Records, and a function that says on which line the latest stands."""


class Framing(Enum):
    """How a file's records are set apart."""

    DOCUMENT = auto()
    LINES = auto()


def read(file: InputFile) -> ReadResult:
    """Reads a JSON document: a list of records, records under a path, one object, or several of those in a row."""
    return read_as(Framing.DOCUMENT, file)


def read_as(named: Framing, file: InputFile) -> ReadResult:
    """Reads a file in the framing that its name gives, unless its start shows the other.

    A large file is read in blocks, as UTF-8 unless its encoding is known. After any fault it is read again, record by
    record, which guesses an encoding and names the first fault with its line.
    """
    if file.local.stat().st_size >= _SMALL_FILE_BYTES:
        with suppress(LoadError, ValueError, RecursionError, OSError):
            text = TextFile(file)
            text.evident_encoding = text.evident_encoding or "utf-8"
            return read_text(named, text, in_blocks=True)
    return read_text(named, TextFile(file), in_blocks=False)


def read_text(named: Framing, file: TextFile, *, in_blocks: bool) -> ReadResult:
    framing = framing_of(file, named)
    if framing is not named:
        how = "JSON Lines" if framing is Framing.LINES else "a JSON document, not as lines"
        file.notes.append(f"{file.name} was read as {how}.")
    return _read_lines(file, in_blocks) if framing is Framing.LINES else _read_document(file, in_blocks)


def framing_of(file: TextFile, named: Framing) -> Framing:
    """Returns the framing that a file's start shows, or else the one that its extension or `format` has `named`."""
    with file.opened() as text:
        sample = text.read(_SAMPLE)
    lines = list(islice(filter(None, (line.strip(BLANK) for line in sample.split("\n"))), 2))
    if not lines:
        return named
    if is_whole(lines[0]):
        if len(lines) > 1 and re.match(r"\[\s*[^\s\[\]{]", lines[0]) and lines[1].startswith("["):
            return Framing.LINES
        if lines[0].startswith("["):
            return named if len(lines) > 1 and lines[1].startswith("{") else Framing.DOCUMENT
        return Framing.LINES if len(lines) > 1 else named
    if named is Framing.DOCUMENT or lines[0] in ("[", "{") or lines[0].startswith("[{"):
        return Framing.DOCUMENT
    return Framing.DOCUMENT if _is_no_line(file, len(lines)) else named


def is_whole(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict | list)
    except ValueError:
        return False


def _is_no_line(file: TextFile, lines: int) -> bool:
    """Tells whether the first value is valid, and spans lines, or shares the only line with another object."""
    with file.opened() as text:
        stream = JsonStream(file.name, text)
        stream.peek()
        first_line = stream.line()
        try:
            stream.skip()
        except LoadError:
            return False
        if stream.line() > first_line:
            return True
        return lines == 1 and stream.peek() == "{" and stream.line() == first_line


def _read_document(file: TextFile, in_blocks: bool) -> ReadResult:
    with file.opened() as text:
        if not JsonStream(file.name, text).peek():
            return ReadResult(None)
    path = _records_path(file, in_blocks=in_blocks)
    with _document_records(file, path, in_blocks=in_blocks) as (records, line):
        part = stage_records(file.input.engine, file.input.scratch, file.name, records, line)
    if path and not part.header:
        check_for_error(_error_fields(file), file.name)
    return ReadResult(part, notes=tuple(file.notes))


def nested_lists(file: InputFile) -> dict[str, list[str]]:
    """Finds the lists of objects inside a sample's first records, at any depth, for drafting an entity for each.

    Returns each one's `records` path, such as `orders.*.lines`, with the plain fields of the record that encloses it.
    """
    text = TextFile(file)
    is_lines = framing_of(text, Framing.DOCUMENT) is Framing.LINES
    path = file.options.records if is_lines else _records_path(text)
    with _line_records(text, LineReader(file.name)) if is_lines else _document_records(text, path) as (records, _):
        return lists_inside(list(islice(records, _SAMPLE_RECORDS)), steps_of(path))


def _records_path(file: TextFile, *, in_blocks: bool = False) -> str | None:
    if (path := file.input.options.records) is not None or file.input.options.parent:
        return path
    with file.opened() as text:
        envelope = guess_envelope(JsonStream(file.name, text, in_blocks=in_blocks), file.input.options)
    file.notes += envelope.notes(file.name)
    return envelope.path


@contextmanager
def _document_records(file: TextFile, path: str | None, *, in_blocks: bool = False) -> Iterator[_Records]:
    options = file.input.options
    nesting = Nesting(path, options.parent, reads_headers=bool(path) and _has_rows_as_lists(file, path))
    with file.opened() as text:
        stream = JsonStream(file.name, text, file.input.scratch, in_blocks=in_blocks)
        with closing(_all_records(stream, nesting, ListRows(options, file.name, file.notes), file.name)) as records:
            yield records, stream.line
    file.notes += nesting.doubts(file.name)


def _has_rows_as_lists(file: TextFile, path: str | None) -> bool:
    with file.opened() as text:
        records = _all_records(JsonStream(file.name, text), Nesting(path, {}, skips_gaps=True), None, file.name)
        try:
            return isinstance(next(records, None), list)
        except LoadError:
            return False  # The reading proper says why.


def _all_records(stream: JsonStream, nesting: Nesting, rows: ListRows | None, name: str) -> Generator[Any, None, None]:
    while stream.peek():
        yield from nesting.records(stream, rows, name)
    nesting.require_matches(name)


def _error_fields(file: TextFile) -> dict[str, Any]:
    found = {}
    with file.opened() as text:
        stream = JsonStream(file.name, text)
        for key in stream.members() if stream.peek() == "{" else ():
            if key in ERROR_KEYS and key != file.input.options.records:
                found[key] = stream.value()
            else:
                stream.skip()
    return found


def _read_lines(file: TextFile, in_blocks: bool) -> ReadResult:
    lines = LineReader(file.name)
    with _line_records(file, lines, in_blocks=in_blocks) as (records, line):
        part = stage_records(file.input.engine, file.input.scratch, file.name, records, line)
    lines.require_json()
    return ReadResult(part if lines.any_whole else None, notes=tuple(file.notes))


@contextmanager
def _line_records(file: TextFile, lines: "LineReader", *, in_blocks: bool = False) -> Iterator[_Records]:
    options = file.input.options
    nesting, rows = Nesting(options.records, options.parent), ListRows(options, file.name, file.notes)

    def inside(values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            yield from nesting.records(value, rows, f"{file.name}, line {lines.number:,},")
        nesting.require_matches(file.name)

    with file.opened() as text:
        values = lines.values(iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 2), ""))
        records = inside(values) if options.records else iter(rows.records(values))
        if in_blocks and not options.records:
            first = list(islice(records, 1))
            records = lines.blocks(file) if rows.are_objects else chain(first, records)
        yield records, lambda: lines.number
    file.notes += nesting.doubts(file.name)


class LineReader:
    def __init__(self, name: str) -> None:
        self.number = 0
        self.any_whole = self.any_broken = False
        self._name = name

    def blocks(self, file: TextFile) -> Iterator[RecordBlock]:
        """Yields all of a file's lines in blocks. `number` is then no line's."""
        blocks = map(Block.of_lines, file.utf8_blocks(BLOCK_SIZE, MAX_RECORD_CHARACTERS))
        for block in decoded_blocks(blocks, lambda line: self.values([line])):
            self.any_whole = self.any_whole or block.rows > 0
            yield block

    def values(self, lines: Iterable[str]) -> Iterator[Any]:
        """Yields each line's list or objects, or else the line as `Broken`."""
        for line in lines:
            self.number += 1
            line = line.removesuffix("\n")
            if len(line) > MAX_RECORD_CHARACTERS:
                raise fault_on_line(self._name, self.number, TOO_LONG)
            if content := line.strip(BLANK):
                yield from self._parsed(content, line)

    def require_json(self) -> None:
        if self.any_broken and not self.any_whole:
            raise unreadable(self._name, "is not JSON Lines: none of its lines is valid JSON")

    def _parsed(self, content: str, line: str) -> list[Any]:
        try:
            values = [parse_json(content.removesuffix(","))]
        except PastLimit as cause:
            raise fault_on_line(self._name, self.number, str(cause)) from None
        except ValueError:
            values = objects_in_a_row(content)
        self.any_whole, self.any_broken = self.any_whole or bool(values), self.any_broken or not values
        return values if values and isinstance(values[0], (dict, list)) else [Broken(line)]


def objects_in_a_row(text: str) -> list[Any]:
    """Parses objects with nothing between them, as Firehose writes them. Returns none if the text is anything else."""
    found, at = [], 0
    try:
        while (gap := _GAP.match(text, at)) and text.startswith("{", at := gap.end()):
            value, at = DECODER.raw_decode(text, at)
            found.append(value)
    except (ValueError, RecursionError):
        return []
    return found if at == len(text) else []
