"""Finds where a CSV file's table is and what shape it has, from its first and last lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import median_high

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.base import FormatOptions, Marker, unreadable
from goldseam.formats.csv import headers, margins, signs
from goldseam.formats.csv.body import Body, first_lines, length_of, line_starting
from goldseam.formats.csv.delimiters import Sniffer, Split
from goldseam.formats.csv.records import Dialect, Fields, Record, RecordSplitter, is_blank
from goldseam.formats.csv.text import Utf8File
from goldseam.formats.registry import format_by_extension
from goldseam.formats.staging import MAX_COLUMNS, check_width

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True)
class CsvLayout:
    """Where a file's table lies, and how its rows are split."""

    dialect: Dialect
    header: tuple[str, ...]
    padding: int
    """Empty fields that trailing delimiters add to each row."""
    start: int
    end: int
    """The rows lie between these offsets in the text."""
    first_line: int
    first_rows: Sequence[Record]
    notes: tuple[Note, ...]
    unwraps: bool
    """Whether `="007"` is read as `007`."""

    @property
    def delimiter(self) -> str:
        return self.dialect.delimiter

    @property
    def suits_engines(self) -> bool:
        return self.dialect.is_standard and not self.unwraps

    def values(self, fields: Fields) -> Fields | None:
        """Returns a record's value for each column, or None if it is malformed."""
        width = len(self.header)
        if len(fields) == width:
            return fields
        return fields[:width] if width < len(fields) <= width + self.padding and is_blank(fields[width:]) else None


def find_layout(text: Utf8File, wanted: FormatOptions) -> CsvLayout | None:
    """Finds a file's table. Returns None where it holds nothing but blank lines."""
    options = wanted.read
    offset, passed = text.start, 0
    if options.start_after:
        _, offset, passed = line_starting(text, offset, options.start_after, "start_after")
    above, lines, stated = _opening(text.lines(offset), options)
    head = first_lines(lines)
    quote = '"' if options.quote is None else options.quote
    dialect = Dialect("", quote, options.escape or "", has_line_feeds=any(line[-1] == "\n" for line in head))
    split = _sniffed(text.name, head, len(above) + 1, replace(dialect, delimiter=options.delimiter or stated), wanted)
    if not split.records:
        if split.error:
            raise split.error
        if options.header and any(line.strip() for line in above):
            line = options.header_rows[0]
            raise unreadable(text.name, f"ends before line {line}, where `read.header` puts its header")
        return None
    dialect = replace(dialect, delimiter=split.delimiter)
    has_header = options.header is not False
    if options.header is None and options.names:
        has_header = headers.starts_with_a_header(split.records[split.header :], options.names)
    top = split.records[split.header if has_header else 0]
    offset += length_of(islice(chain(above, head), top.line - 1))
    body = Body(text, RecordSplitter(text.name, dialect), offset, passed + top.line)
    if has_header:
        top = _header(body, [passed + number for number in options.header_rows])
    body.narrow(options.model_copy(update={"skip_rows": 0}) if options.header is False else options)
    rows = body.first_rows
    if wanted.marker and options.names:
        names = _names_of_feed(text.name, options.names, wanted.marker, [top] if has_header else rows or [top])
        options = options.model_copy(update={"names": names})
    if has_header:
        header = _sent_names(text.name, top, rows, body.unseen(), split.delimiter, options)
    else:
        widths = Counter(len(row.fields) for row in rows or [top])
        header = options.names or ("",) * widths.most_common(1)[0][0]
    check_width(text.name, len(header))
    notes = [*_signs_of_a_dialect(body, top, header, wanted), *_guesses(text.name, split, wanted), *body.notes]
    if has_header:
        top, *below = (each._replace(line=each.line - passed) for each in (top, *rows))
        notes += margins.below_header(text.name, top, below, options, is_checked=bool(wanted.expected), unit="line")
        if options.skip_rows != 0:
            notes += signs.of_repeated_header(text.name, body.blocks(), top, wanted)
        notes += () if options.names else signs.of_unnamed_end(text.name, header, rows)
        notes += headers.misplaced_names(text.name, top, options.names)
    # A missing trailer fails its totals.
    notes += body.doubts(header, options.model_copy(update={"check_skipped": False}) if wanted.totals else options)
    padding, unwraps = _padding(len(header), rows), options.formulas == "unwrap"
    return CsvLayout(dialect, header, padding, body.start, body.end, body.line, rows, tuple(notes), unwraps)


def _opening(lines: Iterator[str], options: ReadOptions) -> tuple[list[str], Iterator[str], str]:
    """Returns the lines known to lie above the table, the rest, and the delimiter that a `sep=` line states."""
    first = next(lines, "")
    stated = _SEP_LINE.fullmatch(first)
    lines = chain([first] if first else [], lines)
    declared = options.skip_rows or 0 if options.header is False else min(options.header_rows, default=1) - 1
    above = list(islice(lines, max(declared, bool(stated))))
    return above, lines, stated[1] if stated and stated[1] not in '"\r' else ""


