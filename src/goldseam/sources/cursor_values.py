"""What a cursor's value spells, how such values are ordered, and which of them lie too far ahead to be trusted."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from enum import StrEnum
from itertools import pairwise
from typing import Any

from goldseam.formats.values.json import value_text

MOST_OUTLIERS = 1000
"""When this many rows lie beyond a leap, the source has moved there."""

_NUMBER = re.compile(r"-?\d+(\.\d+)?|-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)( ?[Zz]| UTC| ?[+-]\d[\d:]*)?)?", re.ASCII)
_HEX = re.compile(r"0x[\da-fA-F]+", re.ASCII)
# A rowversion, as JSON has it. Base64 does not sort as its bytes do.
_BASE64 = re.compile(r"AAA[A-Za-z\d+/]{7}[AEIMQUYcgkosw048]=", re.ASCII)
# Dates in other spellings and random UUIDs do not sort in the order in which they were made.
_UNORDERED = re.compile(
    r"^\d{1,4}([/.-])\d{1,2}\1\d{1,4}(?!\d)|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ,.-]+\d"
    r"|^[\da-f]{8}-[\da-f]{4}-[1-5][\da-f]{3}-[\da-f]{4}-[\da-f]{12}$|^[+-]?(nan|inf|infinity)$",
    re.IGNORECASE,
)
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_EXACT = Context(prec=MAX_PREC)


class CursorType(StrEnum):
    NUMBER = "number"
    MOMENT = "date or timestamp"
    BINARY = "binary"
    TEXT = "text"


@dataclass(frozen=True)
class CursorValue:
    """One cursor value."""

    kind: CursorType
    rank: Any
    """What orders values of one kind: a number, a `datetime` with a zone, or text by length and then spelling."""
    text: str
    zoneless: bool = False
    """A date or clock time, which is ranked as if it were in UTC."""

    def less(self, lookback: int | timedelta) -> "CursorValue | None":
        """Returns an earlier value in the same spelling, since an API takes its own. None if the kinds do not fit."""
        if self.kind is CursorType.NUMBER and isinstance(lookback, int):
            number = _EXACT.subtract(self.rank, lookback)
            return CursorValue(self.kind, number, f"{number:f}")
        if self.kind is CursorType.BINARY and isinstance(lookback, int):
            rank = max(self.rank - lookback, 0)
            is_hex = self.text.startswith("0x")
            text = f"0x{rank:0{len(self.text) - 2}x}" if is_hex else b64encode(rank.to_bytes(8)).decode()
            return CursorValue(self.kind, rank, text)
        if self.kind is CursorType.MOMENT and isinstance(lookback, timedelta):
            moment = self.rank - lookback if self.rank - _EARLIEST > lookback + timedelta(days=1) else _EARLIEST
            return cursor_value(_spelled_like(self.text, moment)) or self
        return None


def cursor_value(value: Any) -> CursorValue | None:
    """Reads what a value spells. Returns None for one that has no order."""
    if isinstance(value, bytes):
        return _moment(value.decode("latin-1")) or _binary(value)
    text = "" if value is None else value if isinstance(value, str) else value_text(value)
    # Bytes that were turned to text, and happened to be valid UTF-8.
    if "\0" in text:
        return _binary(text.encode(errors="replace"))
    text = text.strip()
    if _ISO.fullmatch(text):
        return _moment(text)
    if _NUMBER.fullmatch(text):
        return CursorValue(CursorType.NUMBER, Decimal(text), text)
    if _HEX.fullmatch(text):
        return CursorValue(CursorType.BINARY, int(text, 16), text)
    if _BASE64.fullmatch(text):
        return CursorValue(CursorType.BINARY, int.from_bytes(b64decode(text)), text)
    # Length first, so that INV-9 comes before INV-10.
    return CursorValue(CursorType.TEXT, (len(text), text), text) if text and not _UNORDERED.search(text) else None


def below_outliers(values: Iterable[CursorValue], now: datetime) -> CursorValue:
    """Returns the greatest of some values of one kind that comes before any leap, such as from 4,711 to 999,999,999.

    To take a sound value for an outlier loses nothing: its row is read again, and dropped as a repeat.
    """
    ordered = sorted(values, key=lambda each: each.rank)[-MOST_OUTLIERS - 1 :]
    seconds = int(now.timestamp())
    # The present as an epoch, and as digits such as 20261225.
    presents = [*(seconds * 1000**power for power in range(4)), int(f"{now:%Y%m%d}"), int(f"{now:%Y%m%d%H%M%S}")]
    return next((low for low, high in pairwise(ordered) if _leaps(low, high, presents)), ordered[-1])


def _leaps(low: CursorValue, high: CursorValue, presents: list[int]) -> bool:
    if low.kind is CursorType.TEXT:
        return len(high.text) > len(low.text) + 1 or high.text[0] != low.text[0]
    return high.rank - low.rank > abs(low.rank) + 100 or any(low.rank <= each < high.rank for each in presents)


def _moment(text: str) -> CursorValue | None:
    iso = _ISO.fullmatch(text)
    if iso is None:
        return None
    zone = (iso[3] or "Z").strip().upper().replace("UTC", "Z")
    try:
        rank = datetime.fromisoformat(f"{text[:10]}T{iso[2] or '00:00'}{zone}")
    except ValueError:
        return None
    return CursorValue(CursorType.MOMENT, rank, text, zoneless=not iso[3])


def _binary(raw: bytes) -> CursorValue | None:
    return CursorValue(CursorType.BINARY, int.from_bytes(raw), f"0x{raw.hex()}") if raw else None


def _spelled_like(model: str, moment: datetime) -> str:
    """Writes a moment as `model` is written. Lost digits only make it earlier."""
    iso = _ISO.fullmatch(model)
    if iso is None or iso[2] is None:
        return moment.date().isoformat()
    clock = moment.time().isoformat("microseconds").ljust(len(iso[2]), "0")[: len(iso[2])]
    return f"{moment.date()}{iso[1]}{clock}{iso[3] or ''}"
