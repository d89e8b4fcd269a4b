"""Surveys of the workbooks that are binary records: xls and xlsb, as specified in [MS-XLS] and [MS-XLSB]."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from io import BufferedReader, StringIO
from typing import IO
from zipfile import ZipFile

import xlrd

from goldseam.formats.workbooks.survey import Survey
from goldseam.formats.workbooks.xml_formats import book_part, related_part


class _Xlsb(IntEnum):
    ROW = 0
    SHORT_NUMBER = 2
    ERROR = 3
    NUMBER = 5
    FORMULA_NUMBER = 9
    FORMULA_ERROR = 11
    PROPERTIES = 153
    SHEET = 156


def survey_xls(records: bytes, position: int) -> Survey:
    """Returns the corrections to an xls sheet. `position` counts worksheets alone, without charts and macros."""
    survey = Survey()
    # Texts are calamine's to read, so any code page will do. xlrd would print its warnings.
    with xlrd.open_workbook(
        file_contents=records, on_demand=True, ragged_rows=True, encoding_override="latin-1", logfile=StringIO()
    ) as book:
        survey.is_1904 = bool(book.datemode)
        sheet = book.sheet_by_index(position)
    for row in range(sheet.nrows):
        for column, (kind, value) in enumerate(zip(sheet.row_types(row), sheet.row_values(row), strict=True)):
            if kind == xlrd.XL_CELL_ERROR:
                survey.error(row, column, _error(value))
            elif kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                survey.number(row, column, value)
    return survey


def survey_xlsb(archive: ZipFile, index: int) -> Survey:
    survey, relations, row = Survey(), [], 0
    book = book_part(archive)
    for kind, body in _xlsb_records(archive, book):
        if kind == _Xlsb.PROPERTIES:
            survey.is_1904 = bool(body[0] & 1)
        elif kind == _Xlsb.SHEET and (length := struct.unpack_from("<i", body, 8)[0]) >= 0:
            relations.append(body[12 : 12 + 2 * length].decode("utf-16-le"))
    for kind, body in _xlsb_records(archive, related_part(archive, book, relations[index])):
        if kind == _Xlsb.ROW:
            row = int.from_bytes(body[:4], "little")
        elif _Xlsb.SHORT_NUMBER <= kind <= _Xlsb.FORMULA_ERROR:
            _xlsb_cell(survey, row, kind, body)
    return survey


def _xlsb_cell(survey: Survey, row: int, kind: int, body: bytes) -> None:
    column = int.from_bytes(body[:4], "little")
    survey.value(row, column)
    if kind in (_Xlsb.ERROR, _Xlsb.FORMULA_ERROR):
        survey.error(row, column, _error(body[8]))
    elif kind in (_Xlsb.NUMBER, _Xlsb.FORMULA_NUMBER):
        survey.number(row, column, struct.unpack_from("<d", body, 8)[0])
    elif kind == _Xlsb.SHORT_NUMBER:
        survey.number(row, column, _short_number(body))


def _error(code: int) -> str:
    return str(xlrd.error_text_from_code.get(code, "#ERROR!"))


def _short_number(body: bytes) -> float:
    """An RK number: 30 bits of an integer or of a double, and a flag to divide by 100."""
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
