"""Cells and ranges as Excel writes them: `B3`, `A5:F15`, `A:F`, `A5:F`, `5:15`."""

import re
import sys
from dataclasses import dataclass
from functools import cache

from goldseam.codes import Code, LoadError

_CORNER = r"\$?([A-Z]{1,3})?\$?([1-9]\d{0,8})?"
_RANGE = re.compile(rf"(?:'?(.+?)'?!)?{_CORNER}(?::{_CORNER})?", re.I)
_ALL = range(sys.maxsize)


@dataclass(frozen=True)
class CellRange:
    """Rows and columns count from 0."""

    rows: range = _ALL
    columns: range = _ALL
    sheet: str | None = None


def parse_range(text: str) -> CellRange:
    """Parses `read.range`. A lone cell is the corner at which the table starts."""
    if match := _RANGE.fullmatch(text.strip()):
        sheet, left, top, right, bottom = match.groups()
        rows = range(int(top or 1) - 1, int(bottom) if bottom else _ALL.stop)
        columns = range(column_index(left or "A"), column_index(right) + 1 if right else _ALL.stop)
        if (left or top) and rows and columns:
            return CellRange(rows, columns, sheet and sheet.replace("''", "'"))
    raise LoadError(Code.CFG_INVALID, f"`read: {{range: {text}}}` is not a range of cells, such as A5:F15 or A5:F.")


@cache
def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters.upper()[::-1])) - 1


def cell_name(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        column, letters = column // 26 - 1, chr(ord("A") + column % 26) + letters
    return f"{letters}{row + 1}"
