"""Turns bytes into text, for every format and for APIs: unpacks gzip, and finds the encoding."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import BufferedReader, TextIOWrapper
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa

from goldseam.codes.doubts import Doubt, Note
from goldseam.formats.base import InputFile, unreadable

GZIP = b"\x1f\x8b"
BLOCK_BYTES = 256 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# The commonest comes first, and wins a tie.
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1254", "cp1257", "cp1251", "koi8_r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc_jp", "gb18030", "cp950", "cp949"),
)
_SAMPLE_LINES = 500
_SAMPLE_LETTERS = 200
_EXCERPT = re.compile(rb".{0,20}[\x80-\xff].{0,2000}")


class TextFile:
    """A delivered file as text, unpacked and decoded as it is read."""

    def __init__(self, file: InputFile, stated: Callable[[bytes], str | None] = lambda head: None) -> None:
        """`stated` finds the encoding that a file's first bytes declare."""
        self.input = file
        self.name = file.name
        self.notes: list[Note] = []
        with file.local.open("rb") as content:
            self.is_gzipped = content.read(2) == GZIP
        with self._unpacked() as content:
            self.head: bytes = content.read(4096)
        self.evident_encoding = evident_encoding(self.head, file.options.read.encoding or stated(self.head))
        if self.evident_encoding and not self.head.startswith(tuple(mark for mark, _ in _MARKS)):
            self._require_width(self.evident_encoding)
            if not self.evident_encoding.startswith("utf") and self._is_utf8_rather_than(self.evident_encoding):
                self.notes.append(f"{self.name} is UTF-8, so it was not read as {self.evident_encoding}.")
                self.evident_encoding = "utf-8"

    @contextmanager
    def opened(self, newline: str | None = None) -> Iterator[TextIO]:
        """Opens the text, after any byte order mark. `newline` is as for `open`."""
        encoding = self.evident_encoding or self._guessed_encoding
        try:
            with self._unpacked() as content, TextIOWrapper(content, encoding, newline=newline) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError as cause:
            line = self._undecodable_line(encoding) or 1
            advice = "It is damaged, mixes encodings, or needs another `read: {encoding: …}`"
            raise unreadable(self.name, f"has bytes on line {line:,} that are not {encoding}. {advice}") from cause

    def blocks(self) -> Iterator[bytes]:
        """Yields the unpacked bytes. A block ends with a line, unless that is very long."""
        with self._unpacked() as content:
            while block := content.read(BLOCK_BYTES):
                yield block + content.readline(BLOCK_BYTES)

    def utf8_blocks(self, size: int, longest_line: int) -> Iterator[bytes]:
        """Yields whole lines as UTF-8 that is yet to be validated, with no byte order mark.

        It names no fault: a longer line is a `ValueError`, and damage may be an `OSError`.
        """
        with ExitStack() as stack:
            content: Any
            if self.evident_encoding == "utf-8":
                # Arrow unpacks without holding the interpreter's lock.
                unpacked = pa.input_stream(self.input.local, "gzip" if self.is_gzipped else None)
                content = stack.enter_context(BufferedReader(unpacked))
                content.read(len(codecs.BOM_UTF8) if self.head.startswith(codecs.BOM_UTF8) else 0)
            else:
                content = stack.enter_context(self.opened())
            while block := content.read(size):
                if len(rest := content.readline(longest_line)) == longest_line:
                    raise ValueError("a line is too long for a block")
                lines: Any = block + rest
                yield lines.encode() if isinstance(lines, str) else lines

    def _require_width(self, encoding: str) -> None:
        """Raises if the zero bytes, or their absence, show that the declared encoding would give only noise."""
        shown = evident_encoding(self.head, None)
        if shown and shown != encoding:
            raise unreadable(self.name, f"is {shown}, but `read.encoding` says {self.input.options.read.encoding}")
        if encoding.startswith(("utf-16", "utf-32")) and b"\0" not in self.head and self.head.count(b"\n"):
            raise unreadable(self.name, f"is not {encoding}, which `read.encoding` says")

    def _is_utf8_rather_than(self, code_page: str) -> bool:
        """Tells whether the text is valid UTF-8, and as such has a letter that the code page writes in fewer bytes.

        A code page's text is now and then valid UTF-8 by chance, but then gives letters of some other script.
        """
        letters: set[str] = set()
        try:
            for text in codecs.iterdecode(self.blocks(), "utf-8"):
                letters.update(() if text.isascii() or len(letters) > _SAMPLE_LETTERS else text)
        except UnicodeError:
            return False
        return any(0 < len(letter.encode(code_page, "ignore")) < len(letter.encode()) for letter in letters)

    @cached_property
    def _guessed_encoding(self) -> str:
        guess = guess_code_page(self.head, self.blocks()) if self._undecodable_line("utf-8") else None
        if guess:
            advice = f"Check its accented letters, then set `read: {{encoding: {guess}}}` or the right one."
            message = f"{self.name} is not UTF-8, and was read as {guess}. {advice}"
            self.notes.append(Doubt(message, "read.encoding", guess))
        return guess or "utf-8"

    def _undecodable_line(self, encoding: str) -> int | None:
        line = 1
        try:
            for text in codecs.iterdecode(self.blocks(), encoding):
                line += text.count("\n")
        except UnicodeError as error:
            return line + getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0))
        return None

    @contextmanager
    def _unpacked(self) -> Iterator[Any]:
        try:
            with gzip.open(self.input.local) if self.is_gzipped else self.input.local.open("rb") as content:
                yield content
        except EOFError as cause:
            raise unreadable(self.name, "is cut short: its gzip data stops before the end") from cause
        except (gzip.BadGzipFile, zlib.error) as cause:
            raise unreadable(self.name, "is a damaged gzip file") from cause


