"""Rows around a table that are no data: labels and rules below the header, totals, footers and further tables.

Each sign is a `Doubt` that names the key which drops those rows. CSV files and workbooks share them.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from goldseam.codes.doubts import Doubt
from goldseam.codes.phrases import plural
from goldseam.config.names import normalize
from goldseam.config.read_options import ReadOptions
from goldseam.formats.csv.headers import filled, find_header, is_names, is_rule, is_text, is_value, stands_over_values
from goldseam.formats.csv.records import Record, is_blank

LAST_ROWS = 10
"""How many of a table's last rows are looked at for a footer."""
FEWEST_SAMPLED = 30
"""A sample with fewer rows is the whole table."""
AFTER_A_GAP = 20
"""How many rows below a blank one are looked at for another table, and below how many blank ones."""

_MOST_LABELS = 5
_OUTPUT, _A_RULE = "the end of a query's output", "a rule"
_TOTAL = re.compile(
    r"[\W_]*(?:grand )?(?:totals?|totaal|totale|sum|summ?[ae]|gesamt(?:summe|ergebnis)?|razem|celkem|toplam|yhteensä|"
    r"i alt|összesen|итого|合計|合计|总计)(?: (?:g[eé]n[eé]ral|generale|geral))?(?:\W*|\s*:.*)",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"\W*(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count)\W*", re.IGNORECASE)
_SUBTOTAL = re.compile(r"\W*(?:sub-?\s?total|zwischensumme|sous-total)\b.*", re.IGNORECASE)
_UNIT = re.compile(r'\[.*\]|\(\D.*\)|\{"ImportId".*')
_ROW_COUNT = re.compile(
    r"\(\d+ (?:rows?|row\(s\))(?: affected)?\)|\d+ rows? (?:selected|in set|fetched).*|Completion time: .*|\\\.", re.I
)
_TRAILER = re.compile(r"TRL|TRLR|TRAILER|FOOTER|EOF")
# Where each record starts with its type.
_OPENING_TYPES, _CLOSING_TYPES = ("H", "HDR", "HEADER", "00"), ("T", "Z", "END")


def below_header(
    file: str, header: Record, rows: Sequence[Record], options: ReadOptions, *, is_checked: bool, unit: str
) -> Iterator[Doubt]:
    """Doubts first rows that are no data. `is_checked` says that a contract will reject text among numbers."""
    rows = [*filter(_is_filled, rows)]
    if not rows or options.skip_rows is not None:
        return
    first = f"{file}: {unit} {rows[0].line}"
    is_guessed = options.header is None
    if is_guessed and header.fields[0] in _OPENING_TYPES and _record_type(rows[:-1] or rows):
        keys = f"{{header: false, skip_rows: {header.line}}}"
        advice = f"To drop it, set `read: {keys}`; if it names the columns, `read: {{header: {header.line}}}`."
        message = f"{file}: {unit} {header.line} looks like a header record, which names no columns. {advice}"
        yield Doubt(message, "read.header", str(header.line), likely={"header": False, "skip_rows": header.line})
        return
    if subtotal := next((row for row in rows[:-1] if _SUBTOTAL.fullmatch(filled(row)[0])), None):
        advice = "Have such rows left out, or reject them by an expectation; then set `read: {skip_rows: 0}`."
        yield Doubt(f"{file}: {unit} {subtotal.line} looks like a subtotal. {advice}", "read.skip_rows", "0")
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
    first = [*filter(_is_filled, first)]
    is_wide = any(len(filled(row)) > 1 for row in (*first, *last))
    for place in reversed(range(len(last))[-LAST_ROWS:]):
        row = last[place]
        if not filled(row):
            break
        sign = _sign_above(row, [*first, *filter(filled, last[:place])])
        is_remark = is_wide and len(filled(row)) == 1
        if not sign and not is_remark and not _STATISTIC.fullmatch(filled(row)[0]):
            break
        if sign or (is_remark and place and row.line > last[place - 1].line + last[place - 1].height):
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
    for rows in filter(None, ([*filter(filled, gap)] for gap in gaps)):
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


def dropped_data(file: str, dropped: Sequence[Record], rows: Sequence[Record], key: str) -> Iterator[Doubt]:
    """Doubts `skip_rows` or `skip_footer` where a row that it drops is like the table's own."""
    rows = [*filter(_is_filled, rows)]
    for row in dropped:
        cells = filled(row)
        # Only at the end are words alone no sign of a label.
        has_substance = any(map(is_value, cells)) or key == "skip_footer"
        if len(cells) > 1 and has_substance and _is_like(row, rows) and not _sums_or_ends(row, rows):
            above = " It counts from below the header, whose own line is `read.header`." * (key == "skip_rows")
            advice = "If that is meant, set `read: {check_skipped: false}`."
            message = f"{file}: `read.{key}` dropped a row that looks like data.{above} {advice}"
            yield Doubt(message, "read.check_skipped", "false")
            return


def miscounted(file: str, rows: int, counted: int | None) -> Iterator[Doubt]:
    if counted and rows != counted:
        cause = "Rows are missing or empty, or a value holds a line break. Have it exported as quoted CSV."
        yield Doubt(f"{file} has {rows:,} rows, but its footer counts {counted:,}. {cause}")


