"""Signs that a CSV file has a dialect which was not declared: escapes, single quotes, `="007"`, and the like."""

import re
from collections.abc import Iterable, Iterator, Sequence

from goldseam.codes.doubts import Doubt
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.formats.base import FormatOptions
from goldseam.formats.csv.escapes import AFTER_A_BACKSLASH, NULL
from goldseam.formats.csv.records import Record

WRAPPED = r'^="([^"]*)"$'
"""Text as a formula, which keeps a spreadsheet from dropping its zeros."""


def of_backslashes(
    file: str, blocks: Iterable[bytes], top: Record, delimiter: str, wanted: FormatOptions
) -> Iterator[Doubt]:
    """Doubts backslashes that look like escapes while none are declared, and the reverse."""
    if wanted.read.escape not in (None, "\\"):
        return
    seen = _backslashes(blocks, delimiter)
    if wanted.read.escape:
        if "stray" in seen:
            advice = 'If all are plain text, set `read: {escape: ""}`.'
            yield Doubt(f"{file} has backslashes that escape nothing, so others may be no escapes either. {advice}")
        return
    are_escapes = {"quote", "quoted"} <= seen or ("stray" not in seen and "null" in seen)
    may_be_escapes = "other" in seen and not seen & {"stray", "drive", "json"}
    has_nulls = "null" in seen and not _reads_null_marks(wanted.contract)
    if {"quote", "quoted"} <= seen or may_be_escapes or has_nulls:
        sign = "\\N for null" if has_nulls else "backslashes as escapes"
        plain = 'set `read: {escape: ""}`' + ", and list \\N in the contract's `null_values`" * has_nulls
        advice = f'If it is a dump, set `read: {{escape: "\\\\"}}`; if backslashes are plain text in it, {plain}.'
        is_likely = are_escapes or (may_be_escapes and delimiter == "\t")
        # A tab-separated dump quotes nothing, unless its first line or its escapes show otherwise.
        is_quoted = '"' in top.text or "quote" in seen or ("quoted" in seen and delimiter != "\t")
        likely = {"escape": "\\"} | ({} if is_quoted or wanted.read.quote is not None else {"quote": ""})
        yield Doubt(
            f"{file} seems to use {sign}. {advice}",
            "read.escape",
            "",
            likely=likely if is_likely else {},
            is_evident=are_escapes,
        )


def of_single_quotes(file: str, rows: Sequence[Record]) -> Iterator[Doubt]:
    """Doubts a file in which every row has a field that opens with `'`, and one that closes with it."""

    def has_both(row: Record) -> bool:
        cells = [cell for cell in row.fields if cell]
        return any(cell[0] == "'" for cell in cells) and any(cell[1:].endswith("'") for cell in cells)

    if rows and all(map(has_both, rows)):
        advice = """Set `read: {quote: "'"}`; if they are part of the values, `read: {quote: '"'}`."""
        yield Doubt(
            f"{file} seems to put its values in single quotes. {advice}", "read.quote", '"', likely={"quote": "'"}
        )


def of_unnamed_end(file: str, header: Sequence[str], rows: Sequence[Record]) -> Iterator[Doubt]:
    """Doubts a last column with no name and few values. Among trailing delimiters, a shifted row fills just that."""
    ends = [row.fields[-1] for row in rows if len(row.fields) == len(header)]
    if len(header) > 1 and header[-2] and not header[-1] and 2 * sum(map(bool, ends)) < len(ends):
        advice = "List the columns in `read.names`: without that one, such rows are rejected; with it, it is data."
        yield Doubt(f"{file} has rows that do not end in a delimiter as its header does, and may be shifted. {advice}")


def of_wrappers(
    file: str,
    blocks: Iterable[bytes],
    header: Sequence[str],
    rows: Sequence[Record],
    delimiter: str,
    wanted: FormatOptions,
) -> Iterator[Doubt]:
    """Doubts values such as `="007"`, unless the first rows have them only in columns that the contract leaves."""
    wrapped = {
        normalize(name) or None
        for row in rows
        for name, cell in zip(header, row.fields, strict=False)
        if cell and re.match(WRAPPED, cell)
    }
    if wrapped and wanted.expected_fields and not wrapped & {*wanted.expected_fields, None}:
        return
    mark = re.escape(delimiter.encode())
    anywhere = re.compile(rb'(?m)(?:^|%b)(?:="[^"\r\n]*"|"=""[^"\r\n]*""")(?:%b|\r?$)' % (mark, mark))
    if wrapped or any(b"=" in block and b'="' in block and anywhere.search(block) for block in blocks):
        advice = "To read the text inside, set `read: {formulas: unwrap}`; to keep it, `read: {formulas: text}`."
        message = f'{file} has text wrapped as a formula, like ="007". {advice}'
        yield Doubt(message, "read.formulas", "text", likely={"formulas": "unwrap"}, is_evident=True)


def of_repeated_header(file: str, blocks: Iterable[bytes], header: Record, wanted: FormatOptions) -> Iterator[Doubt]:
    """Doubts a header that comes again, as in files that were joined. A column of numbers or dates would reject it."""
    columns = wanted.contract.columns.values() if wanted.contract else ()
    if len(header.fields) < 2 or any(column.kind != "string" for column in columns):
        return
    line = header.text.rstrip("\r\n").encode()
    again = re.compile(rb"(?:^|\r|\xef\xbb\xbf)%b(?:\r|$)" % re.escape(line), re.MULTILINE)
    if any(line in block and again.search(block) for block in blocks):
        advice = (
            "Have it sent once, or give a column a type that rejects it; if it is data, set `read: {skip_rows: 0}`."
        )
        yield Doubt(f"{file} has its header again among its rows. {advice}", "read.skip_rows", "0")


def _reads_null_marks(contract: Contract | None) -> bool:
    """Tells whether `\\N` is declared as null, and no text column would keep it."""
    columns = [column for column in contract.columns.values() if column.sources] if contract else []
    keeping = [column for column in columns if NULL not in (column.null_values or ())]
    return len(keeping) < len(columns) and all(column.kind != "string" for column in keeping)


def _backslashes(blocks: Iterable[bytes], delimiter: str) -> set[str]:
    """Returns the ways in which a file uses backslashes, and what else tells how they are meant."""
    mark = re.escape(delimiter.encode())
    start, end = rb"(?:^|\r|%b)" % mark, rb"(?:%b|\r|$)" % mark
    escaped = re.escape("".join([*AFTER_A_BACKSLASH, "\\\r\n", delimiter[0]]).encode())
    pairs = re.compile(rb"\\[%b]" % escaped)
    signs = {
        "null": rb"\\(?<![^\r\n%b]\\)N%b" % (mark, end),
        # Where quotes are doubled, `\""` is JSON's, and seldom ends a field.
        "quote": rb'\\"(?:(?!"|%b).|"%b(?! ))' % (end, end),
        "other": rb"\\[\\nrt\t\r\n]",
        "drive": rb":\\(?<=\b[A-Za-z]:\\)(?!\\)",
        "json": rb'[\[{]"',
        "quoted": start + b'"',
    }
    seen: set[str] = set()
    for block in (each for each in blocks if b"\\" in each):
        seen |= {name for name, sign in signs.items() if name not in seen and re.search(sign, block, re.MULTILINE)}
        if "stray" not in seen and b"\\" in pairs.sub(b"", block):
            seen.add("stray")
    return seen
