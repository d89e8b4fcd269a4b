"""Finds a CSV file's delimiter, where its table is and what shape it has, from its first and last lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from statistics import median_high

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.base import FormatOptions, Marker, unreadable
from goldseam.formats.csv import headers
from goldseam.formats.csv.records import MAX_RECORD_LENGTH, Fields, Record, RecordSplitter, is_blank
from goldseam.formats.csv.text import Utf8File
from goldseam.formats.registry import format_by_extension
from goldseam.formats.staging import MAX_COLUMNS, check_width

_DELIMITERS = "\t;|,\x01\x1f^~"
_LEFT_OVER = re.compile(r'[\t;|\x01\x1f]|,(?! )|^ ?"|"$')
_RECORDS = 100
_CLEAR_LEAD = 0.1
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_TOTAL = re.compile(rf'[\W_]*{headers.TOTAL}"? *(?:[:,;\t|]|$)'.encode(), re.IGNORECASE)
_HEAD = 32 * 1024
_TAIL = 4 * 1024


@dataclass(frozen=True)
class Split:
    """A file's first lines, split at one delimiter."""

    delimiter: str
    records: list[Record]
    """The first ones that are not blank."""
    header: int
    """The place in `records` of the one that heads the table."""
    error: LoadError | None
    """What stopped it short."""
    rival: str | None = None
    """Another delimiter that fits the lines about as well."""


@dataclass(frozen=True)
class Sniffer:
    """Tries delimiters on a file's first lines."""

    name: str
    lines: Sequence[str]
    first_line: int
    expected: Set[str]
    may_have_titles: bool

    def under(self, delimiter: str) -> Split:
        found = RecordSplitter(self.name, delimiter).split(iter(self.lines), self.first_line)
        records: list[Record] = []
        error = None
        try:
            records.extend(islice((record for record in found if not is_blank(record.fields)), _RECORDS))
        except LoadError as cause:
            error = cause
        header = headers.find_header(records, self.expected) if records and self.may_have_titles else 0
        return Split(delimiter, records, header, error)

    def best(self, usual: str) -> Split:
        """Splits at the likeliest delimiter. A file of one column is taken to have `usual`, its format's own."""
        text = "".join(self.lines[:_RECORDS])
        splits = [self.under(delimiter) for delimiter in _DELIMITERS if delimiter in text]
        tables = [split for split in splits if split.records and len(split.records[split.header].fields) > 1]
        if len(tables) > 1:
            merits = {split.delimiter: self._merit(split, usual) for split in tables}
            best, second, *_ = sorted(tables, key=lambda split: -merits[split.delimiter])
            is_clear = merits[best.delimiter] - merits[second.delimiter] >= _CLEAR_LEAD
            return best if is_clear else replace(best, rival=second.delimiter)
        if tables:
            return tables[0]
        with_commas = [line.strip() for line in self.lines[:_RECORDS] if "," in line]
        has_decimal_commas = with_commas and all(re.fullmatch(r"[-+]?[\d.]+,\d+", line) for line in with_commas)
        return self.under(";" if has_decimal_commas and usual == "," else usual)

    def _merit(self, split: Split, usual: str) -> float:
        header = split.records[split.header]
        table = split.records[split.header :][:30]
        regularity = sum(headers.fits(record, header) for record in table) / len(table)
        tidiness = (_tidy_share(table) + _tidy_share([header])) / 2
        is_whole = split.header == 0 and not split.error
        named = 2 * headers.count_known(header, self.expected) / max(len(self.expected), 1)
        return named + regularity + tidiness + is_whole / 4 + (split.delimiter == usual == "\t")


def _tidy_share(records: Sequence[Record]) -> float:
    """Returns the share of cells that hold no other delimiter and no stray quote."""
    cells = [cell for record in records for cell in record.fields[:50] if cell]
    return sum(headers.is_value(cell) or not _LEFT_OVER.search(cell) for cell in cells) / max(len(cells), 1)


@dataclass(frozen=True)
class CsvLayout:
    """Where a file's table lies, and how its rows are split."""

    delimiter: str
    header: tuple[str, ...]
    padding: int
    """Empty fields that trailing delimiters add to each row."""
    start: int
    end: int
    """The rows lie between these offsets in the text."""
    first_line: int
    first_rows: Sequence[Record]
    notes: tuple[Note, ...]
    ends_in_total: bool

    @property
    def has_plain_delimiter(self) -> bool:
        """Tells whether other CSV readers can be trusted with the delimiter."""
        return len(self.delimiter.encode()) == 1 and self.delimiter not in " \0"

    def values(self, fields: Fields) -> Fields | None:
        """Returns a record's value for each column, or None if it is malformed."""
        width = len(self.header)
        if len(fields) == width:
            return fields
        return fields[:width] if width < len(fields) <= width + self.padding and is_blank(fields[width:]) else None


