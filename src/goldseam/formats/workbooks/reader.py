"""Reads the table of each chosen sheet as text."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa

from goldseam.batch import part_name
from goldseam.codes import Code, LoadError
from goldseam.codes.doubts import Doubt, Note
from goldseam.config.names import normalize
from goldseam.formats.base import InputFile, Part, ReadResult
from goldseam.formats.csv import margins
from goldseam.formats.csv.headers import find_header, header_notes, joined_names, misplaced_names, starts_with_a_header
from goldseam.formats.csv.records import Record
from goldseam.formats.staging import StagingWriter, check_width
from goldseam.formats.values.decimal_hints import DecimalHints
from goldseam.formats.workbooks.references import CellRange, cell_name, parse_range
from goldseam.formats.workbooks.sheets import SUMMARY, Row, Sheet, Workbook, open_workbook, rows_of

_FIRST_ROWS = 100
_BATCH_CELLS = 100_000


def read(file: InputFile) -> list[ReadResult]:
    if not file.local.stat().st_size:
        return [ReadResult(None)]
    options = file.options.read
    within = parse_range(options.range) if options.range else CellRange()
    wanted = within.sheet or options.sheet
    # No sheet's name may hold these, so a pattern is never a name.
    are_several = isinstance(wanted, tuple) or bool(re.search(r"^!|[*?[]", wanted or ""))
    with open_workbook(file.name, file.local) as book:
        patterns = wanted if isinstance(wanted, tuple) else (wanted,)
        results = []
        for name in book.chosen(patterns):
            own = replace(file, name=part_name(file.name, name)) if are_several else file
            table = _Table(own, book.sheet(name), within)
            table.notes += _other_sheets(file.name, book, name) if wanted is None else ()
            if are_several and SUMMARY.search(name) and name not in patterns:
                advice = f'Add "!{name}" to `read.sheet`; if it is data, add its name.'
                table.notes.append(Doubt(f"{file.name}: the sheet '{name}' may sum up the others. {advice}"))
            results.append(ReadResult(table.staged(), notes=tuple(table.notes)))
            del table
    return [result for result in results if result.part] or results[:1] or [ReadResult(None)]


def _other_sheets(file: str, book: Workbook, taken: str) -> Iterator[Doubt]:
    if filled := next((other for other in book.visible if other != taken and book.holds_values(other)), None):
        message = (
            f"{file}: read the sheet '{taken}' and not '{filled}' or any other. "
            f"Set `read: {{sheet: {json.dumps(taken, ensure_ascii=False)}}}` or the right one, "
            'or `"*"` to read them all as one table.'
        )
        yield Doubt(message, "read.sheet", taken)


class _Table:
    def __init__(self, file: InputFile, sheet: Sheet, within: CellRange) -> None:
        self.notes: list[Note] = []
        self._file = file
        self._sheet = sheet
        self._within = within
        self._options = file.options.read
        self._dropped = defaultdict[str, deque[Row]](deque)
        self._gaps: list[list[Row]] = []
        """The first rows below each blank one."""

    def staged(self) -> Part | None:
        rows = rows_of(self._sheet, self._within)
        sample = list(islice(rows, _FIRST_ROWS))
        if not sample:
            return None
        header, body = self._split(sample, rows)
        body = self._without_footer(self._watched(self._below(header, body)))
        first: list[Row] = []
        last = deque[Row](maxlen=margins.LAST_ROWS)
        hints = defaultdict[int, DecimalHints](DecimalHints)
        with StagingWriter(self._file.engine, self._file.scratch) as stage:
            for batch in _batches(body):
                columns = {}
                for column in {at for row in batch for at in row.cells}:
                    columns[column] = pa.array([row.cells.get(column) for row in batch], pa.string())
                    fractions = [row.cells[column] for row in batch if column in row.fractions]
                    hints[column] |= DecimalHints.of(columns[column], fractions)
                stage.add(len(batch), columns)
                first += batch[: _FIRST_ROWS - len(first)]
                last += batch[-margins.LAST_ROWS :]
        columns_read = self._columns(header, {*stage.kinds, *(header.cells if header else ())})
        check_width(self._file.name, len(columns_read))
        names = self._options.names or tuple(header.cells.get(column, "") if header else "" for column in columns_read)
        if first:
            self._note_faulty_cells(
                range(first[0].place, last[-1].place + 1), dict(zip(columns_read, names, strict=True))
            )
            self.notes += self._doubts_of_serials()
            self.notes += self._margins(header, names, first, last, columns_read)
        scan = stage.scan(columns_read.stop, first=columns_read.start)
        by_position = {column - columns_read.start: found for column, found in hints.items()}
        return Part(self._file.name, names, scan, decimal_hints=by_position)

    def _split(self, sample: list[Row], rest: Iterator[Row]) -> tuple[Row | None, Iterator[Row]]:
        """Returns the header, and the rows below it."""
        if self._options.header is False:
            return None, chain(sample, rest)
        if self._options.header is not None:
            return self._declared_header(self._options.header_rows, chain(sample, rest))
        records, names = _as_records(sample, sorted({at for row in sample for at in row.cells})), self._options.names
        expected = set() if names else self._file.options.expected_fields
        position = 0 if self._within.rows.start else find_header(records, expected)
        self.notes += header_notes(self._file.name, records, position, names, expected, "row")
        if names and not starts_with_a_header(records[position:], names):
            return None, chain(sample, rest)
        return sample[position], chain(sample[position + 1 :], rest)

    def _declared_header(self, numbers: Sequence[int], rows: Iterator[Row]) -> tuple[Row, Iterator[Row]]:
        # A number that lies above the range can only count the range's own rows.
        shift = self._within.rows.start if numbers[0] <= self._within.rows.start else 0
        found = []
        for place in (number - 1 + shift for number in numbers):
            row = next((row for row in rows if row.place >= place), None)
            if row is None or row.place != place:
                where = f"Row {place + 1} of the sheet '{self._sheet.name}' in {self._file.name}"
                raise LoadError(Code.RAW_SCHEMA, f"{where} is blank, but `read.header` puts the header there.")
            found.append(row)
        return self._joined(found) if len(found) > 1 else found[0], rows

    def _joined(self, rows: Sequence[Row]) -> Row:
        """Joins a header's rows. Where cells in them are merged, that says which columns a name is above."""
        cells = {row.place: dict(row.cells) for row in rows}
        merged = [each for each in self._sheet.cells.merged_cell_ranges or () if each[0][0] in cells]
        spans = [(top, left, right) for (top, left), (_, right) in merged if left < right and left in cells[top]]
        for top, left, right in spans:
            cells[top] |= {at: cells[top][left] for at in range(left, right + 1) if at in self._within.columns}
        used = {column for row in cells.values() for column in row}
        columns = range(min(used), max(used) + 1)
        names = joined_names([[row.get(at) for at in columns] for row in cells.values()], are_spread=bool(spans))
        return Row(rows[-1].place, {at: name for at, name in zip(columns, names, strict=True) if name})

    def _below(self, header: Row | None, rows: Iterator[Row]) -> Iterator[Row]:
        if not (count := self._options.skip_rows):
            return rows
        self.notes.append(margins.skipped(self._file.name, count, "row", "skip_rows"))
        start = (header.place + 1 if header else self._within.rows.start) + count
        for row in rows:
            if row.place >= start:
                return chain([row], rows)
            self._dropped["skip_rows"].append(row)
        return rows

    def _without_footer(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Drops the footer, which is counted up from the last row with a value, blank rows included."""
        held = self._dropped["skip_footer"]
        for row in rows:
            held.append(row)
            while held and held[0].place <= row.place - (self._options.skip_footer or 0):
                yield held.popleft()

    def _watched(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Keeps what follows blank rows, and stops at the first if `stop_at_blank` says so."""
        above = None
        for row in rows:
            if above is not None and row.place > above + 1:
                if self._options.stop_at_blank:
                    self._gaps = [[row]]
                    self.notes.append(f"{self._file.name}: stopped at row {above + 2:,}, as `read.stop_at_blank` says.")
                    return
                self._gaps += [[]] * (len(self._gaps) < margins.AFTER_A_GAP)
            for gap in self._gaps[-2:]:
                gap += [row] * (len(gap) < margins.AFTER_A_GAP)
            above = row.place
            yield row

    def _margins(
        self, header: Row | None, names: Sequence[str], first: Sequence[Row], last: Sequence[Row], columns: range
    ) -> Iterator[Doubt]:
        """Doubts rows that are no data."""
        file, options, rows = self._file.name, self._options, _as_records(first, columns)
        gaps = (_as_records(gap, columns) for gap in self._gaps)
        if header:
            [top], is_checked = _as_records([header], columns), bool(self._file.options.expected)
            yield from margins.below_header(file, top, rows, options, is_checked=is_checked, unit="row")
            yield from misplaced_names(file, top, options.names)
        for key, dropped in self._dropped.items() if options.check_skipped else ():
            yield from margins.dropped_data(file, _as_records(islice(dropped, _FIRST_ROWS), columns), rows, key)
        if options.stop_at_blank:
            following = [_as_records(gap, range(columns.start, max(gap[0].cells) + 1))[0] for gap in self._gaps]
            yield from margins.cut_short(file, rows, next(iter(following), None))
        elif options.stop_at_blank is None:
            yield from margins.further_table(file, names, gaps)
        if options.skip_footer is None:
            above = [row for row in rows if row.line <= last[0].place]
            yield from margins.footer(file, above, _as_records(last, columns), "row")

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

    def _doubts_of_serials(self) -> Iterator[Doubt]:
        contract, is_1904 = self._file.options.contract, self._sheet.corrections.is_1904
        own = "excel_1904" if is_1904 else "excel"
        if contract and contract.serial_formats - {own}:
            cause = f"counts its days from {1904 if is_1904 else 1900}, so serial numbers were read four years off"
            yield Doubt(f"{self._file.name} {cause}. Declare `formats: [{own}]`, and load it again.")

    def _counted(self, fate: str, cells: Sequence[tuple[int, int]]) -> str:
        return f"{self._file.name}: {fate}: {len(cells):,}, the first in {cell_name(*min(cells))}."


def _as_records(rows: Iterable[Row], columns: Sequence[int]) -> list[Record]:
    """Returns rows as CSV records, so that the header and the margins are found by the same rules."""
    return [Record(row.place + 1, "", [row.cells.get(column) for column in columns]) for row in rows]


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