def evident_encoding(head: bytes, declared: str | None) -> str | None:
    """Returns the encoding of a byte order mark, or else the declared one, or else the one that zero bytes show."""
    if marked := next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None):
        return marked
    if declared not in (None, "utf-16", "utf-32") or head.count(0) < 2:
        return declared
    # Digits, delimiters and line ends show the width and the byte order. A guess gets both wrong in a short file.
    texts = {encoding: head.decode(encoding, "ignore") for encoding in _WIDE}
    plain = {encoding: len(re.findall(r"[\t\r\n -~]", text)) for encoding, text in texts.items()}
    best = max(plain, key=plain.__getitem__)
    has_its_lines = texts[best].count("\n") * 2 > head.count(b"\n") > 0
    return best if plain[best] > len(texts[best]) * (0.02 if has_its_lines else 0.5) else declared


def guess_code_page(head: bytes, blocks: Iterable[bytes]) -> str | None:
    """Guesses for text that is not valid UTF-8. Returns None where much of it is: a code page would garble that."""
    lines = (line for block in blocks if not block.isascii() for line in block.splitlines() if not line.isascii())
    sample = [None if is_utf8(line) else _EXCERPT.search(line) for line in islice(lines, _SAMPLE_LINES)]
    foreign = [excerpt[0] for excerpt in sample if excerpt]
    is_mixed = (len(sample) - len(foreign)) * 3 >= len(foreign)
    # With no plain text beside it, a lone currency sign looks like noise, and loses to a Cyrillic letter.
    plain = [line for line in head[:256].splitlines() if line.isascii()]
    return None if is_mixed else _likeliest(b"\n".join([*plain, *foreign]))


def is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _likeliest(sample: bytes) -> str | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(_CODE_PAGES), preemptive_behaviour=False)
    ranked = [(match, name) for name in _CODE_PAGES for match in matches if name in match.could_be_from_charset]
    return codecs.lookup(min(ranked, key=lambda each: each[0])[1]).name if ranked else None
