"""The stretch of a CSV file that holds its rows, once the header and the declared margins are taken off."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from goldseam.codes.doubts import Doubt, Note
from goldseam.config.read_options import ReadOptions
from goldseam.formats.csv import margins
from goldseam.formats.csv.records import MAX_RECORD_LENGTH, Record, RecordSplitter, is_blank
from goldseam.formats.csv.text import Utf8File
from goldseam.formats.encodings import BLOCK_BYTES

_ROWS = 100
_HEAD = 32 * 1024


def first_lines(lines: Iterator[str]) -> list[str]:
    """Takes enough lines to hold some rows, however many blank ones come first, and ends outside quotes if it can."""
    head: list[str] = []
    length = quotes = filled = 0
    for line in lines:
        head.append(line)
        length += len(line)
        quotes += line.count('"')
        filled += bool(line.strip(' \t\r\n,;|"'))
        has_enough = filled >= _ROWS or (filled >= 30 and length > _HEAD)
        if (has_enough and (quotes % 2 == 0 or length > 4 * _HEAD)) or (filled and length > MAX_RECORD_LENGTH):
            break
    return head


def length_of(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) for line in lines)


class Body:
    """The text between the offsets `start` and `end`. It starts on line `line`."""

    def __init__(self, text: Utf8File, splitter: RecordSplitter, start: int, line: int) -> None:
        self.text, self.name = text, text.name
        self.delimiter = splitter.dialect.delimiter
        self.start, self.end, self.line = start, text.size, line
        self.notes: list[Note] = []
        self._splitter = splitter
        self._blank = rb"(?:[ \t\r\x1a]|%b)*+" % re.escape(self.delimiter.encode())
        self._following: Record | None = None
        self._counted: int | None = None
        """How many rows the footer says that there are."""

    def take(self, count: int) -> list[Record]:
        """Takes records off the top, blank ones included."""
        taken = list(islice(self._records(), count))
        self.start += length_of(record.text for record in taken)
        self.line += sum(record.height for record in taken)
        return taken

    def narrow(self, options: ReadOptions) -> None:
        """Takes off what `skip_rows`, `stop_at_blank` and `skip_footer` name, and the blank lines at the end."""
        if taken := self.take(options.skip_rows or 0):
            self.notes.append(margins.skipped(self.name, len(taken), "row", "skip_rows"))
        if options.stop_at_blank:
            self._stop_at_blank()
        left = footer = options.skip_footer or 0
        for line in self.text.lines_backwards(self.start, self.end):
            is_empty = re.fullmatch(self._blank + rb"\n?", line)
            if left and (left < footer or not is_empty):
                left -= 1
                self._counted = margins.rows_counted(line.decode()) or self._counted
            elif not is_empty:
                break
            self.end -= len(line)
        if left < footer:
            self.notes.append(margins.skipped(self.name, footer - left, "footer line", "skip_footer"))

    @cached_property
    def first_rows(self) -> list[Record]:
        return self._splitter.first_filled(self._head, self.line, _ROWS)[0]

    def blocks(self) -> Iterator[bytes]:
        return self.text.blocks(self.start, self.end)

    def unseen(self) -> Iterator[bytes]:
        """Yields what follows `first_rows`."""
        lines = self.first_rows[-1].line + self.first_rows[-1].height - self.line if self.first_rows else 0
        return self.text.blocks(self.start + length_of(self._head[:lines]) if lines else self.end, self.end)

    def doubts(self, header: Sequence[str], options: ReadOptions) -> Iterator[Doubt]:
        """Doubts rows further down that are no data."""
        if options.stop_at_blank is None:
            yield from margins.further_table(self.name, header, self._after_gaps())
        yield from margins.cut_short(self.name, self.first_rows, self._following)
        if options.skip_footer is None:
            yield from self._footer()
        if self._counted and (rows := sum(not is_blank(each.fields) for each in self._records())) != self._counted:
            cause = "Rows are missing or empty, or a value holds a line break. Have it exported as quoted CSV."
            yield Doubt(f"{self.name} has {rows:,} rows, but its footer counts {self._counted:,}. {cause}")

    @cached_property
    def _head(self) -> list[str]:
        return first_lines(self.text.lines(self.start, self.end))

    def _records(self) -> Iterator[Record]:
        return self._splitter.split(self.text.lines(self.start, self.end), self.line)

    def _stop_at_blank(self) -> None:
        end, has_rows = self.start, False
        for record in self._records():
            is_empty = re.fullmatch(self._blank + rb"\n?", record.text.encode())
            if is_empty and has_rows:
                following, _ = self._splitter.first_filled(self.text.lines(end, self.end), record.line, 1)
                if following:
                    self.notes.append(f"{self.name}: stopped at line {record.line:,}, as `read.stop_at_blank` says.")
                self._following, self.end = next(iter(following), None), end
                return
            end, has_rows = end + len(record.text.encode()), not is_empty

    def _after_gaps(self) -> Iterator[list[Record]]:
        """Yields the first rows below each blank line, in the first and the last block."""
        gap = re.compile(rb"\n(?:%b\n)++" % self._blank)
        tail = max(self.end - BLOCK_BYTES, self.start)
        with self.text.path.open("rb") as content:
            for offset in dict.fromkeys((self.start, tail)):
                content.seek(offset)
                block = content.read(min(BLOCK_BYTES, self.end - offset))
                for found in islice(gap.finditer(block), margins.AFTER_A_GAP):
                    outside = block[: found.start()] if offset == self.start else block[found.end() :]
                    if self._has_paired_quotes(outside) and outside.strip():
                        lines = first_lines(self.text.lines(offset + found.end(), self.end))
                        yield self._splitter.first_filled(lines, 1, margins.AFTER_A_GAP)[0]

    def _footer(self) -> Iterator[Doubt]:
        rows = self.first_rows
        if rows and not next(self.unseen(), None):
            return margins.footer(self.name, [], rows)
        # In a longer file, a few rows of each end stand for all. None may be counted twice.
        lines = [*islice(self.text.lines_backwards(self.start, self.end), margins.LAST_ROWS)][::-1]
        while not self._has_paired_quotes(b"".join(lines)):
            lines.pop(0)
        last, error = self._splitter.first_filled(map(bytes.decode, lines), 1, len(lines))
        return margins.footer(self.name, rows[: -margins.LAST_ROWS], [] if error else last)

    def _has_paired_quotes(self, text: bytes) -> bool:
        quote = self._splitter.dialect.quote.encode()
        return not quote or text.count(quote) % 2 == 0
