"""The values to erase, from the command line or from a file. No message here quotes one."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from goldseam.codes import UsageError
from goldseam.config.names import normalize
from goldseam.engines.dialect import WHITE_SPACE
from goldseam.formats.encodings import evident_encoding

MOST_VALUES = 100_000
LONGEST_VALUE = 1_000
_MOST_BYTES = 20_000_000
_SHORTENED = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")

Value = str | int | Decimal | UUID


def checked(values: Iterable[Value]) -> list[str]:
    """Returns the values as trimmed texts."""
    texts = []
    for place, value in enumerate(values, start=1):
        if isinstance(value, bool) or not isinstance(value, Value):
            raise UsageError(f"Value {place:,} is a {type(value).__name__}. Give each value by itself, as text.")
        texts.append(text := str(value).strip(WHITE_SPACE))
        # A placeholder such as `-` would take everybody who has no value.
        if not any(map(str.isalnum, text)) or len(text) > LONGEST_VALUE:
            raise UsageError(f"Value {place:,} has no letter or digit, or is longer than {LONGEST_VALUE:,} characters.")
        if re.search(r"[\x00-\x1f\ud800-\udfff\ufffd]", text):
            raise UsageError(f"Value {place:,} has a line break, or a character that is not text.")
    if len(texts) > MOST_VALUES:
        raise UsageError(f"One erasure takes at most {MOST_VALUES:,} values.")
    return texts


def read_values(file: Path | str, titles: Collection[str]) -> list[str]:
    """Reads a value from each line of a file, or with `-` of standard input. The first may be one of `titles`."""
    text = _text_of(file)
    records = csv.reader(io.StringIO(text, newline=""), strict=True)
    try:
        rows = [(records.line_num, cells) for cells in records if any(each.strip(WHITE_SPACE) for each in cells)]
    except csv.Error:
        raise UsageError(f"Line {records.line_num:,} of {file} has a quote that does not close its value.") from None
    lines = re.split(r"\r\n|\r|\n", text)
    for number, cells in rows:
        is_quoted = lines[number - 1].startswith('"')
        if any(each.strip() for each in cells[1:]) or (
            not is_quoted and re.search(r"[;|\t]|^(?:\[|\{)", cells[0].strip())
        ):
            raise UsageError(
                f"Line {number:,} of {file} seems to have several columns. Give one value on each line, in double "
                "quotes if it has a comma, a semicolon or a bar."
            )
    names = {*map(normalize, titles)}
    if rows and normalize(rows[0][1][0]) in names:
        del rows[0]
    for number, (value, *_) in rows:
        if normalize(value) in names:
            raise UsageError(
                f"Line {number:,} of {file} is a header, which must come first. Delete the lines above it."
            )
        if _SHORTENED.fullmatch(value.strip()):
            raise UsageError(
                f"Line {number:,} of {file} is a number that a spreadsheet has shortened. Save it as text."
            )
    if not rows:
        raise UsageError(f"{file} has no value.")
    return [cells[0] for _, cells in rows]


def _text_of(file: Path | str) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
    if len(content) > _MOST_BYTES:
        raise UsageError(f"{file} is larger than {_MOST_BYTES // 1_000_000} MB.")
    try:
        return content.decode(evident_encoding(content[:4096], None) or "utf-8").replace("\ufeff", "")
    except UnicodeError:
        raise UsageError(f"{file} is not plain text in UTF-8. Save it so, with one value on each line.") from None
