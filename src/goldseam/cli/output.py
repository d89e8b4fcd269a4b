"""Terminal output: colour on a terminal, plain when piped, and data always as text."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from goldseam.config.durations import format_duration
from goldseam.maintenance.results import Refusal
from goldseam.reports.json_form import jsonable

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | tuple[str, str]
"""Text, or text with its style."""

_COLOURS = {"OK": "green", "WARN": "yellow", "FAILED": "bold red", "error": "bold red", "warning": "yellow"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}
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


def complain(*messages: str) -> None:
    """Prints warnings on standard error, in the form that `--log-format` chose."""
    for message in messages:
        logging.getLogger("goldseam").warning("%s", message)


def badge(status: str | None, width: int = 0) -> Piece:
    return (status or "").ljust(width), _COLOURS.get(status or "", "dim")


def say_diff(diff: str) -> None:
    for line in diff.splitlines():
        say("    ", (line, _DIFF_COLOURS.get(line[:1], "")))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, if_empty: str = "") -> None:
    """Prints a table with its statuses in colour, or `if_empty` in place of one with no rows."""
    body = list(rows)
    if if_empty and not body:
        say(if_empty)
        return
    cells = [["" if cell is None else printable(_LINE_END.sub(" ", str(cell))) for cell in row] for row in body]
    head, *lines = aligned([header, *cells], body)
    say(("".join(head), "bold"))
    for line in lines:
        say(*((text, _COLOURS.get(text.strip(), "")) for text in line))


def aligned(cells: Sequence[Sequence[str]], values: Sequence[Sequence[object]]) -> Iterator[list[str]]:
    """Pads each row's cells into columns. A column with a number among its `values` stands to the right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [
        str.rjust if any(isinstance(row[at], int | float | Decimal) for row in values) else str.ljust
        for at in range(len(widths))
    ]
    for row in cells:
        *first, last = (pad(text, width) for pad, text, width in zip(pads, row, widths, strict=True))
        yield [*(text + "  " for text in first), last.rstrip()]


class Count(int):
    def __str__(self) -> str:
        return f"{int(self):,}"


def ago(moment: datetime | None, now: datetime | None = None) -> str:
    return "" if moment is None else f"{format_duration((now or datetime.now(UTC)) - moment)} ago"


def say_json(document: object) -> None:
    print(json.dumps(jsonable(document), indent=2))


def say_result(as_json: bool, document: object, sentence: str) -> None:
    """Prints what a command did: the document with `--json`, and else the sentence."""
    if as_json:
        say_json(document)
    else:
        say(sentence)


def say_refused(refused: Iterable[Refusal]) -> None:
    for each in refused:
        say(badge("FAILED"), f"  {each.subject}  {each.code}\n  {each.message}")
