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
from goldseam.formats.values.buffers import string_array


@dataclass(frozen=True)
class DecimalHints:
    """The kinds of value with a decimal point that a column held. `SentColumn` stores the same fields."""

    has_fractions: bool = False
    number_lookalikes: bool = False
    text_lookalikes: bool = False

    @classmethod
    def of(cls, values: pa.Array, numbers: Sequence[str]) -> Self:
        """Returns the hints of a column's texts. `numbers` are those that were sent as numbers and have a point."""
        as_numbers = cls.lookalikes(string_array(numbers)).true_count if numbers else 0
        return cls(bool(numbers), as_numbers > 0, cls.lookalikes(values).true_count > as_numbers)

    @staticmethod
    def lookalikes(values: pa.Array) -> pa.Array:
        """Tells for each text whether its dot could be either a decimal point or a separator of thousands."""
        return pc.match_substring_regex(values, rf"^[\s\pZ]*{LOOKALIKE}[\s\pZ]*$")

    def __or__(self, other: "DecimalHints") -> "DecimalHints":
        return DecimalHints(*map(or_, vars(self).values(), vars(other).values()))