def rows_counted(line: str) -> int | None:
    """Returns the number in a line such as `(3 rows affected)`."""
    number = re.search(r"(\d{1,18}) row", line) if _ROW_COUNT.fullmatch(line.strip()) else None
    return int(number[1]) if number else None


def skipped(file: str, count: int, what: str, key: str) -> str:
    return f"{file}: passed over {plural(count, what)}, as `read.{key}` says."


def _is_filled(row: Record) -> bool:
    return not is_blank(row.fields)


def _goes_on(header: Record, rows: Sequence[Record]) -> bool:
    """Tells whether the first row names columns that the header leaves blank, and is unlike the rows below."""
    first = rows[0]
    gaps = [None if name else cell for name, cell in zip(header.fields, first.fields, strict=False)]
    lacks_a_value = any(not cell and _is_all_values(place, rows[1:]) for place, cell in enumerate(first.fields))
    names_gaps = (lacks_a_value and any(gaps)) or stands_over_values(first._replace(fields=gaps), rows[1:])
    return not is_rule(first) and is_names(first) and names_gaps


def _is_all_values(place: int, rows: Sequence[Record]) -> bool:
    return bool(rows) and all(place < len(row.fields) and is_value(row.fields[place]) for row in rows)


def _record_type(rows: Sequence[Record]) -> str | None:
    """Returns the short code with which every row starts."""
    codes = {row.fields[0] for row in rows}
    return code if len(codes) == 1 and (code := codes.pop()) and len(code) <= 3 else None


def _is_like(row: Record, rows: Sequence[Record]) -> bool:
    seen = {cell for each in rows for cell in _shape(each)}
    has_width = any(len(each.fields) == len(row.fields) for each in rows)
    return has_width and seen.issuperset(_shape(row)) and len(_shape(row)) * 2 > len({place for place, _ in seen})


def _sums_or_ends(row: Record, rows: Sequence[Record]) -> bool:
    """Tells whether a row is a total or a trailer by any sign, since it was declared to be no data."""
    labels = [cell for cell in filled(row) if not is_value(cell)]
    is_named = any(_TOTAL.fullmatch(cell) or _STATISTIC.fullmatch(cell) for cell in labels)
    sums = [*_sums(row, rows)] if len(rows) > 1 and not is_value(filled(row)[0]) else []
    may_be_more = len(rows) >= FEWEST_SAMPLED
    adds_up = sums and all(own == rest or (may_be_more and abs(own) > abs(rest)) for own, rest, _ in sums)
    return bool(is_named or adds_up or _sign_above(row, rows))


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
    is_trailer = _TRAILER.fullmatch(cells[0].strip()) or (
        cells[0] in _CLOSING_TYPES and rows[1:] and _record_type(rows)
    )
    if rows and is_trailer and not any(filled(each)[0] == cells[0] for each in rows):
        return "a trailer, which `totals` can check"
    return "a total" if _TOTAL.fullmatch(cells[0]) or _sums_up(row, rows) else None


def _is_total(row: Record, rows: Sequence[Record]) -> bool:
    labels = [cell for cell in filled(row) if not is_value(cell)]
    if not labels:
        return _sums_up(row, rows)
    is_alone = not any(labels[0] in each.fields for each in rows)
    return len(labels) == 1 < len(filled(row)) and is_alone and _TOTAL.fullmatch(labels[0]) is not None


def _sums_up(row: Record, rows: Sequence[Record]) -> bool:
    """Tells whether a row's numbers are the sums of the others'. With no label, one that is no less will do."""
    if len(rows) < 2:
        return False
    if not row.fields[0] and all(each.fields[0] for each in rows) and all(map(is_value, filled(row))):
        return any(0 < abs(rest) <= abs(own) for own, rest, _ in _sums(row, rows))
    # Two small numbers add up to a third by chance.
    are_sums = (own == rest and parts > 2 for own, rest, parts in _sums(row, rows))
    return not is_value(filled(row)[0]) and next(are_sums, False) and all(are_sums)


def _sums(row: Record, rows: Sequence[Record]) -> Iterator[tuple[Decimal, Decimal, int]]:
    """Yields each of a row's numbers, the sum of its column in the other rows, and how many of those are not 0."""
    for place, own in enumerate(map(_number, row.fields)):
        others = [
            number for each in rows if own and place < len(each.fields) and (number := _number(each.fields[place]))
        ]
        if others:
            yield own, sum(others, Decimal()), len(others)


def _number(cell: str | None) -> Decimal:
    """Returns 0 for all but a plain number. An id such as `12e3456789` would overflow a sum."""
    digits = re.sub(r"[,'$€£ ]", "", cell) if cell and is_value(cell) else ""
    return Decimal(digits if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+", digits) else 0)


def _holds_values(place: int, rows: Sequence[Record]) -> bool:
    cells = [row.fields[place] for row in rows if place < len(row.fields)]
    return any(map(is_value, cells)) and not any(map(is_text, cells))


def _letters(cell: str | None) -> str:
    return normalize(cell).replace("_", "") if cell and len(cell) < 200 else ""


def _shape(row: Record) -> tuple[tuple[int, bool], ...]:
    return tuple((place, is_value(cell)) for place, cell in enumerate(row.fields) if cell)
