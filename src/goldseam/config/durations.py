"""Durations as people write and read them: `90s`, `15m`, `4h`, `2d`. `--help` needs them without Pydantic."""

import re
from datetime import timedelta

from goldseam.codes import UsageError

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PIECE = r"(\d{1,6}(?:\.\d+)?) *(ms|[smhd]) *"


def parse_duration(text: str) -> timedelta:
    if not re.fullmatch(f"(?:{_PIECE})+", text):
        raise ValueError(f"'{text}' is not a duration; write it like 90s, 15m, 4h or 2d")
    return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PIECE, text)))


def as_duration(value: timedelta | str) -> timedelta:
    """Returns a duration that a caller gave. A bare number is refused, since it names no unit."""
    try:
        return value if isinstance(value, timedelta) else parse_duration(str(value).strip())
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def format_duration(duration: timedelta) -> str:
    """Writes a duration in its two largest units, such as `2d 4h`."""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    pieces: list[str] = []
    for unit in "dhms":
        count, seconds = divmod(seconds, _SECONDS[unit])
        if count or pieces:
            pieces.append(f"{count:.0f}{unit}" if count else "")
    return " ".join(pieces[:2]).strip()
