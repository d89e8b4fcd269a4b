"""Opens a workbook's sheet and reads its rows as text, or names what is wrong with the file."""

import errno
import re
import struct
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import olefile
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlrd import XLRDError

from goldseam.codes import Code, LoadError, suggestion
from goldseam.formats.base import unreadable
from goldseam.formats.encodings import GZIP
from goldseam.formats.workbooks.corrections import MAX_CELLS, Corrections, archive_corrections, xls_corrections
from goldseam.formats.workbooks.references import CellRange

MAX_UNPACKED_BYTES = 2 * 2**30
SUMMARY = re.compile(r"(?i)\b(?:total|summary|overview|all|gesamt|summe|ytd)s?\b")
"""In the name of a sheet that repeats the others' figures."""

# What the parsers raise on a file that is not as its format says.
_DAMAGE = (
    *(CalamineError, XLRDError, BadZipFile, zlib.error, ExpatError, ParseError, struct.error),
    *(EOFError, NotImplementedError, AssertionError, RecursionError, LookupError, ValueError),
)
_PROTECTED = "is protected by a password. It has to be saved without one"
_MIDNIGHT = time()


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, held in memory."""

    name: str
    cells: CalamineSheet
    corrections: Corrections


class Row(NamedTuple):
    """A sheet's row, as text."""

    place: int
    """Counted from 0."""
    cells: dict[int, str]
    """By column, without the empty ones."""
    fractions: Collection[int] = ()
    """The columns whose cells hold numbers with a fraction."""


class Workbook:
    """An open workbook, whose sheets are read one at a time."""

    def __init__(self, file: str, path: Path, book: CalamineWorkbook, xls_records: bytes | None) -> None:
        self._file, self._path, self._book, self._xls_records = file, path, book, xls_records
        worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self._worksheets = [sheet.name for sheet in worksheets]
        self.visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]

    def chosen(self, patterns: Sequence[str | None]) -> list[str]:
        """Returns the sheets that the patterns name, less those that one names after a `!`."""
        excluding = [each for each in patterns if each and each[0] == "!" and each not in self._book.sheet_names]
        taking = [each for each in patterns if each not in excluding] or ["*"]
        found = dict.fromkeys(name for pattern in taking for name in self.named(pattern))
        return [name for name in found if not any(_fits(name, pattern[1:]) for pattern in excluding)]

    def named(self, wanted: str | None) -> list[str]:
        """Returns the sheet with this name or number, the visible ones that fit a pattern, or else the first."""
        names = self._book.sheet_names
        if wanted is None:
            return (self.visible or names)[:1]
        if alike := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
            return [wanted if wanted in alike else alike[0]]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return [names[int(wanted) - 1]]
        if fitting := [name for name in self.visible if _fits(name, wanted)]:
            return fitting
        hint = " Sheets are counted from 1." if wanted.isdecimal() else suggestion(wanted, names)
        message = f"{self._file} has no sheet '{wanted}'.{hint} Its sheets are: {', '.join(names)}."
        raise LoadError(Code.RAW_SCHEMA, message)

    def sheet(self, name: str) -> Sheet:
        with _named_faults(self._file):
            if self._xls_records is None:
                corrections = archive_corrections(self._path, name, self._book.sheet_names.index(name))
            else:
                corrections = xls_corrections(self._xls_records, name, self._worksheets)
            if corrections.cells > MAX_CELLS:
                raise unreadable(
                    self._file,
                    f"has a sheet '{name}' whose values spread over {corrections.cells:,} cells; the limit is "
                    f"{MAX_CELLS:,}. Look for a stray value far below or beside the table",
                )
            return Sheet(name, self._book.get_sheet_by_name(name), corrections)

    def holds_values(self, name: str) -> bool:
        """Tells whether a sheet has anything in it. One that cannot be read may well have."""
        try:
            return next(rows_of(self.sheet(name), CellRange()), None) is not None
        except LoadError:
            return True


@contextmanager
def open_workbook(file: str, path: Path) -> Iterator[Workbook]:
    """Opens a workbook of any format, which is told by the content."""
    with path.open("rb") as stream:
        with _named_faults(file):
            start = stream.read(512)
            if start.startswith(olefile.MAGIC):
                records = _xls_records(file, path)
            elif start.startswith(b"PK"):
                _check_archive(file, path)
                records = None
            else:
                raise unreadable(file, _what_else(start))
            stream.seek(0)
            # From a stream, calamine goes by the content; from a path, by the extension.
            book = CalamineWorkbook.from_filelike(stream)
        with book:
            yield Workbook(file, path, book, records)


