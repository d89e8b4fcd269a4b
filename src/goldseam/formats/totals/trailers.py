"""Reads the control totals in a text file's last line."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from goldseam.codes import Code, LoadError
from goldseam.config.names import column_names
from goldseam.config.totals import Totals
from goldseam.formats.base import InputFile, Stated
from goldseam.formats.encodings import TextFile
from goldseam.formats.fixed import spans_of
from goldseam.formats.totals.fields import by_place, delimiter_in, is_number, labeled, named, split, values_of
from goldseam.formats.totals.stated import missing, stated

_FORMATS = ("csv", "tsv", "fixed")
_BLANK = " \t\n\x1a,;|"
_LONGEST_LINE = 100_000


def without_trailer(file: InputFile, format_name: str) -> InputFile:
    """Returns the file with its trailer as a footer. A declared `skip_footer` already counts that line."""
    if format_name not in _FORMATS:
        message = f"{file.name} is {format_name}, which has no trailer line. Name its control file in `totals.file`."
        raise LoadError(Code.CFG_INVALID, message)
    read = file.options.read
    if not (read.skip_footer or read.stop_at_blank):
        read = read.model_copy(update={"skip_footer": 1})
    return replace(file, options=replace(file.options, read=read))


def read_trailer(file: InputFile, totals: Totals, header: Sequence[str]) -> Stated:
    """Finds the totals in the footer of a file that `without_trailer` gave."""
    above, footer = _last_lines(file)
    pairs = [pair for line in footer for pair in named(line)]
    figures = {field: found[0] for field in totals.fields if (found := values_of(field, pairs))}
    wanted = [field for field in totals.fields if field not in figures]
    for line in footer if wanted else ():
        columns = _splitter(file, line, len(header), above)
        if not _is_a_row(columns(line), [columns(each) for each in above]):
            fields = _words(line, wanted) if file.options.read.widths else None
            if found_all := _by_position(wanted, line, fields, columns(line), header):
                figures |= found_all
                break
    if lacking := [field for field in totals.fields if field not in figures]:
        raise missing(
            f"{file.name} does not end in a trailer with a number for `{'`, `'.join(lacking)}`. It may be cut short. "
            "If the trailer is there, have `totals` give each field's name, its number or its column."
        )
    return stated(totals, f"the trailer of {file.name}", figures)


def _last_lines(file: InputFile) -> tuple[list[str], list[str]]:
    """Returns the last two lines above the footer, and the footer. Both are without blank lines."""
    length = file.options.read.skip_footer or 1
    with TextFile(file).opened() as text:
        last = deque(((number, line) for number, line in enumerate(text) if line.strip(_BLANK)), length + 2)
    lines = [(last[-1][0] - number < length, line[:_LONGEST_LINE].rstrip("\n\x1a")) for number, line in last]
    return [line for is_footer, line in lines if not is_footer][-2:], [line for is_footer, line in lines if is_footer]


def _splitter(file: InputFile, trailer: str, width: int, above: Sequence[str]) -> Callable[[str], list[str]]:
    """Returns what cuts a line into the file's columns."""
    options = file.options.read
    if options.widths:
        return lambda line: [line[start:end].strip() for start, end in spans_of(options)]
    of_rows = (each for each in ",;\t|" if each in trailer and above and len(split(above[-1], each)) == width)
    delimiter = options.delimiter or next(of_rows, delimiter_in(trailer))
    return lambda line: split(line, delimiter if delimiter in line else delimiter_in(line))


def _words(line: str, wanted: Sequence[str]) -> list[str] | None:
    """Returns the words of a fixed-width trailer, unless its figures run together, and so stand in columns."""
    words = re.split(r"[\s|;]+" if " " in line.strip() else "[,|;\t]", line.strip())
    return words if len(words) >= max([2, *(int(field) for field in wanted if field.isdecimal())]) else None


def _is_a_row(fields: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """Tells whether a line is made like the rows above it, so that its values must not pass for totals."""
    if not above or list(map(is_number, fields)) != list(map(is_number, above[-1])):
        return False
    is_next_id = is_number(fields[0]) and len(above) > 1 and above[0][0] != above[1][0] and is_number(above[0][0])
    return is_next_id or fields[0] == above[-1][0]


def _by_position(
    wanted: Sequence[str], line: str, words: Sequence[str] | None, columns: Sequence[str], header: Sequence[str]
) -> dict[str, str] | None:
    """Finds each figure by its place, under its column, or after its name. Returns None if one is not there."""
    fields, figures = words or columns, {}
    for field in wanted:
        under_column = values_of(field, zip(column_names(header), columns, strict=False))
        candidates = [by_place(field, line, fields), *under_column, *values_of(field, labeled(fields))]
        if found := next((each for each in candidates if each and re.search(r"\d", each)), None):
            figures[field] = found
    numbers = list(filter(is_number, fields[1:]))
    are_names = all(by_place(field, line, fields) is None for field in wanted)
    if not figures and are_names and len(numbers) == len(wanted) and not is_number(fields[0]):
        # `TRL,3,45.50` names nothing. A wrong order could only give a mismatch.
        return dict(zip(wanted, numbers, strict=True))
    return figures if figures.keys() == set(wanted) else None
