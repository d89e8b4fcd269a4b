"""Printing: colour on a terminal, plain when piped, and data always as text."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from goldseam.config.durations import format_duration
from goldseam.reports.json_form import jsonable as jsonable

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | tuple[str, str]
"""Text, or text with its style."""

_COLOURS = {"OK": "green", "WARN": "yellow", "FAILED": "bold red", "error": "bold red", "warning": "yellow"}
# A value from a file must not be able to move the cursor or recolour the screen.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINE_END = re.compile(r"\r\n|[\r\n\u2028\u2029]")


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(*pieces: Piece) -> None:
    styled = [(printable(text), style) for text, style in (p if isinstance(p, tuple) else (p, "") for p in pieces)]
    if not sys.stdout.isatty():
        print("".join(text for text, _ in styled))
        return
    from rich.text import Text

    console().print(Text.assemble(*styled))


def complain(message: str) -> None:
    """On standard error, in the form that `--log-format` chose."""
    logging.getLogger("goldseam").warning("%s", message)


def badge(status: str | None, width: int = 0) -> Piece:
    return (status or "").ljust(width), _COLOURS.get(status or "", "dim")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stand to the right, and statuses have their colour."""
    body = list(rows)
    cells = [["" if cell is None else printable(_LINE_END.sub(" ", str(cell))) for cell in row] for row in body]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    numeric = [any(isinstance(row[at], Count | int | float | Decimal) for row in body) for at in range(len(header))]

    def aligned(row: Sequence[str]) -> list[str]:
        padded = [
            text.rjust(w) if right else text.ljust(w) for text, w, right in zip(row, widths, numeric, strict=True)
        ]
        return [*(text + "  " for text in padded[:-1]), padded[-1].rstrip()]

    say(("".join(aligned(header)), "bold"))
    for row in cells:
        say(*((text, _COLOURS.get(text.strip(), "")) for text in aligned(row)))


class Count(int):
    def __str__(self) -> str:
        return f"{int(self):,}"


def ago(moment: datetime | None, now: datetime | None = None) -> str:
    return "" if moment is None else f"{format_duration((now or datetime.now(UTC)) - moment)} ago"


def say_json(document: object) -> None:
    print(json.dumps(jsonable(document), indent=2))
