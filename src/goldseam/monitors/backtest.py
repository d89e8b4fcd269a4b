"""The backtest, which says what the volume model would have made of each day in a `date,rows` file."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from goldseam.codes import UsageError
from goldseam.config.calendars import NO_HOLIDAYS, Calendar
from goldseam.monitors.holiday_model import HolidayModel

_COLUMNS = ("date", "rows")
_DELIMITERS = ",;\t|"
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|[+-]00(?::?00)?)?)?")
# One or two zeros only: 1.000 is a thousand in much of the world.
_COUNT = re.compile(r"([0-9]{1,18})(?:\.00?)?")


@dataclass(frozen=True)
class DayVolume:
    """A day's count, and its bounds from earlier days; they are None while the model is learning."""

    date: date
    rows: int
    low: int | None
    high: int | None

    @property
    def is_low(self) -> bool:
        return self.low is not None and self.rows < self.low

    @property
    def is_high(self) -> bool:
        return self.high is not None and self.rows > self.high


def backtest_file(file: str | Path, *, holidays: str | Iterable[str | date] | None = None) -> list[DayVolume]:
    """Judges each day of a CSV file with the columns `date` and `rows`, as the volume monitor would have.

    `holidays` takes what the key of that name does, as a list or separated by commas.
    """
    entries = [holidays] if isinstance(holidays, str) else holidays or ()
    try:
        calendar = Calendar.of(part.strip() for each in entries for part in str(each).split(","))
    except ValueError as error:
        raise UsageError(f"holidays: {error}.") from None
    return backtest(read_counts(file), calendar)


def backtest(counts: Sequence[tuple[date, int]], holidays: Calendar = NO_HOLIDAYS) -> list[DayVolume]:
    """Judges each day in turn. `counts` has each date once, in any order."""
    ordered = sorted(counts)
    model, days = HolidayModel(ordered, holidays), []
    for day, rows in ordered:
        bounds = model.predict(day)
        days.append(DayVolume(day, rows, bounds.low, bounds.high) if bounds else DayVolume(day, rows, None, None))
    return days


def read_counts(path: str | Path) -> list[tuple[date, int]]:
    """Returns a file's counts in order of date. Columns other than `date` and `rows` are ignored."""
    counts: dict[date, int] = {}
    lines: dict[date, int] = {}
    for line, day_text, rows_text in _records(Path(path)):
        where = f"{path}, line {line}"
        day = _date(day_text, where)
        if day in counts:
            raise UsageError(f"{where}: {day} is also on line {lines[day]}. Give each date one total.")
        count = _COUNT.fullmatch(rows_text)
        if not count:
            raise UsageError(f"{where}: {rows_text[:40]!r} is not a count of rows. Write digits only, such as 1200.")
        counts[day], lines[day] = int(count[1]), line
    if not counts:
        raise UsageError(f"{path} has no counts. It needs the header date,rows and a line for each day.")
    return sorted(counts.items())


def _date(text: str, where: str) -> date:
    match = _DATE.fullmatch(text)
    try:
        return date.fromisoformat(match[1] if match else "")
    except ValueError:
        raise UsageError(f"{where}: {text[:40]!r} is not a date. Write it like 2026-01-31.") from None


def _records(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yields each line's number, date and count, as text."""
    text = _text(path)
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(_DELIMITERS, key=first_line.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            where = f"{path}, line {reader.line_num}"
            if not any(cells):
                continue
            if not header:
                header = [cell.casefold() for cell in cells]
                if any(header.count(name) != 1 for name in _COLUMNS):
                    found = ", ".join(cells)[:200]
                    raise UsageError(f"{where}: the header needs the columns date and rows, once each. It has: {found}")
            elif len(cells) != len(header):
                raise UsageError(f"{where}: the header has {len(header)} fields and this line has {len(cells)}.")
            else:
                yield reader.line_num, cells[header.index("date")], cells[header.index("rows")]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: this is not valid CSV ({error}).") from None


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Dates and counts are ASCII, so a byte of another encoding is either in an unused column or reported with its line.
    return content.decode("utf-16" if wide else "utf-8-sig", "replace")
