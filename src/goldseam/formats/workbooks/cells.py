"""A sheet's rows as text."""

from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from goldseam.formats.workbooks.opening import Sheet
from goldseam.formats.workbooks.references import CellRange

_MIDNIGHT = time()


class Row(NamedTuple):
    place: int
    """Counted from 0."""
    cells: dict[int, str]
    """By column, without the empty ones."""
    numbers: Collection[int] = ()
    """The columns whose cells hold numbers with a fraction."""


def rows_of(sheet: Sheet, within: CellRange) -> Iterator[Row]:
    """The rows that are not blank."""
    survey = sheet.survey
    for index, first_column, values in _stored_rows(sheet):
        if index >= within.rows.stop:
            return
        if index < within.rows.start:
            continue
        found = {column: value for column, value in enumerate(values, first_column) if value != ""}
        cells = {column: value if type(value) is str else cell_text(value) for column, value in found.items()}
        for column, value in found.items() if _MIDNIGHT in values else ():
            if value == _MIDNIGHT and (days := survey.negative_at(index, column)) is not None:
                cells[column] = _before_epoch(days, is_1904=survey.is_1904)
        cells |= survey.texts.get(index, {})
        if within.columns != CellRange.columns:
            cells = {column: text for column, text in cells.items() if column in within.columns}
        if any(map(str.strip, cells.values())):
            yield Row(index, cells, {at for at, text in cells.items() if type(found.get(at)) is float and "." in text})


def cell_text(value: object) -> str:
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
    """Each row's index, its first column and its values. A row of formulas may lie beyond calamine's last."""
    start, count = sheet.cells.start, 0
    if start is not None:
        for count, values in enumerate(sheet.cells.iter_rows(), 1):
            yield count - 1, start[1], values  # type: ignore[misc]
    for index in sorted(sheet.survey.texts):
        if index >= count:
            yield index, 0, []


def _duration(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    minutes = cell_text((datetime.combine(date.min, _MIDNIGHT) + rest).time())[2:]
    return f"{'-' if span < timedelta() else ''}{hours:02}{minutes}"


def _before_epoch(days: float, *, is_1904: bool) -> str:
    """A negative number with a date's format. Under a day, it is a negative time."""
    epoch = datetime.combine(date(1904, 1, 1) if is_1904 else date(1899, 12, 30), _MIDNIGHT)
    try:
        span = timedelta(milliseconds=round(days * 86_400_000))
        moment = epoch + span
    except OverflowError:
        return cell_text(float(days))
    return _duration(span) if days > -1 else cell_text(moment.date() if moment.time() == _MIDNIGHT else moment)
