"""Rows around a table that are no data: labels and rules below the header, totals, footers and further tables.

Each sign is a `Doubt` that names the key which drops those rows. CSV files and workbooks share them.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.csv.headers import filled, find_header, is_names, is_rule, is_text, is_value, stands_over_values
from goldseam.formats.csv.records import Record

LAST_ROWS = 10
"""How many of a table's last rows are looked at for a footer."""
AFTER_A_GAP = 20
"""How many rows below a blank one are looked at for another table, and below how many blank ones."""

_MOST_LABELS = 5
_OUTPUT, _A_RULE = "the end of a query's output", "a rule"
_TOTAL = re.compile(r"[\W_]*(?:grand )?(?:totals?|sum|summe|gesamt|totaal|totale)(?:\W*|\s*:.*)", re.IGNORECASE)
_UNIT = re.compile(r'\[.*\]|\(\D.*\)|\{"ImportId".*')
_ROW_COUNT = re.compile(
    r"\(\d+ (?:rows?|row\(s\))(?: affected)?\)|\d+ rows? (?:selected|in set|fetched).*|Completion time: .*|\\\.", re.I
)
_TRAILER = re.compile(r"TRL|TRLR|TRAILER|FOOTER|EOF")


def below_header(
    file: str, header: Record, rows: Sequence[Record], options: ReadOptions, *, is_checked: bool, unit: str
) -> Iterator[Doubt]:
    """Doubts first rows that are no data. `is_checked` says that a contract will reject text among numbers."""
    if not rows or options.skip_rows is not None:
        return
    first = f"{file}: {unit} {rows[0].line}"
    is_guessed = options.header is None
    if is_guessed and _goes_on(header, rows):
        both = [header.line, rows[0].line]
        advice = f"To join them, set `read: {{header: {both}}}`; if it is data, `read: {{header: {header.line}}}`."
        message = f"{first} looks like a second row of the header. {advice}"
        yield Doubt(message, "read.header", str(header.line), likely={"header": both})
        return
    signs: list[str] = []
    for place, row in enumerate(rows[:_MOST_LABELS]):
        if not (sign := _sign_below(header, row, rows[place + 1 :], (is_checked or not is_guessed) and not signs)):
            break
        signs.append(sign)
    is_ruled = is_rule(rows[0])
    if not signs or (is_ruled and not is_guessed):
        return
    above = [header, *rows[: len(signs) - 1]]
    count = rows[len(signs) - 1].line - header.line - sum(record.height - 1 for record in above)
    key, assumed = ("header", header.line) if is_ruled else ("skip_rows", 0)
    advice = f"To drop it, set `read: {{skip_rows: {count}}}`; if it is data, `read: {{{key}: {assumed}}}`."
    # The tools that draw a table's borders quote nothing.
    likely = {"skip_rows": count} | ({"quote": ""} if is_ruled and "+" in rows[0].text else {})
    yield Doubt(f"{first} {signs[0]}. {advice}", f"read.{key}", str(assumed), likely=likely, is_evident=is_ruled)


def footer(file: str, first: Sequence[Record], last: Sequence[Record], unit: str | None = None) -> Iterator[Doubt]:
    """Doubts last rows that are no data. `first` are rows above them, and `unit` is set where their lines are known."""
    found: tuple[Record, str] | None = None
    is_wide = any(len(filled(row)) > 1 for row in (*first, *last))
    for place in reversed(range(len(last))[-LAST_ROWS:]):
        row = last[place]
        sign = _sign_above(row, [*first, *last[:place]])
        is_remark = is_wide and len(filled(row)) == 1
        if not sign and not is_remark:
            break
        if sign or (place and row.line > last[place - 1].line + last[place - 1].height):
            found = row, sign or "a footer"
    if found:
        row, sign = found
        count = last[-1].line + last[-1].height - row.line
        where = f"{unit} {row.line}" if unit else "the last row" if count == 1 else f"line {count} from the end"
        advice = f"To drop it, set `read: {{skip_footer: {count}}}`; if it is data, `read: {{skip_footer: 0}}`."
        message = f"{file}: {where} looks like {sign}. {advice}"
        yield Doubt(
            message, "read.skip_footer", "0", likely={"skip_footer": count}, is_evident=sign in (_OUTPUT, _A_RULE)
        )


def further_table(file: str, header: Sequence[str], gaps: Iterator[Sequence[Record]]) -> Iterator[Doubt]:
    """Doubts a table below the first. Each of `gaps` has the rows that follow a blank one."""
    for rows in filter(None, gaps):
        top, *below = rows[find_header(rows, set()) :]
        is_joined = below and below[0].line == top.line + top.height
        if is_joined and len(filled(top)) > 1 and is_names(top) and stands_over_values(top, below):
            is_again = filled(top) == [name for name in header if name]
            advice = "To end at that row, set `read: {stop_at_blank: true}`; if all is data, set it to `false`."
            message = f"{file}: {'the header comes again' if is_again else 'another table starts'} below a blank row."
            likely = {} if is_again else {"stop_at_blank": True}
            yield Doubt(f"{message} {advice}", "read.stop_at_blank", "false", likely=likely)
            return


