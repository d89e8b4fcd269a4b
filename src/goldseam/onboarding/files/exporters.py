"""Recognises a file by its first lines: its format, a database's dump, or text that is laid out in columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from goldseam.config.names import column_names
from goldseam.formats.base import InputFile, unreadable
from goldseam.formats.csv import margins
from goldseam.formats.csv.headers import is_value
from goldseam.formats.csv.records import Record
from goldseam.formats.csv.text import Utf8File, plain_text
from goldseam.formats.encodings import TextFile
from goldseam.formats.registry import format_by_extension
from goldseam.onboarding.files.outline import Outline

_LINES = 1_000
_SIGNATURES = {
    "parquet": r"PAR1",
    "excel": r"PK\x03\x04|\xd0\xcf\x11\xe0",
    "xml": r"\s*(?:<\?xml|<(?!html|table|body|head)[\w:.-]+[\s>][^,;\t]*?<)",
    "json": r'\s*(?:\[\s*)?(?:\{\s*"|\[)',
}
_COPY = re.compile(r"COPY (?P<table>.+?) \((?P<columns>.*)\) FROM stdin;")
_NAME = re.compile(r'"((?:[^"]|"")+)"|([^\s,.]+)')
_SCRIPT = re.compile(r"-- (?:PostgreSQL database|MySQL|MariaDB) dump|INSERT INTO |CREATE TABLE ", re.IGNORECASE)
_RULE = re.compile(r"-+(?: +-+)+ *")
_DUMP = {"delimiter": "\t", "escape": "\\", "quote": "", "header": False, "stop_before": "\\."}


def format_of(file: InputFile) -> str:
    """Goes by the content, except where that could be either of two formats that the name tells apart."""
    named, text = format_by_extension(file.name), TextFile(file)
    if named in ("json", "jsonl", "xml", "parquet"):
        return named
    head = text.head.decode(text.evident_encoding or "latin-1", "ignore").removeprefix("\ufeff")
    found = next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)
    return found or (named if named in ("csv", "tsv") else "csv")


def laid_out(outline: Outline, file: InputFile) -> list[Outline]:
    """Returns the tables of a text file that is not plainly delimited, or else the outline as it is."""
    text = plain_text(file)
    lines = [line.rstrip("\r\n\x1a") for line in islice(text.lines(), _LINES)]
    if any(_SCRIPT.match(line) or _COPY.match(line) for line in lines[:10]):
        return list(_tables_of_a_dump(outline, text))
    return [_in_columns(outline, text, lines) or outline]


def _tables_of_a_dump(outline: Outline, text: Utf8File) -> Iterator[Outline]:
    found = [match for line in text.lines() if line.startswith("COPY ") and (match := _COPY.match(line))]
    if not found:
        advice = "Restore it to a database and give its URL to --from, or export its tables as text"
        raise unreadable(text.name, f"is an SQL script, which only a database can run. {advice}")
    for copy in found:
        table, names = (
            [bare or quoted.replace('""', '"') for quoted, bare in _NAME.findall(each)] for each in copy.groups()
        )
        remark = "A table of a PostgreSQL dump: its rows lie between its COPY line and `\\.`."
        yield (
            outline.named(table[-1]).having(allow_empty=True).reading(remark, start_after=copy[0], names=names, **_DUMP)
        )


def _in_columns(outline: Outline, text: Utf8File, lines: Sequence[str]) -> Outline | None:
    last = [line.decode().rstrip("\r\n\x1a") for line in islice(text.lines_backwards(text.start, text.size), 20)][::-1]
    footer = next(margins.footer(text.name, [], _records(last)), None)
    keys = dict(footer.likely) if footer else {}
    rule = next((place for place, line in enumerate(lines[:10]) if place and _RULE.fullmatch(line)), None)
    rows = _rows(lines[0 if rule is None else rule + 1 :], keys if len(lines) < _LINES else {})
    if rule is not None:
        starts = [dashes.start() for dashes in re.finditer("-+", lines[rule])]
        if any(row[start - 1 : start].strip() for row in rows for start in starts[1:]):
            return outline.reading("Spaces set the fields apart.", delimiter=" ", quote="")
        widths = _widths(starts, [lines[rule], *rows], lines[rule - 1])
        remark = "The dashes below the header give the columns' widths."
        return outline.having(format="fixed").reading(remark, widths=widths, header=rule + 1, **keys)
    if len(rows) < 2 or len(starts := _starts(rows)) < 2 or not _is_fixed(rows):
        return None
    top, second = ([row[start:end].strip() for start, end in pairwise([*starts, None])] for row in rows[:2])
    has_header = all(top) and not any(map(is_value, top)) and any(map(is_value, second))
    header = lines.index(rows[0]) + 1 if has_header else False
    remark = "AMBIGUOUS: fixed width. Check the guessed widths against the sender's layout."
    widths = _widths(starts, rows, rows[0] if has_header else "")
    return outline.having(format="fixed").reading(remark, widths=widths, header=header, **keys)


def _records(lines: Sequence[str]) -> list[Record]:
    return [Record(number, "", [*re.split(r"  +", line.strip())]) for number, line in enumerate(lines) if line.strip()]


def _rows(lines: Sequence[str], keys: dict[str, object]) -> list[str]:
    ended = "\n".join(lines).rstrip("\n").split("\n")
    return [line for line in ended[: len(ended) - int(str(keys.get("skip_footer", 0)))] if line.strip()]


def _is_fixed(rows: Sequence[str]) -> bool:
    """Tells padded columns from delimited ones, which may be padded too, and from a single column."""
    if any(all(mark in row for row in rows) for mark in "\t;|") or all(re.search(r"\D,|,\D", row) for row in rows):
        return False
    is_padded = sum(re.search(r"\S  +\S", row) is not None for row in rows) * 2 >= len(rows)
    is_even = len(set(map(len, rows))) == 1 and len(rows[0]) > 20 and any(" " in row for row in rows)
    return is_padded or (is_even and not any("," in row or is_value(row) for row in rows))


def _starts(rows: Sequence[str]) -> list[int]:
    """Finds where columns start: after blanks that all rows share, or where digits and letters meet in all."""
    width = max(map(len, rows))
    places = list(zip(*(row.ljust(width) for row in rows), strict=True))
    kinds = [{"9" if mark.isdigit() else "a" if mark.isalpha() else mark for mark in place} for place in places]
    gaps = [
        gap.span() for gap in re.finditer(r"(?<=x) +(?=x)", "".join(" " if each == {" "} else "x" for each in kinds))
    ]
    starts = set()
    for start, end in gaps:
        is_within_a_time = end - start == 1 and kinds[end + 2 : end + 3] == [{":"}]
        is_between_words = end - start == 1 and kinds[start - 1] == kinds[end] == {"a", " "}
        if not (is_within_a_time or is_between_words):
            # Room that a right-aligned column may grow into is its own.
            starts.add(start if " " in kinds[end] and " " not in kinds[start - 1] else end)
    meetings = (({"9"}, {"a"}), ({"a"}, {"9"}), ({"a", " "}, {"9"}))
    for place in range(2, width - 1):
        # A lone letter among digits is part of a code or a time.
        is_lone = any(kinds[at - 1 : at + 2] == [{"9"}, {"a"}, {"9"}] for at in (place - 1, place))
        if (kinds[place - 1], kinds[place]) in meetings and not is_lone and place - 1 not in starts:
            starts.add(place)
    return sorted({0, *starts})


def _widths(starts: Sequence[int], rows: Sequence[str], header: str) -> dict[str, int]:
    spans = list(pairwise([*starts, max(map(len, rows))]))
    names = column_names([header[start:end] for start, end in spans])
    return {name: end - start for name, (start, end) in zip(names, spans, strict=True)}
