"""Surveys of the workbooks that are binary records: xls and xlsb, as specified in [MS-XLS] and [MS-XLSB]."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from io import BufferedReader
from typing import IO
from zipfile import ZipFile

from goldseam.formats.workbooks.survey import Survey
from goldseam.formats.workbooks.xml_formats import book_part, related_part

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}


class _Xls(IntEnum):
    FORMULA = 0x06
    END = 0x0A
    DATE_1904 = 0x22
    SHEET = 0x85
    SHORT_NUMBERS = 0xBD
    NUMBER = 0x203
    BOOLEAN_OR_ERROR = 0x205
    SHORT_NUMBER = 0x27E
    BEGIN = 0x809


class _Xlsb(IntEnum):
    ROW = 0
    SHORT_NUMBER = 2
    ERROR = 3
    NUMBER = 5
    FORMULA_NUMBER = 9
    FORMULA_ERROR = 11
    PROPERTIES = 153
    SHEET = 156


def survey_xls(stream: bytes, index: int) -> Survey:
    survey, offsets = Survey(), []
    for kind, body in _xls_records(stream, 0):
        if kind == _Xls.DATE_1904:
            survey.is_1904 = bool(body[0])
        elif kind == _Xls.SHEET:
            offsets.append(int.from_bytes(body[:4], "little"))
    for kind, body in _xls_records(stream, offsets[index]):
        _xls_cell(survey, kind, body)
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


def _xls_cell(survey: Survey, kind: int, body: bytes) -> None:
    row, column = int.from_bytes(body[:2], "little"), int.from_bytes(body[2:4], "little")
    if kind == _Xls.FORMULA and body[12:14] == b"\xff\xff":
        if body[6] == 2:
            survey.error(row, column, _error(body[8]))
    elif kind in (_Xls.FORMULA, _Xls.NUMBER):
        survey.number(row, column, struct.unpack_from("<d", body, 6)[0])
    elif kind == _Xls.BOOLEAN_OR_ERROR and body[7]:
        survey.error(row, column, _error(body[6]))
    elif kind in (_Xls.SHORT_NUMBER, _Xls.SHORT_NUMBERS):
        for step, start in enumerate(range(6, len(body) - 3, 6)):
            survey.number(row, column + step, _short_number(body, start))


def _xlsb_cell(survey: Survey, row: int, kind: int, body: bytes) -> None:
    column = int.from_bytes(body[:4], "little")
    survey.value(row, column)
    if kind in (_Xlsb.ERROR, _Xlsb.FORMULA_ERROR):
        survey.error(row, column, _error(body[8]))
    elif kind in (_Xlsb.NUMBER, _Xlsb.FORMULA_NUMBER):
        survey.number(row, column, struct.unpack_from("<d", body, 8)[0])
    elif kind == _Xlsb.SHORT_NUMBER:
        survey.number(row, column, _short_number(body, 8))


def _error(code: int) -> str:
    return _ERRORS.get(code, "#ERROR!")


def _short_number(body: bytes, start: int) -> float:
    """An RK number: 30 bits of an integer or of a double, and a flag to divide by 100."""
    bits: int = struct.unpack_from("<i", body, start)[0]
    number: float = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<4xi", bits & ~3))[0]
    return number / 100 if bits & 1 else number


def _xls_records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """One substream's records, without those of the charts inside it."""
    depth = 0
    while offset + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, offset)
        offset += 4 + length
        depth += (kind == _Xls.BEGIN) - (kind == _Xls.END)
        if depth <= 0:
            return
        if depth == 1:
            yield kind, stream[offset - length : offset]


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