def cut_short(file: str, rows: Sequence[Record], following: Record | None) -> Iterator[Doubt]:
    """Doubts `stop_at_blank` where the row after the blank one is shaped like the table's own."""
    if following and any(map(is_value, following.fields)) and _shape(following) in map(_shape, rows):
        advice = "Have the blank row removed, or take out `read.stop_at_blank`."
        yield Doubt(f"{file}: the table seems to go on below a blank row, where reading stopped. {advice}")


def rows_counted(line: str) -> int | None:
    """Returns the number in a line such as `(3 rows affected)`."""
    number = re.search(r"(\d+) row", line) if _ROW_COUNT.fullmatch(line.strip()) else None
    return int(number[1]) if number else None


def skipped(file: str, count: int, what: str, key: str) -> str:
    return f"{file}: passed over {plural(count, what)}, as `read.{key}` says."


def _goes_on(header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether the first row names a column of values that the header leaves blank."""
    first = rows[0]
    gaps = [None if name else cell for name, cell in zip(header.fields, first.fields, strict=False)]
    return not is_rule(first) and is_names(first) and stands_over_values(first._replace(fields=gaps), rows[1:])


def _sign_below(header: Record, row: Record, rows: Sequence[Record], needs_proof: bool) -> str | None:
    if is_rule(row) and len(filled(row)) in (1, len(filled(header))):
        return "is only dashes"
    if rows and _is_total(row, rows):
        return "looks like a total"
    if not is_names(row):
        return None
    echoes = sum(_letters(name) == _letters(cell) != "" for name, cell in zip(header.fields, row.fields, strict=False))
    # Further labels may stand between this row and the values.
    values = next((rows[place:] for place, each in enumerate(rows[:_MOST_LABELS]) if not is_names(each)), [])
    over_values = [is_text(cell) for place, cell in enumerate(row.fields) if _holds_values(place, values)]
    are_units = all(map(_UNIT.fullmatch, filled(row))) and not any(map(_UNIT.fullmatch, filled((values or [row])[0])))
    is_misfit = not needs_proof and len(over_values) > 1 and all(over_values)
    is_import_id = all(cell.startswith('{"ImportId"') for cell in filled(row))
    return "looks like a row of labels" if echoes > 1 or are_units or is_import_id or is_misfit else None


def _sign_above(row: Record, rows: Sequence[Record]) -> str | None:
    cells = filled(row)
    if _ROW_COUNT.fullmatch(" ".join(cells).strip()):
        return _OUTPUT
    if is_rule(row):
        return _A_RULE
    if rows and _TRAILER.fullmatch(cells[0].strip()) and not any(filled(each)[0] == cells[0] for each in rows):
        return "a trailer, which `totals` can check"
    return "a total" if _TOTAL.fullmatch(cells[0]) or _sums_up(row, rows) else None


def _is_total(row: Record, rows: Sequence[Record]) -> bool:
    labels = [cell for cell in filled(row) if not is_value(cell)]
    if not labels:
        return _sums_up(row, rows)
    is_alone = not any(labels[0] in each.fields for each in rows)
    return len(labels) == 1 < len(filled(row)) and is_alone and _TOTAL.fullmatch(labels[0]) is not None


def _sums_up(row: Record, rows: Sequence[Record]) -> bool:
    """Tells whether a row has no label where all others do, and a number that is no less than their sum."""
    if (
        len(rows) < 2
        or row.fields[0]
        or not all(each.fields[0] for each in rows)
        or not all(map(is_value, filled(row)))
    ):
        return False
    for place, cell in enumerate(row.fields):
        numbers = [_number(each.fields[place]) for each in rows if place < len(each.fields)]
        if 0 < abs(sum(numbers, Decimal())) <= abs(_number(cell)):
            return True
    return False


def _number(cell: str | None) -> Decimal:
    try:
        return Decimal(re.sub(r"[,'$€£ ]", "", cell)) if cell and is_value(cell) else Decimal()
    except InvalidOperation:
        return Decimal()


def _holds_values(place: int, rows: Sequence[Record]) -> bool:
    cells = [row.fields[place] for row in rows if place < len(row.fields)]
    return any(map(is_value, cells)) and not any(map(is_text, cells))


def _letters(cell: str | None) -> str:
    return normalize(cell).replace("_", "") if cell and len(cell) < 200 else ""


def _shape(row: Record) -> tuple[tuple[int, bool], ...]:
    return tuple((place, is_value(cell)) for place, cell in enumerate(row.fields) if cell)
