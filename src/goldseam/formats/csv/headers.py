"""Finds the header among a file's first records.

The first record is the header unless the evidence is against it, since a wrong guess would pass over data.
"""

import re
from collections.abc import Iterator, Sequence, Set
from statistics import median_high

from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.formats.csv.records import Record, is_blank

TOTAL = "(?:grand )?(?:totals?|sum|summe|gesamt|totaal|totale)"
"""The first cell of a row that sums up those above it."""

_MOST_TITLES = 60
_FOLLOWERS = 20
_VALUE = re.compile(r"[-+(\u2212$€£ ]*[.,]?\d[\d\s.,:/'+TZ-]*(?:[eE][-+]?\d+)?[%)$€£ ]*")
_NO_VALUE = re.compile(r"|-+|\?|#?n/?a|nan|null|none|\\n", re.IGNORECASE)
_RULE = re.compile(r" *[-=]{2,} *")
_YEAR = re.compile(r"(?:19|20)\d\d")


def is_value(cell: str | None) -> bool:
    """Tells whether a cell is a number, date or time, which a column's name seldom is."""
    return bool(cell and len(cell) < 50 and _VALUE.fullmatch(cell))


def find_header(records: Sequence[Record], expected: Set[str]) -> int:
    """Returns the header's index among non-blank records. `expected` are the names that the contract reads."""
    for place, record in enumerate(records[:_MOST_TITLES] if expected else ()):
        if count_known(record, expected) * 2 > len(expected) and not _is_remark(record):
            return place
        if count_known(record, expected) and _could_head(record, records[place + 1 :][:_FOLLOWERS], named_share=1):
            break
    found = _by_shape(records, named_share=1)
    return (_by_shape(records, named_share=0.51) or 0) if found is None else found


def count_known(record: Record, expected: Set[str]) -> int:
    return len(expected & {normalize(cell) for cell in _filled(record) if len(cell) < 200}) if expected else 0


def fits(record: Record, header: Record) -> bool:
    """Tells whether two records are equally wide, trailing delimiters aside."""
    shorter, longer = sorted((record.fields, header.fields), key=len)
    return len(shorter) == len(longer) or is_blank(longer[len(shorter) :])


def starts_with_a_header(records: Sequence[Record], names: Sequence[str]) -> bool:
    """Tells whether a table with `read.names` surely has a header. A row of data must not be taken for one."""
    top, *rows = records
    is_known = count_known(top, set(map(normalize, names))) * 2 >= len(names)
    return is_known or (is_names(top) and _stands_over_values(top, rows))


def header_notes(
    file: str, records: Sequence[Record], place: int, names: Sequence[str], expected: Set[str], unit: str
) -> Iterator[Note]:
    """Says what was guessed for want of `read.header`. `place` is the header's index, and `unit` "line" or "row"."""
    top, titles, rows = records[place], records[:place], records[place + 1 :]
    declare = f"set `read: {{header: {top.line}}}`"
    if names and not starts_with_a_header(records[place:], names):
        message = f"{file} was read as having no header. If so, set `read: {{header: false}}`; if not, {declare}."
        yield Doubt(message, "read.header", "false") if is_names(top) else f"{file} was read as having no header."
        return
    known = set(map(normalize, names)) or expected
    is_named = count_known(top, known) * 2 > len(known)
    is_evident = is_named or _stands_over_values(top, rows)
    if titles:
        message = f"{file}: passed over {plural(place, 'title row')} above the header on {unit} {top.line}."
        if is_evident and not _repeats_names(top) and not _hold_rows(titles, top, rows):
            yield message
        else:
            advice = f"If that is right, {declare}; if not, give the header's {unit}, or `false`."
            yield Doubt(f"{message} {advice}", "read.header", str(top.line))
    elif not is_evident and not is_names(top):
        message = f"{file}: {unit} {top.line} holds numbers or dates, and was taken as the header."
        yield Doubt(
            f"{message} If it is, {declare}; if it is data, `read: {{header: false}}`.", "read.header", str(top.line)
        )
    elif names:
        yield f"{file}: {unit} {top.line} was taken as a header. If it is data, set `read: {{header: false}}`."
    if rows and (sign := _sign_of_no_data(top, rows)):
        advice = f"To drop it, set `read: {{header: {rows[0].line}}}` with `names`; to keep it, {declare}."
        yield Doubt(f"{file}: {unit} {rows[0].line} {sign}. {advice}", "read.header", str(top.line))


def footer_doubt(file: str, sign: str, lines: int = 1) -> Doubt:
    advice = f"To drop it, set `read: {{skip_footer: {lines}}}`; if it is data, `read: {{skip_footer: 0}}`."
    return Doubt(f"{file}: {sign}. {advice}", "read.skip_footer", "0")


