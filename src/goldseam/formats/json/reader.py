"""Reads the records of a JSON file, whether it is a document or has one on each line."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import Any

from goldseam.codes import LoadError
from goldseam.formats.base import InputFile, ReadResult, unreadable
from goldseam.formats.encodings import TextFile
from goldseam.formats.json.envelope import ERROR_KEYS, check_for_error, guess_envelope
from goldseam.formats.json.paths import records_at
from goldseam.formats.json.records import MAX_RECORD_CHARACTERS, TOO_LONG, Broken, stage_records
from goldseam.formats.json.stream import JsonStream, fault_on_line
from goldseam.formats.values.json import PastLimit, parse_json

# RFC 7464 starts each record with 0x1E, and DOS programs end a file with 0x1A.
BLANK = " \t\n\x1e\x1a\ufeff"

_SAMPLE = 2**20


class Framing(Enum):
    """How a file's records are set apart."""

    DOCUMENT = auto()
    LINES = auto()
    EITHER = auto()
    """The start of the file does not tell, so its extension or `format` decides."""


def read(file: InputFile) -> ReadResult:
    """Reads a JSON document: a list of records, records under a path, one object, or several of those in a row."""
    text = TextFile(file)
    if framing_of(text) is not Framing.LINES:
        return read_document(text)
    text.notes.append(f"{file.name} was read as JSON Lines.")
    return read_lines(text)


def framing_of(file: TextFile) -> Framing:
    with file.opened() as text:
        sample = text.read(_SAMPLE)
    lines = list(islice(filter(None, (line.strip(BLANK) for line in sample.split("\n"))), 2))
    if not lines:
        return Framing.EITHER
    if is_whole(lines[0]):
        if lines[0].startswith("["):
            return Framing.EITHER if len(lines) > 1 and lines[1].startswith("{") else Framing.DOCUMENT
        return Framing.LINES if len(lines) > 1 else Framing.EITHER
    is_document = lines[0] in ("[", "{") or lines[0].startswith("[{") or _starts_with_a_long_value(file)
    return Framing.DOCUMENT if is_document else Framing.EITHER


def is_whole(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict | list)
    except ValueError:
        return False


def _starts_with_a_long_value(file: TextFile) -> bool:
    """Tells whether the first value is valid, and ends on a later line than it starts."""
    with file.opened() as text:
        stream = JsonStream(file.name, text)
        stream.peek()
        first_line = stream.line()
        try:
            stream.skip()
        except LoadError:
            return False
        return stream.line() > first_line


def read_document(file: TextFile) -> ReadResult:
    path = file.input.options.records
    with file.opened() as text:
        stream = JsonStream(file.name, text)
        if not stream.peek():
            return ReadResult(None)
        if path is None:
            envelope = guess_envelope(stream, file.input.options)
            path = envelope.path
            file.notes += envelope.notes(file.name)
    with file.opened() as text:
        stream = JsonStream(file.name, text)
        records = _all_records(stream, path, file.name)
        part = stage_records(file.input.engine, file.input.scratch, file.name, records, stream.line)
    if path and not part.header:
        check_for_error(_error_fields(file), file.name)
    return ReadResult(part, notes=tuple(file.notes))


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


def _all_records(stream: JsonStream, path: str | None, name: str) -> Iterator[Any]:
    while stream.peek():
        yield from records_at(stream, path, name)


def read_lines(file: TextFile) -> ReadResult:
    with file.opened() as text:
        lines = LineReader(file.name)
        bounded = iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 2), "")
        records = lines.records(bounded, file.input.options.records)
        part = stage_records(file.input.engine, file.input.scratch, file.name, records, lambda: lines.number)
    if lines.any_broken and not lines.any_whole:
        raise unreadable(file.name, "is not JSON Lines: none of its lines is valid JSON")
    return ReadResult(part if lines.any_whole else None, notes=tuple(file.notes))


class LineReader:
    def __init__(self, name: str) -> None:
        self.number = 0
        self.any_whole = self.any_broken = False
        self._name = name

    def records(self, lines: Iterable[str], path: str | None) -> Iterator[Any]:
        for line in lines:
            self.number += 1
            line = line.removesuffix("\n")
            if len(line) > MAX_RECORD_CHARACTERS:
                raise fault_on_line(self._name, self.number, TOO_LONG)
            if content := line.strip(BLANK):
                value = self._parsed(content, line)
                if path and not isinstance(value, Broken):
                    yield from records_at(value, path, f"{self._name}, line {self.number:,},")
                else:
                    yield value

    def _parsed(self, content: str, line: str) -> Any:
        try:
            value = parse_json(content.removesuffix(","))
        except PastLimit as cause:
            raise fault_on_line(self._name, self.number, str(cause)) from None
        except ValueError:
            self.any_broken = True
            return Broken(line)
        self.any_whole = True
        return value if isinstance(value, (dict, list)) else Broken(line)
