"""Finds the header among a file's first records.

The first record is the header unless the evidence is against it, since a wrong guess would pass over data.
"""

import re
from collections.abc import Iterator, Sequence, Set
from statistics import median_high

from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.formats.csv.records import Fields, Record, is_blank

_MOST_TITLES = 60
_FOLLOWERS = 20
_VALUE = re.compile(r"[-+(\u2212$€£ ]*[.,]?\d[\d\s.,:/'+TZ-]*(?:[eE][-+]?\d+)?[%)$€£ ]*")
_NO_VALUE = re.compile(r"|-+|\?|#?n/?a|nan|null|none|\\n", re.IGNORECASE)
_RULE = re.compile(r"[ +:]*[-=][-=+: ]*")
_COUNT = re.compile(r"-?[\d,]+(?:\.\d+)?")
_YEAR = re.compile(r"(?:19|20)\d\d")


def is_value(cell: str | None) -> bool:
    """Tells whether a cell is a number, date or time, which a column's name seldom is."""
    return bool(cell and len(cell) < 50 and _VALUE.fullmatch(cell))


def is_text(cell: str | None) -> bool:
    """Tells whether a cell holds words, other than one such as `n/a`."""
    return bool(cell) and not is_value(cell) and not _NO_VALUE.fullmatch((cell or "").strip())


def is_rule(row: Record) -> bool:
    cells = filled(row)
    return all(map(_RULE.fullmatch, cells)) and any(len(cell.strip()) > 1 for cell in cells)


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
    return len(expected & {normalize(cell) for cell in filled(record) if len(cell) < 200}) if expected else 0


def fits(record: Record, header: Record) -> bool:
    """Tells whether two records are equally wide, trailing delimiters aside."""
    shorter, longer = sorted((record.fields, header.fields), key=len)
    return len(shorter) == len(longer) or is_blank(longer[len(shorter) :])


def starts_with_a_header(records: Sequence[Record], names: Sequence[str]) -> bool:
    """Tells whether a table with `read.names` surely has a header. A row of data must not be taken for one."""
    top, *rows = records
    is_known = count_known(top, set(map(normalize, names))) * 2 >= len(names)
    return is_known or (is_names(top) and stands_over_values(top, rows))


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
    is_evident = is_named or stands_over_values(top, rows)
    if titles:
        message = f"{file}: passed over {plural(place, 'title row')} above the header on {unit} {top.line}."
        if is_evident and not _repeats_names(top) and not _hold_rows(titles, top, rows):
            yield message
        else:
            advice = f"If that is right, {declare}; if not, give the header's {unit}, or `false`."
            both = [titles[-1].line, top.line]
            is_lower = _repeats_names(top) and both[0] == top.line - 1
            advice += f" To join it to the {unit} above, set `read: {{header: {both}}}`." * is_lower
            yield Doubt(
                f"{message} {advice}", "read.header", str(top.line), likely={"header": both} if is_lower else {}
            )
    elif not is_evident and not is_names(top):
        message = f"{file}: {unit} {top.line} holds numbers or dates, and was taken as the header."
        yield Doubt(
            f"{message} If it is, {declare}; if it is data, `read: {{header: false}}`.", "read.header", str(top.line)
        )
    elif names:
        yield f"{file}: {unit} {top.line} was taken as a header. If it is data, set `read: {{header: false}}`."


def misplaced_names(file: str, header: Record, names: Sequence[str]) -> Iterator[Doubt]:
    """Doubts `read.names` where the header has one of them at another place."""
    sent = [normalize(cell or "") for cell in header.fields]
    moved = (name for name, own in zip(names, sent, strict=False) if normalize(name) != own and normalize(name) in sent)
    if name := next(moved, None):
        advice = "`read.names` goes by place: take it out, or put it in the file's order."
        yield Doubt(f"{file} has the column {name} at another place than `read.names`. {advice}")


def joined_names(rows: Sequence[Fields], *, are_spread: bool = False) -> Fields:
    """Joins a header's rows. Unless merged cells `are_spread` already, a name reaches over the blanks to its right."""
    width = max(map(len, rows))
    grid = [[(cell or "").strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    for place in range(1, width) if not are_spread else ():
        for level, row in enumerate(grid[:-1]):
            if row[place]:
                break
            # Only a name with others below it is a group's, and only a column with a name of its own is in one.
            if all(any(lower[at] for lower in grid[level + 1 :]) for at in (place - 1, place)):
                row[place] = row[place - 1]
    return [" ".join(dict.fromkeys(filter(None, column))) or None for column in zip(*grid, strict=True)]


def _repeats_names(header: Record) -> bool:
    """Tells whether a header names a column twice, as the lower of two header rows does."""
    names = filled(header)
    return len(set(names)) < len(names)


def _hold_rows(titles: Sequence[Record], header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether the records above a header hold a table, or a row with numbers and dates just where its own do."""
    width = len(filled(header))

    def is_wide(record: Record) -> bool:
        cells = filled(record)
        is_labelled_value = len(cells) == 2 < width and not is_value(cells[0])
        return len(cells) > max(width / 2, 1) and not is_labelled_value and not _is_prose(record)

    others = [record for record in titles if not _is_remark(record)]
    shapes = {tuple(map(is_value, record.fields)) for record in others}
    own = tuple(map(is_value, rows[0].fields)) if rows else ()
    # Labelled values that are all plain numbers, below two names, are a table of two columns.
    are_counts = [len(each.fields) > 1 and _COUNT.fullmatch(each.fields[1] or "") is not None for each in others]
    heads = (place for place, each in enumerate(others) if len(filled(each)) == 2 and is_names(each))
    is_narrow_table = any(are_counts[place + 1 : place + 3] == [True, True] for place in heads)
    return sum(map(is_wide, others)) > 1 or (any(own) and own in shapes) or is_narrow_table


def stands_over_values(header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether some column has a name at the top, and numbers or dates below."""
    for place, name in enumerate(header.fields):
        if is_text(name):
            cells = [row.fields[place] for row in rows[:_FOLLOWERS] if place < len(row.fields) and row.fields[place]]
            if sum(map(is_value, cells)) * 2 > len(cells):
                return True
    return False


def is_names(record: Record) -> bool:
    values = [cell.strip() for cell in filled(record) if is_value(cell)]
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
    names = len(filled(record))
    if names < 2 or not rows or _is_remark(record) or not is_names(record):
        return False
    if _is_prose(record) and not (_is_prose(rows[0]) or is_rule(rows[0])):
        return False
    fitting = [row for row in rows if fits(row, record)]
    if sum(len(filled(row)) for row in fitting) * 2 <= sum(len(filled(row)) for row in rows):
        return False
    return names >= named_share * median_high(len(filled(row)) for row in fitting)


def _are_titles(above: Sequence[Record], header: Record, rows: Sequence[Record]) -> bool:
    names = len(filled(header))
    is_set_apart = header.line > above[-1].line + 1 and rows[0].line == header.line + 1
    is_evident = stands_over_values(header, rows) or any(map(is_value, header.fields))

    def is_title(record: Record) -> bool:
        cells = filled(record)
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
    cells = filled(record)
    is_comment = cells[0].startswith(("# ", "//")) and (len(cells) == 1 or _is_prose(record))
    is_label = cells[0].rstrip().endswith(":") and not all(cell.rstrip().endswith(":") for cell in cells[1:2])
    return is_comment or is_label


def _is_prose(record: Record) -> bool:
    """Tells whether a record is a sentence that its commas have split."""
    later = filled(record)[1:]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def filled(record: Record) -> list[str]:
    return [cell for cell in record.fields if cell and cell.strip(" \t")]