def _sign_of_no_data(header: Record, rows: Sequence[Record]) -> str | None:
    """Says why the first row may belong to the header: it underlines it, or names a column that it leaves blank."""
    first = rows[0]
    if all(map(_RULE.fullmatch, _filled(first))) and len(_filled(first)) == len(_filled(header)):
        return "is only dashes"
    gaps = [None if name else cell for name, cell in zip(header.fields, first.fields, strict=False)]
    is_second = is_names(first) and _stands_over_values(first._replace(fields=gaps), rows[1:])
    return "looks like a second row of the header" if is_second else None


def _repeats_names(header: Record) -> bool:
    """Tells whether a header names a column twice, as the lower of two header rows does."""
    names = _filled(header)
    return len(set(names)) < len(names)


def _hold_rows(titles: Sequence[Record], header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether the records above a header hold a table, or a row with numbers and dates just where its own do."""
    width = len(_filled(header))

    def is_wide(record: Record) -> bool:
        cells = _filled(record)
        is_labelled_value = len(cells) == 2 < width and not is_value(cells[0])
        return len(cells) > max(width / 2, 1) and not is_labelled_value and not _is_prose(record)

    others = [record for record in titles if not _is_remark(record)]
    shapes = {tuple(map(is_value, record.fields)) for record in others}
    own = tuple(map(is_value, rows[0].fields)) if rows else ()
    return sum(map(is_wide, others)) > 1 or (any(own) and own in shapes)


def _stands_over_values(header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether some column has a name at the top, and numbers or dates below."""
    for place, name in enumerate(header.fields):
        if name and not is_value(name) and not _NO_VALUE.fullmatch(name.strip()):
            cells = [row.fields[place] for row in rows[:_FOLLOWERS] if place < len(row.fields) and row.fields[place]]
            if sum(map(is_value, cells)) * 2 > len(cells):
                return True
    return False


def is_names(record: Record) -> bool:
    values = [cell.strip() for cell in _filled(record) if is_value(cell)]
    are_years = len(values) > 1 and all(map(_YEAR.fullmatch, values)) and values == sorted(set(values))
    return not values or are_years


def _by_shape(records: Sequence[Record], named_share: float) -> int | None:
    """Finds the first record of names that spans the rows below it, provided that all above it are titles."""
    for place, record in enumerate(records[:_MOST_TITLES]):
        rows = records[place + 1 : place + 1 + _FOLLOWERS]
        if _could_head(record, rows, named_share):
            return place if not place or _are_titles(records[:place], record, rows) else None
    return None


def _could_head(record: Record, rows: Sequence[Record], named_share: float) -> bool:
    names = len(_filled(record))
    if names < 2 or not rows or _is_remark(record) or not is_names(record):
        return False
    if _is_prose(record) and not _is_prose(rows[0]):
        return False
    fitting = [row for row in rows if fits(row, record)]
    if sum(len(_filled(row)) for row in fitting) * 2 <= sum(len(_filled(row)) for row in rows):
        return False
    return names >= named_share * median_high(len(_filled(row)) for row in fitting)


def _are_titles(above: Sequence[Record], header: Record, rows: Sequence[Record]) -> bool:
    names = len(_filled(header))
    is_set_apart = header.line > above[-1].line + 1 and rows[0].line == header.line + 1
    is_evident = _stands_over_values(header, rows) or any(map(is_value, header.fields))

    def is_title(record: Record) -> bool:
        cells = _filled(record)
        if _is_remark(record) or (len(cells) > 1 and _is_prose(record) and not _is_prose(header)):
            return True
        if len(cells) == 1:
            is_heading = " " in cells[0].strip() and record.fields[0] is not None and not _is_prose(header)
            return is_evident or is_set_apart or is_heading
        is_slight = is_set_apart or len(cells) * 2 <= names or not is_names(record)
        return is_evident and len(cells) < names and is_slight

    return all(map(is_title, above))


def _is_remark(record: Record) -> bool:
    """Tells whether a record is a comment or a label, such as `Account:,12345`. But `#id` may name a column."""
    cells = _filled(record)
    is_comment = cells[0].startswith(("# ", "//")) and (len(cells) == 1 or _is_prose(record))
    is_label = cells[0].rstrip().endswith(":") and not all(cell.rstrip().endswith(":") for cell in cells[1:2])
    return is_comment or is_label


def _is_prose(record: Record) -> bool:
    """Tells whether a record is a sentence that its commas have split."""
    later = _filled(record)[1:]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def _filled(record: Record) -> list[str]:
    return [cell for cell in record.fields if cell and cell.strip(" \t")]
