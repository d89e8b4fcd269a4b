"""Finds a CSV file's delimiter, by trying each on its first lines."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from goldseam.codes import LoadError
from goldseam.formats.csv import headers
from goldseam.formats.csv.records import Dialect, Record, RecordSplitter, is_blank

_DELIMITERS = "\t;|,\x01\x1f^~"
_LEFT_OVER = re.compile(r'[\t;|\x01\x1f]|,(?! )|^ ?"|"$')
_RECORDS = 100
_CLEAR_LEAD = 0.1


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
    dialect: Dialect
    """All of it but the delimiter."""
    expected: Set[str]
    may_have_titles: bool

    def under(self, delimiter: str) -> Split:
        splitter = RecordSplitter(self.name, replace(self.dialect, delimiter=delimiter))
        records, error = splitter.first_filled(self.lines, self.first_line, _RECORDS)
        records = [record for record in records if not is_blank(record.fields) or not self.may_have_titles]
        header = headers.find_header(records, self.expected) if records and self.may_have_titles else 0
        return Split(delimiter, records, header, error)

    def best(self, usual: str) -> Split:
        """Splits at the likeliest delimiter. A file of one column is taken to have `usual`, its format's own."""
        text, taken = "".join(self.lines[:_RECORDS]), (self.dialect.quote, self.dialect.escape)
        splits = [self.under(delimiter) for delimiter in _DELIMITERS if delimiter in text and delimiter not in taken]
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
