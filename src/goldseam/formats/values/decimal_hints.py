"""What a dot means in a column that lands as text.

Workbooks and JSON know a number from text, and bronze does not. Where a contract says that a dot groups thousands,
the text `1.234` is 1234 but the number 1.234 is not, so each delivery notes which of the two its columns held.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from goldseam.config.contract import LOOKALIKE
from goldseam.engines.dialect import Dialect

_AS_TEXT = rf"[\s\pZ]*{LOOKALIKE}[\s\pZ]*"
_INSIDE = (r"[:,\[]-?\d+\.\d+[,}\]eE]", rf"[:,\[]{LOOKALIKE}[,}}\]]", f'"{_AS_TEXT}"')


@dataclass(frozen=True)
class DecimalHints:
    """What some of a column's values show."""

    has_fractions: bool = False
    number_lookalikes: bool = False
    text_lookalikes: bool = False

    @classmethod
    def seen(cls, values: pa.Array, numbers: Sequence[str]) -> Self:
        """`numbers` are those of the values that were sent as numbers and have a dot."""
        as_numbers = _count(pa.array(numbers, pa.string()), f"^{LOOKALIKE}$") if numbers else 0
        return cls(bool(numbers), as_numbers > 0, _count(values, f"^{_AS_TEXT}$") > as_numbers)

    @classmethod
    def seen_inside(cls, values: pa.Array) -> Self:
        """Among the members of nested values, which are compact JSON."""
        nested = values.filter(pc.match_substring_regex(values, r"^[{\[]"))
        return cls(*(_count(nested, pattern) > 0 for pattern in _INSIDE)) if len(nested) else cls()

    @staticmethod
    def conditions(sql: Dialect, text: str, is_number: str) -> list[str]:
        """`seen` and `seen_inside` for an engine: each field, as SQL about one value that has a dot."""
        whole = (
            is_number,
            f"{is_number} AND {sql.matches(text, LOOKALIKE)}",
            f"NOT {is_number} AND {sql.matches(text, _AS_TEXT)}",
        )
        inside = (sql.matches(text, f"(?s).*{each}.*") for each in _INSIDE)
        is_nested = f"left({text}, 1) IN ('{{', '[')"
        return [f"{one} OR ({is_nested} AND {other})" for one, other in zip(whole, inside, strict=True)]

    def __or__(self, other: "DecimalHints") -> "DecimalHints":
        return DecimalHints(
            *(mine or theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def _count(values: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(values, pattern).true_count)
