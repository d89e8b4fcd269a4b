"""Reads one sheet's table as text."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise

import pyarrow as pa

from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv.headers import TOTAL, find_header, footer_doubt, header_notes, starts_with_a_header
from goldseam.formats.csv.records import Record
from goldseam.formats.staging import StagingWriter, check_width
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.workbooks.references import CellRange, cell_name, parse_range
from goldseam.formats.workbooks.sheets import Row, Sheet, holds_values, open_sheet, rows_of

_FIRST_ROWS = 100
_LAST_ROWS = 10
_BATCH_CELLS = 100_000
_TOTAL = re.compile(rf"\W*{TOTAL}\W*", re.IGNORECASE)


def read(file: InputFile) -> ReadResult:
    if not file.local.stat().st_size:
        return ReadResult(None)
    options = file.options.read
    within = parse_range(options.range) if options.range else CellRange()
    wanted = within.sheet or options.sheet
    sheet = open_sheet(file.name, file.local, wanted)
    table = _Table(file, sheet, within)
    others = sheet.others if wanted is None else ()
    if filled := next((other for other in others if holds_values(file.name, file.local, other)), None):
        message = (
            f"{file.name}: read the sheet '{sheet.name}' and not '{filled}' or any other. "
            f"Set `read: {{sheet: {json.dumps(sheet.name, ensure_ascii=False)}}}` or the right one; "
            "each further sheet needs an entity of its own."
        )
        table.notes.append(Doubt(message, "read.sheet", sheet.name))
    part = table.staged()
    return ReadResult(part, notes=tuple(table.notes), ends_in_total=table.ends_in_total)


class _Table:
    def __init__(self, file: InputFile, sheet: Sheet, within: CellRange) -> None:
        self.notes: list[Note] = []
        self.ends_in_total = False
        self._file = file
        self._sheet = sheet
        self._within = within
        self._options = file.options.read

    def staged(self) -> Part | None:
        rows = rows_of(self._sheet, self._within)
        sample = list(islice(rows, _FIRST_ROWS))
        if not sample:
            return None
        header, body = self._split(sample, rows)
        first, last = None, deque[Row](maxlen=_LAST_ROWS)
        hints = defaultdict[int, DecimalHints](DecimalHints)
        with StagingWriter(self._file.engine, self._file.scratch) as stage:
            for batch in _batches(_without_footer(body, self._options.skip_footer or 0)):
                columns = {}
                for column in {at for row in batch for at in row.cells}:
                    columns[column] = pa.array([row.cells.get(column) for row in batch], pa.string())
                    fractions = [row.cells[column] for row in batch if column in row.fractions]
                    hints[column] |= DecimalHints.of(columns[column], fractions)
                stage.add(len(batch), columns)
                first = first or batch[0]
                last += batch[-_LAST_ROWS:]
        columns_read = self._columns(header, {*stage.kinds, *(header.cells if header else ())})
        check_width(self._file.name, len(columns_read))
        names = self._options.names or tuple(header.cells.get(column, "") if header else "" for column in columns_read)
        if first:
            self._note_faulty_cells(range(first.place, last[-1].place + 1), dict(zip(columns_read, names, strict=True)))
            if self._options.skip_footer is None:
                self._note_footer(list(last))
        scan = stage.scan(columns_read.stop)
        scan = replace(scan, schema=pa.schema(list(scan.schema)[columns_read.start :]))
        by_position = {column - columns_read.start: found for column, found in hints.items()}
        return Part(self._file.name, names, scan, decimal_hints=by_position)

    def _split(self, sample: list[Row], rest: Iterator[Row]) -> tuple[Row | None, Iterator[Row]]:
        """Returns the header, and the rows below it."""
        if self._options.header is False:
            return None, chain(sample, rest)
        if self._options.header is not None:
            return self._declared_header(self._options.header, chain(sample, rest))
        records, names = _as_records(sample), self._options.names
        expected = set() if names else self._file.options.expected_fields
        position = 0 if self._within.rows.start else find_header(records, expected)
        self.notes += header_notes(self._file.name, records, position, names, expected, "row")
        if names and not starts_with_a_header(records[position:], names):
            return None, chain(sample, rest)
        return sample[position], chain(sample[position + 1 :], rest)

    def _declared_header(self, number: int, rows: Iterator[Row]) -> tuple[Row, Iterator[Row]]:
        # A number that lies above the range can only count the range's own rows.
        place = number - 1 + (self._within.rows.start if number <= self._within.rows.start else 0)
        header = next((row for row in rows if row.place >= place), None)
        if header is None or header.place != place:
            where = f"Row {place + 1} of the sheet '{self._sheet.name}' in {self._file.name}"
            raise LoadError(Code.RAW_SCHEMA, f"{where} is blank, but `read.header` puts the header there.")
        return header, rows

    def _columns(self, header: Row | None, used: set[int]) -> range:
        """Returns the sheet's columns that make up the table."""
        edge, names = self._within.columns.start, self._options.names
        first, stop = min(used, default=edge), max(used, default=edge - 1) + 1
        # Without a header, a column is known by its place, which must not shift when the first one is empty.
        if header is None and (not names or stop - edge <= len(names)):
            return range(edge, max(stop, edge + len(names)))
        if names and stop - first != len(names):
            raise LoadError(
                Code.RAW_SCHEMA,
                f"The table in {self._file.name} has {stop - first} columns, but `read.names` lists {len(names)}.",
            )
        return range(first, stop)

    def _note_faulty_cells(self, rows: range, columns: Mapping[int, str]) -> None:
        corrections, expected = self._sheet.corrections, self._file.options.expected_fields
        errors, formulas = (
            [(row, column) for row, column in cells if row in rows and column in columns]
            for cells in (corrections.errors, corrections.uncalculated)
        )
        if errors:
            self.notes.append(self._counted("error values, such as #REF!, land as their text", errors))
        if formulas:
            note = self._counted("formulas that were saved without a result land as their own text", formulas)
            names = {normalize(columns[column]) or None for _, column in formulas}
            is_harmless = self._options.formulas or (expected and not names & {*expected, None})
            advice = "Have it saved by a spreadsheet program, or set `read: {formulas: text}`."
            self.notes.append(note if is_harmless else Doubt(f"{note} {advice}", "read.formulas", "text"))

    def _counted(self, fate: str, cells: Sequence[tuple[int, int]]) -> str:
        return f"{self._file.name}: {fate}: {len(cells):,}, the first in {cell_name(*min(cells))}."

    def _note_footer(self, last: Sequence[Row]) -> None:
        """Doubts a total, and remarks that stand apart below the table. In CSV those would be malformed rows."""
        end = max((place for place, row in enumerate(last) if len(row.cells) > 1), default=len(last) - 1)
        total = next((row for row in last[end:] if _TOTAL.fullmatch(row.cells[min(row.cells)])), None)
        apart = next((row for above, row in pairwise(last[end:]) if row.place > above.place + 1), None)
        if footer := total or apart:
            self.ends_in_total = footer is total is last[-1]
            sign = f"row {footer.place + 1} looks like a {'total' if total else 'footer'}"
            self.notes.append(footer_doubt(self._file.name, sign, last[-1].place - footer.place + 1))


def _as_records(rows: Sequence[Row]) -> list[Record]:
    """Returns rows as CSV records, so that the header is found by the same rules."""
    columns = sorted({column for row in rows for column in row.cells})
    return [Record(row.place + 1, "", [row.cells.get(column) for column in columns]) for row in rows]


def _without_footer(rows: Iterable[Row], footer: int) -> Iterator[Row]:
    """Drops the footer, which is counted up from the last row with a value, blank rows included."""
    held: deque[Row] = deque()
    for row in rows:
        held.append(row)
        while held and held[0].place <= row.place - footer:
            yield held.popleft()


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, cells = [], 0
    for row in rows:
        batch.append(row)
        cells += len(row.cells)
        if cells >= _BATCH_CELLS:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch
