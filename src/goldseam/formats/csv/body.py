"""The stretch of a CSV file that holds its rows, once the header and the declared margins are taken off."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.read_options import ReadOptions
from goldseam.formats.csv import margins
from goldseam.formats.csv.records import MAX_RECORD_LENGTH, Record, RecordSplitter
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
        has_enough = filled >= _ROWS or (filled >= margins.FEWEST_SAMPLED and length > _HEAD)
        if (has_enough and (quotes % 2 == 0 or length > 4 * _HEAD)) or (filled and length > MAX_RECORD_LENGTH):
            break
    return head


def length_of(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) for line in lines)


def line_starting(text: Utf8File, start: int, marker: str, key: str) -> tuple[int, int, int]:
    """Returns where the first line that starts with `marker` starts and ends, and its number from `start` on."""
    for number, line in enumerate(text.lines(start), 1):
        if line.startswith(marker):
            return start, start + len(line.encode()), number
        start += len(line.encode())
    message = f"{text.name} has no line that starts with {json.dumps(marker)}, as `read.{key}` says."
    raise LoadError(Code.RAW_SCHEMA, message)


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
        self.dropped: dict[str, list[Record]] = {}
        """By the key that dropped them, the rows next to the table."""
        self.counted: int | None = None
        """How many rows the footer says that there are."""

    def take(self, count: int) -> list[Record]:
        """Takes records off the top, blank ones included."""
        taken = list(islice(self._records(), count))
        self.start += length_of(record.text for record in taken)
        self.line += sum(record.height for record in taken)
        return taken

    def narrow(self, options: ReadOptions) -> None:
        """Takes off what the options say is no data, and the blank lines at the end."""
        if taken := self.take(options.skip_rows or 0):
            self.notes.append(margins.skipped(self.name, len(taken), "row", "skip_rows"))
            self.dropped["skip_rows"] = taken[-margins.LAST_ROWS :]
        if options.stop_before:
            self.end = line_starting(self.text, self.start, options.stop_before, "stop_before")[0]
        if options.stop_at_blank:
            self._stop_at_blank()
        footer: list[str] = []
        for line in self.text.lines_backwards(self.start, self.end):
            is_empty = re.fullmatch(self._blank + rb"\n?", line)
            if len(footer) < (options.skip_footer or 0) and (footer or not is_empty):
                footer.append(line.decode())
            elif not is_empty:
                break
            self.end -= len(line)
        if footer:
            self.notes.append(margins.skipped(self.name, len(footer), "footer line", "skip_footer"))
            self.counted = next(filter(None, map(margins.rows_counted, footer)), None)
            self.dropped["skip_footer"] = self._splitter.first_filled(footer[::-1], 1, margins.LAST_ROWS)[0]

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
        for key, dropped in self.dropped.items() if options.check_skipped else ():
            yield from margins.dropped_data(self.name, dropped, self.first_rows, key)
        if self.counted:
            rows = sum(not self._splitter.is_blank(each) for each in self._records())
            yield from margins.miscounted(self.name, rows, self.counted)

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
