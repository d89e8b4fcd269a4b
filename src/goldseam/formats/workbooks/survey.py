"""What calamine does not tell about a sheet.

It reads error cells and uncalculated formulas as blank and dates before the epoch as midnight, and it takes memory
for every cell between the first and the last. So each format is also looked through for just those things.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2 * 2**30

_COLUMN_BITS = 20


class Survey:
    """Rows and columns count from 0."""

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
        """The size of the rectangle around every value."""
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
