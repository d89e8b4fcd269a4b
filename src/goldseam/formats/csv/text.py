"""Brings a delivered file to plain UTF-8, so that all that follows has one kind of text to read."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from goldseam.codes.doubts import Note
from goldseam.formats.base import InputFile, unreadable
from goldseam.formats.csv.records import MAX_RECORD_LENGTH, too_long
from goldseam.formats.encodings import BLOCK_BYTES, TextFile, is_utf8

_TAIL = 4 * 1024
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a workbook or a zip archive",
    rb"\xd0\xcf\x11\xe0": "an Excel 97 workbook",
    rb"PAR1\x15": "a Parquet file",
    rb"%PDF-": "a PDF document",
    rb"BZh\d1AY|\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf": "compressed with something other than gzip",
    rb"(?s:.{257})ustar[\x00 ]": "a tar archive",
    rb"(?i:\s*<(?:!doctype|!--|html|head|body|table|h1|title|meta)[\s>])": "a web page, perhaps an error page",
    rb"\s*<\?xml": "an XML document",
    rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:': "JSON",
}


@dataclass(frozen=True)
class Utf8File:
    """A local file of valid UTF-8, perhaps with a byte order mark."""

    name: str
    path: Path
    has_quotes: bool
    has_backslashes: bool
    notes: tuple[Note, ...] = ()

    @property
    def start(self) -> int:
        with self.path.open("rb") as content:
            return 3 if content.read(3) == codecs.BOM_UTF8 else 0

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def blocks(self, start: int, end: int, times: int = 1) -> Iterator[bytes]:
        """Yields whole lines, in blocks of about `times` the usual size."""
        return _blocks(self.name, self.path, start, end, times * BLOCK_BYTES)

    def lines(self, start: int | None = None, end: int | None = None) -> Iterator[str]:
        """Yields the lines with their ends, which may be any mix of LF, CRLF and CR."""
        for block in self.blocks(self.start if start is None else start, self.size if end is None else end):
            yield from map(bytes.decode, block.splitlines(keepends=True))

    def lines_backwards(self, start: int, end: int) -> Iterator[bytes]:
        size = _TAIL
        with self.path.open("rb") as content:
            while end > start:
                offset = max(end - size, start)
                content.seek(offset)
                # The first line may be a part of one, so it is left for the next round.
                lines = content.read(end - offset).splitlines(keepends=True)[offset > start :]
                yield from reversed(lines)
                end, size = end - sum(map(len, lines)), size if lines else size * 2
                if offset == start:
                    return


def plain_text(file: InputFile) -> Utf8File:
    """Returns the file itself if it is plain UTF-8, or else a copy in scratch space that is."""
    text = TextFile(file)
    what = "fixed-width text" if file.options.declared_format == "fixed" else "CSV"
    _refuse_other_formats(file.name, what, text.head, text.evident_encoding)
    if text.evident_encoding in (None, "utf-8"):
        path = _copied(file, text.blocks()) if text.is_gzipped else file.local
        if plain := _scanned(file.name, path):
            return replace(plain, notes=tuple(text.notes))
    with text.opened(newline="") as decoded:
        path = _copied(file, iter(lambda: decoded.read(BLOCK_BYTES).encode(), b""))
    converted = _scanned(file.name, path)
    assert converted
    return replace(converted, notes=tuple(text.notes))


def _refuse_other_formats(name: str, what: str, head: bytes, encoding: str | None) -> None:
    start = head.decode(encoding, "replace").removeprefix("\ufeff").encode() if encoding else head
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, head) or re.match(signature, start):
            raise unreadable(name, f"is not {what}: it is {kind}. If that is meant, check the entity's `format`")
    controls = re.findall(rb"[\x00\x02-\x08\x0e-\x19]", start)
    if len(controls) > max(len(start) / 25, 8) and (len(set(controls)) > 2 or len(controls) > len(start) / 2):
        raise unreadable(name, f"is not {what}: it holds binary data")


def _copied(file: InputFile, blocks: Iterable[bytes]) -> Path:
    target = file.scratch / "utf-8.csv"
    unbroken = 0
    with target.open("wb") as copy:
        for block in blocks:
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            if unbroken > MAX_RECORD_LENGTH:
                raise too_long(file.name)
            copy.write(block)
    return target


def _scanned(name: str, path: Path) -> Utf8File | None:
    """Checks a file's encoding and quotes at about the speed of the disk. Returns None if it is not UTF-8."""
    quotes = backslashes = False
    for block in _blocks(name, path, 0, path.stat().st_size, BLOCK_BYTES):
        if not is_utf8(block):
            return None
        quotes, backslashes = quotes or b'"' in block, backslashes or b"\\" in block
    return Utf8File(name, path, quotes, backslashes)


def _blocks(name: str, path: Path, start: int, end: int, usual: int) -> Iterator[bytes]:
    """Yields a range of a file's bytes, in blocks of whole lines."""
    size = usual
    with path.open("rb", buffering=0) as content:
        while start < end:
            content.seek(start)
            block = content.read(min(size, end - start))
            is_last = len(block) < size or start + size == end
            # A CR at the very end may be half of a CRLF.
            whole = len(block) if is_last else block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if whole:
                yield block[:whole]
            elif size >= MAX_RECORD_LENGTH:
                raise too_long(name)
            if is_last:
                return
            start, size = start + whole, usual if whole else min(size * 2, MAX_RECORD_LENGTH)