def rows_of(sheet: Sheet, within: CellRange) -> Iterator[Row]:
    """Yields the rows of a range that are not blank."""
    corrections = sheet.corrections
    for index, first_column, values in _stored_rows(sheet):
        if index >= within.rows.stop:
            return
        if index < within.rows.start:
            continue
        found = {column: value for column, value in enumerate(values, first_column) if value != ""}
        cells = {column: value if type(value) is str else _cell_text(value) for column, value in found.items()}
        for column, value in found.items() if _MIDNIGHT in values else ():
            if value == _MIDNIGHT and (days := corrections.negative_at(index, column)) is not None:
                cells[column] = _before_epoch(days, is_1904=corrections.is_1904)
        cells |= corrections.texts.get(index, {})
        if within.columns != CellRange.columns:
            cells = {column: text for column, text in cells.items() if column in within.columns}
        if any(map(str.strip, cells.values())):
            yield Row(index, cells, {at for at, text in cells.items() if type(found.get(at)) is float and "." in text})


def _fits(name: str, pattern: str) -> bool:
    return fnmatchcase(name.strip().casefold(), pattern.strip().casefold())


def _xls_records(file: str, path: Path) -> bytes:
    _check_size(file, path.stat().st_size)
    with olefile.OleFileIO(str(path)) as container:
        if container.exists("EncryptionInfo"):
            raise unreadable(file, _PROTECTED)
        for name in ("Workbook", "Book"):
            if container.exists(name):
                return bytes(container.openstream(name).read())
    raise unreadable(file, "is an Office file, but not a workbook")


def _check_archive(file: str, path: Path) -> None:
    with ZipFile(path) as archive:
        _check_size(file, sum(member.file_size for member in archive.infolist()))
        manifest = "META-INF/manifest.xml"
        if any(member.flag_bits & 1 for member in archive.infolist()) or (
            manifest in archive.namelist() and b"encryption-data" in archive.read(manifest)
        ):
            raise unreadable(file, _PROTECTED)
        if not any(name.lower().startswith("xl") or name == "content.xml" for name in archive.namelist()):
            raise unreadable(file, "is a zip archive, but not a workbook")


def _check_size(file: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise unreadable(file, f"unpacks to {size // 2**20:,} MB; the limit is {MAX_UNPACKED_BYTES // 2**20:,} MB")


def _what_else(start: bytes) -> str:
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if start.startswith(GZIP):
        return "is gzipped, and a workbook has to be delivered as it is"
    if text.startswith((b"<", b"MIME-Version")):
        return "is HTML or XML under a workbook's name. It has to be saved as xlsx or CSV"
    return "is not a workbook. If it is delimited text, give the entity `format: csv`"


@contextmanager
def _named_faults(file: str) -> Iterator[None]:
    try:
        yield
    except PasswordError as cause:
        raise unreadable(file, _PROTECTED) from cause
    except BaseException as cause:
        # A panic in calamine arrives as a BaseException whose class cannot be imported.
        is_panic = type(cause).__name__ == "PanicException"
        is_parsers_own = isinstance(cause, OSError) and cause.errno in (None, errno.EINVAL)
        if is_panic or is_parsers_own or isinstance(cause, _DAMAGE):
            raise unreadable(file, "is a workbook that is damaged or was cut short", repr(cause)) from cause
        raise


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        text = repr(value)
        return f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime | time):
        return str(value).rstrip("0") if value.microsecond else str(value)
    if isinstance(value, timedelta):
        return _duration(value)
    return str(value)


def _stored_rows(sheet: Sheet) -> Iterator[tuple[int, int, list[object]]]:
    """Yields each row's index, first column and values. A row of formulas may lie beyond calamine's last."""
    start, count = sheet.cells.start, 0
    if start is not None:
        for count, values in enumerate(sheet.cells.iter_rows(), 1):
            yield count - 1, start[1], values  # type: ignore[misc]
    for index in sorted(sheet.corrections.texts):
        if index >= count:
            yield index, 0, []


def _duration(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    minutes = _cell_text((datetime.combine(date.min, _MIDNIGHT) + rest).time())[2:]
    return f"{'-' if span < timedelta() else ''}{hours:02}{minutes}"


def _before_epoch(days: float, *, is_1904: bool) -> str:
    """Writes a negative number that has a date's format. Under a day, it is a negative time."""
    epoch = datetime.combine(date(1904, 1, 1) if is_1904 else date(1899, 12, 30), _MIDNIGHT)
    try:
        span = timedelta(milliseconds=round(days * 86_400_000))
        moment = epoch + span
    except OverflowError:
        return _cell_text(float(days))
    return _duration(span) if days > -1 else _cell_text(moment.date() if moment.time() == _MIDNIGHT else moment)