def _sniffed(name: str, head: list[str], first_line: int, dialect: Dialect, wanted: FormatOptions) -> Split:
    sniffer = Sniffer(name, head, first_line, dialect, _expected(wanted), may_have_titles=wanted.read.header is None)
    if dialect.delimiter:
        return sniffer.under(dialect.delimiter)
    return sniffer.best("\t" if (wanted.format or format_by_extension(name)) == "tsv" else ",")


def _header(body: Body, numbers: Sequence[int]) -> Record:
    """Takes the header from the top of the body. Its rows are joined if there are several."""
    places = [number - numbers[0] for number in numbers] or [0]
    rows = body.take(places[-1] + 1)
    if len(places) == 1:
        return rows[0]
    if len(rows) <= places[-1] or rows[0].line != numbers[0]:
        raise unreadable(body.name, f"has no header on lines {list(numbers)}, where `read.header` puts it")
    return rows[-1]._replace(fields=headers.joined_names([rows[place].fields for place in places]))


def _expected(wanted: FormatOptions) -> set[str]:
    given = {normalize(column.name) for column in wanted.folder_columns}
    return set() if wanted.read.names else {normalize(names[0]) for names in wanted.expected if names} - given


def _guesses(name: str, split: Split, wanted: FormatOptions) -> Iterator[Note]:
    if split.rival:
        taken, rival = json.dumps(split.delimiter), json.dumps(split.rival)
        advice = f"Set `read: {{delimiter: {taken}}}` or the right one."
        yield Doubt(f"{name} was split at {taken}, but {rival} fits too. {advice}", "read.delimiter", split.delimiter)
    if wanted.read.header is None:
        yield from headers.header_notes(name, split.records, split.header, wanted.read.names, _expected(wanted), "line")


def _signs_of_a_dialect(body: Body, top: Record, header: Sequence[str], wanted: FormatOptions) -> Iterator[Doubt]:
    text, delimiter, options = body.text, body.delimiter, wanted.read
    if text.has_backslashes:
        yield from signs.of_backslashes(text.name, body.blocks(), top, delimiter, wanted)
    if options.quote is None:
        yield from signs.of_single_quotes(text.name, body.first_rows)
    if options.formulas is None and text.has_quotes:
        yield from signs.of_wrappers(text.name, body.blocks(), header, body.first_rows, delimiter, wanted)


def _names_of_feed(file: str, declared: Sequence[str], marker: Marker, records: Sequence[Record]) -> tuple[str, ...]:
    """Returns the names that one file of a change feed has: perhaps the marker, and the columns that it had by then."""
    own = declared[1:] if normalize(declared[0]) == normalize(marker.name) else declared
    is_marked = marker.only is None or all(each.fields[0] in (marker.name, marker.only) for each in records)
    names, width = (*[marker.name] * is_marked, *own), median_high(len(each.fields) for each in records)
    if (used := median_high(_used_width(each.fields) for each in records)) > len(names):
        extra = plural(used - len(names), "column")
        raise LoadError(
            Code.RAW_SCHEMA, f"{file} has {extra} more than `read.names` lists. Add the new ones at its end."
        )
    return names[:width]


def _sent_names(
    name: str, header: Record, rows: Sequence[Record], unseen: Iterator[bytes], delimiter: str, options: ReadOptions
) -> tuple[str, ...]:
    """Returns the column names. A delimiter that ends the header adds none, unless some row has a value there."""
    sent = len(header.fields)
    as_wide = [row for row in rows if len(row.fields) == sent]
    used = _used_width(header.fields)
    widths = [_used_width(row.fields) for row in as_wide if used < sent] or [0]
    # Beside declared names, a few rows that go on past them are malformed.
    used = max(used, median_high(widths) if options.names else max(widths))
    if options.names:
        if not used <= len(options.names) <= sent:
            raise LoadError(Code.RAW_SCHEMA, f"{name} has {used} columns, but `read.names` lists {len(options.names)}.")
        return options.names
    if used < sent and as_wide:
        ending = (delimiter * (sent - used)).encode()
        if not all(line.endswith(ending) for block in unseen for line in block.splitlines() if line):
            used = sent
    return tuple(cell or "" for cell in header.fields[:used])


def _used_width(fields: Fields) -> int:
    return next((place for place in range(len(fields), 0, -1) if not is_blank([fields[place - 1]])), 0)


def _padding(width: int, rows: Sequence[Record]) -> int:
    """Counts the empty fields that most rows end in. In a lone row, a spare delimiter may have shifted the values."""
    extras = Counter(
        len(row.fields) - width for row in rows if len(row.fields) > width and is_blank(row.fields[width:])
    )
    is_habit = extras.total() > sum(len(row.fields) == width for row in rows)
    return min(extras.most_common(1)[0][0], MAX_COLUMNS) if is_habit else 0