def find_layout(text: Utf8File, wanted: FormatOptions) -> CsvLayout | None:
    """Finds a file's table. Returns None where it holds nothing but blank lines."""
    options = wanted.read
    above, lines, stated = _opening(text.lines(), options)
    head = _first_lines(lines)
    split = _sniffed(text.name, head, len(above) + 1, options.delimiter or stated, wanted)
    if not split.records:
        if split.error:
            raise split.error
        if options.header and any(line.strip() for line in above):
            raise unreadable(text.name, f"ends before line {options.header}, where `read.header` puts its header")
        return None
    has_header = options.header is not False
    if options.header is None and options.names:
        has_header = headers.starts_with_a_header(split.records[split.header :], options.names)
    top = split.records[split.header if has_header else 0]
    first_line = top.line + (len(top.text.encode().splitlines()) if has_header else 0)
    offsets = list(accumulate((len(line.encode()) for line in chain(above, head)), initial=text.start))
    start = offsets[first_line - 1]
    end, dropped, ends_in_total = _end_of_rows(text, start, split.delimiter, options.skip_footer or 0)
    rows = [record for record in split.records if start <= offsets[record.line - 1] < end]
    if wanted.marker and options.names:
        names = _names_of_feed(text.name, options.names, wanted.marker, [top] if has_header else rows or [top])
        options = options.model_copy(update={"names": names})
    if has_header:
        unseen = offsets[rows[-1].line - 1] + len(rows[-1].text.encode()) if rows else end
        header = _sent_names(text.name, top, rows, text.blocks(unseen, end), split.delimiter, options)
    else:
        widths = Counter(len(row.fields) for row in rows or [top])
        header = options.names or ("",) * widths.most_common(1)[0][0]
    check_width(text.name, len(header))
    notes = list(_guesses(text.name, split, wanted))
    if dropped:
        notes.append(f"{text.name}: passed over {plural(dropped, 'footer line')}, as `read.skip_footer` says.")
    ends_in_total = ends_in_total and options.skip_footer is None
    if ends_in_total:
        notes.append(headers.footer_doubt(text.name, "the last row looks like a total"))
    return CsvLayout(
        split.delimiter, header, _padding(len(header), rows), start, end, first_line, rows, tuple(notes), ends_in_total
    )


def _opening(lines: Iterator[str], options: ReadOptions) -> tuple[list[str], Iterator[str], str | None]:
    """Returns the lines known to lie above the table, the rest, and the delimiter that a `sep=` line states."""
    first = next(lines, "")
    stated = _SEP_LINE.fullmatch(first)
    lines = chain([first], lines)
    above = list(islice(lines, max((options.header or 1) - 1, bool(stated))))
    return above, lines, stated[1] if stated and stated[1] not in '"\r' else None


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Takes enough lines to hold some rows, however many blank ones come first, and ends outside quotes if it can."""
    head: list[str] = []
    length = quotes = filled = 0
    for line in lines:
        head.append(line)
        length += len(line)
        quotes += line.count('"')
        filled += bool(line.strip(' \t\r\n,;|"'))
        has_enough = filled >= 100 or (filled >= 30 and length > _HEAD)
        if (has_enough and (quotes % 2 == 0 or length > 4 * _HEAD)) or (filled and length > MAX_RECORD_LENGTH):
            break
    return head


def _sniffed(name: str, head: list[str], first_line: int, delimiter: str | None, wanted: FormatOptions) -> Split:
    options = wanted.read
    sniffer = Sniffer(name, head, first_line, _expected(wanted), may_have_titles=options.header is None)
    if delimiter:
        return sniffer.under(delimiter)
    return sniffer.best("\t" if (wanted.format or format_by_extension(name)) == "tsv" else ",")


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
    used = max([used, *(_used_width(row.fields) for row in as_wide if used < sent)])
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


def _end_of_rows(text: Utf8File, start: int, delimiter: str, footer: int) -> tuple[int, int, bool]:
    """Returns where the rows end, how many footer lines follow, and whether the last row looks like a total."""
    blank = re.compile(rb"(?:[ \t\r\n\x1a]|%b)*" % re.escape(delimiter.encode()))
    end, left, last = text.size, footer, b""
    for line in _lines_backwards(text, start):
        is_empty = blank.fullmatch(line)
        if left and (left < footer or not is_empty):
            left -= 1
        elif not is_empty:
            last = line
            break
        end -= len(line)
    return end, footer - left, footer == left and _TOTAL.match(last) is not None


def _lines_backwards(text: Utf8File, start: int) -> Iterator[bytes]:
    end, size = text.size, _TAIL
    with text.path.open("rb") as content:
        while end > start:
            offset = max(end - size, start)
            content.seek(offset)
            # The first line may be a part of one, so it is left for the next round.
            lines = content.read(end - offset).splitlines(keepends=True)[offset > start :]
            yield from reversed(lines)
            end, size = end - sum(map(len, lines)), size if lines else size * 2
            if offset == start:
                return
