"""Finds the cells of a sheet that calamine misreads.

calamine reads error cells and formulas without a result as blank and dates before the epoch as midnight, and it takes
memory for every cell between the first and the last. So each sheet is also looked through for just those things.

xlrd does that for xls. openpyxl cannot for xlsx: it gives either a formula or its result, so it would take two passes,
each twice as slow as the one here, and it finds no rows in a Strict workbook.
"""

import posixpath
import struct
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from io import BufferedReader, StringIO
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import xlrd

from goldseam.formats.workbooks.references import column_index

MAX_CELLS = 50_000_000

_COLUMN_BITS = 20
_DIGITS = "0123456789"
_EXACT_DIGITS = 15


class Corrections:
    """What to put right in calamine's reading of a sheet, and how far its values spread. Places count from 0."""

    def __init__(self) -> None:
        self.texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
        """By row and column, what lands in place of calamine's value."""
        self.errors: set[tuple[int, int]] = set()
        self.uncalculated: set[tuple[int, int]] = set()
        self.is_1904 = False
        self.rows: set[int] = set()
        self.columns: set[int] = set()
        self._negative_cells = array("q")
        self._negative_numbers = array("d")

    @property
    def cells(self) -> int:
        """Returns the size of the rectangle around every value."""
        if not self.rows or not self.columns:
            return 0
        return (max(self.rows) - min(self.rows) + 1) * (max(self.columns) - min(self.columns) + 1)

    def value(self, row: int, column: int) -> None:
        self.rows.add(row)
        self.columns.add(column)

    def error(self, row: int, column: int, text: str) -> None:
        self.texts[row][column] = text
        self.errors.add((row, column))

    def formula(self, row: int, column: int, text: str) -> None:
        self.texts[row][column] = f"={text.removeprefix('=')}"
        self.uncalculated.add((row, column))

    def number(self, row: int, column: int, number: float) -> None:
        if number < 0:
            self._negative_cells.append(row << _COLUMN_BITS | column)
            self._negative_numbers.append(number)

    def negative_at(self, row: int, column: int) -> float | None:
        cell = row << _COLUMN_BITS | column
        index = bisect_left(self._negative_cells, cell)
        is_there = index < len(self._negative_cells) and self._negative_cells[index] == cell
        return self._negative_numbers[index] if is_there else None


def xls_corrections(records: bytes, name: str, worksheets: list[str]) -> Corrections:
    """Returns the corrections to an xls sheet. xlrd counts only `worksheets`, so a chart or a macro sheet has none."""
    corrections = Corrections()
    if name not in worksheets:
        return corrections
    # Texts are calamine's to read, so any code page will do. xlrd would print its warnings.
    with xlrd.open_workbook(
        file_contents=records, on_demand=True, ragged_rows=True, encoding_override="latin-1", logfile=StringIO()
    ) as book:
        corrections.is_1904 = bool(book.datemode)
        sheet = book.sheet_by_index(worksheets.index(name))
    for row in range(sheet.nrows):
        for column, (kind, value) in enumerate(zip(sheet.row_types(row), sheet.row_values(row), strict=True)):
            if kind == xlrd.XL_CELL_ERROR:
                corrections.error(row, column, _error(value))
            elif kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                corrections.number(row, column, value)
    return corrections


def archive_corrections(path: Path, sheet: str, index: int) -> Corrections:
    """Returns the corrections to a sheet of a workbook that is a zip archive: ods, xlsb, xlsx or xlsm."""
    corrections = Corrections()
    with ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            _parse(archive, "content.xml", _OdsCells(corrections, sheet))
        elif (book := _book_part(archive)).endswith(".bin"):
            _scan_xlsb(archive, book, index, corrections)
        else:
            _scan_xlsx(archive, book, sheet, corrections)
    return corrections


