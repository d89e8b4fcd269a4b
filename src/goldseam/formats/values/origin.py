"""What the values of a typed source's text column were before they became text. An Arrow field carries it."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Self

import pyarrow as pa

from goldseam.engines.types import plain_type, type_name
from goldseam.formats.values.decimal_hints import DecimalHints

_KEY = b"goldseam.origin"
_TEXT = DecimalHints(text_lookalikes=True)
_NUMBERS = DecimalHints(has_fractions=True, number_lookalikes=True)
_TIMES: dict[frozenset[type], str] = {frozenset([date]): "date", frozenset([datetime]): "timestamp"}


@dataclass(frozen=True)
class Origin:
    type: str = "string"
    """The type of all the values, as `type_name` gives it. Text where they have no one plain type."""
    hints: DecimalHints = _TEXT

    @classmethod
    def of_numbers(cls) -> Self:
        """Returns the origin of numbers that no plain type holds, such as a database's `numeric`."""
        return cls(hints=_NUMBERS)

    @classmethod
    def of_type(cls, kind: pa.DataType) -> Self:
        has_fractions = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        name = type_name(plain_type(kind))
        return cls(name, _NUMBERS if has_fractions else _TEXT if name == "string" else DecimalHints())

    @classmethod
    def of_values(cls, values: Sequence[Any], texts: pa.Array) -> Self:
        """Returns the origin of Python values, of which `texts` were made."""
        classes, fractions = frozenset(map(type, values)) - {type(None)}, []
        if classes & {float, Decimal}:
            pairs = zip(values, texts.to_pylist(), strict=True)
            fractions = [text for value, text in pairs if isinstance(value, float | Decimal) and "." in text]
        return cls(_TIMES.get(classes, "string"), DecimalHints.of(texts, fractions))

    @classmethod
    def of_field(cls, field: pa.Field) -> Self:
        if field.metadata is None or _KEY not in field.metadata:
            return cls.of_type(field.type)
        kind, hints = json.loads(field.metadata[_KEY])
        return cls(kind, DecimalHints(*hints))

    def field(self, name: str) -> pa.Field:
        """Returns a text field that carries this origin."""
        return pa.field(name, pa.string(), metadata={_KEY: json.dumps(astuple(self))})

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(self.type if self.type == other.type else "string", self.hints | other.hints)
