"""JSON documents: a list of records, records under a path, one object, or several of those in a row."""

from goldseam.formats.base import InputFile, ReadResult
from goldseam.formats.json.reader import Framing, framing_of, read_document, read_lines
from goldseam.formats.json.stream import JsonFile


def read(file: InputFile) -> ReadResult:
    text = JsonFile(file)
    if framing_of(text) is not Framing.LINES:
        return read_document(text)
    text.notes.append(f"{file.name} was read as JSON Lines.")
    return read_lines(text)