def _scan_xlsx(archive: ZipFile, book: str, sheet: str, corrections: Corrections) -> None:
    root = ElementTree.fromstring(archive.read(book))
    corrections.is_1904 = any(tag.get("date1904") in ("1", "true") for tag in root.iterfind("{*}workbookPr"))
    entry = {tag.get("name"): tag for tag in root.iterfind("{*}sheets/{*}sheet")}[sheet]
    relation = {name.rpartition("}")[2]: value for name, value in entry.attrib.items()}["id"]
    cells = _XlsxCells(corrections)
    _parse(archive, _related_part(archive, book, relation), cells)
    # Libraries that cannot calculate save 0 for every formula, and ask Excel to calculate on opening.
    if any(tag.get("fullCalcOnLoad") in ("1", "true") for tag in root.iterfind("{*}calcPr")):
        for zero in cells.zero_results or ():
            corrections.formula(*zero)


class _XlsxCells:
    def __init__(self, corrections: Corrections) -> None:
        self.text: list[str] = []
        self.zero_results: list[tuple[int, int, str]] | None = []
        """Each formula with its place, as long as all have the result 0."""
        self._corrections = corrections
        self._row = self._column = -1
        self._type = "n"
        self._value: str | None = None
        self._formula: str | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.text.clear()
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag == "c":
            if reference := attributes.get("r"):
                letters = reference.rstrip(_DIGITS)
                self._row, self._column = int(reference[len(letters) :]) - 1, column_index(letters)
            else:
                self._column += 1
            self._type, self._value, self._formula = attributes.get("t", "n"), None, None
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1

    def end(self, tag: str) -> None:
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag in ("v", "t"):
            self._value = "".join(self.text)
        elif tag == "f":
            self._formula = "".join(self.text)
        elif tag == "c" and (self._value is not None or self._formula is not None):
            self._cell(self._value)

    def _cell(self, value: str | None) -> None:
        corrections, row, column = self._corrections, self._row, self._column
        corrections.value(row, column)
        if value and self._formula is not None and self.zero_results is not None:
            self.zero_results.append((row, column, self._formula))
            self.zero_results = self.zero_results if value == "0" else None
        if not value:
            if self._formula is not None and (value is None or self._type != "str"):
                corrections.formula(row, column, self._formula)
        elif self._type == "e":
            corrections.error(row, column, value)
        elif self._type == "n":
            if len(value) > _EXACT_DIGITS and value.removeprefix("-").isdecimal():
                # Other programs than Excel write whole numbers with more digits than a double holds.
                corrections.texts[row][column] = value
            elif value[0] == "-":
                corrections.number(row, column, float(value))


class _OdsCells:
    _CELLS = ("table:table-cell", "table:covered-table-cell")

    def __init__(self, corrections: Corrections, sheet: str) -> None:
        self.text: list[str] = []
        self._corrections = corrections
        self._sheet = sheet
        self._inside = False
        self._rows = self._columns = range(0)
        self._cell: dict[str, str] = {}

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._inside, self._rows = attributes.get("table:name") == self._sheet, range(0)
        elif tag == "table:table-row":
            self._rows, self._columns = _after(self._rows, attributes.get("table:number-rows-repeated")), range(0)
        elif tag in self._CELLS:
            self._columns = _after(self._columns, attributes.get("table:number-columns-repeated"))
            self._cell = attributes
            self.text.clear()

    def end(self, tag: str) -> None:
        if tag == "office:annotation":
            self.text.clear()
        if not self._inside or tag not in self._CELLS:
            return
        cell, shown = self._cell, "".join(self.text).strip()
        if cell.get("calcext:value-type") == "error":
            mark, text = self._corrections.error, shown or "#N/A"
        elif "table:formula" in cell and "office:value-type" not in cell and "calcext:value-type" not in cell:
            mark, text = self._corrections.formula, cell["table:formula"].removeprefix("of:")
        else:
            return
        self._corrections.value(self._rows[0], self._columns[0])
        self._corrections.value(self._rows[-1], self._columns[-1])
        for row in self._rows if self._corrections.cells <= MAX_CELLS else ():
            for column in self._columns:
                mark(row, column, text)


def _after(previous: range, repeated: str | None) -> range:
    return range(previous.stop, previous.stop + max(int(repeated or 1), 1))


