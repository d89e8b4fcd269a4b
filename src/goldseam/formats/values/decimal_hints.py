"""Decimal hints: whether values such as `1.234` were numbers or text, in a column that lands as text.

Workbooks and JSON know a number from text, and bronze does not. Where a contract says that a dot groups thousands,
the text `1.234` is 1234 but the number 1.234 is not, so each delivery notes which of the two its columns held.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import or_
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.config.contract import LOOKALIKE

_AS_TEXT = rf"[\s\pZ]*{LOOKALIKE}[\s\pZ]*"


@dataclass(frozen=True)
class DecimalHints:
    """The kinds of value with a decimal point that a column held. `SentColumn` stores the same fields."""

    has_fractions: bool = False
    number_lookalikes: bool = False
    text_lookalikes: bool = False

    @classmethod
    def of(cls, values: pa.Array, numbers: Sequence[str]) -> Self:
        """Returns the hints of a column's texts. `numbers` are those that were sent as numbers and have a point."""
        as_numbers = _count(pa.array(numbers, pa.string()), f"^{LOOKALIKE}$") if numbers else 0
        return cls(bool(numbers), as_numbers > 0, _count(values, f"^{_AS_TEXT}$") > as_numbers)

    def __or__(self, other: "DecimalHints") -> "DecimalHints":
        return DecimalHints(*map(or_, vars(self).values(), vars(other).values()))


def _count(values: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(values, pattern).true_count)