def _parse(archive: ZipFile, member: str, handler: _XlsxCells | _OdsCells) -> None:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = handler.start, handler.end
    parser.CharacterDataHandler = handler.text.append
    with archive.open(member) as stream:
        while chunk := stream.read(2**20):
            parser.Parse(chunk)
    parser.Parse(b"", True)


def _scan_xlsb(archive: ZipFile, book: str, index: int, corrections: Corrections) -> None:
    """Reads an xlsb sheet's records, which are specified in [MS-XLSB]."""
    relations, row = [], 0
    for kind, body in _xlsb_records(archive, book):
        if kind == _Xlsb.PROPERTIES:
            corrections.is_1904 = bool(body[0] & 1)
        elif kind == _Xlsb.SHEET and (length := struct.unpack_from("<i", body, 8)[0]) >= 0:
            relations.append(body[12 : 12 + 2 * length].decode("utf-16-le"))
    for kind, body in _xlsb_records(archive, _related_part(archive, book, relations[index])):
        if kind == _Xlsb.ROW:
            row = int.from_bytes(body[:4], "little")
        elif _Xlsb.SHORT_NUMBER <= kind <= _Xlsb.FORMULA_ERROR:
            _xlsb_cell(corrections, row, kind, body)


class _Xlsb(IntEnum):
    ROW = 0
    SHORT_NUMBER = 2
    ERROR = 3
    NUMBER = 5
    FORMULA_NUMBER = 9
    FORMULA_ERROR = 11
    PROPERTIES = 153
    SHEET = 156


def _xlsb_cell(corrections: Corrections, row: int, kind: int, body: bytes) -> None:
    column = int.from_bytes(body[:4], "little")
    corrections.value(row, column)
    if kind in (_Xlsb.ERROR, _Xlsb.FORMULA_ERROR):
        corrections.error(row, column, _error(body[8]))
    elif kind in (_Xlsb.NUMBER, _Xlsb.FORMULA_NUMBER):
        corrections.number(row, column, struct.unpack_from("<d", body, 8)[0])
    elif kind == _Xlsb.SHORT_NUMBER:
        corrections.number(row, column, _short_number(body))


def _short_number(body: bytes) -> float:
    """Decodes an RK number: 30 bits of an integer or of a double, and a flag to divide by 100."""
    bits: int = struct.unpack_from("<i", body, 8)[0]
    number: float = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<4xi", bits & ~3))[0]
    return number / 100 if bits & 1 else number


def _xlsb_records(archive: ZipFile, member: str) -> Iterator[tuple[int, bytes]]:
    with archive.open(member) as packed, BufferedReader(packed) as stream:  # type: ignore[type-var]
        while stream.peek(1):
            kind = _varint(stream)
            yield kind, stream.read(_varint(stream))


def _varint(stream: IO[bytes]) -> int:
    number = 0
    for shift in (0, 7, 14, 21):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _error(code: int) -> str:
    return str(xlrd.error_text_from_code.get(code, "#ERROR!"))


def _book_part(archive: ZipFile) -> str:
    """Returns the name of the member that lists the sheets."""
    for tag in ElementTree.fromstring(archive.read("_rels/.rels")) if "_rels/.rels" in archive.namelist() else ():
        if tag.get("Type", "").endswith("/officeDocument"):
            return _member(archive, "", tag.attrib["Target"])
    return _member(archive, "xl", "workbook.xml")


def _related_part(archive: ZipFile, book: str, relation: str) -> str:
    folder, name = posixpath.split(book.replace("\\", "/"))
    relations = ElementTree.fromstring(archive.read(_member(archive, folder, f"_rels/{name}.rels")))
    return _member(archive, folder, {tag.get("Id"): tag for tag in relations}[relation].attrib["Target"])


def _member(archive: ZipFile, folder: str, target: str) -> str:
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    path = posixpath.normpath(posixpath.join(folder, target)).lstrip("/").lower()
    return members.get(path) or members[target.lower()]
